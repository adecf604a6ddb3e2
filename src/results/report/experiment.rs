//! The page of an experiment, a tuning, a search or a study.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::chart::{self, AMBER, Chart, PALETTE, Scale, Series, Shape};
use super::page::{self, Head, plain};
use super::row::{self, Row};
use super::traffic::Traffic;
use super::{front, run};
use crate::error::Result;
use crate::results::stored::{Evidence, Experiment, Plot, Point, Status};
use crate::summary::in_words;

/// With more points, the page links to the report of each.
const MOST_IN_FULL: usize = 50;

/// The page, and the damage to the folder and to those of its points.
pub fn page(experiment: &Experiment) -> Result<(Markup, Vec<String>)> {
    let (rows, points) = (row::of_experiment(experiment), &experiment.points);
    let mut damage = experiment.damage.clone();
    let mut details = Vec::new();
    for (number, point) in (1..).zip(points) {
        let traffic = (points.len() <= MOST_IN_FULL).then(|| Traffic::read(&point.run));
        let own = point.run.damage.iter().chain(traffic.iter().flat_map(|traffic| &traffic.damage));
        damage.extend(own.map(|fault| format!("{}: {fault}", point.name)));
        details.push(detail(number, point, traffic.as_ref())?);
    }
    let is_best = |row: &Row| {
        row.holds() && row.point.is_some_and(|(_, point)| Some(&point.name) == experiment.best.as_ref())
    };
    let best = (row::busiest(rows.iter().filter(|row| is_best(row))).map(|row| (row, "The best point")))
        .or(row::cheapest(&rows).map(|row| (row, "The cheapest point that passed")))
        .or(row::busiest(rows.iter().filter(|row| row.holds()))
            .map(|row| (row, "The point that passed with the most throughput")))
        .filter(|_| experiment.evidence.is_none() || experiment.best.is_some());
    let name_of = |row: &Row| row.point.map(|(_, point)| point.name.clone()).unwrap_or_default();
    let of_best =
        best.and_then(|(row, why)| Some(format!("{why} is {}: it {}.", name_of(row), row.achievement()?)));
    let head = Head {
        title: &experiment.name,
        // A study that has its answer has neither passed nor failed.
        status: Some(experiment.status)
            .filter(|status| experiment.evidence.is_none() || *status != Status::Passed),
        headline: experiment.headline.clone().or(of_best).unwrap_or_else(|| "No point has passed.".into()),
        facts: facts(experiment),
        simulated: points.iter().filter_map(|point| point.run.summary.as_ref()).any(|own| own.simulated),
        damage: &damage,
    };
    let is_fixed = |key: &&str| rows.iter().all(|row| row.setting(key) == rows[0].setting(key));
    let (fixed, varied): (Vec<_>, Vec<_>) = row::setting_keys(&rows).into_iter().partition(is_fixed);
    let name = |row: &Row| {
        html! {
            @if let Some((number, point)) = row.point {
                a.name href={ "#point-" (number) } title=(point.name) { (point.name) }
                @if is_best(row) { " " span.badge.best { "best" } }
            }
        }
    };
    let body = html! {
        (page::notice("failure", "Why it failed", &failures(experiment)))
        @if let Some((row, why)) = best { (page::tiles(row, &format!("{why}: {} (#{}).", name_of(row), row.label()))) }
        @match &experiment.evidence {
            Some(own) => (evidence(own, &rows)?),
            None => (front::section(&rows)?),
        }
        (page::notice("warning", "Warnings", &warnings(points)))
        h2 { "Points" }
        p.note {
            "Latencies are in ms, and tokens are output tokens. "
            @if !fixed.is_empty() { "All have " }
            @for key in fixed { code { (key) "=" (plain(rows[0].setting(key))) } " " }
        }
        (page::table(&rows, name, &varied))
        h2 { "Each point" }
        @for detail in details { (detail) }
    };
    Ok((page::document(&head, body), damage))
}

