//! What a run watches and is judged by, besides its requests.

use serde::{Deserialize, Serialize};

use super::slo::Slo;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observing {
    /// How many GPUs serve the load.
    pub gpus: Option<u64>,
    pub slos: Vec<Slo>,
    /// A missed SLO is reported, and does not fail the run.
    pub slos_only_report: bool,
    /// A stage sends no more once it cannot pass.
    pub stop_early: bool,
    /// The Prometheus pages to read. `None` is the endpoint's own `/metrics`.
    pub metrics: Option<Vec<String>>,
}
