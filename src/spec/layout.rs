//! The shapes that a spec file may have, brought to one: flat layers, one for each stack.

use serde_json::{Map, Value};

use super::schema::Schema;
use super::tree;
use crate::error::{Error, Result};

pub struct Layout {
    /// Whether it is in llm-d-benchmark's own form, which has that tool's defaults.
    pub is_scenario: bool,
    pub shared: Value,
    pub stacks: Vec<(String, Value)>,
}

impl Layout {
    /// `stem` names a lone stack that has no name of its own.
    pub fn read(document: Value, stem: &str, schema: &Schema) -> Result<Self> {
        let Value::Object(mut top) = document else {
            return Err(
                Error::input("a spec must be a map of keys").hint("start with `model: { name: ... }`")
            );
        };
        let is_scenario = top.contains_key("scenario");
        let shared = flatten(top.shift_remove("shared").unwrap_or_default(), schema)?;
        let written = match top.shift_remove("scenario") {
            None => vec![Value::Object(top)],
            Some(Value::Array(stacks)) if !stacks.is_empty() => {
                refuse_strays(&top)?;
                stacks
            }
            Some(_) => return Err(Error::input("`scenario` must be a list of one or more stacks")),
        };
        let alone = written.len() == 1;
        let mut stacks: Vec<(String, Value)> = Vec::new();
        for (index, stack) in written.into_iter().enumerate() {
            let place = format!("stack {}", index + 1);
            let stack =
                flatten(stack, schema).map_err(|error| if alone { error } else { error.during(&place) })?;
            let name = match stack["name"].as_str() {
                Some(name) if !name.is_empty() => name,
                _ if alone => stem,
                _ => return Err(Error::input(format!("{place} has no `name`"))),
            };
            if stacks.iter().any(|(taken, _)| taken == name) {
                return Err(Error::input(format!("two stacks are called `{name}`")));
            }
            stacks.push((name.to_owned(), stack));
        }
        Ok(Self { is_scenario, shared, stacks })
    }
}

fn refuse_strays(top: &Map<String, Value>) -> Result<()> {
    match top.keys().find(|key| !key.starts_with('_')) {
        Some(key) => Err(Error::input(format!("`{key}` stands beside `scenario`, where it has no effect"))
            .hint("move it into a stack, or under `shared`; a key that only holds anchors starts with `_`")),
        None => Ok(()),
    }
}

/// Lifts nested sections to the top level, checks the result and settles other spellings.
pub fn flatten(mut layer: Value, schema: &Schema) -> Result<Value> {
    if !layer.is_object() && !layer.is_null() {
        return Err(Error::input("expected a map of keys"));
    }
    lift_common(&mut layer, schema)?;
    for (section, keys) in &schema.lifted {
        for key in keys {
            if let Some(value) = tree::take(&mut layer, &tree::join(section, key)) {
                tree::put(&mut layer, key, value);
            }
        }
    }
    lift_common(&mut layer, schema)?;
    schema.conform(&mut layer, "")?;
    for (alias, path) in &schema.aliases {
        if let Some(value) = tree::take(&mut layer, alias).filter(|value| !tree::is_blank(value)) {
            tree::put(&mut layer, path, value);
        }
    }
    Ok(layer)
}

fn lift_common(layer: &mut Value, schema: &Schema) -> Result<()> {
    let common = match tree::take(layer, "common") {
        Some(Value::Object(common)) => common,
        None | Some(Value::Null) => return Ok(()),
        Some(_) => return Err(Error::input("`common` must be a map")),
    };
    for (key, value) in common {
        let has_key = |role: &&String| key != "enabled" && schema.defaults[role].get(&key).is_some();
        let roles: Vec<_> = schema.roles.iter().filter(has_key).collect();
        if roles.is_empty() || schema.defaults.get(&key).is_some() {
            // A role's default follows the top-level key of the same name, so `--set` reaches both.
            tree::merge(layer, tree::map_of(&key, value));
            continue;
        }
        for role in roles {
            let mut seeded = tree::map_of(&key, value.clone());
            tree::merge(&mut seeded, tree::take(layer, role).unwrap_or_default());
            tree::put(layer, role, seeded);
        }
    }
    Ok(())
}
