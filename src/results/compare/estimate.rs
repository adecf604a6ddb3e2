//! Each figure of a stage, with the values that it might as well have had.
//!
//! Requests that are in flight together are slow together. So a stage is cut into 5 to 20 slices of time, each at least
//! two mean latencies long if it can be, and whole slices are resampled 2,000 times with a fixed seed. Student's t
//! widens the interval for so few slices.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

use super::batches::{self, Batches, Latency, Row, weighted};
use super::run::Run;
use crate::error::Result;
use crate::summary::{Figure, Flag, StageSummary, Statistics};

pub const ERROR_RATE: &str = "error_rate";
const DRAWS: usize = 2000;
const FEWEST_BATCHES: usize = 3;
/// A tail with fewer requests beyond it than this is one stall's doing.
pub const FEWEST_IN_TAIL: f64 = 10.0;

#[derive(Clone, Copy, PartialEq)]
pub enum FigureKind {
    Throughput,
    Errors,
    Latency,
    Tail,
    ThinTail,
}

pub struct Estimate<'a> {
    pub figure: String,
    pub nature: FigureKind,
    pub value: f64,
    pub spread: Option<Spread>,
    /// How far a client that lagged may have moved the value.
    pub lag: f64,
    pub basis: Basis<'a>,
}

/// What a figure was made of, where that can overrule its interval.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    Other,
    Failures(u64),
    /// A delay in a request adds to its latency, divided by `steps`.
    Latencies {
        all: &'a Latency,
        steps: f64,
    },
}

pub struct Spread {
    pub draws: Vec<f64>,
    /// How many were resampled. None if the draws come from the summary.
    pub batches: Option<usize>,
}

/// Each stage's records. They are empty for a run that has only a summary.
pub fn records(run: &Run) -> Result<Vec<Batches>> {
    let stages = &run.summary.stages;
    let Some(file) = run.file("requests.jsonl") else {
        return Ok(stages.iter().map(|_| Batches::default()).collect());
    };
    let recorded = batches::read(&file, stages);
    for (number, (stage, batches)) in (1..).zip(stages.iter().zip(&recorded)) {
        let (found, total) = (batches.records, stage.requests.total);
        if found != total {
            return Err(
                run.damaged(format_args!("requests.jsonl has {found} of stage {number}'s {total} records"))
            );
        }
    }
    Ok(recorded)
}

pub fn client_lagged(stage: &StageSummary) -> bool {
    stage.flags.contains(&Flag::ClientLagged) || stage.flags.contains(&Flag::ClientThrottled)
}

