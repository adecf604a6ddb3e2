//! The answer, as `llmd capacity --json` prints it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fits,
    /// Too close to call.
    Tight,
    #[default]
    Unknown,
    No,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Sizes are GiB on each GPU: under pipeline parallelism those of the first stage, which vLLM logs.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    pub model: String,
    pub commit: Option<String>,
    pub gpu: Option<String>,
    pub gpu_gib: Option<f64>,
    pub vllm_version: String,
    pub tp: u64,
    pub pp: u64,
    pub dp: u64,
    pub max_model_len: Option<u64>,
    pub weights_gib: Option<f64>,
    /// `safetensors` or `config`.
    pub weights_from: Option<String>,
    pub kv_gib: Option<f64>,
    pub kv_bytes_per_token: Option<u64>,
    /// These two are of one data-parallel rank, since a request must fit in one.
    pub kv_tokens: Option<u64>,
    pub max_concurrency: Option<f64>,
    pub stages: Vec<Memory>,
    pub checks: Vec<Check>,
    /// Changes that would each be enough.
    pub advice: Vec<String>,
    pub notes: Vec<String>,
    /// With no GPU named: the least of each that would do.
    pub needs: Vec<Need>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Memory {
    pub budget_gib: f64,
    pub weights_gib: f64,
    pub activation_gib: f64,
    pub non_torch_gib: f64,
    pub cuda_graph_gib: f64,
    /// Below zero when the rest already takes more than the budget.
    pub kv_gib: f64,
}

impl Memory {
    pub(super) fn besides_pool_gib(&self) -> f64 {
        self.weights_gib + self.activation_gib + self.non_torch_gib + self.cuda_graph_gib
    }
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub verdict: Verdict,
    pub detail: String,
    /// The server starts, but likely not as meant.
    pub warning: bool,
}

impl Check {
    pub(super) fn new(name: &str, verdict: Verdict, detail: String) -> Self {
        Self { name: name.into(), verdict, detail, warning: false }
    }

    pub(super) fn warn(self) -> Self {
        Self { warning: true, ..self }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Need {
    pub gpu: String,
    pub gpu_gib: f64,
    pub verdict: Verdict,
    /// The rest is absent when no tensor parallelism is enough.
    pub tp: Option<u64>,
    pub weights_gib: Option<f64>,
    pub kv_gib: Option<f64>,
    pub kv_tokens: Option<u64>,
    pub max_concurrency: Option<f64>,
}

pub fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
