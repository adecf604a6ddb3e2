//! Data as the REPL shows it: lists as tables where they fit one, the rest as YAML.

use jiff::Timestamp;
use serde_json::Value;

use crate::error::Result;
use crate::secret::MASK;
use crate::{text, yaml};

type Column = (&'static str, fn(&Value) -> Option<String>);

/// A column is left out when no object has anything for it.
const OBJECT_COLUMNS: [Column; 8] = [
    ("NAMESPACE", |object| cell(&object["metadata"]["namespace"])),
    ("KIND", |object| cell(&object["kind"])),
    ("NAME", |object| cell(&object["metadata"]["name"])),
    ("READY", ready),
    ("STATUS", status),
    ("RESTARTS", |pod| {
        Some(containers(pod)?.iter().filter_map(|c| c["restartCount"].as_u64()).sum::<u64>().to_string())
    }),
    ("AGE", age),
    ("MESSAGE", |event| cell(&event["message"])),
];

/// These are also left out when they say the same of every object.
const ONLY_IF_MIXED: [&str; 2] = ["NAMESPACE", "KIND"];

pub fn render(mut value: Value) -> Result<String> {
    mask_secrets(&mut value);
    let rows = value.as_array().filter(|rows| !rows.is_empty());
    rows.and_then(|rows| object_table(rows).or_else(|| flat_table(rows)))
        .map_or_else(|| yaml::to_string(&value), Ok)
}

fn mask_secrets(value: &mut Value) {
    if value["kind"] == "Secret" {
        // kubectl keeps a copy of the data in an annotation.
        for part in ["/data", "/stringData", "/metadata/annotations"] {
            let entries = value.pointer_mut(part).and_then(Value::as_object_mut).into_iter().flatten();
            entries
                .filter(|(key, _)| {
                    !part.ends_with("annotations") || key.ends_with("last-applied-configuration")
                })
                .for_each(|(_, text)| *text = MASK.into());
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask_secrets),
        Value::Object(entries) => entries.values_mut().for_each(mask_secrets),
        _ => {}
    }
}

fn object_table(objects: &[Value]) -> Option<String> {
    objects.iter().try_for_each(|object| object["metadata"]["name"].as_str().map(drop))?;
    let says_something = |(title, read): &&Column| {
        let usual = ONLY_IF_MIXED.contains(title).then(|| read(&objects[0])).flatten();
        objects.iter().any(|object| read(object) != usual)
    };
    let columns: Vec<&Column> = OBJECT_COLUMNS.iter().filter(says_something).collect();
    let row = |object| columns.iter().map(|(_, read)| read(object).unwrap_or_default()).collect();
    Some(text::table(columns.iter().map(|(title, _)| title.to_string()).collect(), objects.iter().map(row)))
}

fn flat_table(rows: &[Value]) -> Option<String> {
    let mut keys: Vec<String> = Vec::new();
    for row in rows {
        for (key, value) in row.as_object().filter(|row| !row.is_empty())? {
            if value.is_array() || value.is_object() || value.as_str().is_some_and(|text| text.contains('\n'))
            {
                return None;
            }
            if !keys.contains(key) {
                keys.push(key.clone());
            }
        }
    }
    keys.sort_by_key(|key| key != "name");
    let row = |row: &Value| keys.iter().map(|key| cell(&row[key]).unwrap_or_default()).collect();
    Some(text::table(keys.clone(), rows.iter().map(row)))
}

fn cell(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.replace(char::is_control, " ")),
        other => Some(other.to_string()),
    }
}

fn containers(pod: &Value) -> Option<&Vec<Value>> {
    pod["status"]["containerStatuses"].as_array()
}

fn ready(object: &Value) -> Option<String> {
    if let Some(all) = containers(object) {
        return Some(format!("{}/{}", all.iter().filter(|c| c["ready"] == true).count(), all.len()));
    }
    let wanted = object["spec"]["replicas"].as_u64()?;
    Some(format!("{}/{wanted}", object["status"]["readyReplicas"].as_u64().unwrap_or(0)))
}

fn status(object: &Value) -> Option<String> {
    let leaving = object["metadata"].get("deletionTimestamp").map(|_| "Terminating".to_owned());
    let waiting = || containers(object)?.iter().find_map(|c| cell(&c["state"]["waiting"]["reason"]));
    let condition = || {
        let conditions = object["status"]["conditions"].as_array()?;
        let decisive =
            |c: &&Value| ["Ready", "Available", "Complete", "Failed"].iter().any(|name| c["type"] == *name);
        let found = conditions.iter().find(decisive)?;
        Some(format!("{}{}", if found["status"] == "True" { "" } else { "Not" }, found["type"].as_str()?))
    };
    leaving
        .or_else(waiting)
        .or_else(|| cell(&object["status"]["phase"]))
        .or_else(condition)
        .or_else(|| cell(&object["reason"]))
}

fn age(object: &Value) -> Option<String> {
    let created: Timestamp = object["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
    let seconds = Timestamp::now().duration_since(created).as_secs().max(0);
    let (size, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(size, _)| seconds >= 2 * size)
        .unwrap_or((1, 's'));
    Some(format!("{}{unit}", seconds / size))
}
