//! A run beside its baseline.

use maud::{Markup, html};

use super::page;
use crate::results::compare::{Comparison, Setting, Verdict, row, shown};
use crate::summary::{in_words, rounded};

pub fn headline(comparison: &Comparison) -> String {
    match comparison.problems.first() {
        Some(problem) => format!("It failed against its baseline. {problem}"),
        None => format!(
            "No figure is clearly more than {}% worse than its baseline's.",
            rounded(comparison.threshold * 100.0)
        ),
    }
}

pub fn section(comparison: &Comparison) -> Markup {
    html! {
        h2 { "Against the baseline" }
        p.note { "The baseline is " (comparison.a) ". Latencies are in ms." }
        @if comparison.problems.len() > 1 { (page::notice("failure", "What failed", &comparison.problems)) }
        @for pair in &comparison.points {
            @if let Some(name) = &pair.name { h3 { (name) } }
            @for stage in &pair.stages {
                div.table { table {
                    thead { tr {
                        th { "Stage " (stage.stage) ", " (stage.load) }
                        @for title in ["Baseline", "This run", "Change", "99% interval"] { th.n { (title) } }
                        th {}
                    } }
                    @for figure in &stage.figures {
                        @let cells = row(figure);
                        @let tone = match figure.verdict { Verdict::Improved => "passed", Verdict::Regressed => "failed", _ => "unknown" };
                        tr {
                            td { (page::capitalised(&in_words(&cells[0]))) }
                            @for cell in &cells[1..5] { td.n { (cell) } }
                            td { @if !cells[5].is_empty() { span class={ "badge " (tone) } { (cells[5].to_lowercase()) } } }
                        }
                    }
                } }
            }
            (differences(&pair.configuration, ["What differs", "Baseline", "This run"]))
            @if pair.configuration.is_empty() && !pair.stages.is_empty() { p.note { "Nothing that llmd records differs in how the two were set up." } }
            @if pair.name.is_some() { @for note in &pair.notes { p.note { (in_words(note)) } } }
        }
    }
}

pub fn differences(settings: &[Setting], header: [&str; 3]) -> Markup {
    let rows = settings.iter().map(|own| vec![own.key.clone(), shown(&own.a), shown(&own.b)]);
    html! { @if !settings.is_empty() { (page::grid(&header, rows, 3)) } }
}
