//! `summary.json`: the figures of each stage, and the verdict on the run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gauges::{ClientFigures, Gauges, ServerFigures};
use super::observing::Observing;
use super::record::{FORMAT, Outcome, SUMMARY_FILE, Setup, TokenSource, read_json, write_json};
use super::samples::{Statistics, rounded};
use super::slo::SloResult;
use super::verdict::{self, Flag};
use super::workload::{Api, Stage};
use crate::error::Result;

/// Kubernetes gives times in whole seconds.
const CLOCK_GRAIN_S: f64 = 1.0;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub harness: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness_version: Option<String>,
    pub passed: bool,
    /// Why it did not pass.
    pub problems: Vec<String>,
    /// What a reader of the figures should know.
    pub warnings: Vec<String>,
    /// Those of all stages.
    pub flags: BTreeSet<Flag>,
    /// Every request was sent, ended and recorded.
    pub complete: bool,
    pub simulated: bool,
    pub url: String,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Api>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    pub error_budget: f64,
    pub shards: u64,
    pub gpus: Option<u64>,
    pub started: Timestamp,
    pub requests: Requests,
    pub stages: Vec<StageSummary>,
}

/// Who sent the load and where, and what it is judged by.
pub struct Origin {
    pub harness: String,
    pub harness_version: Option<String>,
    pub url: String,
    pub model: String,
    pub api: Option<Api>,
    pub seed: Option<u64>,
    pub simulated: bool,
    pub shards: u64,
    pub started: Timestamp,
    pub error_budget: f64,
    pub observing: Observing,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Load {
    Own(Stage),
    Reported(ReportedLoad),
}

/// As much as another tool's results say of the load. Neither is known for a flood.
#[derive(Default, Serialize, Deserialize)]
#[serde(tag = "type", rename = "reported")]
pub struct ReportedLoad {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u64>,
}

impl Load {
    pub fn reported(rate: Option<f64>, concurrency: Option<u64>) -> Self {
        Self::Reported(ReportedLoad { rate, concurrency })
    }
}

impl Default for Load {
    fn default() -> Self {
        Self::Reported(ReportedLoad::default())
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Requests {
    pub total: u64,
    pub ok: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub retried: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Failures {
    pub count: u64,
    pub example: String,
}

/// A figure with no samples is left out.
#[derive(Default, Serialize, Deserialize)]
pub struct StageSummary {
    pub load: Load,
    /// Why it could not pass, if it sent no more from then on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_early: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_s: Option<f64>,
    pub requests: Requests,
    pub failures: BTreeMap<Outcome, Failures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steady_output_tokens_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens_per_s_per_gpu: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carried_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_growth: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goodput_per_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttft_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tpot_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub itl_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e2e_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_byte_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_answer_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttft_from_scheduled_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e2e_from_scheduled_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_lag_ms: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_input_tokens: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_output_tokens: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    pub output_tokens_from: BTreeSet<TokenSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerFigures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientFigures>,
    pub slos: Vec<SloResult>,
    pub flags: BTreeSet<Flag>,
}

/// A serving pod that restarted or went away, at a time that may not be known.
#[derive(Deserialize)]
pub struct Restart {
    pub pod: String,
    pub at: Option<Timestamp>,
}

impl StageSummary {
    pub(super) fn take_readings(&mut self, gauges: &Gauges) {
        (self.server, self.client) = (gauges.server(), gauges.client());
    }

    fn conclude(&mut self, observing: &Observing) {
        let per_gpu = self.output_tokens_per_s.zip(observing.gpus.filter(|gpus| *gpus > 0));
        self.output_tokens_per_s_per_gpu = per_gpu.map(|(tokens, gpus)| rounded(tokens / gpus as f64));
        let ended = self.requests.ok + self.requests.failed;
        self.error_rate = (ended > 0).then(|| rounded(self.requests.failed as f64 / ended as f64));
        self.flags = verdict::client_flags(self);
        let figures = json!(self);
        self.slos = observing.slos.iter().map(|slo| slo.judge(&figures)).collect();
    }
}

impl Summary {
    pub fn read(dir: &Path) -> Result<Self> {
        read_json(&dir.join(SUMMARY_FILE))
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        write_json(&dir.join(SUMMARY_FILE), self)
    }

    pub(super) fn new(setup: Setup, stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
        let origin = Origin {
            harness: "llmd".into(),
            harness_version: Some(env!("CARGO_PKG_VERSION").into()),
            url: setup.url,
            model: setup.model,
            api: Some(setup.api),
            seed: Some(setup.seed),
            simulated: setup.simulated,
            shards: setup.shards,
            started: setup.started,
            error_budget: setup.error_budget,
            observing: setup.observing,
        };
        Self::judged(origin, stages, gaps)
    }

    /// `gaps` says what is missing from the records, a sentence each.
    pub fn judged(origin: Origin, mut stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
        stages.iter_mut().for_each(|stage| stage.conclude(&origin.observing));
        let sum = |count: fn(Requests) -> u64| stages.iter().map(|stage| count(stage.requests)).sum();
        let requests = Requests {
            total: sum(|requests| requests.total),
            ok: sum(|requests| requests.ok),
            failed: sum(|requests| requests.failed),
            cancelled: sum(|requests| requests.cancelled),
            retried: sum(|requests| requests.retried),
        };
        let complete = gaps.is_empty();
        let missed =
            if origin.observing.slos_only_report { Vec::new() } else { verdict::missed_slos(&stages) };
        let problems = [gaps, verdict::problems(&stages, requests, origin.error_budget), missed].concat();
        Self {
            format: FORMAT,
            harness: origin.harness,
            harness_version: origin.harness_version,
            passed: problems.is_empty(),
            problems,
            warnings: verdict::warnings(&stages),
            flags: stages.iter().flat_map(|stage| stage.flags.iter().copied()).collect(),
            gpus: origin.observing.gpus,
            complete,
            simulated: origin.simulated,
            url: origin.url,
            model: origin.model,
            api: origin.api,
            seed: origin.seed,
            error_budget: origin.error_budget,
            shards: origin.shards,
            started: origin.started,
            requests,
            stages,
        }
    }

    /// Flags the stage that the restart fell in or came just before, or all if times are unknown.
    pub fn note_restart(&mut self, restart: &Restart) {
        let at_s = restart.at.map(|at| at.duration_since(self.started).as_secs_f64());
        let mut previous_end_s = f64::NEG_INFINITY;
        for (number, stage) in (1..).zip(&mut self.stages) {
            let times = at_s.zip(stage.end_s);
            if times.is_none_or(|(at_s, end_s)| (previous_end_s - CLOCK_GRAIN_S..=end_s).contains(&at_s)) {
                stage.flags.insert(Flag::ServerRestarted);
                self.flags.insert(Flag::ServerRestarted);
                self.problems.push(format!(
                    "Stage {number} is tainted: the serving pod {} restarted or went away.",
                    restart.pod
                ));
                self.passed = false;
            }
            previous_end_s = stage.end_s.unwrap_or(previous_end_s);
        }
    }
}
