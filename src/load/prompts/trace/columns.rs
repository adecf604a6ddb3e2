//! Which keys of a trace's row hold its time and its lengths, and what unit the time has.

use serde_json::Value;

use super::Arrival;
use super::notation::Notation;
use super::prefixes::Place;
use super::rows::Row;
use crate::error::{Error, Result};
use crate::load::workload::lengths::MAX_TOKENS;
use crate::load::workload::trace_file::unit_us;

/// A time and two lengths.
pub const NEEDED: usize = 3;

/// A unit may follow. `time` is last, since it may as well be how long the request took.
const TIME_KEYS: &[&str] = &["timestamp", "arrival_time", "arrival", "arrived_at", "time"];
#[rustfmt::skip]
const INPUT_KEYS: &[&str] = &[
    "input_tokens", "input_length", "input_len", "prompt_tokens", "prompt_len", "num_prefill_tokens",
    "context_tokens", "request_tokens",
];
#[rustfmt::skip]
const OUTPUT_KEYS: &[&str] = &[
    "output_tokens", "output_length", "output_len", "completion_tokens", "num_decode_tokens", "generated_tokens",
    "response_tokens",
];
/// Published traces whose time names no unit: the time's key, the keys that tell them apart, and the unit.
const LAYOUTS: &[(&str, &[&str], Unit)] = &[
    // Alibaba's Bailian, which also has all of Mooncake's keys.
    ("timestamp", &["chat_id", "parent_chat_id"], Unit::Micros(1e6)),
    ("timestamp", &["input_length", "output_length", "hash_ids"], Unit::Mooncake),
    // BurstGPT.
    ("timestamp", &["request_tokens", "response_tokens", "log_type"], Unit::Micros(1e6)),
    // Vidur.
    ("arrived_at", &[], Unit::Micros(1e6)),
];
const NAME_THE_UNIT: &str = "name the unit with --trace-unit or `load.trace.time_unit` (s, ms, us or ns), or in the \
                             key, as in timestamp_ms";

#[derive(Clone, Copy)]
enum Unit {
    Micros(f64),
    /// Whole milliseconds. Files in its layout are also written with seconds.
    Mooncake,
}

pub struct Columns {
    time: String,
    unit: Option<Unit>,
    input: String,
    output: String,
    hash_ids: Option<String>,
    has_semicolons: bool,
}

impl Columns {
    /// `unit_us` is the unit that the user named.
    pub fn of(row: &Row, unit_us: Option<f64>, has_semicolons: bool) -> Result<Self> {
        let names: Vec<String> = row.keys().cloned().collect();
        let unit_of = |name: &str| unit_us.map(Unit::Micros).or_else(|| layout_unit(name, &names));
        let times =
            time_columns(&names).map(|(name, unit)| (name, unit.map(Unit::Micros).or_else(|| unit_of(name))));
        let is_number = |name: &str| row[name].as_str().is_none_or(|text| text.parse::<f64>().is_ok());
        let time = times.min_by_key(|(name, unit)| unit.is_none() && is_number(name));
        match (time, find(&names, INPUT_KEYS), find(&names, OUTPUT_KEYS)) {
            (Some((time, unit)), Some(input), Some(output)) => Ok(Self {
                time: time.clone(),
                unit,
                input: input.clone(),
                output: output.clone(),
                hash_ids: find(&names, &["hash_ids"]).cloned(),
                has_semicolons,
            }),
            _ => Err(missing(&names)),
        }
    }

    pub fn are_in(&self, row: &Row) -> bool {
        [&self.time, &self.input, &self.output].into_iter().all(|name| row.contains_key(name))
    }