fn evidence(Evidence { header, rows: lines, plot }: &Evidence, rows: &[Row]) -> Result<Markup> {
    let chart = plot.as_ref().map(|Plot { x, figure, series }| {
        let dots = series
            .iter()
            .zip(PALETTE)
            .map(|((name, points), colour)| Series::new(name, colour, Shape::Dots, points.clone()));
        let (latency, statistic) = figure.split_once('.').unwrap_or_default();
        let limits = front::slo_limits(rows, latency).filter(|(name, _)| name.starts_with(statistic));
        let limits =
            limits.map(|(name, limit)| Series::rule(format!("SLO: {name}"), AMBER, Shape::Level, limit));
        let y = if latency.ends_with("_ms") { "ms" } else { "" };
        Chart {
            title: page::capitalised(&in_words(figure)),
            x,
            y,
            scale: Scale::Close,
            series: dots.chain(limits).collect(),
            ..Chart::default()
        }
    });
    Ok(html! {
        h2 { "The evidence" }
        div.charts {
            (page::grid(header, lines.iter().map(|line| line.iter().map(plain).collect()), 1))
            @for figure in chart::figures(chart)? { (figure) }
        }
    })
}

/// A search or a tuning that passed is meant to have had failures.
fn failures(experiment: &Experiment) -> Vec<String> {
    if experiment.status != Status::Failed {
        return Vec::new();
    }
    let failed = experiment.points.iter().filter(|point| point.status == Status::Failed);
    let reasons = failed.filter_map(|point| Some(format!("{}: {}", point.name, point.reason.as_ref()?)));
    experiment.error.iter().cloned().chain(reasons).collect()
}

fn warnings(points: &[Point]) -> Vec<String> {
    let mut all = Vec::new();
    for point in points {
        let own = point.run.summary.iter().flat_map(|summary| &summary.warnings);
        all.extend(own.map(|warning| format!("{}: {warning}", point.name)));
    }
    all
}

fn facts(experiment: &Experiment) -> Vec<String> {
    use Status::{Failed, Passed, Pending, Running, Skipped, Unknown};
    let counts = [Passed, Failed, Skipped, Pending, Running, Unknown].into_iter().filter_map(|status| {
        let count = experiment.points.iter().filter(|point| point.status == status).count();
        (count > 0).then(|| format!("{count} {}", status.word()))
    });
    let summaries = experiment.points.iter().filter_map(|point| point.run.summary.as_ref());
    let models = Vec::from_iter(BTreeSet::from_iter(summaries.map(|summary| summary.model.as_str())));
    let facts = [
        experiment.kind.clone(),
        models.join(", "),
        counts.collect::<Vec<_>>().join(", "),
        page::time(&experiment.started),
    ];
    facts.into_iter().filter(|fact| !fact.is_empty()).collect()
}

fn detail(number: usize, point: &Point, traffic: Option<&Traffic>) -> Result<Markup> {
    Ok(html! {
        details.point {
            summary {
                span.note { (number) } " " (point.name) " " (page::badge(point.status))
                @if let Some(seconds) = point.seconds { " " span.note { (page::number(seconds)) " s" } }
            }
            // A link to what a closed `details` holds opens it.
            div id={ "point-" (number) } {
                p { @for (key, value) in &point.settings { code { (key) "=" (plain(value)) } " " } }
                @if let Some(reason) = point.reason.as_ref().filter(|own| !point.run.reasons().contains(own)) {
                    p { (reason) }
                }
                (run::verdict(&point.run))
                @if let Some(traffic) = traffic {
                    (run::detail(&point.run, traffic, None)?)
                } @else if let Some(dir) = point.dir.as_ref().filter(|_| point.run.summary.is_some()) {
                    p { a href={ "./" (dir.display()) "/report.html" } { "Its own report" } }
                }
            }
        }
    })
}
