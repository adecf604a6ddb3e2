//! `summary.csv`.

use serde_json::{Value, json};

use super::page::word;
use super::row::{Row, setting_keys};
use crate::error::{Context, Kind, Result};

const LABELS: [&str; 9] =
    ["name", "stage", "status", "run_status", "reason", "simulated", "harness", "model", "load"];
const PLAIN: [&str; 14] = [
    "load.rate",
    "load.concurrency",
    "duration_s",
    "requests.total",
    "requests.ok",
    "requests.failed",
    "error_rate",
    "requests_per_s",
    "goodput_per_s",
    "input_tokens_per_s",
    "output_tokens_per_s",
    "output_tokens_per_s_per_gpu",
    "input_tokens.mean",
    "output_tokens.mean",
];
const LATENCIES: [&str; 4] = ["ttft_ms", "tpot_ms", "itl_ms", "e2e_ms"];
const STATISTICS: [&str; 6] = ["mean", "p50", "p90", "p95", "p99", "max"];

pub fn csv(rows: &[Row]) -> Result<Vec<u8>> {
    let keys = setting_keys(rows);
    let latencies =
        LATENCIES.iter().flat_map(|name| STATISTICS.map(|statistic| format!("{name}.{statistic}")));
    let figures: Vec<String> = PLAIN.map(String::from).into_iter().chain(latencies).collect();
    let settings = keys.iter().map(|key| format!("settings.{key}"));
    let header = LABELS.map(String::from).into_iter().chain(settings).chain(figures.iter().cloned());

    let action = "cannot write summary.csv";
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record(header).context(Kind::Failed, action)?;
    for row in rows {
        let settings = keys.iter().map(|key| cell(row.setting(key)));
        let figures =
            figures.iter().map(|name| row.figure(name).map(|own| own.to_string()).unwrap_or_default());
        let cells = labels(row).map(|label| cell(&label)).into_iter().chain(settings).chain(figures);
        sheet.write_record(cells).context(Kind::Failed, action)?;
    }
    sheet.into_inner().context(Kind::Failed, action)
}

fn labels(row: &Row) -> [Value; LABELS.len()] {
    let (point, summary) = (row.point.map(|(_, point)| point), row.run.summary.as_ref());
    [
        json!(point.map(|point| &point.name).or(row.run.record.as_ref().map(|record| &record.stack))),
        json!(row.stage.map(|(number, _)| number)),
        json!(word(row.status)),
        json!(word(point.map_or_else(|| row.run.status(), |point| point.status))),
        json!(row.reason()),
        json!(summary.map(|summary| summary.simulated)),
        json!(summary.map(|summary| &summary.harness)),
        json!(summary.map(|summary| &summary.model)),
        json!(row.stage.map(|(_, stage)| stage.load.to_string())),
    ]
}

/// A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
