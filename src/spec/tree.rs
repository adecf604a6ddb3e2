//! Dotted paths into nested maps, and the merge that every layer of a spec goes through.

use serde_json::{Map, Value};

pub fn get<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(root, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}

pub fn take(root: &mut Value, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((key, rest)) => take(root.get_mut(key)?, rest),
        None => root.as_object_mut()?.shift_remove(path),
    }
}

pub fn put(root: &mut Value, path: &str, value: Value) {
    merge(root, path.rsplit('.').fold(value, |inner, key| map_of(key, inner)));
}

pub fn map_of(key: &str, value: Value) -> Value {
    Value::Object(Map::from_iter([(key.to_owned(), value)]))
}

pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// Maps merge key by key, lists and scalars replace, and a null changes nothing.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over @ Value::Object(_)) => {
            *base = Value::Object(Map::new());
            merge(base, over);
        }
        (base, over) => *base = over,
    }
}

/// Whether a value asks for nothing: null, false or empty.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(Value::is_null),
        _ => false,
    }
}
