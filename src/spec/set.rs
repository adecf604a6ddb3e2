//! `--set [stack:]a.b=value,...`

use serde_json::{Map, Value};

use super::schema::Schema;
use super::tree;
use super::types::Type;
use crate::error::{Error, Kind, Result};
use crate::yaml::{self, Scalar};

const MAX_KEYS: usize = 32;

pub struct Assignment {
    /// A stack's name, or a pattern with `*` and `?`.
    pub scope: Option<String>,
    keys: Vec<String>,
    value: Given,
}

enum Given {
    Text(String),
    Typed(Value),
}

/// Reads `a.b=1,c=2` into a map by dotted key.
pub fn dotted_values(flags: &[String]) -> Result<Map<String, Value>> {
    let entry = |text: &str| {
        let (key, value) =
            text.split_once('=').ok_or_else(|| Error::input(format!("`{text}` is not KEY=VALUE")))?;
        Ok((key.trim().to_owned(), read_value(value.trim(), key.trim(), &|_| false)?))
    };
    flags.iter().filter(|flag| !flag.is_empty()).flat_map(|flag| split(flag, ',')).map(entry).collect()
}

impl Assignment {
    /// Reads every `--set`, weakest first: for all stacks, for a pattern, for one name.
    pub fn parse_all(flags: &[String]) -> Result<Vec<Self>> {
        let mut all =
            flags.iter().flat_map(|flag| split(flag, ',')).map(Self::parse).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|one| one.scope.as_ref().map(|scope| !scope.contains(['*', '?'])));
        Ok(all)
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed = |part: &str| {
            Error::input(format!("--set: `{part}` is not KEY=VALUE"))
                .hint("write a.b=1,c.d=2, and put a value that holds commas in quotes: --set 'a.b=\"x,y\"'")
        };
        let (target, value) = text.split_once('=').ok_or_else(|| malformed(text))?;
        let (scope, path) = match split(target.trim(), ':')[..] {
            [path] => (None, path),
            [scope, path] => (Some(scope.to_owned()), path),
            _ => return Err(malformed(target)),
        };
        let path = path.replace('[', ".").replace(']', "");
        let keys: Vec<String> =
            split(&path, '.').iter().map(|key| key.trim_matches('"').to_owned()).collect();
        if keys.len() > MAX_KEYS || keys.iter().any(String::is_empty) {
            return Err(malformed(target));
        }
        Ok(Self { scope, keys, value: Given::Text(value.trim().to_owned()) })
    }

    pub fn of(path: &str, value: Value) -> Self {
        let keys = split(path, '.').iter().map(|key| key.trim_matches('"').to_owned()).collect();
        Self { scope: None, keys, value: Given::Typed(value) }
    }

    pub fn applies_to(&self, stack: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| {
            let pattern = regex::escape(scope).replace(r"\*", ".*").replace(r"\?", ".");
            regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(stack))
        })
    }

    /// The assignment as a layer to merge over `config`. A list that it reaches into is copied whole.
    pub fn layer(&self, config: &Value, schema: &Schema) -> Result<Value> {
        self.layer_from(0, config, self.typed_value(config, schema)?)
    }

    fn layer_from(&self, depth: usize, current: &Value, value: Value) -> Result<Value> {
        let Some(key) = self.keys.get(depth) else { return Ok(value) };
        let Value::Array(items) = current else {
            return Ok(tree::map_of(key, self.layer_from(depth + 1, &current[key], value)?));
        };
        let index = key.parse::<usize>().ok().filter(|index| *index < items.len()).ok_or_else(|| {
            let list = self.keys[..depth].join(".");
            Error::new(
                Kind::UnknownKey,
                format!("`{list}` is a list of {}, with no item `{key}`", items.len()),
            )
            .hint(format!("items count from 0; to add one, set the whole list: {list}=[...]"))
        })?;
        let mut items = items.clone();
        let item = self.layer_from(depth + 1, &items[index], value)?;
        tree::merge(&mut items[index], item);
        Ok(items.into())
    }

    fn typed_value(&self, config: &Value, schema: &Schema) -> Result<Value> {
        let text = match &self.value {
            Given::Typed(value) => return Ok(value.clone()),
            Given::Text(text) => text.as_str(),
        };
        let path = self.keys.join(".");
        let parent = self.keys[..self.keys.len() - 1].join(".");
        // Read as YAML, the tag 1.10 would become 1.1 and a command would end at its first `#`.
        let is_text = matches!(schema.type_of(&parent), Some(Type::Labels | Type::Words))
            || schema.type_of(&path) == Some(Type::Text);
        match text {
            "null" | "~" => Err(Error::input(format!("`{path}` cannot be cleared with a null"))
                .hint("set it to \"\", [], false or 0")),
            text if text.is_empty() || (is_text && !text.starts_with(['"', '\''])) => Ok(text.into()),
            text => {
                let references = config.to_string();
                read_value(text, &path, &|scalar| schema.takes_as_text(scalar, &references))
            }
        }
    }
}

