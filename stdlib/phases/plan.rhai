//! A method plans objects and helm releases. Releases are shown as comments, so that kubectl can read the rest.
import "stacks" as stacks;

fn phase(stack) {
    import stacks::method(stack) as method;
    for item in method::plan(stack) {
        print("---\n" + if "kind" in item { to_yaml(item) } else { commented(item) });
    }
}

private fn commented(release) {
    let text = to_yaml(#{ release: release.release }) + "\n" + to_yaml(#{ chart: release.chart } + release.options);
    text.split("\n").filter(|line| line != "").map(|line| `# ${line}`).join("\n")
}
