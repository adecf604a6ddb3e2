//! `summary.json`: the figures of each stage, and the verdict on the run.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::summary::answers::Canaries;
use crate::summary::audit::{Audit, Unreported};
use crate::summary::cache_account::{CacheAccount, Visit};
use crate::summary::energy::Energy;
use crate::summary::events::Event;
use crate::summary::figure::Figure;
use crate::summary::gauges::{ClientFigures, Series, ServerFigures};
use crate::summary::record::{Outcome, SUMMARY_FILE, TokenSource, read_json, write_json};
use crate::summary::samples::Statistics;
use crate::summary::scaling::Scaling;
use crate::summary::shares::Share;
use crate::summary::slo::SloResult;
use crate::summary::stage::{Api, Stage};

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// What a team's harness adds.
    #[serde(flatten)]
    pub(super) more: Map<String, Value>,
}

/// Reasons to doubt that a stage's figures describe the server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    ClientLagged,
    ClientThrottled,
    ServerRestarted,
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
    /// Only a class has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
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
    pub cost_per_million_output_tokens: Option<f64>,
    /// Where the servers' number may have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_seconds: Option<f64>,
    /// The same figures without the requests that a planned event disturbed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_events: Option<Box<StageSummary>>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix_cache: Option<CacheAccount>,
    /// Until the account is settled.
    #[serde(skip)]
    pub(super) visits: Vec<Visit>,
    /// The same figures for each class of requests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<StageSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canaries: Option<Canaries>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub energy: Option<Energy>,
    /// Those that the user named, by their server or exporter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<String, BTreeMap<String, Series>>,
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
    pub fn latency(&self, figure: Figure) -> Option<&Statistics> {
        match figure {
            Figure::Ttft => self.ttft_ms.as_ref(),
            Figure::Tpot => self.tpot_ms.as_ref(),
            Figure::Itl => self.itl_ms.as_ref(),
            Figure::E2e => self.e2e_ms.as_ref(),
            Figure::FirstAnswer => self.first_answer_ms.as_ref(),
            Figure::TtftFromScheduled => self.ttft_from_scheduled_ms.as_ref(),
            Figure::E2eFromScheduled => self.e2e_from_scheduled_ms.as_ref(),
            _ => None,
        }
    }

    pub fn rate(&self, figure: Figure) -> Option<f64> {
        match figure {
            Figure::ErrorRate => self.error_rate,
            Figure::Requests => self.requests_per_s,
            Figure::Goodput => self.goodput_per_s,
            Figure::GoodShare => self.good_share,
            Figure::InputTokens => self.input_tokens_per_s,
            Figure::OutputTokens => self.output_tokens_per_s,
            Figure::SteadyOutputTokens => self.steady_output_tokens_per_s,
            Figure::OutputTokensPerGpu => self.output_tokens_per_s_per_gpu,
            Figure::Cost => self.cost_per_million_output_tokens,
            _ => None,
        }
    }

    /// The names of the numbers that a team's harness has added to any of these stages, in order of appearance.
    pub fn own_figures<'a>(stages: impl IntoIterator<Item = &'a Self>) -> Vec<&'a str> {
        let mut names = Vec::new();
        for (name, value) in stages.into_iter().flat_map(|stage| &stage.more) {
            if value.is_number() && !names.contains(&name.as_str()) {
                names.push(name.as_str());
            }
        }
        names
    }

    pub fn own_figure(&self, name: &str) -> Option<f64> {
        self.more.get(name)?.as_f64()
    }
}

impl Summary {
    pub fn read(dir: &Path) -> Result<Self> {
        read_json(&dir.join(SUMMARY_FILE))
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        write_json(&dir.join(SUMMARY_FILE), self)
    }
}
