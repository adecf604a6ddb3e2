//! The `load.stages` of a profile.

use super::curve::{self, Curve};
use super::fields::Fields;
use crate::error::{Error, Result};
use crate::summary::{Rate, Sessions, Stage};

pub const MAX_REQUESTS: u64 = 1_000_000_000;
pub const MAX_STREAMS: u64 = 1_000_000;

/// Each with its curve, if its rate changes.
pub fn parse(load: &Fields) -> Result<Vec<(Stage, Option<Curve>)>> {
    let kinds = ["constant", "poisson", "concurrent", "trace_replay", "trace_session_replay"];
    let kind = load.choice("type", &kinds, &[])?;
    let workers = load.count("num_workers", 0..=MAX_STREAMS)?.unwrap_or(1).max(1);
    let max_in_flight = load.count("worker_max_concurrency", 1..=MAX_STREAMS)?.map(|each| each * workers);
    let mut stages = load.items("stages")?;
    if stages.is_empty() && !kind.starts_with("trace") {
        return Err(load.missing("stages").hint("list at least one, such as {rate: 5, duration: 60}"));
    } else if stages.is_empty() {
        stages.push(load.section("unlisted"));
    }
    let one = |fields: Fields| match kind {
        "trace_replay" => Ok((replay(&fields, max_in_flight)?, None)),
        "trace_session_replay" => Ok((sessions(fields)?, None)),
        _ => stage(fields, kind, max_in_flight),
    };
    stages.into_iter().map(one).collect()
}

/// A plan writes the trace's own figures here once it has read the file.
fn replay(fields: &Fields, max_in_flight: Option<u64>) -> Result<Stage> {
    let rate = fields.number("rate", 0.0..=1e15)?.unwrap_or(1.0);
    let requests = fields.count("num_requests", 1..=MAX_REQUESTS)?.unwrap_or(1);
    Ok(Stage::Trace(Rate { rate, requests, max_in_flight }))
}

/// 0 stands for all of them, until a plan has counted those.
fn sessions(fields: Fields) -> Result<Stage> {
    let fields = fields.keys(&["concurrent_sessions", "num_sessions", "session_rate", "timeout"], &[])?;
    let sessions = fields.count("num_sessions", 1..=MAX_STREAMS)?.unwrap_or(0);
    let concurrency = fields.count("concurrent_sessions", 0..=MAX_STREAMS)?.filter(|most| *most > 0);
    Ok(Stage::Sessions(Sessions {
        sessions,
        concurrency: concurrency.unwrap_or(sessions),
        sessions_per_s: fields.number("session_rate", 0.001..=1e6)?,
        duration_s: fields.positive_duration("timeout")?.map(|limit| limit.as_secs_f64()),
    }))
}

fn stage(fields: Fields, kind: &str, max_in_flight: Option<u64>) -> Result<(Stage, Option<Curve>)> {
    let fields = fields.keys(
        &[&["rate", "duration", "concurrency_level", "num_requests"], &curve::KEYS[..]].concat(),
        &[],
    )?;
    let of_others =
        if kind == "concurrent" { [&["rate"], &curve::KEYS[..]].concat() } else { vec!["concurrency_level"] };
    if let Some(other_kind) = of_others.into_iter().find(|key| fields.get(key).is_some()) {
        return Err(Error::input(format!(
            "`{}` does not go with `load.type: {kind}`",
            fields.name(other_kind)
        ))
        .hint("`concurrent` stages have a concurrency_level; `constant` and `poisson` ones a rate"));
    }
    if let Some(curve) = Curve::of(&fields, kind == "poisson")? {
        let requests = curve.requests().round();
        let load = Rate { rate: requests / curve.seconds(), requests: requests as u64, max_in_flight };
        return Ok((Stage::Varying(load), Some(curve)));
    }
    let requests = fields.count("num_requests", 1..=MAX_REQUESTS)?;
    let duration_s = fields.positive_duration("duration")?.map(|duration| duration.as_secs_f64());
    if requests.is_none() && duration_s.is_none() {
        return Err(fields.missing("duration").hint("give the stage a duration or num_requests"));
    }
    if kind == "concurrent" {
        let concurrency = fields.count("concurrency_level", 1..=MAX_STREAMS)?;
        let concurrency = concurrency.ok_or_else(|| fields.missing("concurrency_level"))?;
        return Ok((Stage::Concurrent { concurrency, requests, duration_s }, None));
    }
    let rate = fields.number("rate", 0.001..=1e6)?.ok_or_else(|| fields.missing("rate"))?;
    // The margin keeps 0.1 * 30, which is a hair over 3, from becoming 4.
    let in_time = duration_s.map(|seconds| ((rate * seconds - 1e-6).ceil() as u64).max(1));
    let requests = requests.unwrap_or(u64::MAX).min(in_time.unwrap_or(u64::MAX));
    let rate = Rate { rate, requests, max_in_flight };
    Ok((if kind == "poisson" { Stage::Poisson(rate) } else { Stage::Constant(rate) }, None))
}
