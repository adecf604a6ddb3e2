//! Turns the records of one stage, in any order and from any number of shards, into its figures.

use std::collections::{BTreeMap, BTreeSet};

use super::cache_account::{CacheAccount, Visit};
use super::model::{Failures, Load, Requests, StageSummary};
use super::record::{Outcome, Record, TokenSource};
use super::samples::{Samples, rounded};
use super::setup::Setup;
use super::shares::Share;
use super::slo::Slo;
use super::stage::Stage;
use super::trend::Trend;

const EXACT_GAPS: usize = 1_000_000;
/// Tokens are counted by the slice of time that they arrived in.
const SLICE_US: u64 = 100_000;
const FEWEST_STEADY_SLICES: u64 = 10;

pub struct StageTally<'a> {
    setup: &'a Setup,
    whole: Tally,
    classes: Vec<Tally>,
    visits: Vec<Visit>,
    pub simulated: bool,
}

#[derive(Default)]
struct Tally {
    requests: Requests,
    has_slos: bool,
    /// Requests that succeeded within every SLO, their class's too.
    good: u64,
    failures: BTreeMap<Outcome, Failures>,
    /// Successes, by the replica that llmd picked.
    replicas: BTreeMap<String, u64>,
    token_sources: BTreeSet<TokenSource>,
    first_scheduled_us: Option<u64>,
    first_ended_us: Option<u64>,
    last_sent_us: u64,
    last_first_output_us: u64,
    last_ended_us: u64,
    sent: u64,
    /// In millionths of a token, since an event's share of its request's tokens need not be whole.
    arrived: BTreeMap<u64, u64>,
    input_total: u64,
    output_total: u64,
    cached_total: Option<u64>,
    /// Successes with no length asked for their prompt and for their reply, and those whose prompts nobody counted.
    unasked: [u64; 2],
    uncounted: u64,
    ttft: Samples,
    tpot: Samples,
    itl: Samples,
    e2e: Samples,
    first_byte: Samples,
    first_answer: Samples,
    scheduled_ttft: Samples,
    scheduled_e2e: Samples,
    ttft_trend: Trend,
    e2e_trend: Trend,
    lag: Samples,
    input: Samples,
    output: Samples,
    asked_input: Samples,
    asked_output: Samples,
}

/// In seconds. A class's rates are over those of its stage.
#[derive(Clone, Copy)]
struct Durations {
    whole: f64,
    sending: Option<f64>,
}

impl<'a> StageTally<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let has_slos = !setup.observing.slos.is_empty();
        Self {
            setup,
            whole: Tally::new(has_slos || setup.classes.iter().any(|class| !class.slos.is_empty())),
            classes: setup
                .classes
                .iter()
                .map(|class| Tally::new(has_slos || !class.slos.is_empty()))
                .collect(),
            visits: Vec::new(),
            simulated: false,
        }
    }

    pub fn requests(&self) -> Requests {
        self.whole.requests
    }

    pub fn add(&mut self, record: &Record) {
        let classes = &self.setup.classes;
        let class = classes.iter().position(|class| Some(&class.name) == record.class.as_ref());
        let mut slos =
            self.setup.observing.slos.iter().chain(class.iter().flat_map(|own| &classes[*own].slos));
        let is_good = slos.all(|slo| slo.admits(record));
        self.whole.add(record, is_good);
        class.into_iter().for_each(|own| self.classes[own].add(record, is_good));
        self.simulated |= record.simulated;
        if record.outcome == Outcome::Ok && self.setup.shares_prefixes == Some(true) {
            self.visits.push(Visit::of(record));
        }
    }

    pub fn finish(self, load: Stage) -> StageSummary {
        let durations = self.whole.durations(load);
        let classes = self.classes.into_iter().zip(&self.setup.classes).map(|(tally, class)| {
            let figures = StageSummary { name: Some(class.name.clone()), ..tally.finish(load, durations) };
            StageSummary {
                slos: class.slos.iter().map(Slo::unjudged).collect(),
                replicas: Vec::new(),
                ..figures
            }
        });
        StageSummary { classes: classes.collect(), visits: self.visits, ..self.whole.finish(load, durations) }
    }
}

impl Tally {
    fn new(has_slos: bool) -> Self {
        Self { has_slos, itl: Samples::exact_up_to(EXACT_GAPS), ..Self::default() }
    }

    fn add(&mut self, record: &Record, is_good: bool) {
        let earliest = |known: Option<u64>, time: u64| Some(known.unwrap_or(time).min(time));
        self.first_scheduled_us = earliest(self.first_scheduled_us, record.scheduled_us);
        self.last_sent_us = self.last_sent_us.max(record.sent_us.unwrap_or_default());
        self.last_ended_us = self.last_ended_us.max(record.ended_us);
        self.sent += u64::from(record.sent_us.is_some());
        self.requests.total += 1;
        self.requests.retried += record.retries;
        self.lag.extend([record.lag_us]);
        match record.outcome {
            Outcome::Ok => {
                self.requests.ok += 1;
                self.good += u64::from(is_good);
                self.first_ended_us = earliest(self.first_ended_us, record.ended_us);
                if let Some(replica) = &record.replica {
                    *self.replicas.entry(replica.clone()).or_default() += 1;
                }
                self.add_latencies(record);
                self.add_tokens(record);
            }
            Outcome::Cancelled => self.requests.cancelled += 1,
            class => {
                self.requests.failed += 1;
                let first = || Failures { count: 0, example: record.error.clone().unwrap_or_default() };
                self.failures.entry(class).or_insert_with(first).count += 1;
            }
        }
    }

