//! Reads one map of a profile strictly, naming the full key in every error.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::error::{Error, Kind, Result};
use crate::text;

#[derive(Clone)]
pub struct Fields<'a> {
    path: String,
    value: &'a Value,
}

/// Refuses something that is valid for inference-perf.
pub fn unsupported(what: impl Display) -> Error {
    Error::input(format!("llmd's load generator cannot do `{what}`"))
        .hint("change the workload, or run it with `-l inference-perf`")
}

impl<'a> Fields<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { path: String::new(), value }
    }

    /// Allows the `known` keys, and the `refused` ones while they ask for nothing.
    pub fn keys(self, known: &[&str], refused: &[&str]) -> Result<Self> {
        if !self.value.is_object() && !self.value.is_null() {
            let name = if self.path.is_empty() { "a workload" } else { &self.path };
            return Err(Error::input(format!("{name} must be a map of {}", known.join(", "))));
        }
        for (key, value) in self.value.as_object().into_iter().flatten() {
            if refused.contains(&key.as_str()) {
                let off = value.is_null()
                    || *value == 0
                    || value.as_array().is_some_and(Vec::is_empty)
                    || self.flag(key) == Ok(Some(false));
                if !off {
                    return Err(unsupported(self.name(key)));
                }
            } else if !known.contains(&key.as_str()) {
                let error = Error::new(Kind::UnknownKey, format!("unknown key `{}`", self.name(key)));
                return Err(error.suggest(key, known.iter().chain(refused)));
            }
        }
        Ok(self)
    }

    pub fn name(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.value.get(key).filter(|value| !value.is_null())
    }

    pub fn section(&self, key: &str) -> Self {
        Self { path: self.name(key), value: &self.value[key] }
    }

    pub fn list(&self, key: &str) -> Result<&'a [Value]> {
        Ok(self.read(key, "a list", Value::as_array)?.map_or(&[], Vec::as_slice))
    }

    pub fn items(&self, key: &str) -> Result<Vec<Self>> {
        let items = self.list(key)?.iter().enumerate();
        Ok(items.map(|(index, value)| Self { path: format!("{}[{index}]", self.name(key)), value }).collect())
    }

    pub fn entries(&self, key: &str) -> Result<Vec<(String, String)>> {
        let names = self.read(key, "a map", Value::as_object)?.into_iter().flat_map(|map| map.keys());
        names.map(|name| Ok((name.clone(), self.section(key).text(name)?.unwrap_or_default()))).collect()
    }

    pub fn texts(&self, key: &str) -> Result<Vec<String>> {
        Ok(self
            .read(key, "a list of texts", |value| value.as_array()?.iter().map(scalar).collect())?
            .unwrap_or_default())
    }

    pub fn numbers(&self, key: &str, range: RangeInclusive<f64>) -> Result<Vec<f64>> {
        let expected = format!("a list of numbers from {} to {}", range.start(), range.end());
        let within = |value| number(value).filter(|number| range.contains(number));
        Ok(self
            .read(key, &expected, |value| value.as_array()?.iter().map(within).collect())?
            .unwrap_or_default())
    }

    pub fn map(&self, key: &str) -> Result<Map<String, Value>> {
        Ok(self.read(key, "a map", Value::as_object)?.cloned().unwrap_or_default())
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.read(key, "text", scalar)
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |value| scalar(value)?.to_lowercase().parse().ok())
    }

    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.read(key, &expected, |value| number(value).filter(|number| range.contains(number)))
    }

    pub fn count(&self, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.read(key, &expected, |value| {
            let whole = number(value).filter(|number| number.fract() == 0.0 && *number >= 0.0)?;
            Some(whole as u64).filter(|count| range.contains(count))
        })
    }

    pub fn duration(&self, key: &str) -> Result<Option<Duration>> {
        self.read(key, "seconds, or a duration such as 2m", |value| text::duration(&scalar(value)?).ok())
    }

    pub fn positive_duration(&self, key: &str) -> Result<Option<Duration>> {
        match self.duration(key)? {
            Some(Duration::ZERO) => Err(Error::input(format!("`{}` must be above zero", self.name(key)))),
            duration => Ok(duration),
        }
    }

    /// One of `known`, by default the first.
    pub fn choice(&self, key: &str, known: &[&'static str], refused: &[&str]) -> Result<&'static str> {
        let given = self.text(key)?;
        let found = known.iter().find(|name| given.as_ref().is_none_or(|given| given == *name));
        found.copied().ok_or_else(|| {
            let given = given.unwrap_or_default();
            let setting = format!("{}: {given}", self.name(key));
            match refused.contains(&given.as_str()) {
                true => unsupported(setting),
                false => Error::input(format!("unknown value in `{setting}`")).suggest(&given, known),
            }
        })
    }

    pub fn missing(&self, key: &str) -> Error {
        Error::input(format!("`{}` is missing", self.name(key)))
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = |value| Error::input(format!("`{}` must be {expected}, not {value}", self.name(key)));
        self.get(key).map(|value| convert(value).ok_or_else(|| wrong(value))).transpose()
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn number(value: &Value) -> Option<f64> {
    scalar(value)?.trim().parse().ok()
}
