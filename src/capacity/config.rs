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
    pub copied_vision: bool,
}

impl Config {
    pub fn new(file: &Value, overrides: Option<&Value>) -> Self {
        let mut top = file.clone();
        if let Some(overrides) = overrides {
            lay_over(&mut top, overrides);
        }
        let nestings = ["/text_config", "/llm_config", "/language_config", "/thinker_config/text_config"];
        let text =
            nestings.iter().find_map(|path| top.pointer(path).filter(|text| text.is_object())).cloned();
        let type_of = |config: &Value| config["model_type"].as_str().map(String::from);
        let model_type = text.as_ref().and_then(type_of).or(type_of(&top)).unwrap_or_default();
        let listed = FAMILIES.get(&model_type);
        let family = listed.cloned().unwrap_or_default();
        let outer = type_of(&top).and_then(|name| FAMILIES.get(&name));
        let nested = text.is_some().then(|| family.nested.clone());
        Self {
            sources: text.into_iter().chain([top, family.defaults.clone()]).chain(nested).collect(),
            copied_vision: outer.is_some_and(|family| family.copied_vision),
            is_known: listed.is_some(),
            family,
        }
    }

    /// The map under `key`, read in the same way.
    pub fn section(&self, keys: &[&str]) -> Option<Self> {
        let (_, map) = self.find(keys).filter(|(_, value)| value.is_object())?;
        Some(Self { sources: vec![map.clone()], is_known: false, ..self.clone() })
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

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).as_bool()
    }

    pub fn number(&self, keys: &[&str]) -> Reading<Option<f64>> {
        let Some((key, value)) = self.find(keys) else { return Ok(None) };
        if value.is_array() {
            return Err(Gap::Unknown(format!("`{key}` differs from layer to layer")));
        }
        let number = value.as_f64().filter(|number| (0.0..LARGEST).contains(number));
        number.map(Some).ok_or_else(|| malformed(format_args!("`{key}` cannot be {:.40}", value.to_string())))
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
            None if self.is_known => malformed(format_args!("`{}` is missing", keys[0])),
            None => Gap::Unknown(format!("config.json has no `{}`", keys[0])),
        })
    }

    /// Whether a list of layer indexes holds this one.
    pub fn lists(&self, key: &str, layer: u64) -> bool {
        self.get(key).as_array().is_some_and(|indexes| indexes.iter().any(|index| *index == layer))
    }
}

fn lay_over(base: &mut Value, over: &Value) {
    match (base.as_object_mut(), over.as_object()) {
        (Some(base), Some(over)) => {
            over.iter().for_each(|(key, value)| lay_over(base.entry(key).or_insert(Value::Null), value));
        }
        _ => *base = over.clone(),
    }
}
