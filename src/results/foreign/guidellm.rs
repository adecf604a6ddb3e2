//! guidellm: one file, with a benchmark for each stage.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Reading;
use super::figures::{MS_PER_S, positive, read_json, requests, statistics};
use crate::error::Result;
use crate::load::{Load, StageSummary, rounded};

#[derive(Deserialize)]
struct Report {
    metadata: Value,
    benchmarks: Vec<Benchmark>,
}

#[derive(Deserialize)]
struct Benchmark {
    config: Value,
    duration: f64,
    metrics: Metrics,
}

#[derive(Deserialize)]
struct Metrics {
    request_totals: Totals,
    #[serde(flatten)]
    figures: Value,
}

#[derive(Deserialize)]
struct Totals {
    successful: u64,
    errored: u64,
    /// In flight when the stage's time was up.
    incomplete: u64,
}

pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let report: Report = read_json(&folder.join("results.json"))?;
    reading.version = report.metadata["guidellm_version"].as_str().map(String::from);
    report.benchmarks.iter().for_each(|benchmark| reading.add(summary(benchmark), None));
    Ok(())
}

fn summary(benchmark: &Benchmark) -> StageSummary {
    let Metrics { request_totals: totals, figures } = &benchmark.metrics;
    let of = |name: &str, scale| {
        let figure = &figures[name]["successful"];
        statistics(scale, |name| figure[name].as_f64().or(figure["percentiles"][name].as_f64()))
    };
    let throughput = |name: &str| positive(&figures[name]["successful"]["mean"]);
    let strategy = &benchmark.config["strategy"];
    let one_by_one = (strategy["type_"] == "synchronous").then_some(1);
    StageSummary {
        load: Load::reported(positive(&strategy["rate"]), strategy["streams"].as_u64().or(one_by_one)),
        duration_s: Some(rounded(benchmark.duration)),
        requests: requests(totals.successful, totals.errored, totals.incomplete),
        requests_per_s: throughput("requests_per_second"),
        input_tokens_per_s: throughput("prompt_tokens_per_second"),
        output_tokens_per_s: throughput("output_tokens_per_second"),
        ttft_ms: of("time_to_first_token_ms", 1.0),
        // Its own `time_per_output_token_ms` includes the wait for the first token.
        tpot_ms: of("inter_token_latency_ms", 1.0),
        e2e_ms: of("request_latency", MS_PER_S),
        input_tokens: of("prompt_token_count", 1.0),
        output_tokens: of("output_token_count", 1.0),
        ..StageSummary::default()
    }
}
