//! What the GPUs drew over a stage, by the counters of NVIDIA's DCGM exporter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::prometheus::{label_of, values_by_label};
use super::samples::rounded;

/// In millijoules.
const ENERGY: &str = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION";
const SHORTEST_SPAN_US: u64 = 900_000;

/// Where the exporters are, and whose GPUs count.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dcgm {
    pub urls: Vec<String>,
    /// With no pods, every GPU on the pages counts.
    pub pods: Vec<String>,
    pub namespace: String,
}

#[derive(Serialize, Deserialize)]
pub struct Energy {
    pub gpus: usize,
    pub watts: f64,
    pub joules_per_output_token: Option<f64>,
}

/// An exporter renews its page only every few seconds, so power is taken between the moments at which it did.
#[derive(Default)]
pub struct Meter(BTreeMap<String, Counter>);

struct Counter {
    millijoules: f64,
    first_change: Option<(u64, f64)>,
    changed_us: u64,
    went_back: bool,
}

impl Dcgm {
    /// The lines of an exporter's page that are about the servers' GPUs.
    pub fn own_lines(&self, page: &str) -> String {
        let is_own = |line: &&str| {
            self.pods.is_empty()
                || (label_of(line, "namespace") == Some(&self.namespace)
                    && label_of(line, "pod").is_some_and(|pod| self.pods.iter().any(|own| own == pod)))
        };
        page.split_inclusive('\n').filter(is_own).collect()
    }
}

/// By GPU.
pub fn millijoules(page: &str) -> BTreeMap<String, f64> {
    values_by_label(page, ENERGY, "UUID")
}

impl Meter {
    pub fn add(&mut self, at_us: u64, readings: &BTreeMap<String, f64>) {
        for (gpu, &millijoules) in readings {
            let new = Counter { millijoules, first_change: None, changed_us: at_us, went_back: false };
            let counter = self.0.entry(gpu.clone()).or_insert(new);
            if millijoules != counter.millijoules {
                counter.went_back |= millijoules < counter.millijoules;
                counter.first_change.get_or_insert((at_us, millijoules));
                (counter.millijoules, counter.changed_us) = (millijoules, at_us);
            }
        }
    }

    /// None unless every GPU's counter rose twice.
    pub fn energy(&self, output_tokens_per_s: Option<f64>) -> Option<Energy> {
        let watts = self.0.values().map(|counter| {
            let (since_us, before) = counter.first_change.filter(|_| !counter.went_back)?;
            let span_us = Some(counter.changed_us - since_us).filter(|span| *span >= SHORTEST_SPAN_US)?;
            Some((counter.millijoules - before) * 1e3 / span_us as f64)
        });
        let watts = watts.sum::<Option<f64>>().filter(|_| !self.0.is_empty())?;
        Some(Energy {
            gpus: self.0.len(),
            watts: rounded(watts),
            joules_per_output_token: output_tokens_per_s.map(|tokens| rounded(watts / tokens)),
        })
    }
}
