//! `summary.csv`.

use serde_json::{Value, json};

use super::row::{Row, own_figures, setting_keys};
use crate::error::{Context, Kind, Result};
use crate::summary::{Figure, STATISTICS};

const LABELS: [&str; 9] =
    ["name", "stage", "status", "run_status", "reason", "simulated", "harness", "model", "load"];
const BEFORE_RATES: [&str; 6] =
    ["load.rate", "load.concurrency", "duration_s", "requests.total", "requests.ok", "requests.failed"];
const RATES: [Figure; 6] = [
    Figure::ErrorRate,
    Figure::Requests,
    Figure::Goodput,
    Figure::InputTokens,
    Figure::OutputTokens,
    Figure::OutputTokensPerGpu,
];
const AFTER_RATES: [&str; 2] = ["input_tokens.mean", "output_tokens.mean"];

pub fn csv(rows: &[Row]) -> Result<Vec<u8>> {
    let keys = setting_keys(rows);
    let statistics = || STATISTICS.into_iter().filter(|statistic| *statistic != "min");
    let latencies = Figure::MAIN_LATENCIES
        .into_iter()
        .flat_map(|figure| statistics().map(move |statistic| figure.path(Some(statistic))));
    let plain = BEFORE_RATES.into_iter().chain(RATES.map(Figure::name)).chain(AFTER_RATES).map(String::from);
    let cost = Some(Figure::Cost.path(None)).filter(|name| rows.iter().any(|row| row.figure(name).is_some()));
    let figures: Vec<String> =
        plain.chain(latencies).chain(cost).chain(own_figures(rows).into_iter().map(String::from)).collect();
    let settings = keys.iter().map(|key| format!("settings.{key}"));
    let title =
        |name: &String| if LABELS.contains(&name.as_str()) { format!("own.{name}") } else { name.clone() };
    let header = LABELS
        .map(String::from)
        .into_iter()
        .chain(settings)
        .chain(figures.iter().map(|name| cell(&json!(title(name)))));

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
        json!(row.status.word()),
        json!(point.map_or_else(|| row.run.status(), |point| point.status).word()),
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
