//! `summary.json`: the figures of each stage, and the verdict on the run.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::audit::{Audit, Sent, Status, Unreported, audit};
use super::counters::Counters;
use super::gauges::{ClientFigures, Gauges, ServerFigures};
use super::observing::Observing;
use super::record::{FORMAT, Outcome, SUMMARY_FILE, Setup, TokenSource, read_json, write_json};
use super::samples::Statistics;
use super::shares::{self, Picker, Share};
use super::slo::SloResult;
use super::verdict::Flag;
use super::workload::{Api, Stage};
use crate::error::Result;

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
    /// Those that the harness sent and left out of its figures, as a warm-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreported_requests: Option<Unreported>,
    /// Replies were to run to their full length.
    #[serde(default)]
    pub ignore_eos: bool,
    #[serde(default)]
    pub audit: Audit,
    /// Over all stages.
    #[serde(default)]
    pub replicas: Vec<Share>,
    pub stages: Vec<StageSummary>,
    /// What a team's harness adds.
    #[serde(flatten)]
    more: Map<String, Value>,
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
    pub ignore_eos: bool,
    pub unreported_requests: Option<Unreported>,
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

impl Sum for Requests {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            total: sum.total.saturating_add(part.total),
            ok: sum.ok.saturating_add(part.ok),
            failed: sum.failed.saturating_add(part.failed),
            cancelled: sum.cancelled.saturating_add(part.cancelled),
            retried: sum.retried.saturating_add(part.retried),
        })
    }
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
    /// Read it through [`Summary::stage_passed`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
    /// Those of the summary's problems that are this stage's alone.
    #[serde(default)]
    pub problems: Vec<String>,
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
    /// Absent if only the whole run could be audited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    #[serde(default)]
    pub replicas: Vec<Share>,
    pub slos: Vec<SloResult>,
    pub flags: BTreeSet<Flag>,
    /// What a team's harness adds.
    #[serde(flatten)]
    pub more: Map<String, Value>,
}

impl StageSummary {
    /// Of a stage that llmd sent, with the records of all its shards.
    pub(super) fn take_readings(&mut self, gauges: &Gauges, setup: &Setup) {
        let picker = if setup.spread { Picker::Llmd } else { setup.observing.picker() };
        let sent = Sent::of(std::slice::from_ref(self), None);
        let outcome = audit(&sent, &gauges.counters, &setup.observing, picker);
        (self.server, self.client) = (gauges.server().filter(|_| !outcome.is_partial), gauges.client());
        self.audit = Some(outcome.audit);
        // Where the servers gave no counts, llmd's own stand.
        if !outcome.shares.is_empty() {
            self.replicas = outcome.shares;
        }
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
            ignore_eos: setup.ignore_eos,
            unreported_requests: (setup.unrecorded > 0).then_some(Unreported::Count(setup.unrecorded)),
            error_budget: setup.error_budget,
            observing: setup.observing,
        };
        Self::judged(origin, stages, gaps)
    }

    /// `gaps` says what is missing from the records, a sentence each.
    pub fn judged(origin: Origin, stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
        let mut summary = Self {
            format: FORMAT,
            harness: origin.harness,
            harness_version: origin.harness_version,
            passed: gaps.is_empty(),
            complete: gaps.is_empty(),
            problems: gaps,
            warnings: Vec::new(),
            flags: BTreeSet::new(),
            gpus: None,
            simulated: origin.simulated,
            url: origin.url,
            model: origin.model,
            api: origin.api,
            seed: origin.seed,
            error_budget: origin.error_budget,
            shards: origin.shards,
            started: origin.started,
            requests: Requests::default(),
            unreported_requests: origin.unreported_requests,
            ignore_eos: origin.ignore_eos,
            audit: Audit::of_stages(&stages),
            replicas: shares::added_up(stages.iter().flat_map(|stage| &stage.replicas)),
            stages,
            more: Map::new(),
        };
        summary.judge(origin.error_budget, &origin.observing);
        summary
    }

    /// Audits a harness that does not read the servers, by what they counted from before it began until after
    /// it ended. If that was `late`, whatever else they did need not have met the load.
    pub fn take_counters(&mut self, counters: &Counters, observing: &Observing, late: bool) {
        let sent = Sent::of(&self.stages, self.unreported_requests);
        let mut outcome = audit(&sent, counters, observing, observing.picker());
        if !self.complete {
            outcome.audit = Audit::unaudited("the harness's own counts are incomplete");
        } else if late && outcome.audit.problems.is_empty() && outcome.audit.other_traffic.is_some() {
            outcome.audit =
                Audit::unaudited("the servers took other requests before their counters were read");
        }
        if outcome.audit.status == Status::Unaudited && !self.replicas.is_empty() {
            return;
        }
        if let [stage] = &mut self.stages[..] {
            (stage.audit, stage.replicas) = (Some(outcome.audit), outcome.shares.clone());
            outcome.audit = Audit::of_stages(&self.stages);
        }
        (self.audit, self.replicas) = (outcome.audit, outcome.shares);
    }
}
