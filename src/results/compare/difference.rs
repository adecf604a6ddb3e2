//! How far a figure moved, how sure that is, and whether it counts.

use serde::{Deserialize, Serialize};

use super::estimate::{Basis, Estimate, FEWEST_IN_TAIL, FigureKind, Spread, client_lagged};
use crate::summary::{StageSummary, rounded};

/// 99%, because a comparison judges a dozen figures in each stage.
const OUTSIDE: f64 = 0.005;
const SCORE: f64 = 2.576;
/// A tail is far slower at this many times the other's and this many ms more: if it lasted, and if one stall made it.
const LASTING: (f64, f64) = (2.0, 50.0);
const STALL: (f64, f64) = (5.0, 500.0);
/// So much slower, a twentieth of a small stage is enough, if that is at least this many requests.
const HANG: (f64, f64) = (20.0, 2000.0);
const FEWEST_HUNG: f64 = 3.0;
/// An error rate is far higher at this many times the other's, and this much more.
const OUTAGE: (f64, f64) = (2.0, 0.01);
/// Lag is a request's worst moment, and moves a figure by about a quarter of itself. So this many thresholds of it
/// are let pass, and more in a tail, which it only lengthens.
const LAG_IN_MIDDLE: f64 = 4.0;
const LAG_IN_TAIL: f64 = 20.0;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Improved,
    Regressed,
    /// Past the threshold, but perhaps by chance.
    Unclear,
    TooFew,
    /// A client was late enough to have decided it.
    ClientLagged,
}

#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub figure: String,
    pub a: f64,
    pub b: f64,
    /// `b / a - 1`, but `b - a` for the error rate.
    pub change: f64,
    pub interval: Option<[f64; 2]>,
    /// The interval takes requests to be independent, for want of their records.
    pub rough: bool,
    pub verdict: Verdict,
}

pub fn all(a: &[Estimate], b: &[Estimate], threshold: f64) -> Vec<Difference> {
    let between = |a: &Estimate| Some(between(a, b.iter().find(|b| b.figure == a.figure)?, threshold));
    a.iter().filter_map(between).collect()
}

fn between(a: &Estimate, b: &Estimate, threshold: f64) -> Difference {
    let nature = if b.nature == FigureKind::ThinTail { b.nature } else { a.nature };
    let absolute = nature == FigureKind::Errors;
    // Ratios are worked in logarithms, so that no interval passes -100%.
    let gap = |a: f64, b: f64| if absolute { b - a } else { (b.max(1e-9) / a.max(1e-9)).ln() };
    let as_change = |gap: f64| rounded(if absolute { gap } else { gap.exp_m1() });
    let (centre, spreads) = (gap(a.value, b.value), a.spread.as_ref().zip(b.spread.as_ref()));
    let interval = spreads.map(|(a, b)| {
        let mut gaps: Vec<f64> = a.draws.iter().zip(&b.draws).map(|(a, b)| gap(*a, *b)).collect();
        gaps.sort_by(f64::total_cmp);
        let ends = [OUTSIDE, 1.0 - OUTSIDE].map(|share| gaps[(share * gaps.len() as f64) as usize]);
        [ends[0].min(centre), ends[1].max(centre)]
            .map(|end| as_change(centre + (end - centre) * widening(a, b)))
    });
    let change = as_change(centre);
    let limit = if absolute { threshold * a.value } else { threshold };
    let verdict = match verdict(nature, change, interval.unwrap_or([change; 2]), limit) {
        Verdict::Unclear | Verdict::TooFew if change > limit && is_far_above(b, a) => Verdict::Regressed,
        Verdict::Unclear | Verdict::TooFew if change < -limit && is_far_above(a, b) => Verdict::Improved,
        verdict => verdict,
    };
    let lag = a.lag.max(b.lag);
    let lag_decided = match verdict {
        _ if lag == 0.0 => false,
        Verdict::TooFew => false,
        Verdict::Regressed => change.abs() - lag / a.value <= limit,
        _ => lag / a.value > limit * if nature == FigureKind::Tail { LAG_IN_TAIL } else { LAG_IN_MIDDLE },
    };
    Difference {
        figure: a.figure.clone(),
        a: a.value,
        b: b.value,
        change,
        interval,
        rough: spreads.is_some_and(|(a, b)| a.batches.and(b.batches).is_none()),
        verdict: if lag_decided { Verdict::ClientLagged } else { verdict },
    }
}

