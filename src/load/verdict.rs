//! What fails a run, and what its reader should be warned of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::record::TokenSource;
use super::samples::Statistics;
use super::summary::{Load, Requests, StageSummary};

const NOTABLE_LAG_MS: f64 = 20.0;
/// No model decodes faster, so tokens that come closer were held back on the way.
const SHORTEST_TPOT_MS: f64 = 0.05;
/// Speculative decoding gives fewer tokens than this in one step.
const FEWEST_TO_SPREAD: f64 = 10.0;
/// The share by which lengths, a stage's overlap with the next, or throttling may be off without remark.
const TOLERANCE: f64 = 0.05;

/// Reasons to doubt that a stage's figures describe the server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    ClientLagged,
    ClientThrottled,
    ServerRestarted,
}

pub fn problems(stages: &[StageSummary], requests: Requests, budget: f64) -> Vec<String> {
    let stopped = (1..).zip(stages).filter_map(|(number, stage): (u32, _)| {
        Some(format!("Stage {number} was stopped early: {}.", stage.stopped_early.as_ref()?))
    });
    let mut problems: Vec<String> = stopped.collect();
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

pub fn missed_slos(stages: &[StageSummary]) -> Vec<String> {
    let missed = (1..).zip(stages).flat_map(|(number, stage): (u32, _)| {
        stage.slos.iter().filter(|result| !result.met).map(move |result| format!("Stage {number} {result}."))
    });
    missed.collect()
}

/// Each flag of the client's, with its evidence.
fn client_faults(stage: &StageSummary) -> Vec<(Flag, String)> {
    let lag = stage.client_lag_ms.as_ref().and_then(|lag| lag.p99).filter(|lag| *lag > NOTABLE_LAG_MS);
    let throttled = stage.client.as_ref().and_then(|client| client.throttled_s);
    let throttled = throttled.filter(|seconds| is_notable(*seconds, stage));
    let faults = [
        lag.map(|lag| (Flag::ClientLagged, format!("the client ran {lag:.0} ms late (p99)"))),
        throttled.map(|seconds| {
            (Flag::ClientThrottled, format!("its CPU limit held the client back for {seconds:.1} s"))
        }),
    ];
    faults.into_iter().flatten().collect()
}

fn is_notable(seconds: f64, stage: &StageSummary) -> bool {
    stage.duration_s.is_some_and(|duration_s| seconds > duration_s * TOLERANCE)
}

/// Of llmd's own stages only: another tool's results may simply lack the time per token.
fn came_whole(stage: &StageSummary) -> bool {
    let median = |figure: &Option<Statistics>| figure.as_ref()?.p50;
    matches!(stage.load, Load::Own(_))
        && median(&stage.output_tokens).is_some_and(|tokens| tokens >= FEWEST_TO_SPREAD)
        && median(&stage.ttft_ms).is_some_and(|ttft| ttft > NOTABLE_LAG_MS)
        && median(&stage.tpot_ms).is_none_or(|tpot| tpot < SHORTEST_TPOT_MS)
}

pub fn client_flags(stage: &StageSummary) -> BTreeSet<Flag> {
    client_faults(stage).into_iter().map(|(flag, _)| flag).collect()
}

pub fn warnings(stages: &[StageSummary]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (number, stage) in (1..).zip(stages) {
        let mut warn = |text: String| warnings.push(format!("Stage {number}: {text}."));
        for (_, evidence) in client_faults(stage) {
            warn(format!("{evidence}, so it may have limited the result"));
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
        if came_whole(stage) {
            warn(
                "most replies came all at once, as through a proxy that buffers, so TTFT includes decoding"
                    .into(),
            );
        }
        if stage.output_tokens_from.contains(&TokenSource::Events) {
            warn("with no usage from the server and no tokenizer, events were counted as tokens".into());
        }
        if let retried @ 1.. = stage.requests.retried {
            warn(format!(
                "{retried} requests were sent again because the server had closed their connection"
            ));
        }
        if let Some(overlap) = stages.get(number).and_then(|next| Some(stage.end_s? - next.start_s?))
            && is_notable(overlap, stage)
        {
            warn(format!("some pods began the next stage {overlap:.1} s before others ended this one"));
        }
    }
    warnings
}
