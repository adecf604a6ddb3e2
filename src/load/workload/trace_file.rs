//! The file of arrival times that a profile names.

use std::path::PathBuf;

use super::fields::Fields;
use crate::error::{Error, Result};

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
}

impl TraceFile {
    /// What the `trace` key of a section names.
    pub fn of(section: &Fields) -> Result<Option<Self>> {
        if section.get("trace").is_none() {
            return Ok(None);
        }
        let trace = section.section("trace").keys(&["file", "format", "time_unit"], &[])?;
        trace.choice("format", &["AzurePublicDataset"], &[])?;
        let unit = |name: String| {
            unit_us(&name).ok_or_else(|| {
                Error::input(format!("`{}` must be s, ms, us or ns, not {name}", trace.name("time_unit")))
            })
        };
        Ok(Some(Self {
            path: trace.text("file")?.ok_or_else(|| trace.missing("file"))?.into(),
            unit_us: trace.text("time_unit")?.map(unit).transpose()?,
        }))
    }
}

pub fn unit_us(name: &str) -> Option<f64> {
    UNITS_US.iter().find(|(names, _)| names.contains(&name)).map(|(_, unit_us)| *unit_us)
}
