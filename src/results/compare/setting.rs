//! One thing that is not the same in two runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::summary::excerpt;

const LONGEST_IN_A_SENTENCE: usize = 80;

#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub a: Value,
    pub b: Value,
}

impl Setting {
    pub fn under(self, section: &str) -> Self {
        Self { key: format!("{section}.{}", self.key), ..self }
    }

    /// By the last part of its key, as in "the image went from a to b".
    pub fn in_words(&self) -> String {
        let shown = |value: &Value| if value.is_null() { "unset".into() } else { shown(value) };
        let name = self.key.rsplit('.').next().unwrap_or_default().replace('_', " ");
        let (a, b) = (shown(&self.a), shown(&self.b));
        if a.len().max(b.len()) > LONGEST_IN_A_SENTENCE {
            return format!("the {name} had changed");
        }
        format!("the {name} went from {a} to {b}")
    }

    pub fn is_known_in_both(&self) -> bool {
        !self.a.is_null() && !self.b.is_null()
    }

    /// Whether the key is one of these, or lies under one.
    pub fn is_among<S: AsRef<str>>(&self, paths: &[S]) -> bool {
        let rests = paths.iter().filter_map(|path| self.key.strip_prefix(path.as_ref()));
        rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// The leaves that differ, by dotted key. One that is absent is null.
pub fn between(a: &Value, b: &Value) -> Vec<Setting> {
    let (before, after) = (leaves(a), leaves(b));
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let settings = keys.into_iter().map(|key| {
        let [a, b] = [&before, &after].map(|leaves| leaves.get(key).copied().cloned().unwrap_or_default());
        Setting { key: key.clone(), a, b }
    });
    settings
        .filter(|Setting { a, b, .. }| a.as_f64().zip(b.as_f64()).map_or(a != b, |(a, b)| a != b))
        .collect()
}

pub fn leaves(tree: &Value) -> BTreeMap<String, &Value> {
    let branches = tree.as_object().into_iter().flatten();
    let below = branches.flat_map(|(key, value)| match value.is_object() {
        true => leaves(value).into_iter().map(|(path, leaf)| (format!("{key}.{path}"), leaf)).collect(),
        false => vec![(key.clone(), value)],
    });
    below.collect()
}

pub fn shown(value: &Value) -> String {
    if value.is_null() { "-".into() } else { excerpt(value.to_string().as_bytes()) }
}

pub fn in_words(settings: &[Setting]) -> String {
    let shown = |value: &Value| if value.is_null() { "unset".into() } else { shown(value) };
    let each = settings.iter().map(|it| format!("{} is {} and was {}", it.key, shown(&it.b), shown(&it.a)));
    each.collect::<Vec<_>>().join(", ")
}
