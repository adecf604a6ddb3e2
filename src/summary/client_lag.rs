//! Whether the client, and not the server, decided a stage's figures.

use std::collections::BTreeSet;

use serde_json::json;

use super::figure::Figure;
use super::model::{Flag, Load, StageSummary};
use super::record::NOTABLE_LAG_MS;
use super::slo::SloResult;

pub const CURE: &str = "give the load more CPU with harness.resources, or more pods with -j";

/// The share of a stage for which the client may be held back without remark.
const NOTABLE_THROTTLING: f64 = 0.05;
/// A client that lost this share of its load or its time has measured itself.
const OVERWHELMED: f64 = 0.2;
/// Less time than this is lost on any busy machine.
const HICCUP_MS: f64 = 100.0;

/// Each flag of the client's, with its evidence.
pub fn signs(stage: &StageSummary) -> Vec<(Flag, String)> {
    let lag = stage.client_lag_ms.as_ref().and_then(|lag| lag.p99).filter(|lag| *lag > NOTABLE_LAG_MS);
    let signs = [
        lag.map(|lag| (Flag::ClientLagged, format!("the client ran {lag:.0} ms late (p99)"))),
        throttled_s(stage, NOTABLE_THROTTLING).map(|seconds| {
            (Flag::ClientThrottled, format!("its CPU limit held the client back for {seconds:.1} s"))
        }),
    ];
    signs.into_iter().flatten().collect()
}

pub fn flags(stage: &StageSummary) -> BTreeSet<Flag> {
    signs(stage).into_iter().map(|(flag, _)| flag).collect()
}

/// Evidence that the server did not get the load that was asked for.
pub fn overwhelmed(stage: &StageSummary) -> Option<String> {
    let (lag, duration_s) = (stage.client_lag_ms.as_ref()?, stage.duration_s?);
    if lag.mean <= HICCUP_MS {
        let throttled = throttled_s(stage, 1.0 - OVERWHELMED).filter(|_| lag.mean > NOTABLE_LAG_MS)?;
        return Some(format!("its CPU limit held the client back for {throttled:.1} of {duration_s:.1} s"));
    }
    match stage.load {
        Load::Own(own) if let Some(load) = own.rate() => {
            // A cap on requests in flight also holds the rate down, and is no lag.
            let was_late = lag.max? / 1e3 > duration_s * OVERWHELMED / 2.0;
            let sent = stage.sent_per_s.filter(|sent| was_late && *sent < load.rate * (1.0 - OVERWHELMED))?;
            Some(format!("the client sent {sent:.1} requests a second of the {:.1} asked for", load.rate))
        }
        _ => (lag.mean > stage.e2e_ms.as_ref()?.mean * OVERWHELMED)
            .then(|| format!("the client ran {:.0} ms late on average, and left its streams idle", lag.mean)),
    }
}

/// The lag, if an SLO was met by less than that. A late client sends less than it should, and gives events
/// that it reads together one time, so it can make a server look quicker than it is.
pub fn may_have_met(stage: &StageSummary, result: &SloResult) -> Option<f64> {
    let (figure, statistic) = result.slo.latency()?;
    if !result.met || signs(stage).is_empty() {
        return None;
    }
    let lag = json!(stage.client_lag_ms)[statistic].as_f64()?;
    let gaps = stage.output_tokens.as_ref().map_or(1.0, |tokens| (tokens.mean - 1.0).max(1.0));
    // A request's lag is its worst moment, which is one of many gaps.
    let is_spread = figure == Figure::Tpot || (figure == Figure::Itl && statistic != "max");
    let error = if is_spread { lag / gaps } else { lag };
    (!result.slo.allows(result.found? + error)).then_some(lag)
}

fn throttled_s(stage: &StageSummary, least_share: f64) -> Option<f64> {
    let throttled = stage.client.as_ref()?.throttled_s?;
    (throttled > stage.duration_s? * least_share).then_some(throttled)
}
