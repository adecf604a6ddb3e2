//! Objectives such as `ttft_ms.p99 < 500`: met or missed by a stage, and by each request for goodput.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::Record;
use crate::error::{Error, Result};

type OfRequest = fn(&Record) -> Option<u64>;

/// In microseconds. A request's inter-token latency is its mean gap.
const LATENCIES: [(&str, OfRequest); 7] = [
    ("ttft_ms", |record| record.ttft_us),
    ("tpot_ms", |record| Some(record.tpot_ns()? / 1000)),
    ("itl_ms", |record| {
        record.e2e_us?.saturating_sub(record.ttft_us?).checked_div(record.gaps_us.len() as u64)
    }),
    ("e2e_ms", |record| record.e2e_us),
    ("first_answer_ms", |record| record.first_answer_us),
    ("ttft_from_scheduled_ms", |record| Some(record.waited_us() + record.ttft_us?)),
    ("e2e_from_scheduled_ms", |record| Some(record.waited_us() + record.e2e_us?)),
];
const STATISTICS: [&str; 7] = ["mean", "min", "p50", "p90", "p95", "p99", "max"];
#[rustfmt::skip]
const PLAIN_FIGURES: [&str; 8] = [
    "error_rate", "requests_per_s", "goodput_per_s", "good_share", "input_tokens_per_s", "output_tokens_per_s",
    "steady_output_tokens_per_s", "output_tokens_per_s_per_gpu",
];
/// The longer ones first, since they hold the shorter.
const COMPARISONS: [&str; 4] = ["<=", ">=", "<", ">"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Slo {
    figure: String,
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
pub(super) struct Wait {
    pub limit: Duration,
    pub from_scheduled: bool,
    pub ends_at_first_output: bool,
}

impl Slo {
    /// Judges a stage of `summary.json`.
    pub fn judge(&self, stage: &Value) -> SloResult {
        let figure = &stage[&self.figure];
        let found = self.statistic.as_ref().map_or(figure, |statistic| &figure[statistic]).as_f64();
        SloResult { slo: self.clone(), found, met: found.is_some_and(|found| self.allows(found)) }
    }

    /// Whether this one request is within the limit. Only a latency can say no.
    pub(super) fn admits(&self, record: &Record) -> bool {
        let latency = LATENCIES.iter().find(|(name, _)| *name == self.figure).and_then(|(_, of)| of(record));
        latency.is_none_or(|micros| self.allows(micros as f64 / 1e3))
    }

    /// How many requests over the limit are sure to make a stage of at most `planned` miss it.
    pub(super) fn fewest_to_miss(&self, planned: u64) -> Option<u64> {
        // The percentiles of `itl_ms` are over gaps, not requests.
        if !self.comparison.starts_with('<') || self.figure == "itl_ms" {
            return None;
        }
        let percent: u64 = match self.statistic.as_deref()? {
            "max" => 100,
            statistic => statistic.strip_prefix('p')?.parse().ok()?,
        };
        Some(planned - planned.saturating_sub(1) * percent / 100)
    }

    pub(super) fn wait(&self) -> Option<Wait> {
        let ends_at_first_output = self.figure.starts_with("ttft");
        (ends_at_first_output || self.figure.starts_with("e2e")).then_some(Wait {
            limit: Duration::try_from_secs_f64(self.limit / 1e3).ok()?,
            from_scheduled: self.figure.contains("from_scheduled"),
            ends_at_first_output,
        })
    }

    /// The figure and its statistic, if this is an upper limit on a latency.
    pub(super) fn latency(&self) -> Option<(&str, &str)> {
        Some((self.figure.as_str(), self.statistic.as_deref()?)).filter(|_| self.comparison.starts_with('<'))
    }

    pub(super) fn allows(&self, value: f64) -> bool {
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

        let name = name.trim();
        let of_latencies = LATENCIES
            .iter()
            .flat_map(|(figure, _)| STATISTICS.map(|statistic| format!("{figure}.{statistic}")));
        let known: Vec<String> = of_latencies.chain(PLAIN_FIGURES.map(String::from)).collect();
        if !known.iter().any(|figure| figure == name) {
            let (latencies, plain) = (LATENCIES.map(|(name, _)| name).join(", "), PLAIN_FIGURES.join(", "));
            let choices = format!("one of {latencies}, then .{}; or one of {plain}", STATISTICS.join(" ."));
            return Err(wrong(&format!("must name {choices}")));
        }
        let (figure, statistic) =
            name.split_once('.').map_or((name, None), |(figure, statistic)| (figure, Some(statistic)));
        Ok(Self {
            figure: figure.into(),
            statistic: statistic.map(String::from),
            comparison: comparison.into(),
            limit,
        })
    }
}

impl fmt::Display for Slo {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let statistic = self.statistic.as_ref().map(|statistic| format!(".{statistic}")).unwrap_or_default();
        write!(formatter, "{}{statistic} {} {}", self.figure, self.comparison, self.limit)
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
