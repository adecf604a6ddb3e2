//! Data as the REPL shows it: lists as tables where they fit one, the rest as YAML.

use serde_json::Value;

use crate::cluster::columns::{self, Column};
use crate::error::Result;
use crate::secret::MASK;
use crate::{text, yaml};

/// A column is left out when no object has anything for it, and these also when they say the same of every object.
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
    let are_events = objects.iter().all(|object| object["involvedObject"].is_object());
    let all = if are_events { columns::OF_EVENTS } else { columns::OF_OBJECTS };
    let columns: Vec<&Column> = all.iter().filter(says_something).collect();
    let row = |object| {
        columns
            .iter()
            .map(|(_, read)| read(object).unwrap_or_default().replace(char::is_control, " "))
            .collect()
    };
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