pub fn figures<'a>(stage: &StageSummary, batches: &'a Batches, seed: u64) -> Vec<Estimate<'a>> {
    let (mut all, random) = (Vec::new(), &mut StdRng::seed_from_u64(seed));
    let mut add = |figure: &str, nature, value, spread, lag, basis| {
        all.push(Estimate { figure: figure.into(), nature, value, spread, lag, basis });
    };
    let ok = stage.requests.ok as f64;

    let every: Row = std::array::from_fn(|batch| f64::from(batch < batches.count));
    // The count of random arrivals is as uncertain as its root; streams go as fast as their replies.
    let variation = match super::level(&stage.load) {
        (Some(_), _) => Some(1.0),
        _ => stage.e2e_ms.as_ref().and_then(|e2e| Some(deviation(e2e)? / e2e.mean)),
    };
    for (figure, row) in [(Figure::Requests, &batches.requests), (Figure::OutputTokens, &batches.tokens)] {
        let value = stage.rate(figure);
        let Some(value) = value.filter(|value| *value > 0.0) else { continue };
        let spread = resampled(value, &every, |weights| weighted(row, weights), random)
            .or_else(|| assumed(value, value * variation? / ok.sqrt(), random));
        // A stream that waits for the client sends nothing.
        let idle = stage.e2e_ms.as_ref().map_or(0.0, |e2e| lag_ms(stage, None) / e2e.mean);
        add(figure.name(), FigureKind::Throughput, value, spread, value * idle, Basis::Other);
    }

    if let Some(rate) = stage.error_rate {
        let share = |weights: &Row| weighted(&batches.failed, weights) / weighted(&batches.ended, weights);
        let spread = resampled(rate, &batches.ended, share, random)
            .or_else(|| assumed(rate, (rate * (1.0 - rate) / stage.requests.total as f64).sqrt(), random));
        add(ERROR_RATE, FigureKind::Errors, rate, spread, 0.0, Basis::Failures(stage.requests.failed));
    }

    for (figure, latency) in [Figure::Ttft, Figure::Tpot, Figure::E2e].into_iter().zip(&batches.latencies) {
        let Some(statistics) = stage.latency(figure) else { continue };
        let (ranks, count) = (latency.ranks(), statistics.count.map_or(ok, |count| count as f64));
        // A busy machine only ever adds to the wait for a first token, so the quickest show a shift best.
        let quickest = (figure == Figure::Ttft).then(|| ranks.quantile(0.1, &every));
        let tokens = stage.output_tokens.as_ref().filter(|_| figure == Figure::Tpot);
        let steps = tokens.map_or(1.0, |tokens| (tokens.mean - 1.0).max(1.0));
        // The last is the statistic's standard error in those of the mean, for a normal distribution.
        for (statistic, value, share, errors) in [
            ("mean", Some(statistics.mean), None, 1.0),
            ("p10", quickest, Some(0.1), 1.71),
            ("p50", statistics.p50, Some(0.5), 1.25),
            ("p90", statistics.p90, Some(0.9), 1.71),
            ("p99", statistics.p99, Some(0.99), 3.73),
        ] {
            let Some(value) = value.filter(|value| *value > 0.0) else { continue };
            let of = |weights: &Row| match share {
                Some(share) => ranks.quantile(share, weights),
                None => weighted(&latency.sums, weights) / weighted(&latency.counts, weights),
            };
            let spread = resampled(value, &latency.counts, of, random)
                .or_else(|| assumed(value, errors * deviation(statistics)? / count.sqrt(), random));
            let nature = match share.filter(|share| *share > 0.5) {
                Some(share) if (count * (1.0 - share)).round() < FEWEST_IN_TAIL => FigureKind::ThinTail,
                Some(_) => FigureKind::Tail,
                None => FigureKind::Latency,
            };
            let (lag, basis) = (lag_ms(stage, share) / steps, Basis::Latencies { all: latency, steps });
            add(&figure.path(Some(statistic)), nature, value, spread, lag, basis);
        }
    }
    all
}

/// The lag that goes with a percentile of a latency, or with its mean. One that was not measured may be anything.
fn lag_ms(stage: &StageSummary, share: Option<f64>) -> f64 {
    if !client_lagged(stage) {
        return 0.0;
    }
    let lag = stage.client_lag_ms.as_ref().and_then(|lag| match share {
        None => Some(lag.mean),
        Some(..=0.5) => lag.p50,
        Some(..=0.9) => lag.p90,
        Some(_) => lag.p99,
    });
    lag.unwrap_or(f64::INFINITY)
}

/// A block bootstrap over the batches that hold anything, scaled to the summary's own `value`.
fn resampled(value: f64, held: &Row, statistic: impl Fn(&Row) -> f64, random: &mut StdRng) -> Option<Spread> {
    let batches: Vec<usize> = (0..held.len()).filter(|batch| held[*batch] > 0.0).collect();
    if batches.len() < FEWEST_BATCHES {
        return None;
    }
    let whole = statistic(&held.map(|count| f64::from(count > 0.0)));
    let scale = if whole > 0.0 { value / whole } else { 0.0 };
    let draws = (0..DRAWS).map(|_| {
        let mut weights = Row::default();
        batches.iter().for_each(|_| weights[batches[random.random_range(0..batches.len())]] += 1.0);
        statistic(&weights) * scale
    });
    Some(Spread { draws: draws.collect(), batches: Some(batches.len()) })
}

fn assumed(value: f64, standard_error: f64, random: &mut StdRng) -> Option<Spread> {
    let draws = (0..DRAWS).map(|_| value + standard_error * random.sample::<f64, _>(StandardNormal));
    standard_error.is_finite().then(|| Spread { draws: draws.collect(), batches: None })
}

/// The largest standard deviation that the percentiles suggest.
pub fn deviation(statistics: &Statistics) -> Option<f64> {
    let middle = statistics.p50.unwrap_or(statistics.mean);
    let tails = [(statistics.p90, 1.28), (statistics.p95, 1.64), (statistics.p99, 2.33)];
    tails.into_iter().filter_map(|(tail, score)| Some((tail? - middle).abs() / score)).reduce(f64::max)
}