    fn add_latencies(&mut self, record: &Record) {
        let waited = record.waited_us();
        self.ttft.extend(record.ttft_us);
        self.e2e.extend(record.e2e_us);
        self.first_byte.extend(record.first_byte_us);
        self.first_answer.extend(record.first_answer_us);
        self.scheduled_ttft.extend(record.ttft_us.map(|time| waited + time));
        self.scheduled_e2e.extend(record.e2e_us.map(|time| waited + time));
        for (trend, time) in [(&mut self.ttft_trend, record.ttft_us), (&mut self.e2e_trend, record.e2e_us)] {
            time.into_iter().for_each(|time| trend.add(record.scheduled_us as f64, (waited + time) as f64));
        }
        if !record.was_held_back() {
            self.itl.extend(record.gaps_us.iter().copied().map(u64::from));
        }
        self.tpot.extend(record.tpot_ns());
    }

    fn add_tokens(&mut self, record: &Record) {
        self.input.extend(record.input_tokens);
        self.output.extend([record.output_tokens]);
        self.asked_input.extend([record.asked_input_tokens]);
        self.asked_output.extend([record.asked_output_tokens]);
        self.unasked[0] += u64::from(record.asked_input_tokens == 0);
        self.unasked[1] += u64::from(record.asked_output_tokens == 0);
        self.uncounted += u64::from(record.asked_input_tokens == 0 && record.input_tokens.is_none());
        self.input_total += record.input_tokens.unwrap_or(record.asked_input_tokens);
        self.output_total += record.output_tokens;
        self.token_sources.extend(record.output_tokens_from);
        if let Some(cached) = record.cached_tokens {
            *self.cached_total.get_or_insert(0) += cached;
        }
        let share = record.output_tokens * 1_000_000 / (record.gaps_us.len() as u64 + 1);
        let mut time = record.sent_us.unwrap_or_default() + record.ttft_us.unwrap_or_default();
        self.last_first_output_us = self.last_first_output_us.max(time);
        for gap in [0].iter().chain(&record.gaps_us) {
            time += u64::from(*gap);
            *self.arrived.entry(time / SLICE_US).or_default() += share;
        }
    }

    /// Between the first reply's end and the last request's start, load is neither rising nor draining.
    fn steady_tokens_per_s(&self) -> Option<f64> {
        self.tokens_per_s_until(self.last_sent_us, FEWEST_STEADY_SLICES)
    }

    /// An overloaded server is full until the last request leaves its queue, so this is then its capacity.
    fn carried_per_s(&self) -> Option<f64> {
        let tokens_per_s = self.tokens_per_s_until(self.last_first_output_us, 1)?;
        (self.output_total > 0)
            .then(|| rounded(tokens_per_s * self.requests.ok as f64 / self.output_total as f64))
    }

    fn tokens_per_s_until(&self, end_us: u64, fewest_slices: u64) -> Option<f64> {
        let (from, to) = (self.first_ended_us?.div_ceil(SLICE_US), end_us / SLICE_US);
        let slices = to.checked_sub(from).filter(|slices| *slices >= fewest_slices)?;
        let millionths: u64 = self.arrived.range(from..to).map(|(_, millionths)| millionths).sum();
        Some(rounded(millionths as f64 / (slices * SLICE_US) as f64))
    }

    fn since_start(&self, time_us: u64) -> f64 {
        time_us.saturating_sub(self.first_scheduled_us.unwrap_or_default()) as f64 / 1e6
    }

    /// A stage lasts as long as its schedule, even if its last reply came sooner.
    fn durations(&self, load: Stage) -> Durations {
        let scheduled_s = load.rate().map(|offered| self.requests.total as f64 / offered.rate);
        Durations {
            whole: self.since_start(self.last_ended_us).max(scheduled_s.unwrap_or_default()),
            sending: scheduled_s.map(|scheduled_s| self.since_start(self.last_sent_us).max(scheduled_s)),
        }
    }

