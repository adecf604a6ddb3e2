//! A summary as text, at most 100 columns wide.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use serde_json::json;

use super::audit::Status;
use super::breakdown::{Grid, course, remarks};
use super::figure::Figure;
use super::model::{Load, ReportedLoad, StageSummary, Summary};
use super::samples::Statistics;
use super::stage::Stage;

const WIDTH: usize = 100;
/// Waiting to be sent gets a row of its own once it adds this much to the p99.
const NOTABLE_WAIT_MS: f64 = 20.0;

/// All but the verdict.
pub fn table(summary: &Summary) -> String {
    let mut lines = Vec::new();
    if summary.simulated {
        lines
            .push("SIMULATED: the server was `llmd sim`. These figures describe no model and no GPU.".into());
    }
    let source = match (summary.seed, &summary.harness_version) {
        (Some(seed), _) => format!("seed {seed}"),
        (None, Some(version)) => format!("measured by {} {version}", summary.harness),
        (None, None) => format!("measured by {}", summary.harness),
    };
    lines.extend(wrap(&format!("{} at {}, {source}", summary.model, summary.url)));
    if !summary.stages.is_empty() {
        lines.extend([String::new(), throughput(&summary.stages), String::new()]);
    }
    if summary.requests.ok > 0 {
        lines.extend([latency(&summary.stages), String::new()]);
    }
    if summary.stages.iter().any(|stage| stage.server.is_some()) {
        lines.extend([server(&summary.stages), String::new()]);
    }
    lines.extend(Grid::all(&summary.stages).flat_map(|own| [grid(&own.header, own.rows), String::new()]));
    lines.extend(replicas(summary).into_iter().flat_map(|grid| [grid, String::new()]));
    for (number, stage) in (1..).zip(&summary.stages) {
        if !stage.slos.is_empty() {
            let results: Vec<String> = stage.slos.iter().map(ToString::to_string).collect();
            let scope = if stage.outside_events.is_some() { ", outside the events," } else { "" };
            lines.extend(wrap(&format!("Stage {number}{scope} {}.", results.join(", "))));
        }
        lines.extend(remarks(stage).flat_map(|remark| wrap(&format!("Stage {number}: {remark}."))));
        for (class, failures) in &stage.failures {
            let (count, class) = (failures.count, json!(class));
            lines.extend(wrap(&format!("Stage {number}: {count} failed as {class}: {}", failures.example)));
        }
    }
    lines.extend(course(summary).flat_map(|sentence| wrap(&format!("{sentence}."))));
    lines.extend(summary.warnings.iter().flat_map(|warning| wrap(warning)));
    lines.extend(wrap(&audit_line(summary)));
    lines.join("\n")
}

/// Without `reasons`, they are left to the error that follows.
pub fn verdict_line(summary: &Summary, reasons: bool) -> String {
    let text = match (summary.passed, summary.problems.len()) {
        (true, _) => {
            format!("PASSED: {} of {} requests succeeded.", summary.requests.ok, summary.requests.total)
        }
        _ if reasons => format!("FAILED: {}", summary.problems.join(" ")),
        (_, 1) => "FAILED: the run has 1 problem.".into(),
        (_, count) => format!("FAILED: the run has {count} problems."),
    };
    wrap(&text).join("\n")
}

pub fn audit_line(summary: &Summary) -> String {
    let audits = || summary.stages.iter().filter_map(|stage| stage.audit.as_ref()).chain([&summary.audit]);
    match (summary.audit.status, &summary.audit.reason) {
        (Status::Unaudited, Some(reason)) => format!("Unaudited: {reason}."),
        (Status::Unaudited, None) => "Unaudited: no server's counters were read.".into(),
        _ if audits().any(|audit| !audit.problems.is_empty() || audit.other_traffic.is_some()) => {
            "Audited: the servers' own counters disagree with the client.".into()
        }
        _ => "Audited: the servers' own counters have every request.".into(),
    }
}

/// By stage, or over the whole run if that is all that is known.
fn replicas(summary: &Summary) -> Option<String> {
    let by_stage =
        (1..).zip(&summary.stages).map(|(number, stage): (u32, _)| (number.to_string(), &stage.replicas));
    let mut spans: Vec<_> = by_stage.filter(|(_, shares)| !shares.is_empty()).collect();
    if spans.is_empty() {
        spans.push(("all".into(), &summary.replicas));
    }
    let count = |count: Option<u64>| count.map_or("-".into(), |count| count.to_string());
    let rows = spans.into_iter().flat_map(|(span, shares)| {
        shares.iter().map(move |share| {
            let role = share.role.as_ref().map(|role| format!(" ({role})")).unwrap_or_default();
            let percent = figure(share.percent_of(shares));
            let tokens = [share.input_tokens, share.output_tokens].map(count);
            [span.clone(), format!("{}{role}", share.name), count(share.requests), percent]
                .into_iter()
                .chain(tokens)
                .collect()
        })
    });
    let header = ["stage", "replica", "requests", "share %", "in tokens", "out tokens"];
    (summary.replicas.len() > 1).then(|| grid(&header, rows))
}

