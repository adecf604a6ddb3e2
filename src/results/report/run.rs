//! The page of one run.

use maud::{Markup, html};
use serde_json::json;

use super::page::{self, Head, figure, number};
use super::row::{self, Row};
use super::traffic::Traffic;
use super::{chart, comparison, configuration, front};
use crate::error::Result;
use crate::results::compare::Comparison;
use crate::results::stored::{EngineStart, Run, Standup, Status, Step};
use crate::summary::{Figure, Grid, STATISTICS, Summary, audit_line, course, in_words, remarks};

/// The page, and the folder's damage.
pub fn page(run: &Run, comparison: Option<&Comparison>) -> Result<(Markup, Vec<String>)> {
    let baseline = comparison.map(|own| Traffic::read(&Run::open(own.a.as_ref())));
    let (rows, traffic) = (row::of_run(run), Traffic::read(run));
    let damage = [run.damage.as_slice(), &traffic.damage].concat();
    let (record, summary) = (run.record.as_ref(), run.summary.as_ref());
    let started = record.map(|record| record.started.clone()).or(summary.map(|own| own.started.to_string()));
    let facts = [
        summary.map(|summary| summary.model.clone()),
        record.map(|record| format!("method {}", record.method)),
        summary.and_then(|summary| summary.gpus).filter(|gpus| *gpus > 0).map(|gpus| format!("{gpus} × GPU")),
        summary.map(|summary| format!("measured by {}", summary.harness)),
        started.as_deref().map(page::time),
    ];
    let head = Head {
        title: record.map_or("Load", |record| &record.stack),
        status: Some(if comparison.is_some_and(|own| !own.passed) { Status::Failed } else { run.status() }),
        headline: headline(run, &rows, comparison),
        facts: facts.into_iter().flatten().collect(),
        simulated: summary.is_some_and(|summary| summary.simulated),
        damage: &damage,
    };
    let body = html! {
        @if let Some(text) = record.and_then(|record| record.description["text"].as_str()) { p { (text) } }
        (verdict(run))
        @if let Some(row) = row::busiest(&rows) { (page::tiles(row, &caption(row, rows.len()))) }
        @if let Some(own) = comparison { (comparison::section(own)) }
        (front::section(&rows)?)
        @if rows.iter().any(|row| row.stage.is_some()) {
            h2 { "Stages" }
            p.note { "Latencies are in ms, and tokens are output tokens." }
            (page::table(&rows, |_| html! {}, &[]))
        }
        (detail(run, &traffic, baseline.as_ref())?)
    };
    Ok((page::document(&head, body), damage))
}

fn headline(run: &Run, rows: &[Row], comparison: Option<&Comparison>) -> String {
    let served = row::busiest(rows).and_then(Row::achievement);
    let own = match (comparison.filter(|own| !own.passed), run.status(), served) {
        (Some(own), ..) => return comparison::headline(own),
        (_, Status::Passed, Some(served)) => format!("The stack {served}."),
        (_, Status::Passed, None) => "The run passed.".into(),
        (_, Status::Failed, _) => {
            run.reasons().first().map_or("The run failed.".into(), |reason| page::capitalised(reason))
        }
        _ => "The run has no verdict.".into(),
    };
    let events = run.summary.iter().flat_map(|summary| &summary.events).map(|event| event.outcome() + ".");
    Vec::from_iter([own].into_iter().chain(comparison.map(comparison::headline)).chain(events)).join(" ")
}

fn caption(row: &Row, stages: usize) -> String {
    let load = row.stage.map(|(_, stage)| stage.load.to_string()).unwrap_or_default();
    let which = match (row.holds(), stages) {
        (false, _) => ", which did not pass or missed an SLO",
        (true, 1) => "",
        (true, _) => ", the most throughput of those that passed",
    };
    format!("Stage {} ({load}){which}.", row.label())
}

pub fn verdict(run: &Run) -> Markup {
    let error = run.record.as_ref().map(|record| &record.error);
    html! {
        (page::notice("failure", "Why it failed", &run.reasons()))
        @if let Some(detail) = error.and_then(|error| error["detail"].as_str()) { pre { (detail) } }
        @if let Some(summary) = &run.summary { (page::notice("warning", "Warnings", &summary.warnings)) }
    }
}

/// All that follows the figures. An experiment shows it for each point.
pub fn detail(run: &Run, traffic: &Traffic, baseline: Option<&Traffic>) -> Result<Markup> {
    let rows = row::of_run(run);
    let distributions = chart::figures(traffic.distributions(&rows, baseline))?;
    let timeline = chart::figures(traffic.timeline(&rows, run.summary.as_ref()))?;
    Ok(html! {
        (slos(&rows))
        @if let Some(summary) = &run.summary { (breakdown(summary)) (audit(summary)) }
        (page::charts("Latency distributions", "Successful requests, up to the 99.9th percentile.", &distributions))
        (percentiles(&rows))
        (page::charts("Timeline", "From the start of the load.", &timeline))
        (errors(&rows))
        @if let Some(times) = &run.standup { (standup(times)) }
        @if let Some(start) = &run.engine_start { (engine_start(start)) }
        (configuration::section(run))
    })
}