fn read_value(text: &str, key: &str, is_text: &dyn Fn(&Scalar) -> bool) -> Result<Value> {
    Ok(match yaml::parse_at(key, text, &format!("the value of `{key}`"), is_text)? {
        Value::Null => text.into(),
        value => value,
    })
}

/// Splits at a separator that is outside brackets and quotes.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let (mut quote, mut previous, mut is_escaped) = (None, ' ', false);
    for (at, character) in text.char_indices() {
        match (quote, character) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some('"'), '\\') => is_escaped = true,
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            // An apostrophe inside a word opens nothing.
            (_, '"' | '\'') if !previous.is_alphanumeric() => quote = Some(character),
            (_, '[' | '{') => depth += 1,
            (_, ']' | '}') => depth = depth.saturating_sub(1),
            _ if character == separator && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        previous = character;
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::spec::tree::tests::{layer, leaves, seeded};

    fn apply(flag: &str, mut config: Value) -> Result<Value> {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::builtin().unwrap());
        for assignment in Assignment::parse_all(&[flag.to_owned()])? {
            let layer = assignment.layer(&config, &SCHEMA)?;
            tree::merge(&mut config, layer);
        }
        Ok(config)
    }

    #[test]
    fn commas_and_dots_inside_brackets_and_quotes_do_not_split() {
        let config =
            apply(r#"a=[1, 2],b="x,y",c."k.io/z"=it's,d={e: 1},f=http://h/?q=1"#, json!({})).unwrap();
        let expected =
            json!({"a": [1, 2], "b": "x,y", "c": {"k.io/z": "it's"}, "d": {"e": 1}, "f": "http://h/?q=1"});
        assert_eq!(config, expected);
    }

    #[test]
    fn an_index_changes_one_item_and_must_exist() {
        let config = json!({"a": [{"x": 1, "y": 1}, 2]});
        assert_eq!(apply("a.0.x=5,a[1]=6", config.clone()).unwrap(), json!({"a": [{"x": 5, "y": 1}, 6]}));
        assert_eq!(apply("a.2=1", config).unwrap_err().message, "`a` is a list of 2, with no item `2`");
    }

    #[test]
    fn text_is_kept_as_typed() {
        let config = apply("standalone.image.tag=1.10,description.text=run #3: fast", json!({})).unwrap();
        assert_eq!(config["standalone"]["image"]["tag"], "1.10");
        assert_eq!(config["description"]["text"], "run #3: fast");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_values_written_as_one_flag_come_back_as_they_were(wanted in layer()) {
            let pairs = leaves(&wanted, "");
            prop_assume!(!pairs.is_empty());
            let flag = pairs.iter().map(|(path, value)| format!("{path}={value}")).collect::<Vec<_>>().join(",");
            prop_assert_eq!(&leaves(&apply(&flag, json!({})).unwrap(), ""), &pairs, "--set {}", flag);
            prop_assert_eq!(Vec::from_iter(dotted_values(&[flag]).unwrap()), pairs);
        }
    }
}
