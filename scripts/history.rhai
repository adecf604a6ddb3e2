// Finds the runs at which a figure stepped, and what had changed there.
let asked = arguments(#{ dir: "llmd-results", threshold: 0.05 });
let page = `${asked.dir}/history.html`;
let found = history(asked.dir, #{ threshold: asked.threshold, page: page });

for folder in found.damaged {
    warn(`left out ${folder.dir}: ${folder.problem}`);
}
info(`report: ${page}`);
if flags().json {
    return print(json_text(found));
}

print(found.headline);
if !found.changes.is_empty() {
    print("\n" + table(["first run", "stage", "figure", "change", "what differs"], found.changes.map(|step| [
        step.dir,
        step.stage,
        in_words(step.figure),
        `${(step.change * 1000.0).round() / 10.0}%, ${if step.is_worse { "worse" } else { "better" }}`,
        step.differs.map(|setting| difference(setting)).join("; "),
    ])));
}

// The page and the JSON have long values in full.
fn difference(setting) {
    let values = `${setting.a ?? "unset"} to ${setting.b ?? "unset"}`;
    if values.len() > 80 { setting.key } else { `${setting.key}: ${values}` }
}
