//! Latency against throughput, with the Pareto front.

use std::collections::BTreeMap;

use maud::Markup;

use super::chart::{self, AMBER, BLUE, Chart, PALE, PALETTE, RED, Scale, Series, Shape};
use super::page;
use super::row::Row;
use crate::error::Result;
use crate::summary::{Figure, SloResult};

pub const LATENCIES: [(Figure, &str); 3] = [
    (Figure::Ttft, "Time to first token"),
    (Figure::Tpot, "Time per output token"),
    (Figure::E2e, "End to end"),
];
/// With more marks than this, only those on the front are numbered.
const FEW: usize = 12;

/// Throughput and latency.
type At = (f64, f64);

pub fn section(rows: &[Row]) -> Result<Markup> {
    let figures =
        chart::figures(LATENCIES.iter().filter_map(|(latency, title)| plot(rows, latency.name(), title)))?;
    let note = "Right and low is better. No other passed result beats one on the front in both. \
                Numbers are those of the table.";
    Ok(page::charts("Latency against throughput", note, &figures))
}

fn plot(rows: &[Row], latency: &str, title: &str) -> Option<Chart<'static>> {
    let rows: Vec<&Row> = rows.iter().filter(|row| row.figures.get(latency).is_some()).collect();
    let all_have = |name: &str| rows.iter().all(|row| row.figure(name).is_some());
    let statistic =
        ["p99", "mean"].into_iter().find(|statistic| all_have(&format!("{latency}.{statistic}")))?;
    let rates = [
        (Figure::OutputTokensPerGpu.name(), "output tokens/s per GPU"),
        (Figure::OutputTokens.name(), "output tokens/s"),
        (Figure::Requests.name(), "requests/s"),
    ];
    let (rate, x) = rates.into_iter().find(|(name, _)| all_have(name))?;
    let at = |row: &Row| row.figure(rate).zip(row.figure(&format!("{latency}.{statistic}")));
    let marks = |passed| rows.iter().filter(move |row| row.holds() == passed).filter_map(|row| at(row));

    let front = pareto(marks(true).collect());
    let mut series = vec![Series::new("Pareto front", PALE, Shape::Band, front.clone())];
    let setups = setups(&rows);
    if setups.is_empty() {
        series.push(Series::new("passed", BLUE, Shape::Dots, marks(true).collect()));
    }
    for (setup, colour) in setups.into_iter().zip(PALETTE) {
        let own = rows.iter().filter(|row| row.setup() == Some(setup) && row.holds());
        series.push(Series::new(setup, colour, Shape::JoinedDots, own.filter_map(|row| at(row)).collect()));
    }
    series.push(Series::new("not passed", RED, Shape::Crosses, marks(false).collect()));
    let limits = slo_limits(rows.iter().copied(), latency).filter(|(slo, _)| slo.starts_with(statistic));
    series
        .extend(limits.map(|(name, limit)| Series::rule(format!("SLO: {name}"), AMBER, Shape::Level, limit)));
    let labels = rows.iter().filter_map(|row| {
        let mark = at(row).filter(|mark| rows.len() <= FEW || (row.holds() && front.contains(mark)))?;
        Some((mark, row.label()))
    });
    Some(Chart {
        title: format!("{title}, {statistic}"),
        x,
        y: "ms",
        labels: labels.collect(),
        scale: Scale::LogIfWide,
        series,
        seconds: None,
    })
}

/// The upper limits on a latency, each once, with their words.
pub fn slo_limits<'a>(
    rows: impl IntoIterator<Item = &'a Row<'a>>,
    latency: &str,
) -> impl Iterator<Item = (String, f64)> {
    let results = rows.into_iter().filter_map(|row| row.stage).flat_map(|(_, stage)| &stage.slos);
    let limits = results.filter_map(|SloResult { slo, .. }| {
        let (_, statistic) = slo.latency().filter(|(figure, _)| figure.name() == latency)?;
        Some((format!("{statistic} within {} ms", slo.limit()), slo.limit()))
    });
    limits.collect::<BTreeMap<_, _>>().into_iter()
}

/// Each gets a curve, if all rows have one and there are colours enough besides red.
fn setups<'a>(rows: &[&Row<'a>]) -> Vec<&'a str> {
    let mut setups: Vec<_> = rows.iter().map(|row| row.setup()).collect::<Option<_>>().unwrap_or_default();
    setups.dedup();
    if setups.len() < PALETTE.len() { setups } else { Vec::new() }
}

fn pareto(mut marks: Vec<At>) -> Vec<At> {
    marks.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
    marks.dedup_by(|slower, kept| slower.1 >= kept.1);
    marks
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_front_keeps_what_nothing_beats_in_both() {
        let marks = vec![(1.0, 5.0), (2.0, 9.0), (3.0, 7.0), (3.0, 8.0), (0.5, 5.0), (4.0, 20.0)];
        assert_eq!(super::pareto(marks), [(4.0, 20.0), (3.0, 7.0), (1.0, 5.0)]);
    }
}
