//! inference-perf: a file for each stage, in seconds.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Reading;
use super::figures::{MS_PER_S, positive, read_json, requests, statistics};
use crate::error::Result;
use crate::load::{Load, StageSummary, rounded};

#[derive(Deserialize)]
struct Report {
    benchmark_time_seconds: Option<f64>,
    load_summary: Value,
    successes: Group,
    failures: Group,
}

#[derive(Deserialize)]
struct Group {
    count: u64,
    #[serde(flatten)]
    figures: Value,
}

pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let name = |stage: usize| format!("stage_{stage}_lifecycle_metrics.json");
    for stage in 0..=last_stage(folder) {
        let report: Report = read_json(&folder.join(name(stage)))?;
        let labels = report.failures.figures["by_label"].as_object();
        let failure = labels.and_then(|labels| labels.values().next()?["messages"][0]["message"].as_str());
        reading.add(summary(&report), failure);
    }
    Ok(())
}

fn last_stage(folder: &Path) -> usize {
    let numbers = folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix("stage_")?
            .strip_suffix("_lifecycle_metrics.json")?
            .parse()
            .ok()
    });
    numbers.max().unwrap_or(0)
}

fn summary(report: &Report) -> StageSummary {
    let (offered, figures) = (&report.load_summary, &report.successes.figures);
    let of = |figure: &Value, scale| {
        statistics(scale, |name| figure[if name == "p50" { "median" } else { name }].as_f64())
    };
    let latency = |name| of(&figures["latency"][name], MS_PER_S);
    // The first is the server's count, which early versions lack.
    let tokens = |names: [&str; 2]| names.iter().find_map(|name| of(&figures[name], 1.0));
    let throughput = |name| positive(&figures["throughput"][name]);
    let from_rate =
        || Some(report.successes.count as f64 / figures["throughput"]["requests_per_sec"].as_f64()?);
    let concurrency = offered["concurrency"].as_u64();
    // A concurrent stage is run at a made-up rate that it never reaches.
    let rate = positive(&offered["requested_rate"]).filter(|_| concurrency.is_none());
    StageSummary {
        load: Load::reported(rate, concurrency),
        duration_s: report.benchmark_time_seconds.or_else(from_rate).filter(|s| s.is_finite()).map(rounded),
        requests: requests(report.successes.count, report.failures.count, 0),
        sent_per_s: rate.and(positive(&offered["achieved_rate"])),
        requests_per_s: throughput("requests_per_sec"),
        input_tokens_per_s: throughput("input_tokens_per_sec"),
        output_tokens_per_s: throughput("output_tokens_per_sec"),
        ttft_ms: latency("time_to_first_token"),
        tpot_ms: latency("time_per_output_token"),
        // It counts a gap of 0 between the tokens of one event. With none such, these are llmd's gaps.
        itl_ms: latency("inter_token_latency").filter(|gaps| gaps.min > Some(0.0)),
        e2e_ms: latency("request_latency"),
        client_lag_ms: rate.and(of(&offered["schedule_delay"], MS_PER_S)),
        input_tokens: tokens(["prompt_tokens", "prompt_len"]),
        output_tokens: tokens(["output_tokens", "output_len"]),
        ..StageSummary::default()
    }
}
