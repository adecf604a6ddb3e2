//! Which keys a spec may have and what they hold, from `specs/defaults.yaml` and `specs/schema.yaml`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::types::{self, Type};
use super::{reference, tree};
use crate::builtin::SPECS;
use crate::error::{Context, Error, Kind, Result, nearest};
use crate::yaml::{self, Scalar};

/// `specs/schema.yaml` explains each field.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    #[serde(skip)]
    pub defaults: Value,
    types: HashMap<Type, BTreeSet<String>>,
    choices: HashMap<String, Vec<String>>,
    pub switches: BTreeMap<String, Switch>,
    pub pinned: Vec<String>,
    pub moving_tags: Vec<String>,
    pub presets: Value,
    pub engines: Value,
    pub lists_given: BTreeMap<String, String>,
    pub methods: Methods,
    pub scenario: Scenario,
    pub roles: Vec<String>,
    pub lifted: BTreeMap<String, Vec<String>>,
    pub aliases: BTreeMap<String, String>,
    refused: BTreeMap<String, Refusal>,
    unused: BTreeSet<String>,
}

#[derive(Clone, Deserialize)]
pub struct Switch {
    pub set: Vec<String>,
    pub mentioned: String,
}

#[derive(Clone, Deserialize)]
pub struct Methods {
    pub order: Vec<String>,
    pub fallback: String,
    pub ignores: BTreeMap<String, Vec<String>>,
    pub servers: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
pub struct Scenario {
    pub defaults: Value,
    pub for_accelerators: Vec<String>,
}

#[derive(Clone, Deserialize)]
struct Refusal {
    feature: String,
    #[serde(default)]
    harmless: Vec<Value>,
}

impl Schema {
    pub fn builtin() -> Result<Self> {
        static BUILT_IN: LazyLock<Result<Schema>> = LazyLock::new(Schema::read);
        BUILT_IN.clone()
    }

    fn read() -> Result<Self> {
        let read = |file| yaml::parse(SPECS.text(file).unwrap_or_default(), file);
        let written = read("schema.yaml")?;
        let roles: Vec<_> =
            written["roles"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let schema =
            serde_json::from_value(for_each_role(&written, &roles)).context(Kind::Failed, "schema.yaml")?;
        Ok(Self { defaults: read("defaults.yaml")?, ..schema })
    }

    /// With a section for each method that declares settings, whose defaults give them their types.
    pub fn with_sections(mut self, sections: &BTreeMap<String, Value>) -> Result<Self> {
        for (name, defaults) in sections {
            if self.defaults.get(name).is_some() || self.is_foreign(name) {
                return Err(Error::input(format!(
                    "the method {name} has settings(), and a spec has a section `{name}` already"
                ))
                .hint("give the method another name, or keep its settings under `extra`"));
            }
            self.defaults[name] = defaults.clone();
        }
        Ok(self)
    }

    /// Whether only llm-d-benchmark knows this key, so that what it holds goes unchecked.
    pub fn is_foreign(&self, path: &str) -> bool {
        self.unused.contains(path) || self.refused.contains_key(path)
    }

    /// The keys of `config` that llmd accepts and does not act on.
    pub fn unused_in(&self, config: &Value) -> impl Iterator<Item = &String> {
        self.unused.iter().filter(|path| tree::get(config, path).is_some_and(|value| !tree::is_blank(value)))
    }

    pub fn refuse_unsupported(&self, config: &Value) -> Result<()> {
        let asked = self.refused.iter().filter(|(path, refusal)| {
            tree::get(config, path).is_some_and(|value| {
                !tree::is_blank(value)
                    && types::boolean(value) != Some(false)
                    && !refusal.harmless.contains(value)
            })
        });
        let asked: Vec<_> = asked.map(|(path, refusal)| format!("{} (`{path}`)", refusal.feature)).collect();
        if asked.is_empty() {
            return Ok(());
        }
        Err(Error::input(format!("llmd does not support {}", asked.join(", or ")))
            .hint("to run without it, remove the key or switch it off"))
    }

    /// The type of a key that has a default.
    pub fn type_of(&self, path: &str) -> Option<Type> {
        let path = self.aliases.get(path).map_or(path, String::as_str);
        let source = self.source_of(path);
        let declared = self.types.iter().find(|(_, paths)| paths.contains(source));
        declared.map(|(kind, _)| *kind).or_else(|| tree::get(&self.defaults, source).map(Type::of))
    }

    /// Whether a number in a file or a flag is to stay as it was typed: its key holds text, or a
    /// reference in `context` may put it into some. What comes before the key, as `scenario` may, is ignored.
    pub fn takes_as_text(&self, scalar: &Scalar, context: &str) -> bool {
        if !scalar.is_respelt() && !scalar.value.is_f64() {
            return false;
        }
        let mut tails = std::iter::successors(Some(scalar.path), |path| Some(path.split_once('.')?.1));
        tails.any(|path| {
            let mut sections = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
            self.type_of(path) == Some(Type::Text)
                || sections.any(|section| matches!(self.type_of(section), Some(Type::Labels | Type::Words)))
                || (scalar.is_respelt() && path.contains('.') && context.contains(&format!("${{{path}}}")))
        })
    }

    /// Reads a file that holds keys of a spec.
    pub fn parse(&self, text: &str, origin: &str) -> Result<Value> {
        yaml::parse_at("", text, origin, &|scalar| self.takes_as_text(scalar, text))
    }

    /// The key that `path` follows by default, which lends it its type.
    fn source_of<'a>(&'a self, path: &'a str) -> &'a str {
        let followed = tree::get(&self.defaults, path).and_then(Value::as_str).and_then(reference::whole);
        followed.map_or(path, |followed| self.source_of(followed))
    }

    /// Refuses unknown keys and wrong types, and brings each value to its type's one form.
    pub fn conform(&self, value: &mut Value, path: &str) -> Result<()> {
        if value.is_null() || self.is_foreign(path) {
            return Ok(());
        }
        let kind = self.type_of(path).unwrap_or(Type::Map);
        if kind != Type::Map || !value.is_object() {
            read(kind, value, path)?;
        }
        match value {
            Value::Object(map) => self.conform_entries(map, kind, path),
            Value::String(text) if !reference::any_in(text) => self.check_choice(text, path),
            _ => Ok(()),
        }
    }

    fn conform_entries(&self, map: &mut Map<String, Value>, kind: Type, path: &str) -> Result<()> {
        let defaults = if path.is_empty() { Some(&self.defaults) } else { tree::get(&self.defaults, path) };
        let defaults = defaults.and_then(Value::as_object);
        for (key, value) in map {
            let inner = tree::join(path, key);
            match kind {
                Type::Labels => read(Type::Text, value, &inner)?,
                Type::Resources if is_resource(key) => read(Type::Quantity, value, &inner)?,
                _ if defaults.is_some_and(Map::is_empty) => {}
                _ if defaults.is_some_and(|known| known.contains_key(key))
                    || self.other_keys(path).any(|known| known == key) =>
                {
                    self.conform(value, &inner)?;
                }
                _ => return Err(self.unknown_key(path, key, defaults)),
            }
        }
        Ok(())
    }

    pub fn choices_of(&self, path: &str) -> Option<&Vec<String>> {
        self.choices.get(self.source_of(path))
    }

    fn check_choice(&self, text: &str, path: &str) -> Result<()> {
        match self.choices_of(path) {
            Some(choices) if !choices.iter().any(|choice| choice == text) => {
                Err(Error::input(format!("`{path}` cannot be `{text}`")).suggest(text, choices))
            }
            _ => Ok(()),
        }
    }

    /// The keys directly under `path` that have no default.
    pub fn other_keys<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        self.unused.iter().chain(self.refused.keys()).chain(self.aliases.keys()).filter_map(move |known| {
            let rest = if path.is_empty() { known } else { known.strip_prefix(path)?.strip_prefix('.')? };
            rest.split('.').next()
        })
    }

