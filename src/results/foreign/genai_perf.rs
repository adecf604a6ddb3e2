//! genai-perf: aiperf's metrics, in a folder named after the model and the load, with no count of errors.

use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::figures::{positive, read_json, requests};
use super::{Reading, aiperf};
use crate::error::{Error, Result};
use crate::load::{Load, StageSummary, rounded};

const SUFFIX: &str = "_genai_perf.json";

pub fn read(folder: &Path, reading: &mut Reading) -> Result<()> {
    let path = only_report(folder)?;
    let report: Value = read_json(&path)?;
    let mut stage = aiperf::summary(&report)
        .map_err(|error| error.during(format_args!("cannot read {}", path.display())))?;

    let config = &report["input_config"];
    let stimulus = &config["perf_analyzer"]["stimulus"];
    stage.load = Load::reported(positive(&stimulus["request_rate"]), stimulus["concurrency"].as_u64());
    if config["endpoint"]["streaming"] != true {
        // It gives the whole request's latency under this name.
        stage.ttft_ms = None;
    }
    stage.duration_s = duration_s(&report).map(rounded);
    match asked(config).max(sent(&report)) {
        Some(total) => count_failures(&mut stage, total),
        None => reading.warnings.push("genai-perf does not say whether any request failed.".into()),
    }
    reading.add(stage, None);
    Ok(())
}

fn only_report(folder: &Path) -> Result<PathBuf> {
    let paths = WalkDir::new(folder).into_iter().flatten().map(walkdir::DirEntry::into_path);
    let reports: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(SUFFIX)).collect();
    match reports.as_slice() {
        [report] => Ok(report.clone()),
        [] => Err(Error::failed(format!("{} holds no file named *{SUFFIX}", folder.display()))),
        _ => Err(Error::failed(format!("{} holds the reports of {} runs", folder.display(), reports.len()))),
    }
}

fn count_failures(stage: &mut StageSummary, total: u64) {
    let ok = stage.requests.ok;
    let failed = total.saturating_sub(ok);
    stage.requests = requests(ok, failed, 0);
    if failed > 0 {
        // The tool's own rate includes requests that got no answer.
        stage.requests_per_s = stage.duration_s.map(|seconds| rounded(ok as f64 / seconds));
    }
}

fn asked(config: &Value) -> Option<u64> {
    let measurement = &config["perf_analyzer"]["measurement"];
    measurement["num"].as_u64().filter(|count| *count > 0 && measurement["mode"] == "request_count")
}

/// Both throughputs are over the same time, and that of requests counts every one that was sent.
fn sent(report: &Value) -> Option<u64> {
    Some((average(report, "request_throughput")? * duration_s(report)?).round() as u64)
}

fn duration_s(report: &Value) -> Option<f64> {
    let tokens = average(report, "request_count")? * average(report, "output_sequence_length")?;
    Some(tokens / average(report, "output_token_throughput")?)
}

fn average(report: &Value, metric: &str) -> Option<f64> {
    report[metric]["avg"].as_f64().filter(|value| *value > 0.0)
}