/// A bad spell fills few batches, and some draws miss them all, so its interval reaches zero however bad it was.
/// It is no chance if it lies far above all that the other run might have given.
fn is_far_above(high: &Estimate, low: &Estimate) -> bool {
    let mut draws = low.spread.as_ref().map(|spread| spread.draws.clone()).unwrap_or_default();
    draws.sort_by(f64::total_cmp);
    let most = draws
        .get(((1.0 - OUTSIDE) * draws.len() as f64) as usize)
        .map_or(low.value, |most| most.max(low.value));
    match high.basis {
        Basis::Failures(count) => count as f64 >= FEWEST_IN_TAIL && high.value > most * OUTAGE.0 + OUTAGE.1,
        Basis::Latencies { all, steps } if high.nature != FigureKind::Latency => {
            let beyond = |(times, more_ms): (f64, f64), fewest: f64| {
                let limit = (low.value * times).max(most * LASTING.0).max(most + more_ms / steps);
                Some(all.slower_than(limit)).filter(|slow| high.value > limit && slow.count >= fewest)
            };
            beyond(HANG, FEWEST_HUNG.max(all.counts.iter().sum::<f64>() / 20.0)).is_some()
                || beyond(STALL, FEWEST_IN_TAIL).is_some()
                || beyond(LASTING, FEWEST_IN_TAIL).is_some_and(|slow| slow.lasting)
        }
        _ => false,
    }
}

/// The p99 of the gaps between tokens in each, if B's streams stall where A's did not.
pub fn stutter(a: &StageSummary, b: &StageSummary) -> Option<[f64; 2]> {
    let (before, gaps) = (a.itl_ms.as_ref()?.p99?, b.itl_ms.as_ref()?);
    // One pause of the machine gives each stream one long gap, which must not fill the tail.
    let streams = (b.requests_per_s? * b.e2e_ms.as_ref()?.mean / 1e3).max(1.0);
    let is_many = gaps.count? as f64 / 100.0 >= FEWEST_IN_TAIL.max(3.0 * streams);
    let is_far = gaps.p99? > (before * STALL.0).max(before + 2.0 * LASTING.1);
    (is_many && is_far && !client_lagged(b)).then_some([before, gaps.p99?])
}

/// A bootstrap of few batches is too narrow: by its biased variance, and as the normal is to Student's t.
fn widening(a: &Spread, b: &Spread) -> f64 {
    let Some(batches) = a.batches.into_iter().chain(b.batches).min() else { return 1.0 };
    let (batches, square) = (batches as f64, SCORE * SCORE);
    let freedom = 2.0 * (batches - 1.0);
    let student = 1.0
        + (square + 1.0) / (4.0 * freedom)
        + (5.0 * square * square + 16.0 * square + 3.0) / (96.0 * freedom * freedom);
    student * (batches / (batches - 1.0)).sqrt()
}

fn verdict(nature: FigureKind, change: f64, [low, high]: [f64; 2], limit: f64) -> Verdict {
    let least = if change > 0.0 { low } else { -high };
    // Runs differ by more than any one of them shows, and in their tails most of all.
    let margin = if nature == FigureKind::Tail { limit } else { limit / 2.0 };
    match nature {
        FigureKind::ThinTail => Verdict::TooFew,
        _ if change.abs() <= limit => Verdict::Same,
        _ if least <= margin => Verdict::Unclear,
        _ if (change > 0.0) == (nature == FigureKind::Throughput) => Verdict::Improved,
        _ => Verdict::Regressed,
    }
}
