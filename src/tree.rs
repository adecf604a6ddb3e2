//! Laying one tree of maps over another, for specs, model configs and scripts' values alike.

use serde_json::{Map, Value};

pub trait Tree: Sized {
    /// A map's entries, or else the value itself.
    fn into_entries(self) -> Result<Vec<(String, Self)>, Self>;

    /// Makes `self` a map if it is none, and merges these entries into it.
    fn merge_entries(&mut self, entries: Vec<(String, Self)>);
}

/// Maps merge key by key, at every depth. Anything else replaces.
pub fn merge<T: Tree>(base: &mut T, over: T) {
    match over.into_entries() {
        Ok(entries) => base.merge_entries(entries),
        Err(other) => *base = other,
    }
}

/// Without the keys that have no value, at every depth.
pub fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(map) = &mut value {
        map.retain(|_, value| !value.is_null());
        map.values_mut().for_each(|value| *value = without_nulls(value.take()));
    }
    value
}

impl Tree for Value {
    fn into_entries(self) -> Result<Vec<(String, Self)>, Self> {
        match self {
            Self::Object(map) => Ok(map.into_iter().collect()),
            other => Err(other),
        }
    }

    fn merge_entries(&mut self, entries: Vec<(String, Self)>) {
        if !self.is_object() {
            *self = Map::new().into();
        }
        entries.into_iter().for_each(|(key, value)| merge(&mut self[key], value));
    }
}