    /// Only some rows may have them.
    pub fn hash_ids<'a>(&self, row: &'a Row) -> Option<&'a Value> {
        row.get(self.hash_ids.as_deref().unwrap_or("hash_ids"))
    }

    /// The row's three values, for a message.
    pub fn values(&self, row: &Row) -> String {
        [&self.time, &self.input, &self.output].map(|name| row[name].to_string()).join(", ")
    }

    pub fn arrival(&self, row: &Row, notation: Notation, prefix: Place) -> Result<Arrival> {
        Ok(Arrival {
            prefix,
            at_us: self.time_us(&row[&self.time], notation)?,
            input: length(&self.input, &row[&self.input], notation)?,
            output: length(&self.output, &row[&self.output], notation)?,
        })
    }

    fn time_us(&self, value: &Value, notation: Notation) -> Result<i64> {
        let key = &self.time;
        // A time of 1.250 is usual, so it may mean 1250 only in a table that looks to be from such a country.
        let Some(number) = notation.number(value, self.has_semicolons) else {
            return value.as_str().and_then(|text| notation.date_us(text)).ok_or_else(|| {
                Error::input(format!("`{key}` is not a time: {value}")).hint(
                    "write every row alike, with a number or with a date such as 2024-05-10 09:30:00.25",
                )
            });
        };
        let is_unix_seconds = (1e9..1e10).contains(&number);
        let unit_us = match self.unit {
            Some(Unit::Micros(unit_us)) => unit_us,
            Some(Unit::Mooncake) if number.fract() == 0.0 && !is_unix_seconds => 1e3,
            _ => {
                return Err(Error::input(format!("`{key}` has no unit, and {value} is not a date"))
                    .hint(NAME_THE_UNIT));
            }
        };
        let time = Some((number * unit_us).round()).filter(|time| time.abs() < 1e18);
        time.map(|time| time as i64)
            .ok_or_else(|| Error::input(format!("`{key}` is too large for its unit: {value}")))
    }
}

pub fn count_known(names: &[String]) -> usize {
    let time = time_columns(names).next().map(|(name, _)| name);
    [time, find(names, INPUT_KEYS), find(names, OUTPUT_KEYS)].into_iter().flatten().count()
}

/// For names that lack a column.
pub fn missing(names: &[String]) -> Error {
    if time_columns(names).next().is_none() {
        return Error::input("the arrival time is missing")
            .hint("name it timestamp_s or timestamp_ms, or timestamp if it is a date");
    }
    let keys = if find(names, INPUT_KEYS).is_none() { INPUT_KEYS } else { OUTPUT_KEYS };
    Error::input(format!("`{}` is missing", keys[0])).hint(format!("give one of {}", keys.join(", ")))
}

/// `Input Tokens`, `inputTokens` and `input_tokens` are one name.
fn letters(name: &str) -> String {
    name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

fn find<'a>(names: &'a [String], keys: &[&str]) -> Option<&'a String> {
    keys.iter().find_map(|key| names.iter().find(|name| letters(name) == letters(key)))
}

/// The likeliest first, each with the unit that its name ends in.
fn time_columns(names: &[String]) -> impl Iterator<Item = (&String, Option<f64>)> {
    TIME_KEYS.iter().flat_map(move |key| {
        names.iter().filter_map(move |name| match letters(name).strip_prefix(&letters(key))? {
            "" => Some((name, None)),
            "s" if is_plural(name) => Some((name, None)),
            unit => Some((name, Some(unit_us(unit)?))),
        })
    })
}

/// `timestamps`, as against `timestamp_s` or `Time (s)`.
fn is_plural(name: &str) -> bool {
    name.strip_suffix(['s', 'S']).is_some_and(|rest| rest.ends_with(char::is_alphabetic))
}

fn layout_unit(time: &str, names: &[String]) -> Option<Unit> {
    let has_all = |keys: &[&str]| keys.iter().all(|key| find(names, &[key]).is_some());
    LAYOUTS
        .iter()
        .find(|(key, others, _)| letters(key) == letters(time) && has_all(others))
        .map(|(.., unit)| *unit)
}

fn length(key: &str, value: &Value, notation: Notation) -> Result<u32> {
    let is_length = |count: &f64| count.fract() == 0.0 && (0.0..=MAX_TOKENS as f64).contains(count);
    notation.number(value, true).filter(is_length).map(|count| count as u32).ok_or_else(|| {
        Error::input(format!("`{key}` must be a whole number from 0 to {MAX_TOKENS}, not {value}"))
    })
}
