//! Readings of the server's own metrics and of this process, and what they amount to over a stage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counters::{Counters, Pages};
use super::energy::Meter;
use super::prometheus::{Metric, combine};
use super::samples::rounded;

pub const READINGS_FILE: &str = "metrics.jsonl";
const LEVELS: [Metric; 5] =
    [Metric::Running, Metric::Waiting, Metric::KvCacheUsage, Metric::AcceptanceRate, Metric::AcceptedLength];

/// A line of `metrics.jsonl`.
#[derive(Default, Serialize, Deserialize)]
pub struct Reading {
    pub stage: usize,
    pub shard: u64,
    pub at_us: u64,
    /// Taken just before or after the stage, when the server is idle.
    pub edge: bool,
    /// Taken once every shard had ended the stage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closing: bool,
    pub client_cpu_s: f64,
    pub client_throttled_s: Option<f64>,
    #[serde(default)]
    pub client_threads: usize,
    pub servers: Pages,
    /// Those that the user named, by their server or exporter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<String, BTreeMap<String, f64>>,
    /// What each GPU has drawn so far.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub millijoules: BTreeMap<String, f64>,
}

impl Reading {
    /// Over all the servers that answered.
    pub fn total(&self, metric: Metric) -> Option<f64> {
        combine(metric, self.servers.values().filter_map(|page| page.get(&metric).copied()))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Level {
    pub mean: f64,
    pub max: f64,
}

#[derive(Serialize, Deserialize)]
pub struct ServerFigures {
    pub servers: usize,
    pub running: Option<Level>,
    pub waiting: Option<Level>,
    pub kv_cache_usage: Option<Level>,
    /// These two are absent if a counter went back, as after a restart.
    pub prefix_cache_hit_rate: Option<f64>,
    pub preemptions: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speculation: Option<Speculation>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Speculation {
    /// The share of drafted tokens that were kept.
    pub acceptance_rate: f64,
    /// The tokens that a step with a draft gave.
    pub accepted_length: f64,
}

/// Over all of a stage's readings.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub mean: f64,
    pub max: f64,
    /// From the first to the last, which is what tells of a counter.
    pub rise: f64,
}

/// Of the busiest shard.
#[derive(Serialize, Deserialize)]
pub struct ClientFigures {
    pub cpu_cores: f64,
    /// Those that sent requests and read replies.
    #[serde(default)]
    pub threads: usize,
    pub throttled_s: Option<f64>,
}

/// The readings of one stage, in bounded memory. Each shard's must come in order.
#[derive(Default)]
pub struct Gauges {
    levels: BTreeMap<Metric, Course>,
    series: BTreeMap<(String, String), Course>,
    pub counters: Counters,
    pub meter: Meter,
    threads: usize,
    /// Each shard's first and last time, CPU and throttling.
    clients: BTreeMap<u64, [(u64, f64, Option<f64>); 2]>,
}

#[derive(Default)]
struct Course {
    count: f64,
    sum: f64,
    first: f64,
    last: f64,
    max: f64,
}

impl Course {
    fn add(&mut self, value: f64) {
        if self.count == 0.0 {
            (self.first, self.max) = (value, value);
        }
        (self.count, self.sum, self.last, self.max) =
            (self.count + 1.0, self.sum + value, value, self.max.max(value));
    }

    fn level(&self) -> Level {
        Level { mean: rounded(self.sum / self.count), max: self.max }
    }
}

impl Gauges {
    pub fn add(&mut self, reading: &Reading) {
        let client = (reading.at_us, reading.client_cpu_s, reading.client_throttled_s);
        self.clients.entry(reading.shard).or_insert([client; 2])[1] = client;
        self.threads = self.threads.max(reading.client_threads);
        for metric in LEVELS {
            if let Some(value) = reading.total(metric).filter(|_| !reading.edge) {
                self.levels.entry(metric).or_default().add(value);
            }
        }
        for (name, values) in &reading.series {
            for (source, value) in values {
                self.series.entry((name.clone(), source.clone())).or_default().add(*value);
            }
        }
        self.meter.add(reading.at_us, &reading.millijoules);
        // One shard reads the servers for all.
        if reading.shard == 0 {
            self.counters.add(&reading.servers, reading.closing);
            self.counters.seconds = (reading.at_us - self.clients[&0][0].0) as f64 / 1e6;
        }
    }

    pub fn server(&self) -> Option<ServerFigures> {
        let level = |metric| self.levels.get(&metric).map(Course::level);
        let growth = |metric| self.counters.total(metric).filter(|_| self.counters.discontinuous.is_none());
        let queries = growth(Metric::PrefixQueries).filter(|queries| *queries > 0.0);
        let counted = || {
            let accepted = growth(Metric::AcceptedTokens)?;
            let per = |metric| growth(metric).filter(|all| *all > 0.0).map(|all| rounded(accepted / all));
            Some(Speculation {
                acceptance_rate: per(Metric::DraftTokens)?,
                accepted_length: 1.0 + per(Metric::Drafts)?,
            })
        };
        let gauged = || {
            let accepted_length = Some(level(Metric::AcceptedLength)?.mean).filter(|length| *length > 0.0)?;
            Some(Speculation { acceptance_rate: level(Metric::AcceptanceRate)?.mean, accepted_length })
        };
        (!self.counters.gained.is_empty()).then(|| ServerFigures {
            servers: self.counters.gained.len(),
            running: level(Metric::Running),
            waiting: level(Metric::Waiting),
            kv_cache_usage: level(Metric::KvCacheUsage),
            prefix_cache_hit_rate: growth(Metric::PrefixHits)
                .zip(queries)
                .map(|(hits, queries)| rounded(hits / queries)),
            preemptions: growth(Metric::Preemptions),
            speculation: counted().or_else(gauged),
        })
    }

    pub fn series(&self) -> BTreeMap<String, BTreeMap<String, Series>> {
        let mut found = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((name, source), course) in &self.series {
            let (Level { mean, max }, rise) = (course.level(), rounded(course.last - course.first));
            found.entry(name.clone()).or_default().insert(source.clone(), Series { mean, max, rise });
        }
        found
    }

    pub fn client(&self) -> Option<ClientFigures> {
        let spans = self.clients.values().filter(|[first, last]| last.0 > first.0);
        let cores = spans.clone().map(|[first, last]| (last.1 - first.1) * 1e6 / (last.0 - first.0) as f64);
        let throttled = spans.filter_map(|[first, last]| Some(last.2? - first.2?));
        Some(ClientFigures {
            cpu_cores: rounded(cores.reduce(f64::max)?),
            threads: self.threads,
            throttled_s: throttled.reduce(f64::max).map(rounded),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::prometheus::Page;

    #[test]
    fn a_counter_that_goes_back_gives_no_figure() {
        let preemptions = |counts: &[f64]| {
            let mut gauges = Gauges::default();
            for count in counts {
                let servers = [("a".into(), Page::from([(Metric::Preemptions, *count)]))].into();
                gauges.add(&Reading { servers, ..Reading::default() });
            }
            gauges.server().unwrap().preemptions
        };
        assert_eq!([preemptions(&[5.0, 6.0, 9.0]), preemptions(&[5.0, 1.0, 9.0])], [Some(4.0), None]);
    }
}
