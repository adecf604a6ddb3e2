//! A comparison as text.

use super::difference::{Difference, Verdict};
use super::estimate::ERROR_RATE;
use super::setting::shown;
use super::{Comparison, Pair};
use crate::summary::rounded;
use crate::text;

impl Comparison {
    pub fn table(&self) -> String {
        let verdict = match self.passed {
            true => format!("PASSED: no clear regression past {}%.", rounded(self.threshold * 100.0)),
            false => format!("FAILED: {}", self.problems.join("\n")),
        };
        format!("{}\n\n{verdict}", self.figures())
    }

    pub fn figures(&self) -> String {
        let mut parts = vec![format!("A: {}\nB: {}", self.a, self.b)];
        parts.extend(self.points.iter().flat_map(sections));
        let figures = || self.points.iter().flat_map(|pair| &pair.stages).flat_map(|stage| &stage.figures);
        if figures().any(|figure| figure.rough) {
            parts.push("~ Rough: made from the summary, as if requests were independent.".into());
        }
        if figures().any(|figure| figure.interval.is_none()) {
            parts.push("A figure with no interval is judged by the threshold alone.".into());
        }
        if figures().any(|figure| figure.verdict == Verdict::Unclear) {
            parts.push("An unclear change may be chance. Longer runs would tell.".into());
        }
        parts.join("\n\n")
    }
}

pub fn brief(difference: &Difference) -> String {
    format!("{} {}", difference.figure, change(difference, difference.change))
}

fn sections(pair: &Pair) -> Vec<String> {
    let header = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    let mut parts: Vec<String> = pair.name.iter().map(|name| format!("Point {name}")).collect();
    if !pair.configuration.is_empty() {
        let rows = pair.configuration.iter().map(|it| vec![it.key.clone(), shown(&it.a), shown(&it.b)]);
        parts.push(text::table(header(&["differs", "A", "B"]), rows));
    }
    for stage in &pair.stages {
        let title = format!("stage {}, {}", stage.stage, stage.load);
        let names = [&title, "A", "B", "change", "99% interval", ""];
        parts.push(text::table(header(&names), stage.figures.iter().map(row)));
    }
    if !pair.notes.is_empty() {
        parts.push(pair.notes.join("\n"));
    }
    parts
}

/// Its name, both values, the change, its interval and the verdict.
pub fn row(difference: &Difference) -> Vec<String> {
    let value = |value: f64| match difference.figure.as_str() {
        ERROR_RATE => format!("{:.2}%", value * 100.0),
        _ => format!("{value:.2}"),
    };
    let interval = difference.interval.map_or("none".into(), |[low, high]| {
        let mark = if difference.rough { " ~" } else { "" };
        format!("{} to {}{mark}", change(difference, low), change(difference, high))
    });
    let verdict = match difference.verdict {
        Verdict::Same => "",
        Verdict::Improved => "improved",
        Verdict::Regressed => "REGRESSED",
        Verdict::Unclear => "unclear",
        Verdict::TooFew => "too few requests",
        Verdict::ClientLagged => "CLIENT LAGGED",
    };
    let moved = change(difference, difference.change);
    vec![difference.figure.clone(), value(difference.a), value(difference.b), moved, interval, verdict.into()]
}

fn change(difference: &Difference, share: f64) -> String {
    match difference.figure.as_str() {
        ERROR_RATE => format!("{:+.2} pt", share * 100.0),
        _ => format!("{:+.1}%", share * 100.0),
    }
}
