//! The page of a history.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::chart::{self, BLUE, Chart, GREEN, RED, Scale, Series, Shape};
use super::comparison::differences;
use super::page::{self, Head};
use crate::error::Result;
use crate::results::history::{Change, History};
use crate::summary::in_words;

/// With more runs, a trend is a bare line.
const MOST_DOTS: usize = 100;

pub fn page(history: &History) -> Result<Markup> {
    let damage =
        Vec::from_iter(history.damaged.iter().map(|own| format!("{}: {}", own.dir.display(), own.problem)));
    let days = [history.runs.first(), history.runs.last()]
        .map(|night| night.map(|own| day(own.started)).unwrap_or_default());
    let head = Head {
        title: "History",
        status: None,
        headline: history.headline.clone(),
        facts: vec![format!("{} runs", history.runs.len()), days.join(" to ")],
        simulated: history.series.iter().any(|series| series.simulated),
        damage: &[],
    };
    let failures = history.runs.iter().rev().filter_map(|night| {
        Some(format!("{}, {}: {}", day(night.started), night.stack, night.reason.as_ref()?))
    });
    let mut by_run = BTreeMap::<_, Vec<&Change>>::new();
    history
        .changes
        .iter()
        .for_each(|change| by_run.entry((change.started, &change.dir)).or_default().push(change));
    let body = html! {
        (page::notice("warning", "These folders were left out", &damage))
        (page::notice("failure", "Runs that failed", &Vec::from_iter(failures)))
        @for (place, series) in history.series.iter().enumerate() {
            (page::charts(&series.name, &format!("At {}.", series.loads.join(", then ")), &chart::figures(trends(history, place))?))
        }
        @if !by_run.is_empty() { h2 { "Steps, the latest first" } }
        @for ((started, dir), changes) in by_run.iter().rev() {
            h3 { (day(*started)) ", " (history.series[changes[0].series].name) }
            p.note { (dir.display()) }
            ul { @for change in changes {
                li {
                    "In stage " (change.stage) ", the " (change.in_words()) " "
                    @if change.is_worse { span.badge.failed { "worse" } } @else { span.badge.passed { "better" } }
                }
            } }
            (differences(&changes[0].differs, ["What differs", "The run before", "This run"]))
            @if changes[0].differs.is_empty() { p.note { "Nothing that llmd records differs from the run before." } }
        }
    };
    Ok(page::document(&head, body))
}

fn day(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

fn trends(history: &History, series: usize) -> impl Iterator<Item = Chart<'static>> {
    let has_stages = history.series[series].loads.len() > 1;
    history.trends(series).into_iter().map(move |((stage, figure), values)| {
        let points = (1u32..).zip(&values).map(|(number, (_, value))| (number.into(), *value)).collect();
        let mut lines = vec![Series::new(
            "each run",
            BLUE,
            if values.len() > MOST_DOTS { Shape::Line } else { Shape::JoinedDots },
            points,
        )];
        for change in history
            .changes
            .iter()
            .filter(|own| (own.series, own.stage, own.figure.as_str()) == (series, stage, figure))
        {
            let place = values.iter().position(|(night, _)| night.dir == change.dir).unwrap_or_default();
            let (name, colour) = (
                format!("{}: {:+.1}%", day(change.started), change.change * 100.0),
                if change.is_worse { RED } else { GREEN },
            );
            lines.push(Series::rule(name, colour, Shape::Mark, place as f64 + 0.5));
        }
        let title = page::capitalised(&in_words(figure))
            + &*if has_stages { format!(", stage {stage}") } else { String::new() };
        Chart {
            title,
            x: "run",
            y: if figure.contains("_ms") { "ms" } else { "" },
            scale: Scale::Close,
            series: lines,
            ..Chart::default()
        }
    })
}
