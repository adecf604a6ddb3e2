//! A method plans objects and helm releases. Releases are shown as comments, so that kubectl can read the rest.
import "internal/autoscaler" as autoscaler;
import "stacks" as stacks;

/// Prints what standup would create, with secrets masked.
fn phase(stack) {
    import stacks::method(stack) as method;
    for item in method::plan(stack) + autoscaler::objects(stack) {
        let parts = if "kind" in item { sealed(item) } else { sealed_release(item) };
        for part in parts {
            print("---\n" + if "kind" in part { to_yaml(part) } else { commented(part) });
        }
    }
}

private fn sealed_release(release) {
    let parts = sealed(release.options.get("values") ?? #{}, #{ release: release.release });
    release.options.values = parts.pop();
    parts + [release]
}

private fn commented(release) {
    let text = to_yaml(#{ release: release.release }) + "\n" + to_yaml(#{ chart: release.chart } + release.options);
    text.split("\n").filter(|line| line != "").map(|line| `# ${line}`).join("\n")
}
