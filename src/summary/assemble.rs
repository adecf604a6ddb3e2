//! Puts a summary together from its stages and the servers' counters, and has it judged.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Map;

use super::audit::{Audit, Sent, Status, Tokens, Unreported, audit};
use super::counters::Counters;
use super::gauges::Gauges;
use super::model::{Requests, StageSummary, Summary};
use super::observing::Observing;
use super::record::{FORMAT, TokenSource};
use super::samples::Statistics;
use super::setup::Setup;
use super::shares;
use super::shares::Picker;
use super::stage::Api;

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

impl StageSummary {
    /// Of a stage that llmd sent, with the records of all its shards.
    pub fn take_readings(&mut self, gauges: &Gauges, setup: &Setup) {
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
    pub fn new(setup: Setup, stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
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

impl Audit {
    /// A run is audited if each of its stages is. What they found stays with them.
    pub(super) fn of_stages(stages: &[StageSummary]) -> Self {
        let audits: Option<Vec<&Self>> = stages.iter().map(|stage| stage.audit.as_ref()).collect();
        match audits.filter(|audits| !audits.is_empty()) {
            None => Self::unaudited("no server's counters were read"),
            Some(audits) => (audits.into_iter().find(|audit| audit.is_unaudited()).cloned())
                .unwrap_or(Self { status: Status::Audited, ..Self::default() }),
        }
    }
}

impl Sent {
    pub fn of(stages: &[StageSummary], unreported: Option<Unreported>) -> Self {
        let sum =
            |of: &dyn Fn(&StageSummary) -> u64| stages.iter().map(|stage| of(stage) as f64).sum::<f64>();
        let tokens = |of: fn(&StageSummary) -> [&Option<Statistics>; 2]| {
            stages.iter().try_fold(Tokens { total: 0.0, most: 0.0 }, |sum, stage| {
                let [found, asked] = of(stage).map(Option::as_ref);
                let most = [found, asked].into_iter().flatten().map(|own| own.max.unwrap_or(4.0 * own.mean));
                // A failed request may have been of any length that the workload has.
                let leeway = if stage.requests.ok < stage.requests.total { 4.0 } else { 1.0 };
                let total = sum.total + found?.mean * stage.requests.ok as f64;
                Some(Tokens { total, most: most.fold(sum.most, |known, most| known.max(most * leeway)) })
            })
        };
        let unreported = match unreported {
            None => 0.0,
            Some(Unreported::Count(count)) => count as f64,
            Some(Unreported::Unknown(_)) => f64::INFINITY,
        };
        let in_flight =
            |stage: &StageSummary| Some(stage.requests_per_s? * stage.e2e_ms.as_ref()?.mean / 1e3);
        Self {
            ok: sum(&|stage| stage.requests.ok),
            uncertain: unreported
                + sum(&|stage| stage.requests.failed + stage.requests.cancelled + stage.requests.retried),
            tokens: [
                tokens(|stage| [&stage.input_tokens, &stage.asked_input_tokens]),
                tokens(|stage| [&stage.output_tokens, &stage.asked_output_tokens]),
            ],
            reported: stages.iter().all(|stage| stage.output_tokens_from.iter().eq(&[TokenSource::Usage])),
            in_flight: stages.iter().filter_map(in_flight).reduce(f64::max),
        }
    }
}
