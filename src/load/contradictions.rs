//! Figures of one stage that cannot all be true.

use super::samples::Statistics;
use super::summary::{Load, StageSummary};

/// Tools round, and take percentiles from histograms.
const ROUNDING: f64 = 1.02;
/// A tool may take its rates over a shorter span than the stage's.
const RATE_FACTOR: f64 = 3.0;

pub fn problems(stage: &StageSummary, run_is_complete: bool) -> Vec<String> {
    let latencies = [
        ("ttft_ms", &stage.ttft_ms),
        ("tpot_ms", &stage.tpot_ms),
        ("itl_ms", &stage.itl_ms),
        ("e2e_ms", &stage.e2e_ms),
    ];
    let disordered = latencies.into_iter().filter(|(_, figure)| figure.as_ref().is_some_and(is_disordered));
    let mut problems: Vec<String> = disordered
        .map(|(name, _)| format!("the statistics of {name} are out of order, which cannot be true"))
        .collect();

    let counted_per_s = stage.duration_s.map(|seconds| stage.requests.ok as f64 / seconds);
    let tokens_per_s =
        counted_per_s.zip(stage.output_tokens.as_ref()).map(|(rate, tokens)| rate * tokens.mean);
    for (name, given, counted) in [
        ("requests_per_s", stage.requests_per_s, counted_per_s),
        ("output_tokens_per_s", stage.output_tokens_per_s, tokens_per_s),
    ] {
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
