//! The data files: GPUs, vLLM's constants and model families.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::yaml;

pub static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| compiled_in(include_str!("data/gpus.yaml")));
pub static VLLM: LazyLock<Vllm> = LazyLock::new(|| compiled_in(include_str!("data/vllm.yaml")));
pub static FAMILIES: LazyLock<BTreeMap<String, Family>> =
    LazyLock::new(|| compiled_in(include_str!("data/families.yaml")));

fn compiled_in<T: DeserializeOwned>(text: &str) -> T {
    let value = yaml::parse(text, "capacity data").expect("the compiled-in data is YAML");
    serde_json::from_value(value).expect("the compiled-in data has its fields")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    pub name: String,
    pub gib: f64,
    pub(super) small_batches: bool,
    pub(super) no_bfloat16: bool,
    labels: Vec<String>,
}

impl Gpu {
    pub(super) fn of_size(gib: f64) -> Self {
        Self { name: format!("{gib:.1} GiB GPU"), gib, ..Self::default() }
    }

    /// Whether it is the one that the constants were fitted on.
    pub(super) fn is_measured(&self) -> bool {
        self.name == VLLM.measured.gpu
    }
}

/// By its name or a node label. Never by a part of one: a MIG slice's label holds the whole card's.
impl FromStr for Gpu {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = |name: &str| {
            let letters = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            letters.trim_start_matches("nvidia").to_owned()
        };
        let is_named =
            |gpu: &&Gpu| gpu.labels.iter().chain([&gpu.name]).any(|name| plain(name) == plain(text));
        GPUS.iter().find(is_named).cloned().ok_or_else(|| {
            let names: Vec<&str> = GPUS.iter().map(|gpu| gpu.name.as_str()).collect();
            Error::input(format!("llmd knows {}, and the size of no GPU called `{text}`", names.join(", ")))
        })
    }
}

/// A vLLM release: 19 is 0.19, and 1002 would be 1.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Release(pub u32);

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut numbers = text.trim().trim_start_matches('v').split(['.', '-', '+']).map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major @ 0..10)), Some(Ok(minor @ 0..1000))) => Ok(Self(major * 1000 + minor)),
            _ => Err(Error::input(format!("`{text}` is not a vLLM version such as 0.19.0"))),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0 / 1000, self.0 % 1000)
    }
}

#[derive(Deserialize)]
pub struct ByRelease<T>(BTreeMap<u32, T>);

impl<T: Copy + Default> ByRelease<T> {
    pub fn at(&self, release: Release) -> T {
        self.0.range(..=release.0).next_back().map(|(_, value)| *value).unwrap_or_default()
    }
}

/// data/vllm.yaml explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vllm {
    pub assumed_release: Release,
    pub measured: Measured,
    pub margin: Margin,
    pub utilization: ByRelease<f64>,
    pub block_size: ByRelease<u64>,
    pub large_gpu_gib: f64,
    pub batch: Batches,
    pub huge_gpu: HugeGpu,
    pub logs_concurrency_from: Release,
    pub batches_in_flight: ByRelease<u64>,
    pub frees_chunks_from: Release,
    pub caches_aligned_states_from: Release,
    pub recuts_expert_blocks_from: Release,
    pub unscaled_yarn_from: Release,
    pub needs_a_block_per_sequence_from: Release,
    pub new_runner_from: NewRunner,
    pub warm_up_sizing: WarmUpSizing,
    pub hybrid: Hybrid,
    pub experts: ExpertKernel,
    pub sampler_bytes: ByRelease<u64>,
    pub sampler_base: ByRelease<f64>,
    pub extra_activation: ExtraActivation,
    pub non_torch: ByRelease<NonTorch>,
    pub graphs: Graphs,
    pub used_at_start: UsedAtStart,
    pub mxfp4_slice_multiple: ByRelease<u64>,
    pub mxfp4_hidden_multiple: u64,
    pub mxfp4_safe_utilization: f64,
    pub mxfp4_graphs: f64,
}

#[derive(Deserialize)]
pub struct Measured {
    pub gpu: String,
    pub releases: [Release; 2],
}

#[derive(Deserialize)]
pub struct Margin {
    pub measured: f64,
    pub elsewhere: f64,
}

#[derive(Deserialize)]
pub struct Batches {
    pub small: Batch,
    pub large: Batch,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Batch {
    pub sequences: u64,
    pub tokens: u64,
}

#[derive(Deserialize)]
pub struct HugeGpu {
    pub gib: f64,
    pub from: Release,
    pub tokens: u64,
}

#[derive(Deserialize)]
pub struct NewRunner {
    pub dense: Release,
    pub others: Release,
}

#[derive(Deserialize)]
pub struct WarmUpSizing {
    pub from: Release,
    pub utilization: f64,
    pub least_reserve: f64,
    pub reserve_of_peak: f64,
    pub not_with: Vec<String>,
}

#[derive(Deserialize)]
pub struct Hybrid {
    pub may_be_forced_from: Release,
    pub allows_events_from: Release,
    pub asks_the_connector_from: Release,
    pub connectors: BTreeMap<String, Option<Release>>,
}

#[derive(Deserialize)]
pub struct ExpertKernel {
    pub most_tokens: ByRelease<Option<u64>>,
    pub keeps_workspace_from: Release,
    pub gathering_backends: Vec<String>,
    pub usually_routed_to: u64,
}

#[derive(Deserialize)]
pub struct Graphs {
    pub old_runner: ByRelease<f64>,
    pub new_runner: ByRelease<f64>,
}

#[derive(Deserialize)]
pub struct ExtraActivation {
    pub vision: f64,
    pub float32: f64,
    pub last_stage: f64,
    pub other_stage: f64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct NonTorch {
    pub single: f64,
    pub pipeline: f64,
    pub pair: f64,
    pub wider: f64,
}

#[derive(Deserialize)]
pub struct UsedAtStart {
    pub single: f64,
    pub parallel: f64,
    pub parallel_small: f64,
    pub counts_nccl_from: Release,
}

/// data/families.yaml explains the fields.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Family {
    pub defaults: Value,
    pub nested: Value,
    pub names: BTreeMap<String, String>,
    pub mlp_matrices: Option<f64>,
    pub mlp_ratio: Option<u64>,
    pub one_part_layers: bool,
    pub mamba_beside_attention: bool,
    pub expands_latent: bool,
    pub no_float16: bool,
    pub rope_keeps_limit: bool,
    pub copied_vision: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_is_found_by_its_whole_label_and_never_by_digits_in_it() {
        for (label, gib) in [
            ("h100", 79.19),
            ("NVIDIA H100 80GB", 79.19),
            ("NVIDIA-H100-NVL", 93.02),
            ("nvidia-tesla-a100", 39.49),
            ("nvidia-a100-80gb", 79.25),
            ("nvidia-rtx-pro-6000", 94.97),
            ("NVIDIA-L4", 22.03),
        ] {
            assert_eq!(label.parse::<Gpu>().unwrap().gib, gib, "{label}");
        }
        for label in ["A100", "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb", ""] {
            assert!(label.parse::<Gpu>().is_err(), "{label}");
        }
    }

    #[test]
    fn a_release_is_read_from_a_tag() {
        let release = |tag: &str| tag.parse::<Release>().ok().map(|release| release.0);
        assert_eq!(["v0.19.0", "0.9", "v0.26.1-cu130", "1.2.0"].map(release), [19, 9, 26, 1002].map(Some));
        assert_eq!(["latest", "25.09-py3", "1"].map(release), [None; 3]);
    }
}