fn slos(rows: &[Row]) -> Markup {
    let stages = rows.iter().filter_map(|row| row.stage);
    let slos: Vec<_> =
        stages.flat_map(|(number, stage)| stage.slos.iter().map(move |slo| (number, slo))).collect();
    html! {
        @if !slos.is_empty() {
            h2 { "SLOs" }
            @if rows.iter().filter_map(|row| row.stage).any(|(_, stage)| stage.outside_events.is_some()) {
                p { "These leave out the requests that an event disturbed." }
            }
            div.table { table {
                thead { tr { th { "Stage" } th { "SLO" } th.n { "Found" } th { "Verdict" } } }
                @for (stage, result) in slos {
                    tr {
                        td { (stage) }
                        td { (page::capitalised(&in_words(&result.slo.to_string()))) }
                        td.n { (result.found.map_or("not measured".into(), number)) }
                        td { (page::badge(if result.met { Status::Passed } else { Status::Failed })) }
                    }
                }
            } }
        }
    }
}

fn breakdown(summary: &Summary) -> Markup {
    html! {
        @for grid in Grid::all(&summary.stages) {
            h2 { (grid.title) }
            (page::grid(&grid.header, grid.rows, 2))
        }
        @for (number, stage) in (1u32..).zip(&summary.stages) {
            @for remark in remarks(stage) { p { "Stage " (number) ": " (in_words(&remark)) "." } }
        }
        @if summary.scaling.is_some() || !summary.events.is_empty() { h2 { "Events and scaling" } }
        @for sentence in course(summary) { p { (sentence) "." } }
    }
}

fn audit(summary: &Summary) -> Markup {
    let count = |count: Option<u64>| html! { td.n { (count.map_or("-".into(), |count| count.to_string())) } };
    html! {
        h2 { "Audit" }
        p.note { (audit_line(summary)) }
        @if !summary.replicas.is_empty() {
            div.table { table {
                thead { tr {
                    th { "Replica" } th { "Role" }
                    @for name in ["Requests", "Share, %", "Prompt tokens", "Output tokens"] { th.n { (name) } }
                } }
                @for share in &summary.replicas {
                    tr {
                        td { (share.name) } td { (share.role.as_deref().unwrap_or_default()) }
                        (count(share.requests)) (figure(share.percent_of(&summary.replicas)))
                        (count(share.input_tokens)) (count(share.output_tokens))
                    }
                }
            } }
        }
    }
}

fn percentiles(rows: &[Row]) -> Markup {
    let latencies = front::LATENCIES.into_iter().chain([(Figure::Itl, "Inter-token latency")]);
    let all = latencies.flat_map(|(name, title)| rows.iter().map(move |row| (name.name(), title, row)));
    let lines: Vec<_> = all.filter(|(name, _, row)| row.figures.get(name).is_some()).collect();
    html! {
        @if !lines.is_empty() {
            details open[rows.len() == 1] {
                summary { "Percentiles, in ms" }
                div.table { table {
                    thead { tr { th { "Latency" } th { "Stage" } @for name in STATISTICS { th.n { (name) } } } }
                    @for (name, title, row) in lines {
                        tr {
                            td { (title) }
                            td { (row.label()) }
                            @for statistic in STATISTICS { (figure(row.figures[name][statistic].as_f64())) }
                        }
                    }
                } }
            }
        }
    }
}

fn errors(rows: &[Row]) -> Markup {
    let stages: Vec<_> = rows.iter().filter_map(|row| row.stage).collect();
    html! {
        @if !stages.is_empty() { h2 { "Errors" } }
        @if stages.iter().any(|(_, stage)| stage.requests.failed > 0) {
            div.table { table {
                thead { tr { th { "Stage" } th { "Class" } th.n { "Requests" } th { "Example" } } }
                @for (number, stage) in &stages {
                    @for (class, failures) in &stage.failures {
                        tr {
                            td { (number) }
                            td { (json!(class).as_str().unwrap_or_default()) }
                            td.n { (failures.count) }
                            td { code { (failures.example) } }
                        }
                    }
                    @if stage.failures.is_empty() && stage.requests.failed > 0 {
                        tr { td { (number) } td { "not given" } td.n { (stage.requests.failed) } td {} }
                    }
                }
            } }
        } @else if !stages.is_empty() {
            p.note { "No request failed." }
        }
    }
}

fn standup(standup: &Standup) -> Markup {
    html! {
        h2 { "Standup" }
        @if let Some(pod) = &standup.pod {
            p.note { "The pod's steps are those of " (pod) ", the last to be ready. Kubernetes gives whole seconds." }
        }
        (steps(&standup.steps, "Whole phase", standup.seconds))
    }
}

fn engine_start(start: &EngineStart) -> Markup {
    html! {
        @if let (Some(slowest), Some(fastest)) = (start.servers.first(), start.servers.last()) {
            h2 { "Inside the engine's start" }
            p.note {
                "From the log of " (slowest.name) "."
                @if start.servers.len() > 1 {
                    " It was the slowest of " (start.servers.len()) " servers, and the fastest took " (number(fastest.seconds)) " s."
                }
            }
            (steps(&slowest.steps, "In all", slowest.seconds))
        }
    }
}

fn steps(steps: &[Step], whole: &str, total: f64) -> Markup {
    let steps = steps.iter().map(|step| (step.name.as_str(), step.seconds));
    html! {
        div.table { table {
            @for (name, seconds) in steps.chain([(whole, total)]) {
                tr {
                    td.tight { (name) }
                    td.n { (number(seconds)) " s" }
                    td.bar { div style=(format!("width:{:.1}%", (100.0 * seconds / total).min(100.0))) {} }
                }
            }
        } }
    }
}
