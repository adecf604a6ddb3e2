//! `summary.json`: the figures of each stage, and the verdict on the run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::record::{FORMAT, Outcome, Setup, TokenSource};
use super::samples::Statistics;
use super::workload::{Api, Stage};

const NOTABLE_LAG_MS: f64 = 20.0;
/// The share by which lengths, or a stage's overlap with the next, may be off without remark.
const TOLERANCE: f64 = 0.05;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub passed: bool,
    /// Why it did not pass.
    pub problems: Vec<String>,
    /// What a reader of the figures should know.
    pub warnings: Vec<String>,
    /// Every request was sent, ended and recorded.
    pub complete: bool,
    pub simulated: bool,
    pub url: String,
    pub model: String,
    pub api: Api,
    pub seed: u64,
    pub error_budget: f64,
    pub shards: u64,
    pub started: jiff::Timestamp,
    pub requests: Requests,
    pub stages: Vec<StageSummary>,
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
#[derive(Serialize, Deserialize)]
pub struct StageSummary {
    pub load: Stage,
    pub start_s: f64,
    pub end_s: f64,
    pub duration_s: f64,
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
}

impl Summary {
    /// `gaps` says what is missing from the records, a sentence each.
    pub(super) fn new(setup: Setup, stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
        let sum = |count: fn(Requests) -> u64| stages.iter().map(|stage| count(stage.requests)).sum();
        let requests = Requests {
            total: sum(|requests| requests.total),
            ok: sum(|requests| requests.ok),
            failed: sum(|requests| requests.failed),
            cancelled: sum(|requests| requests.cancelled),
            retried: sum(|requests| requests.retried),
        };
        let complete = gaps.is_empty();
        let problems = [gaps, problems(&stages, requests, setup.error_budget)].concat();
        Self {
            format: FORMAT,
            passed: problems.is_empty(),
            problems,
            warnings: warnings(&stages),
            complete,
            simulated: setup.simulated,
            url: setup.url,
            model: setup.model,
            api: setup.api,
            seed: setup.seed,
            error_budget: setup.error_budget,
            shards: setup.shards,
            started: setup.started,
            requests,
            stages,
        }
    }
}

fn problems(stages: &[StageSummary], requests: Requests, budget: f64) -> Vec<String> {
    let mut problems = Vec::new();
    let ended = requests.ok + requests.failed;
    let share = requests.failed as f64 / ended.max(1) as f64;
    if share > budget {
        let percent = |share: f64| (share * 1e5).round() / 1e3;
        let (failed, share, budget) = (requests.failed, percent(share), percent(budget));
        problems.push(format!(
            "{failed} of {ended} requests failed ({share}%), over the error budget of {budget}%."
        ));
    }
    if requests.ok == 0 {
        problems.push("No request succeeded.".into());
    } else {
        let barren = (1..).zip(stages).filter(|(_, stage)| stage.requests.ok == 0);
        problems.extend(barren.map(|(number, _)| format!("No request of stage {number} succeeded.")));
    }
    problems
}

fn warnings(stages: &[StageSummary]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (number, stage) in (1..).zip(stages) {
        let mut warn = |text: String| warnings.push(format!("Stage {number}: {text}."));
        if let Some(lag) = stage.client_lag_ms.as_ref().filter(|lag| lag.p99 > NOTABLE_LAG_MS) {
            warn(format!("the client ran {:.0} ms late (p99), so it may have limited the result", lag.p99));
        }
        for (what, found, asked) in [
            ("prompts", &stage.input_tokens, &stage.asked_input_tokens),
            ("outputs", &stage.output_tokens, &stage.asked_output_tokens),
        ] {
            if let (Some(found), Some(asked)) = (found, asked)
                && (found.mean / asked.mean - 1.0).abs() > TOLERANCE
            {
                warn(format!(
                    "{what} averaged {:.1} tokens, not the {:.1} asked for",
                    found.mean, asked.mean
                ));
            }
        }
        if stage.output_tokens_from.contains(&TokenSource::Events) {
            warn("with no usage from the server and no tokenizer, events were counted as tokens".into());
        }
        if let retried @ 1.. = stage.requests.retried {
            warn(format!(
                "{retried} requests were sent again because the server had closed their connection"
            ));
        }
        if let Some(overlap) = stages.get(number).map(|next| stage.end_s - next.start_s)
            && overlap > stage.duration_s * TOLERANCE
        {
            warn(format!("some pods began the next stage {overlap:.1} s before others ended this one"));
        }
    }
    warnings
}
