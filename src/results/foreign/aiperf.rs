//! aiperf: one stage, as an object for each metric with its own unit.

use std::path::Path;

use serde_json::Value;

use super::Reading;
use super::figures::{MS_PER_S, per, positive, read_json, requests, statistics};
use crate::error::{Error, Result};
use crate::load::{Load, StageSummary};

pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let path = folder.join("profile_export_aiperf.json");
    let report: Value = read_json(&path)?;
    let stage =
        summary(&report).map_err(|error| error.during(format_args!("cannot read {}", path.display())))?;
    reading.version = report["aiperf_version"].as_str().map(String::from);
    if report["was_cancelled"] == true || report["is_complete"] == false {
        reading.gaps.push(format!("{} is of a run that did not finish.", path.display()));
    }
    reading.add(stage, report["error_summary"][0]["error_details"]["message"].as_str());
    Ok(())
}

/// genai-perf writes the same metrics.
pub(super) fn summary(report: &Value) -> Result<StageSummary> {
    let of = |metric: &str, scale| {
        statistics(scale, |name| report[metric][if name == "mean" { "avg" } else { name }].as_f64())
    };
    let latency = |metric: &str| match report[metric]["unit"].as_str() {
        None => Ok(None),
        Some("ms") => Ok(of(metric, 1.0)),
        Some("sec") => Ok(of(metric, MS_PER_S)),
        Some(unit) => Err(Error::failed(format!("`{metric}` is in the unknown unit `{unit}`"))),
    };
    let average = |metric: &str| positive(&report[metric]["avg"]);
    // `request_count` is of successes only. Either is left out when it would be 0.
    let [ok, failed] =
        ["request_count", "error_request_count"].map(|metric| average(metric).map(|n| n as u64));
    if ok.or(failed).is_none() {
        return Err(Error::failed("it has no `request_count`"));
    }
    let duration_s = average("benchmark_duration");
    Ok(StageSummary {
        load: load(&report["input_config"]),
        duration_s,
        requests: requests(ok.unwrap_or(0), failed.unwrap_or(0), 0),
        requests_per_s: average("request_throughput"),
        input_tokens_per_s: duration_s.and_then(|seconds| per(&report["total_isl"]["avg"], seconds)),
        output_tokens_per_s: average("output_token_throughput"),
        ttft_ms: latency("time_to_first_token")?,
        // A request's decode time over its tokens after the first, whatever the name says.
        tpot_ms: latency("inter_token_latency")?,
        itl_ms: latency("inter_chunk_latency")?,
        e2e_ms: latency("request_latency")?,
        input_tokens: of("input_sequence_length", 1.0),
        output_tokens: of("output_sequence_length", 1.0),
        ..StageSummary::default()
    })
}

/// Later versions list phases, with any warm-up first.
fn load(config: &Value) -> Load {
    match config["phases"].as_array().and_then(|phases| phases.last()) {
        Some(phase) => Load::reported(positive(&phase["rate"]), phase["concurrency"].as_u64()),
        None => Load::reported(
            positive(&config["loadgen"]["request_rate"]),
            config["loadgen"]["concurrency"].as_u64(),
        ),
    }
}
