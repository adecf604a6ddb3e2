//! Readings of the server's own metrics and of this process, and what they amount to over a stage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::samples::rounded;

pub const READINGS_FILE: &str = "metrics.jsonl";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Running,
    Waiting,
    KvCacheUsage,
    PrefixQueries,
    PrefixHits,
    Preemptions,
}

/// The names that vLLM, SGLang and llama.cpp give them, after the colon.
const NAMES: [(Metric, &[&str]); 6] = [
    (Metric::Running, &["num_requests_running", "num_running_reqs", "requests_processing"]),
    (Metric::Waiting, &["num_requests_waiting", "num_queue_reqs", "requests_deferred"]),
    (
        Metric::KvCacheUsage,
        &["kv_cache_usage_perc", "gpu_cache_usage_perc", "token_usage", "kv_cache_usage_ratio"],
    ),
    (Metric::PrefixQueries, &["prefix_cache_queries_total", "gpu_prefix_cache_queries_total"]),
    (Metric::PrefixHits, &["prefix_cache_hits_total", "gpu_prefix_cache_hits_total"]),
    (Metric::Preemptions, &["num_preemptions_total"]),
];

pub type Page = BTreeMap<Metric, f64>;

/// Adds up the engines of one server. Where a release has two names for a metric, the first counts.
pub fn parse_page(text: &str) -> Page {
    let samples: Vec<(&str, f64)> = text.lines().filter_map(sample).collect();
    let read = |(metric, names): &(Metric, &[&str])| {
        let name = names.iter().find(|name| samples.iter().any(|(own, _)| own == *name))?;
        let values = samples.iter().filter(|(own, _)| own == name).map(|(_, value)| *value);
        Some((*metric, combine(*metric, values)?))
    };
    NAMES.iter().filter_map(read).collect()
}

fn sample(line: &str) -> Option<(&str, f64)> {
    let (name, rest) = line.split_at(line.find(['{', ' '])?);
    let value = rest.rsplit('}').next()?.split_whitespace().next()?.parse().ok();
    Some((name.split_once(':')?.1, value.filter(|value: &f64| value.is_finite())?))
}

/// A share is averaged, and a count is summed.
fn combine(metric: Metric, values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| if metric == Metric::KvCacheUsage { sum / count } else { sum })
}

/// A line of `metrics.jsonl`.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub stage: usize,
    pub shard: u64,
    pub at_us: u64,
    /// Taken just before or after the stage, when the server is idle.
    pub edge: bool,
    pub client_cpu_s: f64,
    pub client_throttled_s: Option<f64>,
    pub servers: BTreeMap<String, Page>,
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
    /// These two are absent if a counter went back, as when a balancer answers for several servers.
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
    latest: BTreeMap<String, Page>,
    growth: Page,
    went_back: bool,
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
        for (server, page) in &reading.servers {
            let before = self.latest.insert(server.clone(), page.clone()).unwrap_or_default();
            for metric in [Metric::PrefixQueries, Metric::PrefixHits, Metric::Preemptions] {
                if let (Some(before), Some(now)) = (before.get(&metric), page.get(&metric)) {
                    self.went_back |= now < before;
                    *self.growth.entry(metric).or_default() += now - before;
                }
            }
        }
    }

    pub fn server(&self) -> Option<ServerFigures> {
        let level = |metric| {
            self.levels.get(&metric).map(|(count, sum, max)| Level { mean: rounded(sum / count), max: *max })
        };
        let growth = |metric| self.growth.get(&metric).copied().filter(|_| !self.went_back);
        let queries = growth(Metric::PrefixQueries).filter(|queries| *queries > 0.0);
        (!self.latest.is_empty()).then(|| ServerFigures {
            servers: self.latest.len(),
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

    #[test]
    fn engines_add_up_and_a_second_name_for_a_metric_is_not_counted_twice() {
        let page = parse_page(
            "# HELP vllm:num_requests_waiting Waiting: 9\n\
             vllm:num_requests_waiting{engine=\"0\",model_name=\"a} b\"} 2.0\n\
             vllm:num_requests_waiting{engine=\"1\"} 3e0 1700000000\n\
             vllm:num_requests_waiting_by_reason{reason=\"x\"} 7\n\
             vllm:kv_cache_usage_perc{engine=\"0\"} 0.25\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.75\n\
             vllm:gpu_cache_usage_perc 0.9\nllamacpp:requests_processing NaN\n",
        );
        assert_eq!(page, Page::from([(Metric::Waiting, 5.0), (Metric::KvCacheUsage, 0.5)]));
    }

    #[test]
    fn a_counter_that_goes_back_gives_no_figure() {
        let preemptions = |counts: &[f64]| {
            let mut gauges = Gauges::default();
            for count in counts {
                let servers = [("a".into(), Page::from([(Metric::Preemptions, *count)]))].into();
                gauges.add(&Reading {
                    stage: 0,
                    shard: 0,
                    at_us: 0,
                    edge: false,
                    client_cpu_s: 0.0,
                    client_throttled_s: None,
                    servers,
                });
            }
            gauges.server().unwrap().preemptions
        };
        assert_eq!([preemptions(&[5.0, 6.0, 9.0]), preemptions(&[5.0, 1.0, 9.0])], [Some(4.0), None]);
    }
}
