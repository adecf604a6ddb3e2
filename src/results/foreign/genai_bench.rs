//! genai-bench: a file for each traffic scenario and level, and one that lists them.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::Reading;
use super::figures::{MS_PER_S, positive, read_json, requests, statistics};
use crate::error::{Context, Kind, Result};
use crate::load::{Load, StageSummary, rounded};

#[derive(Deserialize)]
struct Experiment {
    benchmark_version: Option<String>,
    traffic_scenario: Vec<String>,
}

#[derive(Deserialize)]
struct Report {
    aggregated_metrics: Metrics,
    #[serde(default)]
    individual_request_metrics: Vec<Request>,
    #[serde(default, rename = "_time_unit")]
    unit: Unit,
}

#[derive(Default, Deserialize)]
enum Unit {
    #[default]
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "ms")]
    Milliseconds,
}

#[derive(Deserialize)]
struct Metrics {
    scenario: String,
    num_concurrency: u64,
    num_completed_requests: u64,
    num_error_requests: u64,
    #[serde(flatten)]
    figures: Value,
}

#[derive(Deserialize)]
struct Request {
    error_message: Option<String>,
}

/// Stages come in the order of the scenarios, each by rising concurrency.
pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let action = format!("cannot read {}", folder.display());
    let mut reports: Vec<Report> = Vec::new();
    for entry in fs::read_dir(folder).context(Kind::Failed, &action)? {
        let entry = entry.context(Kind::Failed, &action)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains("_time_") && name.ends_with("s.json") {
            match read_json(&entry.path()) {
                Ok(report) => reports.push(report),
                Err(error) => reading.gaps.push(format!("The results are incomplete: {error}.")),
            }
        }
    }

    let experiment = read_json::<Experiment>(&folder.join("experiment_metadata.json"));
    let scenarios = experiment.as_ref().map_or(&[][..], |experiment| &experiment.traffic_scenario);
    reports.sort_by_key(|Report { aggregated_metrics: metrics, .. }| {
        (scenarios.iter().position(|scenario| *scenario == metrics.scenario), metrics.num_concurrency)
    });
    for report in &reports {
        let mut requests = report.individual_request_metrics.iter();
        reading.add(summary(report), requests.find_map(|request| request.error_message.as_deref()));
    }
    reading.version = experiment?.benchmark_version.filter(|version| !version.is_empty());
    Ok(())
}

fn summary(report: &Report) -> StageSummary {
    let metrics = &report.aggregated_metrics;
    let figures = &metrics.figures;
    let of = |metric: &str, scale| statistics(scale, |name| figures["stats"][metric][name].as_f64());
    let to_ms = match report.unit {
        Unit::Seconds => MS_PER_S,
        Unit::Milliseconds => 1.0,
    };
    let by_the_minute = || positive(&figures["requests_per_minute"]).map(|rate| rounded(rate / 60.0));
    StageSummary {
        load: Load::reported(None, Some(metrics.num_concurrency)),
        duration_s: positive(&figures["run_duration"]),
        requests: requests(metrics.num_completed_requests, metrics.num_error_requests, 0),
        requests_per_s: positive(&figures["requests_per_second"]).or_else(by_the_minute),
        input_tokens_per_s: positive(&figures["mean_input_throughput_tokens_per_s"]),
        output_tokens_per_s: positive(&figures["mean_output_throughput_tokens_per_s"]),
        ttft_ms: of("ttft", to_ms),
        tpot_ms: of("tpot", to_ms),
        e2e_ms: of("e2e_latency", to_ms),
        input_tokens: of("num_input_tokens", 1.0),
        output_tokens: of("num_output_tokens", 1.0),
        ..StageSummary::default()
    }
}
