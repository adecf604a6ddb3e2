//! Puts a summary together from its stages and the servers' counters, and has it judged.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Map;

use super::answers::Canaries;
use super::audit::{Audit, Sent, Status, Tokens, Unreported, audit};
use super::cache_account;
use super::counters::Counters;
use super::energy::Energy;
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
        if let Some(account) = self.prefix_cache.as_mut().filter(|_| !outcome.is_partial) {
            let replicas = &setup.observing.replicas;
            let is_whole = !outcome.audit.is_unaudited() && gauges.counters.gained.len() >= replicas.len();
            account.take_pages(&gauges.counters, replicas, is_whole);
        }
        let has_all_gpus =
            |energy: &Energy| setup.observing.gpus.is_none_or(|gpus| gpus == energy.gpus as u64);
        self.energy = gauges.meter.energy(self.output_tokens_per_s).filter(has_all_gpus);
        self.series = gauges.series();
        self.audit = Some(outcome.audit);
        // Where the servers gave no counts, llmd's own stand.
        if !outcome.shares.is_empty() {
            self.replicas = outcome.shares;
        }
    }
}

impl Summary {
    pub fn new(setup: Setup, mut stages: Vec<StageSummary>, gaps: Vec<String>) -> Self {
        cache_account::settle(&mut stages, setup.shares_prefixes);
        let unread = unread(&stages, &setup.observing);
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
        let mut summary = Self::judged(origin, stages, gaps);
        summary.warnings.extend(setup.notes.into_iter().chain(unread));
        summary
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
            events: Vec::new(),
            scaling: None,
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

/// What was asked for and not found, a sentence each.
fn unread(stages: &[StageSummary], observing: &Observing) -> Vec<String> {
    let is_missing = |name: &&str| stages.iter().all(|stage| !stage.series.contains_key(*name));
    let missing: Vec<_> = observing.series.iter().map(String::as_str).filter(is_missing).collect();
    let series = (!missing.is_empty())
        .then(|| format!("No page that llmd read has the series {}.", missing.join(", ")));
    let energy = (observing.dcgm.is_some() && stages.iter().any(|stage| stage.energy.is_none())).then(|| {
        "A stage has no energy unless DCGM's pages have a counter for every GPU, and renew it twice during the stage.".into()
    });
    series.into_iter().chain(energy).collect()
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
        let canaries =
            |stage: &StageSummary, of: fn(&Canaries) -> u64| stage.canaries.as_ref().map_or(0, of) as f64;
        let tokens = |of: fn(&StageSummary) -> [&Option<Statistics>; 2],
                      of_canaries: fn(&Canaries) -> u64| {
            stages.iter().try_fold(Tokens { total: 0.0, most: 0.0 }, |sum, stage| {
                let [found, asked] = of(stage).map(Option::as_ref);
                let most = [found, asked].into_iter().flatten().map(|own| own.max.unwrap_or(4.0 * own.mean));
                // A failed request may have been of any length that the workload has.
                let leeway = if stage.requests.ok < stage.requests.total { 4.0 } else { 1.0 };
                let total = sum.total + found?.mean * stage.requests.ok as f64 + canaries(stage, of_canaries);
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
            ok: sum(&|stage| stage.requests.ok + stage.canaries.as_ref().map_or(0, |own| own.answered)),
            uncertain: unreported
                + sum(&|stage| stage.canaries.as_ref().map_or(0, |own| own.asked - own.answered))
                + sum(&|stage| stage.requests.failed + stage.requests.cancelled + stage.requests.retried),
            tokens: [
                tokens(|stage| [&stage.input_tokens, &stage.asked_input_tokens], |own| own.input_tokens),
                tokens(|stage| [&stage.output_tokens, &stage.asked_output_tokens], |own| own.output_tokens),
            ],
            reported: stages.iter().all(|stage| stage.output_tokens_from.iter().eq(&[TokenSource::Usage])),
            in_flight: stages.iter().filter_map(in_flight).reduce(f64::max),
        }
    }
}