fn throughput(stages: &[StageSummary]) -> String {
    use Figure::{
        Cost, Goodput, InputTokens, OutputTokens, OutputTokensPerGpu, Requests, SteadyOutputTokens,
    };
    let column =
        |title, of: &dyn Fn(&StageSummary) -> Option<f64>| (title, stages.iter().map(of).collect::<Vec<_>>());
    let mut columns = vec![column("seconds", &|stage| stage.duration_s)];
    for rate in [Requests, Goodput, InputTokens, OutputTokens, SteadyOutputTokens, OutputTokensPerGpu, Cost] {
        columns.push(column(rate.label(), &|stage| stage.rate(rate)));
    }
    for name in StageSummary::own_figures(stages) {
        columns.push(column(name, &|stage| stage.own_figure(name)));
    }
    columns.retain(|(_, values)| values.iter().any(Option::is_some));
    let header: Vec<&str> =
        ["stage", "load", "ok", "failed"].into_iter().chain(columns.iter().map(|column| column.0)).collect();
    let rows = stages.iter().enumerate().map(|(index, stage)| {
        let counts = [stage.requests.ok, stage.requests.failed].map(|count| count.to_string());
        let figures = columns.iter().map(|(_, values)| figure(values[index]));
        [(index + 1).to_string(), stage.load.to_string()].into_iter().chain(counts).chain(figures).collect()
    });
    grid(&header, rows)
}

fn server(stages: &[StageSummary]) -> String {
    let header =
        ["stage", "servers", "running", "queued", "queued max", "KV % max", "prefix hit %", "preempted"];
    let rows = (1..).zip(stages).filter_map(|(number, stage): (u32, _)| {
        let server = stage.server.as_ref()?;
        let figures = [
            server.running.map(|level| level.mean),
            server.waiting.map(|level| level.mean),
            server.waiting.map(|level| level.max),
            server.kv_cache_usage.map(|level| level.max * 100.0),
            server.prefix_cache_hit_rate.map(|share| share * 100.0),
            server.preemptions,
        ];
        Some(
            [number.to_string(), server.servers.to_string()].into_iter().chain(figures.map(figure)).collect(),
        )
    });
    grid(&header, rows)
}

fn latency(stages: &[StageSummary]) -> String {
    let mut rows = Vec::new();
    for (number, stage) in (1u32..).zip(stages) {
        let mut shown = Figure::MAIN_LATENCIES.to_vec();
        let p99 = |latency| stage.latency(latency)?.p99;
        if let (Some(scheduled), Some(sent)) = (p99(Figure::TtftFromScheduled), p99(Figure::Ttft))
            && scheduled - sent > NOTABLE_WAIT_MS
        {
            shown.extend([Figure::TtftFromScheduled, Figure::E2eFromScheduled]);
        }
        for (position, latency) in shown.into_iter().enumerate() {
            let columns = |found: &Statistics| [Some(found.mean), found.p50, found.p90, found.p99, found.max];
            let figures = stage.latency(latency).map(columns).unwrap_or_default().map(figure);
            let stage = if position == 0 { number.to_string() } else { String::new() };
            rows.push([stage, latency.label().to_owned()].into_iter().chain(figures).collect());
        }
    }
    grid(&["stage", "latency in ms", "mean", "p50", "p90", "p99", "max"], rows)
}

/// Two columns of labels, then figures.
fn grid(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header.to_vec()).add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if position < 2 { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

pub(super) fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        // A team's own figure may be of any size.
        Some(value) if value != 0.0 && value.abs() < 0.005 => format!("{value:.2e}"),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..1000.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Own(stage) => stage.fmt(formatter),
            Self::Reported(ReportedLoad { rate, concurrency }) => match (rate, concurrency) {
                (Some(rate), Some(most)) => write!(formatter, "{rate:.1}/s, up to {most}"),
                (Some(rate), None) => write!(formatter, "{rate:.1}/s"),
                (None, Some(concurrency)) => write!(formatter, "{concurrency} at a time"),
                (None, None) => formatter.write_str("-"),
            },
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Constant(load) => write!(formatter, "{}/s constant", load.rate),
            Self::Poisson(load) => write!(formatter, "{}/s Poisson", load.rate),
            Self::Trace(load) => write!(formatter, "{:.1}/s trace", load.rate),
            Self::Varying(load) => write!(formatter, "{:.1}/s varying", load.rate),
            Self::Sessions(load) => write!(formatter, "{} sessions at a time", load.concurrency),
            Self::Concurrent { concurrency, .. } => write!(formatter, "{concurrency} at a time"),
        }
    }
}
