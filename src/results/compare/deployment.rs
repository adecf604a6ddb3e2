//! What differs in what really served two runs, as each one's deployment.json has it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::setting::{Setting, between};

/// Enough to tell what a role is that only one run has.
const OUTLINE: [&str; 4] = ["replicas", "image", "gpu", "gpus"];

pub fn differences(a: &Value, b: &Value) -> Vec<Setting> {
    let revision = between(&a["revision"], &b["revision"]).into_iter().filter(Setting::is_known_in_both);
    let mut all: Vec<Setting> = revision.map(|setting| setting.under("revision")).collect();
    let (before, after) = (by_role(a), by_role(b));
    if before.is_empty() || after.is_empty() {
        return all;
    }
    // Methods have their own words for the role of a server that does everything.
    if let ([a], [b]) = (&Vec::from_iter(before.values())[..], &Vec::from_iter(after.values())[..]) {
        let role = after.keys().next().map_or("", String::as_str);
        all.extend(of_engines(a, b).into_iter().map(|setting| setting.under(role).under("engines")));
        return all;
    }
    for role in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let unlike = match [&before, &after].map(|engines| engines.get(role).copied()) {
            [Some(a), Some(b)] => of_engines(a, b),
            [a, b] => {
                let all = between(a.unwrap_or(&Value::Null), b.unwrap_or(&Value::Null));
                all.into_iter().filter(|setting| setting.is_among(&OUTLINE)).collect()
            }
        };
        all.extend(unlike.into_iter().map(|setting| setting.under(role).under("engines")));
    }
    all
}

pub fn has_engines(deployment: &Value) -> bool {
    !by_role(deployment).is_empty()
}

/// A role's second kind of engine is `ROLE-2`.
fn by_role(deployment: &Value) -> BTreeMap<String, &Value> {
    let (mut engines, mut seen) = (BTreeMap::new(), BTreeMap::<&str, u32>::new());
    for engine in deployment["engines"].as_array().into_iter().flatten() {
        let role = engine["role"].as_str().unwrap_or("both");
        let name = match seen.entry(role).and_modify(|count| *count += 1).or_insert(1) {
            1 => role.to_owned(),
            count => format!("{role}-{count}"),
        };
        engines.insert(name, engine);
    }
    engines
}

/// A field that one side could not read is not thereby different.
fn of_engines(a: &Value, b: &Value) -> Vec<Setting> {
    let known = |field: &str| !a[field].is_null() && !b[field].is_null();
    // The settings were read from the arguments, and would say it all again.
    let adds = |field: &str| field != "settings" || !known("arguments");
    let [a, b] = [a, b].map(|engine| {
        let fields =
            engine.as_object().into_iter().flatten().filter(|(field, _)| known(field) && adds(field));
        let read = |(field, value): (&String, &Value)| match (field.as_str(), value.as_array()) {
            ("arguments", Some(arguments)) => (field.clone(), by_flag(arguments)),
            _ => (field.clone(), value.clone()),
        };
        Value::Object(fields.map(read).collect())
    });
    between(&a, &b)
}

/// Each flag with the words that follow it, so that one changed flag of thirty is one row. An argument may be a
/// whole shell script.
fn by_flag(arguments: &[Value]) -> Value {
    let texts: Vec<String> =
        arguments.iter().map(|it| it.as_str().map_or(it.to_string(), String::from)).collect();
    let (mut flags, mut flag) = (BTreeMap::<&str, Vec<&str>>::new(), "command");
    for word in texts.iter().flat_map(|text| text.split_whitespace()).filter(|word| *word != "\\") {
        let is_flag = word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic);
        let value = match word.split_once('=') {
            _ if !is_flag => Some(word),
            Some((name, value)) => {
                flag = name;
                Some(value)
            }
            None => {
                flag = word;
                None
            }
        };
        flags.entry(flag).or_default().extend(value);
    }
    let value = |words: Vec<&str>| if words.is_empty() { json!(true) } else { json!(words.join(" ")) };
    Value::Object(flags.into_iter().map(|(flag, words)| (flag.into(), value(words))).collect::<Map<_, _>>())
}
