// Says what a key of the spec holds, or lists the keys of a section.
let asked = arguments(#{ key: "", schema: false });
if asked.schema {
    return print(spec_schema());
}

let found = explain(asked.key);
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
