//! One stage of one run: a line of a table, a mark on a chart and a row of the CSV.

use serde_json::{Value, json};

use super::page::number;
use crate::results::stored::{Experiment, Point, Run, Status};
use crate::summary::{Figure, StageSummary};

pub struct Row<'a> {
    pub run: &'a Run,
    /// With its number, from 1.
    pub point: Option<(usize, &'a Point)>,
    /// With its number, from 1. A run that measured nothing has one row without.
    pub stage: Option<(usize, &'a StageSummary)>,
    pub status: Status,
    pub figures: Value,
}

pub fn of_run(run: &Run) -> Vec<Row<'_>> {
    let Some(summary) = run.summary.as_ref().filter(|summary| !summary.stages.is_empty()) else {
        return vec![Row { run, point: None, stage: None, status: run.status(), figures: Value::Null }];
    };
    let row = |(number, stage)| Row {
        run,
        point: None,
        stage: Some((number, stage)),
        status: if summary.stage_passed(stage) && !run.failed_otherwise() {
            Status::Passed
        } else {
            Status::Failed
        },
        figures: json!(stage),
    };
    (1..).zip(&summary.stages).map(row).collect()
}

/// No stage of a point passes unless the point did.
pub fn of_experiment(experiment: &Experiment) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for (number, point) in (1..).zip(&experiment.points) {
        rows.extend(of_run(&point.run).into_iter().map(|row| Row {
            point: Some((number, point)),
            status: if point.status == Status::Passed { row.status } else { point.status },
            ..row
        }));
    }
    rows
}

/// The row with the most throughput, among those that hold if any does.
pub fn busiest<'a, 'b>(rows: impl IntoIterator<Item = &'a Row<'b>>) -> Option<&'a Row<'b>> {
    let rate = |row: &Row| row.figure(Figure::OutputTokens.name()).unwrap_or_default();
    let measured = rows.into_iter().filter(|row| row.stage.is_some_and(|(_, stage)| stage.requests.ok > 0));
    measured.max_by(|a, b| a.holds().cmp(&b.holds()).then(rate(a).total_cmp(&rate(b))))
}

/// Where every row was offered the same rate, throughput tells nothing, and the one that holds for least is best.
pub fn cheapest<'a, 'b>(rows: &'a [Row<'b>]) -> Option<&'a Row<'b>> {
    let measured = || rows.iter().filter(|row| row.stage.is_some());
    let rate = measured().next()?.figure("load.rate")?;
    let price = |row: &Row| {
        let gpus = row.run.summary.as_ref().and_then(|summary| summary.gpus).unwrap_or_default() as f64;
        // This is in proportion to the price of an hour, which does not waver as throughput does.
        let cost = row
            .figure(Figure::Cost.name())
            .zip(row.figure(Figure::OutputTokens.name()))
            .map(|(cost, tokens)| (cost * tokens).round());
        (cost.unwrap_or(gpus), row.figure("e2e_ms.mean").unwrap_or(f64::MAX))
    };
    let is_fixed = measured().all(|row| row.figure("load.rate") == Some(rate));
    let passed = measured().filter(|row| is_fixed && row.holds());
    passed.min_by(|a, b| price(a).partial_cmp(&price(b)).unwrap_or(std::cmp::Ordering::Equal))
}

/// The numbers that a team's harness has added.
pub fn own_figures<'a>(rows: &[Row<'a>]) -> Vec<&'a str> {
    StageSummary::own_figures(rows.iter().filter_map(|row| row.stage).map(|(_, stage)| stage))
}

/// The keys that any point sets, in order of appearance.
pub fn setting_keys<'a>(rows: &[Row<'a>]) -> Vec<&'a str> {
    let mut keys = Vec::new();
    for key in rows.iter().filter_map(|row| row.point).flat_map(|(_, point)| point.settings.keys()) {
        if !keys.contains(&key.as_str()) {
            keys.push(key.as_str());
        }
    }
    keys
}

impl<'a> Row<'a> {
    /// By its name in `summary.json`, as in `ttft_ms.p99`.
    pub fn figure(&self, name: &str) -> Option<f64> {
        self.figures
            .get(name)
            .unwrap_or_else(|| name.split('.').fold(&self.figures, |value, key| &value[key]))
            .as_f64()
    }

    /// It passed, and met even the SLOs that were only to be reported.
    pub fn holds(&self) -> bool {
        self.status == Status::Passed
            && self.stage.is_none_or(|(_, stage)| stage.slos.iter().all(|slo| slo.met))
    }

    pub fn setup(&self) -> Option<&'a str> {
        self.point?.1.setup.as_deref()
    }

    pub fn setting(&self, key: &str) -> &Value {
        self.point.and_then(|(_, point)| point.settings.get(key)).unwrap_or(&Value::Null)
    }

    /// The point's number, the stage's, or both.
    pub fn label(&self) -> String {
        let several = self.run.summary.as_ref().is_some_and(|summary| summary.stages.len() > 1);
        match (self.point, self.stage) {
            (Some((point, _)), Some((stage, _))) if several => format!("{point}.{stage}"),
            (Some((number, _)), _) | (None, Some((number, _))) => number.to_string(),
            (None, None) => String::new(),
        }
    }

    /// What it served and how quickly, as the rest of a sentence.
    pub fn achievement(&self) -> Option<String> {
        let (tokens, load) = (self.figure(Figure::OutputTokens.name())?, &self.stage?.1.load);
        let wait = self
            .figure("ttft_ms.p99")
            .map(|ms| format!(", and 99% of first tokens came within {} ms", number(ms)));
        let cost = self
            .figure(Figure::Cost.name())
            .map(|cost| format!(". A million output tokens cost {}", number(cost)));
        Some(format!(
            "served {} output tokens a second at {load}{}{}",
            number(tokens),
            wait.unwrap_or_default(),
            cost.unwrap_or_default()
        ))
    }

    pub fn reason(&self) -> String {
        self.point.and_then(|(_, point)| point.reason.clone()).unwrap_or_else(|| self.run.reasons().join(" "))
    }
}
