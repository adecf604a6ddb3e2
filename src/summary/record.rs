//! What a run leaves on disk: a record of each request.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cache_model::Segment;
use crate::error::{Context, Error, Kind, Result};
use crate::{files, secret};

pub const FORMAT: u32 = 1;
pub const NOTABLE_LAG_MS: f64 = 20.0;
/// Speculative decoding gives fewer tokens than this in one step.
pub const FEWEST_TO_SPREAD: u64 = 10;
pub const RECORDS_FILE: &str = "requests.jsonl";
pub const SUMMARY_FILE: &str = "summary.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// In flight when the run was stopped.
    #[default]
    Cancelled,
    Connect,
    /// The status was not 2xx.
    Http,
    /// An error inside a 200.
    StreamError,
    Empty,
    Cut,
    Malformed,
    FirstTokenTimeout,
    Stall,
    TotalTimeout,
    /// Far longer than `max_tokens`.
    Overrun,
}

pub struct Failure {
    pub outcome: Outcome,
    pub message: String,
}

impl Failure {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into() }
    }

    pub fn caused_by(outcome: Outcome, error: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(outcome, Error::from_chain(Kind::Failed, error).message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenSource {
    Usage,
    Tokenizer,
    /// Events with output, which may hold several tokens each.
    Events,
}

/// Times are whole microseconds, so a summary of records read back is the summary made live.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub stage: usize,
    pub shard: u64,
    pub index: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub simulated: bool,
    pub retries: u64,
    /// Where llmd sent it, if llmd picked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// These three count from the start of the run.
    pub scheduled_us: u64,
    pub sent_us: Option<u64>,
    pub ended_us: u64,
    /// The longest that the client itself was late, in sending or in reading.
    pub lag_us: u64,
    pub connect_us: Option<u64>,
    /// These four count from `sent_us`.
    pub first_byte_us: Option<u64>,
    pub ttft_us: Option<u64>,
    pub first_answer_us: Option<u64>,
    pub e2e_us: Option<u64>,
    /// These two are 0 for a request that llmd did not make up.
    pub asked_input_tokens: u64,
    pub asked_output_tokens: u64,
    /// The start of the prompt that others may share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix: Vec<Segment>,
    /// As the server counted.
    pub input_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub output_tokens: u64,
    /// Those of `output_tokens` that are reasoning which the server did before its first output, and did not send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_tokens: Option<u64>,
    pub output_tokens_from: Option<TokenSource>,
    pub gaps_us: Vec<u32>,
}

impl Record {
    /// From when it was due until it was sent.
    pub fn waited_us(&self) -> u64 {
        self.sent_us.unwrap_or_default().saturating_sub(self.scheduled_us)
    }

    /// Output that came all at once says nothing of the time between tokens.
    pub fn tpot_ns(&self) -> Option<u64> {
        self.decoding_ns_per_token().filter(|_| !self.gaps_us.is_empty() && !self.was_held_back())
    }

    /// As by a proxy that buffers.
    pub fn was_held_back(&self) -> bool {
        /// No model decodes faster.
        const SHORTEST_TPOT_NS: u64 = 50_000;
        self.output_tokens >= FEWEST_TO_SPREAD
            && self.ttft_us.is_some_and(|ttft| ttft as f64 / 1e3 > NOTABLE_LAG_MS)
            && self.decoding_ns_per_token().is_some_and(|tpot| tpot < SHORTEST_TPOT_NS)
    }

    fn decoding_ns_per_token(&self) -> Option<u64> {
        let decoding_us = self.e2e_us?.saturating_sub(self.ttft_us?);
        (decoding_us * 1000)
            .checked_div(self.output_tokens.saturating_sub(1 + self.hidden_tokens.unwrap_or(0)))
    }
}

pub fn json_line(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value).context(Kind::Failed, "cannot encode a record")?;
    line.push(b'\n');
    Ok(line)
}

/// A line that cannot be read, such as a killed writer's last, is left out.
pub fn json_lines<T: DeserializeOwned>(path: &Path) -> impl Iterator<Item = T> + use<T> {
    let lines = fs::File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
}

pub fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

/// The start of what a server said, on one line and with secrets hidden.
pub fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    secret::mask(text.trim()).chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut value = serde_json::to_value(value).context(Kind::Failed, path.display())?;
    secret::mask_strings(&mut value);
    files::write_whole(path, format!("{value:#}\n").as_bytes())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let action = format!("cannot read {}", path.display());
    let value: Value = serde_json::from_str(&crate::text::read(path)?).context(Kind::Input, &action)?;
    if value["format"] != FORMAT {
        return Err(Error::input(format!("{action}: its format is {}, not {FORMAT}", value["format"]))
            .hint("use the same version of llmd throughout"));
    }
    serde_json::from_value(value).context(Kind::Input, &action)
}

/// Opens the folder's file of records, unless that would overwrite an earlier run's.
pub fn create_records(folder: &Path) -> Result<fs::File> {
    let path = folder.join(RECORDS_FILE);
    if path.exists() {
        return Err(Error::input(format!("{} holds the results of another run", folder.display()))
            .hint("name a new folder"));
    }
    fs::create_dir_all(folder)
        .and_then(|()| fs::File::create_new(&path))
        .context(Kind::Input, format_args!("cannot create {}", path.display()))
}
