//! What the pages of a run and of an experiment share. `html!` escapes all that it is given.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use super::row::{Row, own_figures};
use crate::results::stored::Status;
use crate::summary::{Figure, in_words};

/// Nothing is fetched and no script runs, whatever the page holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A notice with more lines than this scrolls.
const IN_SIGHT: usize = 7;

const TILES: [(Figure, Option<&str>, &str, &str); 7] = [
    (Figure::OutputTokens, None, "Output", "tokens/s"),
    (Figure::OutputTokensPerGpu, None, "Per GPU", "tokens/s"),
    (Figure::Requests, None, "Requests", "/s"),
    (Figure::Ttft, Some("p99"), "First token, p99", "ms"),
    (Figure::Tpot, Some("p99"), "Per token, p99", "ms"),
    (Figure::E2e, Some("p99"), "End to end, p99", "ms"),
    (Figure::Cost, None, "Cost", "per million tokens"),
];
const COLUMNS: [(Figure, Option<&str>, &str); 9] = [
    (Figure::Requests, None, "Requests/s"),
    (Figure::Goodput, None, "Good/s"),
    (Figure::OutputTokens, None, "Tokens/s"),
    (Figure::OutputTokensPerGpu, None, "Per GPU"),
    (Figure::Ttft, Some("p50"), "TTFT p50"),
    (Figure::Ttft, Some("p99"), "TTFT p99"),
    (Figure::Tpot, Some("p99"), "TPOT p99"),
    (Figure::E2e, Some("p99"), "E2E p99"),
    (Figure::Cost, None, "Cost per million"),
];

pub struct Head<'a> {
    pub title: &'a str,
    pub status: Option<Status>,
    /// The answer, in a sentence or two.
    pub headline: String,
    pub facts: Vec<String>,
    pub simulated: bool,
    pub damage: &'a [String],
}

pub fn document(head: &Head, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (head.title) @if let Some(status) = head.status { " · " (status.word()) } " · llmd" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { (head.title) }
                    @if let Some(status) = head.status { (badge(status)) }
                    @if !head.damage.is_empty() { span.badge.unknown { "incomplete folder" } }
                }
                p.headline { (in_words(&head.headline)) }
                p.note { (head.facts.join(" · ")) }
                @if head.simulated {
                    p.notice.simulated {
                        strong { "Simulated. " }
                        "The server was llmd's simulator. These figures describe no model and no GPU."
                    }
                }
                (notice("warning", "This folder is damaged or half-written", head.damage))
                (body)
            }
        }
    }
}

pub fn badge(status: Status) -> Markup {
    html! { span class={ "badge " (status.word()) } { (status.word()) } }
}

pub fn notice(class: &str, title: &str, lines: &[String]) -> Markup {
    html! {
        @if !lines.is_empty() {
            div class={ "notice " (class) } { strong { (title) @if lines.len() > IN_SIGHT { " (" (lines.len()) ")" } } ul { @for line in lines { li { (in_words(line)) } } } }
        }
    }
}

pub fn tiles(row: &Row, caption: &str) -> Markup {
    html! {
        dl.tiles {
            @for (figure, statistic, title, unit) in TILES {
                @if let Some(value) = row.figure(&figure.path(statistic)) {
                    div { dt { (title) } dd { (number(value)) " " small { (unit) } } }
                }
            }
        }
        p.note { (caption) }
    }
}

pub fn charts(title: &str, note: &str, figures: &[Markup]) -> Markup {
    html! {
        @if !figures.is_empty() {
            h2 { (title) }
            p.note { (note) }
            div.charts { @for figure in figures { (figure) } }
        }
    }
}

/// A table of the figures that any row has. Settings come last, so that long ones push no figure out of sight.
pub fn table(rows: &[Row], name: impl Fn(&Row) -> Markup, settings: &[&str]) -> Markup {
    let mut columns = Vec::from(COLUMNS.map(|(figure, statistic, title)| (figure.path(statistic), title)));
    columns.extend(own_figures(rows).into_iter().map(|name| (name.to_owned(), name)));
    columns.retain(|(name, _)| rows.iter().any(|row| row.figure(name).is_some()));
    html! {
        div.table { table {
            thead { tr {
                th colspan="2" { "#" }
                th { "Load" } th { "Verdict" } th.n { "Failed" }
                @for (_, title) in &columns { th.n { (title) } }
                @for key in settings {
                    th.setting title=(key) { @for part in short_key(key, settings).split_inclusive(['.', '_']) { (part) wbr; } }
                }
            } }
            @for row in rows {
                tr {
                    td.note { (row.label()) }
                    td { (name(row)) }
                    @if let Some((_, stage)) = row.stage {
                        td.tight { (stage.load.to_string()) }
                        td title=(row.reason()) { (badge(row.status)) }
                        td.n { (stage.requests.failed) " / " (stage.requests.total) }
                        @for (name, _) in &columns { (figure(row.figure(name))) }
                    } @else {
                        td {}
                        td { (badge(row.status)) }
                        td.note colspan=(columns.len() + 1) { (in_words(&row.reason())) }
                    }
                    @for key in settings { td.setting { (plain(row.setting(key))) } }
                }
            }
        } }
    }
}

/// Its first `labels` columns are text, and the others figures.
pub fn grid(
    header: &[impl AsRef<str>],
    rows: impl IntoIterator<Item = Vec<String>>,
    labels: usize,
) -> Markup {
    html! {
        div.table { table {
            thead { tr { @for (place, name) in header.iter().enumerate() { th.n[place >= labels] { (name.as_ref()) } } } }
            @for row in rows {
                tr { @for (place, cell) in row.iter().enumerate() { td.n[place >= labels] { (cell) } } }
            }
        } }
    }
}

/// The shortest ending that no other key has.
fn short_key<'a>(key: &'a str, all: &[&str]) -> &'a str {
    let is_own = |at: &usize| all.iter().filter(|other| other.ends_with(&key[*at..])).count() == 1;
    key.rmatch_indices('.').map(|(at, _)| at).find(is_own).map_or(key, |at| &key[at + 1..])
}

pub fn capitalised(text: &str) -> String {
    let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    first.to_uppercase() + rest
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn figure(value: Option<f64>) -> Markup {
    html! { td.n { (value.map_or("–".into(), number)) } }
}

/// At least three digits, with thousands set apart.
pub fn number(value: f64) -> String {
    match value {
        _ if value != 0.0 && value.abs() < 0.005 => format!("{value:.2e}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let mut digits = format!("{value:.0}");
            (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
            digits
        }
    }
}

/// A time in RFC 3339, to the minute.
pub fn time(text: &str) -> String {
    text.parse::<jiff::Timestamp>().map_or(text.into(), |at| at.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let shown = [0.5, 12.34, 999.4, 999.6, 1_234_567.0].map(super::number);
        assert_eq!(shown, ["0.50", "12.3", "999", "1,000", "1,234,567"]);
    }
}