    fn finish(self, load: Stage, Durations { whole: duration_s, sending }: Durations) -> StageSummary {
        let start_us = self.first_scheduled_us.unwrap_or_default();
        let sent_per_s = sending.filter(|_| self.sent > 0).map(|seconds| rounded(self.sent as f64 / seconds));
        let input_total = if self.uncounted == 0 { self.input_total } else { 0 };
        let measured = self
            .cached_total
            .filter(|_| input_total > 0)
            .map(|cached| rounded(cached as f64 / input_total as f64));
        let per_second =
            |total: u64| (total > 0 && duration_s > 0.0).then(|| rounded(total as f64 / duration_s));
        let ended = self.requests.ok + self.requests.failed;
        let good = (self.has_slos && ended > 0 && duration_s > 0.0).then_some(self.good as f64);
        let rises = [self.ttft_trend.sure_rise(), self.e2e_trend.sure_rise()];
        StageSummary {
            load: Load::Own(load),
            carried_per_s: self.carried_per_s(),
            latency_growth: rises.into_iter().flatten().reduce(f64::max).map(rounded),
            goodput_per_s: good.map(|good| rounded(good / duration_s)),
            good_share: good.map(|good| rounded(good / ended as f64)),
            start_s: Some(start_us as f64 / 1e6),
            end_s: Some(self.last_ended_us as f64 / 1e6),
            duration_s: Some(rounded(duration_s)),
            sent_per_s,
            requests_per_s: per_second(self.requests.ok),
            input_tokens_per_s: per_second(input_total),
            output_tokens_per_s: per_second(self.output_total),
            steady_output_tokens_per_s: self.steady_tokens_per_s(),
            requests: self.requests,
            failures: self.failures,
            ttft_ms: self.ttft.statistics(1e3),
            tpot_ms: self.tpot.statistics(1e6),
            itl_ms: self.itl.statistics(1e3),
            e2e_ms: self.e2e.statistics(1e3),
            first_byte_ms: self.first_byte.statistics(1e3),
            first_answer_ms: self.first_answer.statistics(1e3),
            ttft_from_scheduled_ms: self.scheduled_ttft.statistics(1e3),
            e2e_from_scheduled_ms: self.scheduled_e2e.statistics(1e3),
            client_lag_ms: self.lag.statistics(1e3),
            input_tokens: self.input.statistics(1.0),
            output_tokens: self.output.statistics(1.0),
            asked_input_tokens: self.asked_input.statistics(1.0).filter(|_| self.unasked[0] == 0),
            asked_output_tokens: self.asked_output.statistics(1.0).filter(|_| self.unasked[1] == 0),
            cached_tokens: self.cached_total,
            prefix_cache: (self.requests.ok > 0).then(|| CacheAccount {
                measured,
                cached_tokens: self.cached_total,
                ..CacheAccount::default()
            }),
            output_tokens_from: self.token_sources,
            replicas: (self.replicas.into_iter())
                .map(|(name, requests)| Share { name, requests: Some(requests), ..Share::default() })
                .collect(),
            ..StageSummary::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::stage::Rate;

    /// 100 tokens in 25 events, 40 ms apart, the first 40 ms after sending.
    fn record(scheduled_ms: u64, sent_ms: u64) -> Record {
        Record {
            outcome: Outcome::Ok,
            scheduled_us: scheduled_ms * 1000,
            sent_us: Some(sent_ms * 1000),
            ended_us: sent_ms * 1000 + 1_000_000,
            ttft_us: Some(40_000),
            e2e_us: Some(1_000_000),
            gaps_us: vec![40_000; 24],
            output_tokens: 100,
            ..Record::default()
        }
    }

    fn summarise(rate: f64, records: impl IntoIterator<Item = Record>) -> StageSummary {
        let mut tally = Tally::new(false);
        records.into_iter().for_each(|record| tally.add(&record, true));
        let load = Stage::Constant(Rate { rate, requests: 10, max_in_flight: None });
        let durations = tally.durations(load);
        tally.finish(load, durations)
    }

    #[test]
    fn events_are_not_tokens_and_failures_stay_out_of_the_figures() {
        let failed = Record { outcome: Outcome::Cut, ttft_us: Some(1), ..record(0, 0) };
        let stage = summarise(10.0, [record(0, 0), failed]);
        assert_eq!((stage.itl_ms.unwrap().mean, stage.tpot_ms.unwrap().mean), (40.0, 9.696969));
        assert_eq!((stage.ttft_ms.unwrap().min, stage.output_tokens_per_s), (Some(40.0), Some(100.0)));
    }

    #[test]
    fn time_spent_behind_a_cap_is_counted_from_the_schedule() {
        let stage = summarise(10.0, (0..10).map(|index| record(index * 100, index * 1000)));
        assert_eq!(
            (stage.e2e_ms.unwrap().max, stage.e2e_from_scheduled_ms.unwrap().max),
            (Some(1000.0), Some(9100.0))
        );
        assert_eq!((stage.requests_per_s, stage.carried_per_s), (Some(1.0), Some(1.0)));
        assert!((stage.latency_growth.unwrap() - 9.0).abs() < 1e-3);
    }

    #[test]
    fn steady_throughput_leaves_out_the_ramp_and_the_drain() {
        let stage = summarise(10.0, (0..30).map(|index| record(index * 100, index * 100)));
        assert_eq!(stage.steady_output_tokens_per_s, Some(1000.0));
        assert_eq!(stage.output_tokens_per_s, Some(769.230769));
    }
}
