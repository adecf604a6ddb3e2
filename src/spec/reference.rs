//! `${a.b}` in any text stands for that key of the merged spec. `${VAR}`, with no dot, is the shell's.

use serde_json::Value;

use super::schema::Schema;
use super::{tree, types};
use crate::error::{Error, Result};

/// Together these bound what a spec can make of itself.
const MAX_REFERENCES: usize = 10_000;
const MAX_COPIED_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 32;

/// Splits text around its first reference: what is before it, its path, and what is after it.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices("${").find_map(|(at, _)| {
        let rest = &text[at + 2..];
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
        let (path, after) = (&rest[..end], rest[end..].strip_prefix('}')?);
        // `${VAR-1.5}` is a shell default, so the first part has no dash.
        let is_path = path.split_once('.').is_some_and(|(first, _)| !first.contains('-'));
        is_path.then_some((&text[..at], path, after))
    })
}

pub fn any_in(text: &str) -> bool {
    split(text).is_some()
}

/// The path, if the text is one reference and nothing else.
pub fn whole(text: &str) -> Option<&str> {
    split(text).and_then(|(before, path, after)| (before.is_empty() && after.is_empty()).then_some(path))
}

pub fn replace_all(config: &Value, schema: &Schema) -> Result<Value> {
    Replacer { config, schema, open: Vec::new(), references: 0, copied_bytes: 0 }.value(config, "")
}

struct Replacer<'a> {
    config: &'a Value,
    schema: &'a Schema,
    /// The references being followed, outermost first.
    open: Vec<&'a str>,
    references: usize,
    copied_bytes: usize,
}

impl<'a> Replacer<'a> {
    fn value(&mut self, value: &'a Value, path: &str) -> Result<Value> {
        match value {
            // What nothing reads may refer to defaults that only llm-d-benchmark has.
            _ if self.schema.is_foreign(path) => Ok(value.clone()),
            Value::String(text) => match whole(text) {
                Some(target) => self.follow(target, path),
                None => self.text(text, path).map(Value::from),
            },
            Value::Array(items) => items.iter().map(|item| self.value(item, path)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, item)| Ok((key.clone(), self.value(item, &tree::join(path, key))?)))
                .collect(),
            _ => Ok(value.clone()),
        }
    }

    fn text(&mut self, mut rest: &'a str, path: &str) -> Result<String> {
        let mut text = String::new();
        while let Some((before, target, after)) = split(rest) {
            text += before;
            if before.ends_with('$') {
                text += &format!("{{{target}}}");
            } else {
                text += &types::scalar(&self.follow(target, path)?).ok_or_else(|| {
                    Error::input(format!(
                        "`{path}` has `${{{target}}}` in its text, but that is no single value"
                    ))
                    .hint(format!("set `{target}` to text, a number or a boolean"))
                })?;
            }
            rest = after;
        }
        Ok(text + rest)
    }

    fn follow(&mut self, target: &'a str, path: &str) -> Result<Value> {
        if self.open.contains(&target) {
            return Err(Error::input(format!(
                "`{target}` refers to itself: {} -> {target}",
                self.open.join(" -> ")
            )));
        }
        let value = tree::get(self.config, target).ok_or_else(|| self.missing(target, path))?;
        self.references += 1;
        self.copied_bytes += value.to_string().len();
        if self.references > MAX_REFERENCES
            || self.copied_bytes > MAX_COPIED_BYTES
            || self.open.len() >= MAX_DEPTH
        {
            return Err(Error::input(format!(
                "`{path}` is past the limit of {MAX_REFERENCES} references, {MAX_DEPTH} deep and 16 MiB in all"
            )));
        }
        self.open.push(target);
        let replaced = self.value(value, target);
        self.open.pop();
        replaced
    }

    fn missing(&self, target: &str, path: &str) -> Error {
        let error = Error::input(format!("`{path}` refers to `${{{target}}}`, which the spec does not have"))
            .hint(format!("write `$${{{target}}}` to keep it as text"));
        let (parent, _) = target.rsplit_once('.').unwrap_or_default();
        let siblings = tree::get(self.config, parent).and_then(Value::as_object).into_iter().flatten();
        error.suggest(target, siblings.map(|(key, _)| tree::join(parent, key)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replaced(extra: Value) -> Result<Value> {
        replace_all(&json!({ "extra": extra }), &Schema::builtin()?).map(|config| config["extra"].clone())
    }

    #[test]
    fn references_chain_and_a_whole_one_keeps_its_type() {
        let extra = replaced(json!({"a": "<${extra.b}>", "b": "${extra.c.0}", "c": [2]})).unwrap();
        assert_eq!(extra, json!({"a": "<2>", "b": 2, "c": [2]}));
    }

    #[test]
    fn what_belongs_to_the_shell_is_left_alone() {
        let text = "${HOME} $A $(B) ${C:-a.b} ${D-1.5} ${E%.*} ${";
        assert_eq!(replaced(json!([text, "$${a.b}"])).unwrap(), json!([text, "${a.b}"]));
    }

    #[test]
    fn cycles_and_runaway_growth_are_refused() {
        let cycle = replaced(json!({"a": "${extra.b}", "b": "x${extra.a}"})).unwrap_err();
        assert!(cycle.message.contains("refers to itself"), "{cycle}");
        let doubling = (1..30).map(|next| format!("${{extra.{next}}}").repeat(2)).chain(["x".to_owned()]);
        assert!(replaced(doubling.collect()).unwrap_err().message.contains("past the limit"));
    }
}
