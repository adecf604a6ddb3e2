//! Objectives such as `ttft_ms.p99 < 500`: met or missed by a stage, and by each request for goodput.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::figure::{Figure, STATISTICS};
use super::record::Record;
use crate::error::{Error, Result};

/// The longer ones first, since they hold the shorter.
const COMPARISONS: [&str; 4] = ["<=", ">=", "<", ">"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Slo {
    figure: Figure,
    statistic: Option<String>,
    comparison: String,
    limit: f64,
}

#[derive(Serialize, Deserialize)]
pub struct SloResult {
    pub slo: Slo,
    /// A figure that was not measured meets nothing.
    pub found: Option<f64>,
    pub met: bool,
}

/// A limit that a request can pass while it is still in flight.
pub struct Wait {
    pub limit: Duration,
    pub from_scheduled: bool,
    pub ends_at_first_output: bool,
}

impl Slo {
    /// Judges a stage of `summary.json`.
    pub fn judge(&self, stage: &Value) -> SloResult {
        let figure = &stage[self.figure.name()];
        let found = self.statistic.as_ref().map_or(figure, |statistic| &figure[statistic]).as_f64();
        SloResult { slo: self.clone(), found, met: found.is_some_and(|found| self.allows(found)) }
    }

    /// How a class's figures carry their objectives to the judge.
    pub fn unjudged(&self) -> SloResult {
        SloResult { slo: self.clone(), found: None, met: false }
    }

    /// Whether this one request is within the limit. Only a latency can say no.
    pub fn admits(&self, record: &Record) -> bool {
        self.figure.of_request(record).is_none_or(|micros| self.allows(micros as f64 / 1e3))
    }

    /// How many requests over the limit are sure to make a stage of at most `planned` miss it.
    pub fn fewest_to_miss(&self, planned: u64) -> Option<u64> {
        // The percentiles of `itl_ms` are over gaps, not requests.
        if !self.comparison.starts_with('<') || self.figure == Figure::Itl {
            return None;
        }
        let percent: u64 = match self.statistic.as_deref()? {
            "max" => 100,
            statistic => statistic.strip_prefix('p')?.parse().ok()?,
        };
        Some(planned - planned.saturating_sub(1) * percent / 100)
    }

    pub fn wait(&self) -> Option<Wait> {
        let ends_at_first_output = matches!(self.figure, Figure::Ttft | Figure::TtftFromScheduled);
        (ends_at_first_output || matches!(self.figure, Figure::E2e | Figure::E2eFromScheduled)).then_some(
            Wait {
                limit: Duration::try_from_secs_f64(self.limit / 1e3).ok()?,
                from_scheduled: matches!(self.figure, Figure::TtftFromScheduled | Figure::E2eFromScheduled),
                ends_at_first_output,
            },
        )
    }

    /// The figure and its statistic, if this is an upper limit on a latency.
    pub fn latency(&self) -> Option<(Figure, &str)> {
        Some((self.figure, self.statistic.as_deref()?)).filter(|_| self.comparison.starts_with('<'))
    }

    pub fn limit(&self) -> f64 {
        self.limit
    }

    pub fn allows(&self, value: f64) -> bool {
        match self.comparison.as_str() {
            "<" => value < self.limit,
            "<=" => value <= self.limit,
            ">" => value > self.limit,
            _ => value >= self.limit,
        }
    }
}

impl FromStr for Slo {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = |fault: &str| Error::input(format!("the SLO `{text}` {fault}"));
        let parts =
            COMPARISONS.iter().find_map(|comparison| Some((*comparison, text.split_once(comparison)?)));
        let (comparison, (name, limit)) = parts.ok_or_else(|| wrong("is not like `ttft_ms.p99 < 500`"))?;
        let limit = limit.trim().parse().ok().filter(|limit: &f64| limit.is_finite() && *limit >= 0.0);
        let limit = limit.ok_or_else(|| wrong("does not end in a plain number; latencies are in ms"))?;

        let of_latencies = Figure::LATENCIES
            .iter()
            .flat_map(|figure| STATISTICS.map(|statistic| (*figure, Some(statistic))));
        let mut known = of_latencies.chain(Figure::RATES.map(|figure| (figure, None)));
        let (figure, statistic) =
            known.find(|(figure, statistic)| figure.path(*statistic) == name.trim()).ok_or_else(|| {
                let (latencies, rates) = (
                    Figure::LATENCIES.map(Figure::name).join(", "),
                    Figure::RATES.map(Figure::name).join(", "),
                );
                wrong(&format!(
                    "must name one of {latencies}, then .{}; or one of {rates}",
                    STATISTICS.join(" .")
                ))
            })?;
        Ok(Self { figure, statistic: statistic.map(String::from), comparison: comparison.into(), limit })
    }
}

impl fmt::Display for Slo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} {} {}",
            self.figure.path(self.statistic.as_deref()),
            self.comparison,
            self.limit
        )
    }
}

impl fmt::Display for SloResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let verb = if self.met { "met" } else { "missed" };
        match self.found {
            Some(found) => write!(formatter, "{verb} {} with {}", self.slo, (found * 1e3).round() / 1e3),
            None => write!(formatter, "{verb} {}, which was not measured", self.slo),
        }
    }
}

impl TryFrom<String> for Slo {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Slo> for String {
    fn from(slo: Slo) -> Self {
        slo.to_string()
    }
}
