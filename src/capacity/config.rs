//! Reads config.json: the text model's keys, under any of their names, with the family's defaults.

use serde_json::Value;

use super::facts::{FAMILIES, Family};
use crate::error::Error;

/// No real size comes near it, and sums of sizes under it cannot overflow.
const LARGEST: f64 = (1u64 << 40) as f64;

/// Why there is no figure.
#[derive(Debug)]
pub enum Gap {
    /// The model may be fine, but it is not of a kind that llmd can count.
    Unknown(String),
    Malformed(Error),
}

pub type Reading<T> = Result<T, Gap>;

pub fn malformed(fault: impl std::fmt::Display) -> Gap {
    Gap::Malformed(Error::input(format!("config.json: {fault}")))
}

#[derive(Clone)]
pub struct Config {
    /// The strongest first.
    sources: Vec<Value>,
    pub family: Family,
    /// The family is one that data/families.yaml lists.
    pub is_known: bool,
    /// A nested config may leave any key to defaults that llmd lacks.
    is_nested: bool,
    pub copied_vision: bool,
}

impl Config {
    pub fn new(file: &Value, overrides: Option<&Value>) -> Reading<Self> {
        let mut top = file.clone();
        if let Some(overrides) = overrides {
            crate::tree::merge(&mut top, overrides.clone());
        }
        let thinker = top.get("thinker_config").filter(|thinker| thinker.is_object());
        let text = ["text_config", "llm_config", "language_config"]
            .into_iter()
            .find_map(|key| map(key, &thinker.unwrap_or(&top)[key]).transpose())
            .transpose()?;
        let family_of = |config: &Value| config["model_type"].as_str().map(|name| FAMILIES.get(name));
        let listed = text.and_then(family_of).or(family_of(&top)).flatten();
        let family = listed.cloned().unwrap_or_default();
        let parts = [&top["attn_config"], &top["ffn_config"], &family.defaults];
        let sources = text.into_iter().chain(thinker).chain([&top]).chain(parts);
        Ok(Self {
            sources: sources.chain(text.map(|_| &family.nested)).cloned().collect(),
            copied_vision: family_of(&top).flatten().is_some_and(|family| family.copied_vision),
            is_known: listed.is_some(),
            is_nested: text.is_some(),
            family,
        })
    }

    /// The map under one of `keys`, read in the same way.
    pub fn section(&self, keys: &[&str]) -> Reading<Option<Self>> {
        let Some((key, value)) = self.find(keys) else { return Ok(None) };
        map(key, value)?.map(|map| Ok(Self { is_nested: true, ..Self::new(map, None)? })).transpose()
    }

    /// A null counts as not given.
    fn find<'k>(&self, keys: &[&'k str]) -> Option<(&'k str, &Value)> {
        let mut pairs =
            self.sources.iter().flat_map(|source| keys.iter().map(move |key| (*key, &source[key])));
        pairs.find(|(_, value)| !value.is_null())
    }

    pub fn get(&self, key: &str) -> &Value {
        self.find(&[key]).map_or(&Value::Null, |(_, value)| value)
    }

    pub fn text(&self, keys: &[&str]) -> Option<&str> {
        self.find(keys)?.1.as_str()
    }

    pub fn flag(&self, key: &str) -> Reading<Option<bool>> {
        match self.get(key) {
            Value::Null => Ok(None),
            Value::Bool(is_set) => Ok(Some(*is_set)),
            number if *number == 0 || *number == 1 => Ok(Some(*number == 1)),
            other => Err(cannot_be(key, other)),
        }
    }

    /// A list stands for its entries, if the layers agree.
    pub fn number(&self, keys: &[&str]) -> Reading<Option<f64>> {
        let Some((key, value)) = self.find(keys) else { return Ok(None) };
        if value.as_array().is_some_and(|entries| entries.iter().any(|entry| *entry != entries[0])) {
            return Err(Gap::Unknown(format!("`{key}` differs from layer to layer")));
        }
        let number = value.get(0).unwrap_or(value).as_f64().filter(|number| (0.0..LARGEST).contains(number));
        number.map(Some).ok_or_else(|| cannot_be(key, value))
    }

    /// A whole number, where zero means that the feature is absent.
    pub fn size(&self, keys: &[&str]) -> Reading<Option<u64>> {
        match self.number(keys)? {
            Some(number) if number.fract() != 0.0 => {
                Err(malformed(format_args!("`{}` cannot be {number}", keys[0])))
            }
            number => Ok(number.map(|number| number as u64).filter(|size| *size > 0)),
        }
    }

    pub fn required(&self, keys: &[&str]) -> Reading<u64> {
        self.size(keys)?.ok_or_else(|| match self.find(keys) {
            Some((key, _)) => malformed(format_args!("`{key}` cannot be 0")),
            None if self.is_known && !self.is_nested => malformed(format_args!("`{}` is missing", keys[0])),
            None => Gap::Unknown(format!("config.json has no `{}`", keys[0])),
        })
    }

    /// Whether the list under `key` holds this number.
    pub fn lists(&self, key: &str, number: u64) -> bool {
        self.get(key).as_array().is_some_and(|entries| entries.iter().any(|entry| *entry == number))
    }
}

fn cannot_be(key: &str, value: &Value) -> Gap {
    malformed(format_args!("`{key}` cannot be {:.40}", value.to_string()))
}

fn map<'a>(key: &str, value: &'a Value) -> Reading<Option<&'a Value>> {
    match value {
        Value::Object(entries) => Ok((!entries.is_empty()).then_some(value)),
        Value::Null | Value::Bool(false) => Ok(None),
        other => Err(cannot_be(key, other)),
    }
}
