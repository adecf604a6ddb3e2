//! Readings of the server's own metrics and of this process, and what they amount to over a stage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counters::{Counters, Pages};
use super::prometheus::{Metric, combine};
use super::samples::rounded;

pub const READINGS_FILE: &str = "metrics.jsonl";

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
    pub servers: Pages,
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
}

/// Of the busiest shard.
#[derive(Serialize, Deserialize)]
pub struct ClientFigures {
    pub cpu_cores: f64,
    pub throttled_s: Option<f64>,
}

/// The readings of one stage, in bounded memory. Each shard's must come in order.
#[derive(Default)]
pub struct Gauges {
    /// The count, sum and highest.
    levels: BTreeMap<Metric, (f64, f64, f64)>,
    pub counters: Counters,
    /// Each shard's first and last time, CPU and throttling.
    clients: BTreeMap<u64, [(u64, f64, Option<f64>); 2]>,
}

impl Gauges {
    pub fn add(&mut self, reading: &Reading) {
        let client = (reading.at_us, reading.client_cpu_s, reading.client_throttled_s);
        self.clients.entry(reading.shard).or_insert([client; 2])[1] = client;
        for metric in [Metric::Running, Metric::Waiting, Metric::KvCacheUsage] {
            if let Some(value) = reading.total(metric).filter(|_| !reading.edge) {
                let (count, sum, most) = self.levels.entry(metric).or_default();
                (*count, *sum, *most) = (*count + 1.0, *sum + value, most.max(value));
            }
        }
        // One shard reads the servers for all.
        if reading.shard == 0 {
            self.counters.add(&reading.servers, reading.closing);
            self.counters.seconds = (reading.at_us - self.clients[&0][0].0) as f64 / 1e6;
        }
    }

    pub fn server(&self) -> Option<ServerFigures> {
        let level = |metric| {
            self.levels.get(&metric).map(|(count, sum, max)| Level { mean: rounded(sum / count), max: *max })
        };
        let growth = |metric| self.counters.total(metric).filter(|_| self.counters.discontinuous.is_none());
        let queries = growth(Metric::PrefixQueries).filter(|queries| *queries > 0.0);
        (!self.counters.gained.is_empty()).then(|| ServerFigures {
            servers: self.counters.gained.len(),
            running: level(Metric::Running),
            waiting: level(Metric::Waiting),
            kv_cache_usage: level(Metric::KvCacheUsage),
            prefix_cache_hit_rate: growth(Metric::PrefixHits)
                .zip(queries)
                .map(|(hits, queries)| rounded(hits / queries)),
            preemptions: growth(Metric::Preemptions),
        })
    }

    pub fn client(&self) -> Option<ClientFigures> {
        let spans = self.clients.values().filter(|[first, last]| last.0 > first.0);
        let cores = spans.clone().map(|[first, last]| (last.1 - first.1) * 1e6 / (last.0 - first.0) as f64);
        let throttled = spans.filter_map(|[first, last]| Some(last.2? - first.2?));
        Some(ClientFigures {
            cpu_cores: rounded(cores.reduce(f64::max)?),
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
