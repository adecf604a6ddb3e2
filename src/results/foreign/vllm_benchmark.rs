//! `vllm bench serve`: one stage, as flat keys in ms.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Reading;
use super::figures::{per, positive, read_json, requests, statistics};
use crate::error::Result;
use crate::load::{Load, StageSummary, rounded};

#[derive(Deserialize)]
struct Report {
    num_prompts: u64,
    completed: u64,
    /// Early versions lack it. A data set may hold fewer prompts than were asked for.
    failed: Option<u64>,
    duration: f64,
    #[serde(flatten)]
    figures: Value,
}

pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let Report { num_prompts, completed, failed, duration, figures } =
        read_json(&folder.join("results.json"))?;
    let latency = |metric: &str| {
        statistics(1.0, |name| {
            let prefix = match name {
                "min" => "p0",
                "p50" => "median",
                "max" => "p100",
                other => other,
            };
            figures[format!("{prefix}_{metric}_ms")].as_f64()
        })
    };
    let mean_of = |total: &str| {
        statistics(1.0, |name| per(&figures[total], completed as f64).filter(|_| name == "mean"))
    };
    let stage = StageSummary {
        load: Load::reported(positive(&figures["request_rate"]), figures["max_concurrency"].as_u64()),
        duration_s: Some(rounded(duration)),
        requests: requests(completed, failed.unwrap_or(num_prompts.saturating_sub(completed)), 0),
        requests_per_s: positive(&figures["request_throughput"]),
        input_tokens_per_s: per(&figures["total_input_tokens"], duration),
        output_tokens_per_s: positive(&figures["output_throughput"]),
        ttft_ms: latency("ttft"),
        tpot_ms: latency("tpot"),
        itl_ms: latency("itl"),
        e2e_ms: latency("e2el"),
        input_tokens: mean_of("total_input_tokens"),
        output_tokens: mean_of("total_output_tokens"),
        ..StageSummary::default()
    };
    reading.add(stage, None);
    Ok(())
}
