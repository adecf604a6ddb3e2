// Says what a key of the spec holds, lists the keys of a section, or says what a word in the output means.
let asked = arguments(#{ key: "", schema: false });
if asked.schema {
    return print(spec_schema());
}

// Some words of the output, such as `method`, are keys too.
let parts = asked.key.split(".");
let meaning = glossary(asked.key) ?? if parts[0].ends_with("_ms") { glossary(parts[0]) };
let found = ();
try {
    found = explain(asked.key);
} catch (error) {
    if meaning == () {
        let elsewhere = "the keys of a workload are in docs/reference/workloads.md";
        throw error + #{ verdict: true, hint: if error.get("hint") == () { elsewhere } else { `${error.hint} If not, ${elsewhere}` } };
    }
}
if meaning != () {
    print(meaning);
}
if found == () {
    return;
}
if found.key != "" {
    print(`${found.key} is ${found.type}.`);
}
if found.note != () {
    print(`Meaning: ${found.note}`);
}
if found.choices != () {
    print(`Choices: ${found.choices.join(", ")}`);
}
if found.keys.is_empty() {
    print(`Default: ${shown(found["default"])}`);
} else {
    print(table(["key", "default", "meaning"], found.keys.map(|inner| [inner.key, brief(inner["default"]), inner.note ?? ""])));
}

fn shown(value) {
    if value == () { "not set" } else { json_text(value) }
}

fn brief(value) {
    if type_of(value) == "map" && !value.is_empty() { "a section" } else if shown(value).len() > 30 { "..." } else { shown(value) }
}
