//! The file of arrival times that a profile names, and which part of it to send.

use std::path::PathBuf;
use std::time::Duration;

use super::fields::Fields;
use super::lengths::MAX_TOKENS;
use super::stages::MAX_REQUESTS;
use crate::error::{Error, Result};

/// Sessions have no common clock, and take only the first three.
const CUT_KEYS: [&str; 5] = ["speed", "num_requests", "max_context", "start", "duration"];
const UNITS_US: &[(&[&str], f64)] = &[
    (&["s", "sec", "secs", "seconds"], 1e6),
    (&["ms", "msec", "millis", "milliseconds"], 1e3),
    (&["us", "µs", "μs", "micros", "microseconds"], 1.0),
    (&["ns", "nanos", "nanoseconds"], 1e-3),
];

#[derive(Clone, Debug, PartialEq)]
pub struct TraceFile {
    pub path: PathBuf,
    /// The microseconds in one unit of a time whose column names none.
    pub unit_us: Option<f64>,
    /// The tokens that one of its `hash_ids` stands for, where that is not to be told from the lengths.
    pub block_size: Option<u32>,
}

/// The window is on the trace's own clock.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub speed: f64,
    pub start: Duration,
    pub duration: Option<Duration>,
    pub requests: Option<u64>,
    pub max_context: Option<u32>,
}

impl Cut {
    pub fn of(load: &Fields, has_sessions: bool) -> Result<Self> {
        let mut trace = load.section("trace");
        if has_sessions {
            trace = trace.keys(&CUT_KEYS[..3], &[])?;
        }
        Ok(Self {
            speed: trace.number("speed", 0.001..=1e6)?.unwrap_or(1.0),
            start: trace.duration("start")?.unwrap_or_default(),
            duration: trace.positive_duration("duration")?,
            requests: trace.count("num_requests", 1..=MAX_REQUESTS)?,
            max_context: trace.count("max_context", 2..=MAX_TOKENS)?.map(|tokens| tokens as u32),
        })
    }
}

impl TraceFile {
    /// What the `trace` key of a section names.
    pub fn of(section: &Fields) -> Result<Option<Self>> {
        if section.get("trace").is_none() {
            return Ok(None);
        }
        let trace = section
            .section("trace")
            .keys(&[&["file", "format", "time_unit", "block_size"], &CUT_KEYS[..]].concat(), &[])?;
        trace.choice("format", &["AzurePublicDataset"], &[])?;
        let unit = |name: String| {
            unit_us(&name).ok_or_else(|| {
                Error::input(format!("`{}` must be s, ms, us or ns, not {name}", trace.name("time_unit")))
            })
        };
        Ok(Some(Self {
            path: trace.text("file")?.ok_or_else(|| trace.missing("file"))?.into(),
            unit_us: trace.text("time_unit")?.map(unit).transpose()?,
            block_size: trace.count("block_size", 1..=MAX_TOKENS)?.map(|tokens| tokens as u32),
        }))
    }
}

pub fn unit_us(name: &str) -> Option<f64> {
    UNITS_US.iter().find(|(names, _)| names.contains(&name)).map(|(_, unit_us)| *unit_us)
}
