//! The keys of a spec, for people and for editors.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::schema::Schema;
use super::tree;
use super::types::Type;
use crate::builtin::SPECS;
use crate::error::{Error, Kind, Result};

pub struct Keys {
    schema: Schema,
    /// The comment beside each key of defaults.yaml.
    notes: BTreeMap<String, String>,
}

impl Keys {
    pub fn new(method_settings: &BTreeMap<String, Value>) -> Result<Self> {
        let notes = notes(SPECS.text("defaults.yaml").unwrap_or_default());
        Ok(Self { schema: Schema::builtin()?.with_sections(method_settings)?, notes })
    }

    /// The empty path is the whole spec.
    pub fn explain(&self, path: &str) -> Result<Value> {
        let path = self.schema.aliases.get(path).map_or(path, String::as_str);
        let default = if path.is_empty() {
            Some(&self.schema.defaults)
        } else {
            tree::get(&self.schema.defaults, path)
        };
        let default = default.ok_or_else(|| self.unknown(path))?;
        let inner = default.as_object().into_iter().flat_map(Map::keys);
        let mut entry = self.entry(path, default);
        entry["keys"] = inner.map(|key| self.entry(&tree::join(path, key), &default[key])).collect();
        Ok(entry)
    }

    /// It lets through all that llmd does. Values that may be written in several ways are left to llmd to check.
    pub fn json_schema(&self) -> Value {
        let mut stack = self.schema_at("", &self.schema.defaults);
        stack["patternProperties"] = json!({"^_": {}});
        for key in ["scenario", "shared", "common"] {
            stack["properties"][key] = json!({});
        }
        for (section, keys) in &self.schema.lifted {
            keys.iter().for_each(|key| stack["properties"][section]["properties"][key] = json!({}));
        }
        stack["$schema"] = json!("http://json-schema.org/draft-07/schema#");
        stack["title"] = json!("An llmd spec");
        stack
    }

    fn entry(&self, path: &str, default: &Value) -> Value {
        json!({
            "key": path,
            "type": self.schema.type_of(path).unwrap_or(Type::Map).description(),
            "default": default,
            "choices": self.schema.choices_of(path),
            "note": self.note(path),
        })
    }

    /// The roles share most of their keys, and the comments stand under the first.
    fn note(&self, path: &str) -> Option<&String> {
        let shared = path.split_once('.').filter(|(role, _)| self.schema.roles.iter().any(|own| own == role));
        self.notes.get(path).or_else(|| self.notes.get(&tree::join(&self.schema.roles[0], shared?.1)))
    }

    fn unknown(&self, path: &str) -> Error {
        let mut sections = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        if let Some(foreign) = sections.find(|section| self.schema.is_foreign(section)) {
            return Error::input(format!(
                "`{foreign}` is a key of llm-d-benchmark's that llmd does not act on"
            ));
        }
        let all = tree::paths(&self.schema.defaults, "");
        let error = Error::new(Kind::UnknownKey, format!("a spec has no key `{path}`"));
        let namesakes: Vec<_> =
            all.iter().filter(|known| known.ends_with(&format!(".{path}"))).cloned().collect();
        if namesakes.is_empty() {
            error.suggest(path, all)
        } else {
            error.hint(format!("did you mean {}?", namesakes.join(", or ")))
        }
    }

    fn schema_at(&self, path: &str, default: &Value) -> Value {
        let kind = self.schema.type_of(path).unwrap_or(Type::Map);
        let note = self.note(path).map_or(String::new(), |note| format!(": {note}"));
        let mut schema = json!({"description": format!("{}{note}", kind.description())});
        match default.as_object().filter(|known| kind == Type::Map && !known.is_empty()) {
            Some(known) => {
                let others = self.schema.other_keys(path).map(|key| (key.to_owned(), json!({})));
                let own = known
                    .iter()
                    .map(|(key, inner)| (key.clone(), self.schema_at(&tree::join(path, key), inner)));
                schema["properties"] = others.chain(own).collect::<Map<_, _>>().into();
                schema["additionalProperties"] = json!(false);
            }
            None => schema["default"] = default.clone(),
        }
        if let Some(choices) = self.schema.choices_of(path) {
            schema["anyOf"] =
                json!([{"enum": choices}, {"type": "null"}, {"type": "string", "pattern": r"\$\{"}]);
        }
        schema
    }
}

fn notes(defaults: &str) -> BTreeMap<String, String> {
    let (mut found, mut above) = (BTreeMap::new(), Vec::<(usize, &str)>::new());
    for line in defaults.lines().filter(|line| !line.trim_start().starts_with(['#', '-'])) {
        let Some((key, rest)) = line.split_once(':') else { continue };
        let depth = key.len() - key.trim_start().len();
        above.retain(|(outer, _)| *outer < depth);
        if key.trim() != "<<" {
            above.push((depth, key.trim()));
            let path = above.iter().map(|(_, key)| *key).collect::<Vec<_>>().join(".");
            found.extend(rest.split_once(" # ").map(|(_, note)| (path, note.to_owned())));
        }
    }
    found
}
