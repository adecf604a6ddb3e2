//! What the readers share. Tools write 0 for a figure with no samples, and here that becomes absent.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::python_json::PythonJson;
use crate::error::{Context, Kind, Result};
use crate::load::{Requests, Statistics, rounded};

pub const MS_PER_S: f64 = 1e3;

/// Streams, since a file may also hold every prompt and reply.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let action = format!("cannot read {}", path.display());
    let file = File::open(path).context(Kind::Failed, &action)?;
    serde_json::from_reader(PythonJson::new(BufReader::new(file))).context(Kind::Failed, &action)
}

/// `find` is asked for each statistic by llmd's name, and its answer is multiplied by `scale`.
pub fn statistics(scale: f64, find: impl Fn(&str) -> Option<f64>) -> Option<Statistics> {
    let scaled = |name| find(name).map(|value| rounded(value * scale));
    Some(Statistics {
        count: find("count").map(|count| count as u64),
        mean: scaled("mean").filter(|mean| *mean > 0.0)?,
        min: scaled("min"),
        p50: scaled("p50"),
        p90: scaled("p90"),
        p95: scaled("p95"),
        p99: scaled("p99"),
        max: scaled("max"),
        exact: None,
    })
}

pub fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|value| *value > 0.0).map(rounded)
}

pub fn per(total: &Value, divisor: f64) -> Option<f64> {
    positive(total).filter(|_| divisor > 0.0).map(|total| rounded(total / divisor))
}

pub fn requests(ok: u64, failed: u64, cancelled: u64) -> Requests {
    Requests { total: ok.saturating_add(failed).saturating_add(cancelled), ok, failed, cancelled, retried: 0 }
}
