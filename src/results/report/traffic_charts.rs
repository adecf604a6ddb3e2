//! A run's distributions and its timeline.

use hdrhistogram::Histogram;

use super::chart::{AMBER, BLUE, Chart, GREEN, GREY, PALETTE, RED, Scale, Series, Shape};
use super::front::{LATENCIES, slo_limits};
use super::row::Row;
use super::traffic::{GAUGES, Quantity, Traffic};
use crate::summary::{Figure, Fleet, Summary};

/// More lines than this cannot be told apart. The table of the audit has them all.
const MOST_REPLICAS: usize = 16;

impl Traffic {
    /// Those of a `baseline` lie under them.
    pub fn distributions(&self, rows: &[Row], baseline: Option<&Self>) -> Vec<Chart<'static>> {
        let chart = |(place, (figure, title)): (usize, &(Figure, &str))| {
            let earlier = baseline.into_iter().flat_map(|baseline| baseline.curves(place));
            let mut series: Vec<_> = earlier
                .map(|(stage, points)| {
                    Series::new(format!("baseline, stage {}", stage + 1), GREY, Shape::Line, points)
                })
                .collect();
            series.extend(self.curves(place).map(|(stage, points)| {
                Series::new(
                    format!("stage {}", stage + 1),
                    PALETTE[stage % PALETTE.len()],
                    Shape::Line,
                    points,
                )
            }));
            series.extend(
                slo_limits(rows, figure.name())
                    .map(|(name, limit)| Series::rule(format!("SLO: {name}"), RED, Shape::Mark, limit)),
            );
            Chart {
                title: title.to_string(),
                x: "ms",
                y: "% of requests within",
                scale: Scale::Percent,
                series,
                ..Chart::default()
            }
        };
        LATENCIES.iter().enumerate().map(chart).collect()
    }

    fn curves(&self, place: usize) -> impl Iterator<Item = (usize, Vec<(f64, f64)>)> {
        let stages = self.latencies.iter().filter(move |(key, found)| key.1 == place && found.len() > 1);
        stages.map(|((stage, _), found)| (usize::from(*stage), cumulative(found)))
    }

    pub fn timeline(&self, rows: &[Row], summary: Option<&Summary>) -> Vec<Chart<'static>> {
        let width = self.width_us() as f64 / 1e6;
        let bins = self.bins.keys().map(|(_, bin)| bin + 1).max().unwrap_or_default();
        let line = |name: &str, colour, quantity, value: &dyn Fn(f64, f64) -> Option<f64>| {
            let occurs = self.bins.keys().any(|key| key.0 == quantity);
            let points = (0..bins).filter(|_| occurs).filter_map(|bin| {
                let (count, sum) = self.bins.get(&(quantity, bin)).copied().unwrap_or_default();
                Some(((bin as f64 + 0.5) * width, value(count, sum)?))
            });
            Series::new(
                name,
                colour,
                Shape::Line,
                Some(points.collect::<Vec<_>>()).filter(|all| all.len() > 1).unwrap_or_default(),
            )
        };
        let rate = |count: f64, _: f64| Some(count / width);
        let mean = |count: f64, sum: f64| (count > 0.0).then(|| sum / count);
        let percent = |count, sum| mean(count, sum * 100.0);
        let end = bins as f64 * width;
        let chart = |title: &str, y, mut series: Vec<Series>| {
            let events = summary.into_iter().flat_map(|summary| &summary.events);
            series.extend(events.map(|own| {
                Series::rule(format!("{} at {:.0} s", own.action, own.at_s), GREY, Shape::Mark, own.at_s)
            }));
            Chart { title: title.into(), x: "seconds", y, series, seconds: Some(end), ..Chart::default() }
        };
        let load = vec![
            line("sent", BLUE, Quantity::Sent, &rate),
            line("succeeded", GREEN, Quantity::Succeeded, &rate),
            line("failed", RED, Quantity::Failed, &rate),
        ];
        let mut first_token = vec![line("mean, by time sent", BLUE, Quantity::FirstToken, &mean)];
        first_token.extend(
            slo_limits(rows, Figure::Ttft.name())
                .map(|(name, limit)| Series::rule(format!("SLO: {name}"), RED, Shape::Level, limit)),
        );
        let [running, waiting, cache] = GAUGES.map(Quantity::Server);
        let servers = vec![line("running", BLUE, running, &mean), line("waiting", AMBER, waiting, &mean)];
        let each = self.replicas.iter().enumerate().filter(|_| self.replicas.len() > 1).take(MOST_REPLICAS);
        let replicas = each
            .map(|(place, name)| line(name, PALETTE[place % PALETTE.len()], Quantity::Replica(place), &mean));
        let fleet =
            summary.and_then(|summary| summary.scaling.as_ref()).map_or(&[][..], |scaling| &scaling.timeline);
        let pods = vec![
            Series::new("made", AMBER, Shape::Line, staircase(fleet, end, |own| own.pods)),
            Series::new("ready", GREEN, Shape::Line, staircase(fleet, end, |own| own.ready)),
        ];
        vec![
            chart("Load", "requests/s", load),
            chart("Time to first token", "ms", first_token),
            chart("Requests in the servers", "requests", servers),
            chart("Requests in each replica", "requests", replicas.collect()),
            chart("Serving pods", "pods", pods),
            Chart {
                scale: Scale::Percent,
                ..chart("KV cache", "%", vec![line("in use", BLUE, cache, &percent)])
            },
        ]
    }
}

fn staircase(fleet: &[Fleet], end: f64, count: fn(&Fleet) -> u64) -> Vec<(f64, f64)> {
    let ends = fleet.iter().skip(1).map(|next| next.at_s).chain([end]);
    fleet
        .iter()
        .zip(ends)
        .flat_map(|(own, until)| [own.at_s, until].map(|at| (at.min(end), count(own) as f64)))
        .collect()
}

/// Milliseconds and the percentage within them, to the 99.9th percentile: a step for about each percent.
fn cumulative(histogram: &Histogram<u64>) -> Vec<(f64, f64)> {
    let mut points = vec![(histogram.min() as f64 / 1e3, 0.0)];
    let mut drawn = 0.0;
    for step in histogram.iter_recorded() {
        let percent = step.percentile();
        if percent >= f64::min(drawn + 1.0, 99.9) {
            points.push((step.value_iterated_to() as f64 / 1e3, percent));
            drawn = percent;
        }
        if percent >= 99.9 {
            break;
        }
    }
    points
}
