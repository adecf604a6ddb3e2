//! What a run watches and is judged by, besides its requests.

use serde::{Deserialize, Serialize};

use super::energy::Dcgm;
use super::prometheus::MetricNames;
use super::replica::Replica;
use super::shares::Picker;
use super::slo::Slo;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observing {
    /// How many GPUs serve the load.
    pub gpus: Option<u64>,
    /// What one of them costs for an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_hour: Option<f64>,
    pub slos: Vec<Slo>,
    /// A missed SLO is reported, and does not fail the run.
    pub slos_only_report: bool,
    /// A stage sends no more once it cannot pass.
    pub stop_early: bool,
    /// The Prometheus pages to read where no replicas are known. `None` is the endpoint's own `/metrics`.
    pub metrics: Option<Vec<String>>,
    /// The engine's own, which are tried before those that llmd knows.
    #[serde(skip_serializing_if = "MetricNames::is_empty")]
    pub metric_names: MetricNames,
    /// More Prometheus series to keep, as selectors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dcgm: Option<Dcgm>,
    /// All the servers behind the URL, if they are known.
    pub replicas: Vec<Replica>,
    /// A router picks a replica for each request.
    pub routed: bool,
    /// Others use the servers too, so their traffic does not fail the run.
    pub shared_server: bool,
}

impl Observing {
    /// What picks a replica for a client that calls the URL.
    pub(super) fn picker(&self) -> Picker {
        if self.routed { Picker::Router } else { Picker::Service }
    }
}
