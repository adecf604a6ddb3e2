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

    /// Every key, as Markdown.
    pub fn page(&self) -> String {
        let mut page = String::from(
            "# Keys of a spec\n\nWritten by `llmd reference --keys`. `llmd explain KEY` shows one key, with its type. \
             Each key is followed by its default.\nA time is a number of seconds or a duration such as `15m`, and \
             `${a.b}` follows another key.\n\n",
        );
        let top = self.schema.defaults.as_object().into_iter().flatten();
        let (sections, plain): (Vec<_>, Vec<_>) =
            top.partition(|(_, default)| default.as_object().is_some_and(|keys| !keys.is_empty()));
        plain.into_iter().for_each(|(key, default)| self.list(&mut page, key, default));
        for (key, default) in sections {
            page += &format!("\n## {key}\n\n");
            self.list(&mut page, key, default);
        }
        page
    }

    fn list(&self, page: &mut String, path: &str, default: &Value) {
        let inner = default.as_object().filter(|keys| !keys.is_empty());
        let note = self.note(path).map_or(String::new(), |note| format!(": {note}"));
        match inner {
            Some(_) if note.is_empty() => {}
            Some(_) => *page += &format!("- `{path}`{note}\n"),
            None => *page += &format!("- `{path}`, `{default}`{note}\n"),
        }
        inner
            .into_iter()
            .flatten()
            .for_each(|(key, default)| self.list(page, &tree::join(path, key), default));
    }

    fn entry(&self, path: &str, default: &Value) -> Value {
        json!({
            "key": path,
            "type": self.schema.type_of(path).unwrap_or(Type::Map).name(),
            "default": default,
            "choices": self.schema.choices_of(path),
            "note": self.note(path),
        })
    }

    /// The roles share most of their keys, and a comment stands under the first that has the key.
    fn note(&self, path: &str) -> Option<&String> {
        let roles = &self.schema.roles;
        let shared = path.split_once('.').filter(|(role, _)| roles.iter().any(|own| own == role));
        self.notes
            .get(path)
            .or_else(|| roles.iter().find_map(|role| self.notes.get(&tree::join(role, shared?.1))))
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
        let mut schema = json!({"description": format!("{}{note}", kind.name())});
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