    fn unknown_key(&self, path: &str, key: &str, defaults: Option<&Map<String, Value>>) -> Error {
        let error = Error::new(Kind::UnknownKey, format!("unknown key `{}`", tree::join(path, key)));
        let ours = defaults.into_iter().flat_map(Map::keys).map(String::as_str);
        if key.contains('.') {
            return error.hint("write each part of a dotted key as a map of its own");
        }
        if let Some(nearest) = nearest(key, ours.clone().chain(self.other_keys(path))) {
            return error.hint(format!("did you mean `{}`?", tree::join(path, nearest)));
        }
        match ours.collect::<Vec<_>>().join(", ") {
            keys if keys.is_empty() => error.hint("keys of your own go under `extra`"),
            keys => error.hint(format!("keys of your own go under `extra`; the keys here are {keys}")),
        }
    }
}

/// Repeats each item or entry that starts with `ROLE.`, once for each role.
fn for_each_role(value: &Value, roles: &[&str]) -> Value {
    let copies = |text: Option<&str>| match text {
        Some(text) if text.starts_with("ROLE.") => roles,
        _ => &[""],
    };
    let fill = |value: &Value, role: &str| match value {
        Value::String(text) => text.replace("ROLE", role).into(),
        _ => for_each_role(value, roles),
    };
    match value {
        Value::Array(items) => items
            .iter()
            .flat_map(|item| copies(item.as_str()).iter().map(move |role| fill(item, role)))
            .collect(),
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, item)| {
                copies(Some(key)).iter().map(move |role| (key.replace("ROLE", role), fill(item, role)))
            })
            .collect(),
        _ => value.clone(),
    }
}

fn read(kind: Type, value: &mut Value, path: &str) -> Result<()> {
    // A reference is read once it has been replaced.
    if value.is_null() || (kind != Type::Map && value.as_str().is_some_and(reference::any_in)) {
        return Ok(());
    }
    *value = kind.read(value).ok_or_else(|| {
        let found = match value {
            Value::Array(_) => "this list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            // Text in place of a section may be a misplaced token.
            _ if kind == Type::Map => "a single value".to_owned(),
            _ => value.to_string(),
        };
        Error::input(format!("`{path}` must be {}, not {found}", kind.description()))
    })?;
    Ok(())
}

/// Kubernetes has these resources of its own; a vendor's have a domain.
fn is_resource(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
        || name.starts_with("hugepages-")
        || name.contains('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_files_agree() {
        let schema = Schema::builtin().unwrap();
        let ours =
            schema.types.values().flatten().chain(schema.choices.keys()).chain(schema.aliases.values());
        schema.conform(&mut schema.scenario.defaults.clone(), "").unwrap();
        for path in ours.chain(schema.switches.keys()).chain(&schema.pinned) {
            assert!(tree::get(&schema.defaults, path).is_some(), "{path} has no default");
        }
        for path in schema.unused.iter().chain(schema.refused.keys()).chain(schema.aliases.keys()) {
            assert!(tree::get(&schema.defaults, path).is_none(), "{path} has a default");
        }
    }
}
