//! Reading the file that -e names, strictly: a misspelt key would sweep nothing.

fn read(path, known) {
    if path == () {
        fail("name the file with -e FILE", #{ kind: "input" });
    }
    section(read_yaml(path) ?? fail(`${path} is empty`, #{ kind: "input" }), path, known)
}

/// The file's name without its folder and suffix.
fn stem(path) {
    path.split("/")[-1].split(".")[0]
}

/// A map, which may be absent, that has only keys that are `known`, or any if that is ().
fn section(value, name, known) {
    let value = value ?? #{};
    if type_of(value) != "map" {
        fail(`${name} must be a map`, #{ kind: "input" });
    }
    for key in keys(value).filter(|key| known != () && key !in known && !key.starts_with("_")) {
        fail(`${name} has the unknown key ${key}`, #{ kind: "input", hint: `the keys there are ${known.join(", ")}` });
    }
    for key in keys(value).filter(|key| known == () && value[key] == ()) {
        fail(`${name} gives ${key} no value`, #{ kind: "input" });
    }
    value.filter(|key| this != ())
}

/// A setting as people write it, in quotes or not.
fn scalar(map, key, usual) {
    let value = from_yaml(`${map.get(key) ?? usual}`);
    if type_of(value) != type_of(usual) {
        fail(`${key} cannot be ${json_text(map[key])}; it is ${usual} by default`, #{ kind: "input" });
    }
    value
}
