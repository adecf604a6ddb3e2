//! Figures of one stage that cannot all be true.

use super::figure::Figure;
use super::model::{Load, StageSummary};
use super::samples::Statistics;

/// Tools round, and take percentiles from histograms.
const ROUNDING: f64 = 1.02;
/// A tool may take its rates over a shorter span than the stage's.
const RATE_FACTOR: f64 = 3.0;

pub fn problems(stage: &StageSummary, run_is_complete: bool) -> Vec<String> {
    let disordered =
        Figure::MAIN_LATENCIES.into_iter().filter(|figure| stage.latency(*figure).is_some_and(is_disordered));
    let mut problems: Vec<String> = disordered
        .map(|figure| format!("the statistics of {} are out of order, which cannot be true", figure.name()))
        .collect();

    // The two are means of the same requests only if all of them ended well.
    if let (Some(first), Some(whole)) = (&stage.ttft_ms, &stage.e2e_ms)
        && stage.requests.ok == stage.requests.total
        && first.count == whole.count
        && first.mean > whole.mean * ROUNDING + 0.01
    {
        problems.push("its first tokens came later than its replies ended, which cannot be true".into());
    }

    if let (Load::Reported(load), Some(seconds), Some(whole)) = (&stage.load, stage.duration_s, &stage.e2e_ms)
    {
        let at_once =
            load.concurrency.filter(|streams| *streams > 0).unwrap_or(u64::MAX).min(stage.requests.ok);
        let least_s = whole.mean / 1e3 * stage.requests.ok as f64 / at_once.max(1) as f64;
        if least_s > seconds * RATE_FACTOR {
            problems.push(format!(
                "it lasted {seconds} s where its replies took {least_s:.3} s, which cannot be true"
            ));
        }
    }

    let counted_per_s = stage.duration_s.map(|seconds| stage.requests.ok as f64 / seconds);
    let tokens_per_s =
        counted_per_s.zip(stage.output_tokens.as_ref()).map(|(rate, tokens)| rate * tokens.mean);
    for (figure, counted) in [(Figure::Requests, counted_per_s), (Figure::OutputTokens, tokens_per_s)] {
        let (name, given) = (figure.name(), stage.rate(figure));
        if let Some((given, counted)) =
            given.zip(counted).filter(|(given, counted)| *given > counted * RATE_FACTOR)
        {
            problems.push(format!(
                "{name} is {given:.1} where its counts give {counted:.1}, which cannot be true"
            ));
        }
    }

    // Other tools cancel what is in flight when a stage's time is up.
    let runs_to_its_end =
        run_is_complete && matches!(stage.load, Load::Own(_)) && stage.stopped_early.is_none();
    if runs_to_its_end && stage.requests.cancelled > 0 {
        problems.push(format!("{} of its requests were cancelled", stage.requests.cancelled));
    }
    problems
}

fn is_disordered(figure: &Statistics) -> bool {
    let rises = |values: &[Option<f64>]| {
        values.iter().flatten().is_sorted_by(|low, high| **low <= **high * ROUNDING + 0.01)
    };
    !rises(&[figure.min, figure.p50, figure.p90, figure.p95, figure.p99, figure.max])
        || !rises(&[figure.min, Some(figure.mean), figure.max])
}
