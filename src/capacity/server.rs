//! The server's settings, declared once for the command line, for scripts and for reading a `vllm serve`.

use std::sync::LazyLock;

use clap::{Args, Command, FromArgMatches, ValueEnum, value_parser};
use regex::Regex;
use serde_json::Value;

use super::facts::{Batch, Gpu, Release, VLLM};
use crate::error::{Error, Result};

const MOST_RANKS: u64 = 4096;

/// A command's JSON may hold variables that only the pod can fill in, so it is searched and not parsed.
static CONNECTOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"kv_connector["']?\s*:\s*["']?(\w*)"#).expect("the pattern is valid"));

#[derive(Clone, Debug, Args)]
pub struct Server {
    /// The GPU, by name or node label, as in H100. Without one, every known GPU is tried
    #[arg(long)]
    pub gpu: Option<Gpu>,

    /// The GiB that CUDA reports, for a GPU that llmd does not know
    #[arg(long, value_name = "GIB", conflicts_with = "gpu", value_parser = positive)]
    pub gpu_memory: Option<f64>,

    /// The GPUs that each pod asks for. By default, as many as the parallelism needs
    #[arg(long, value_name = "N")]
    pub gpus: Option<u64>,

    /// The vLLM release. By default, that of llmd's default image
    #[arg(long, value_name = "V")]
    pub vllm_version: Option<Release>,

    /// Tensor parallelism
    #[arg(long, alias = "tensor-parallel-size", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub tp: u64,

    /// Pipeline parallelism
    #[arg(long, alias = "pipeline-parallel-size", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub pp: u64,

    /// Data parallelism
    #[arg(long, alias = "data-parallel-size", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub dp: u64,

    /// The data-parallel ranks in each pod. By default, all
    #[arg(long, aliases = ["data-parallel-size-local", "dpl"], value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(0..=MOST_RANKS))]
    pub dp_local: Option<u64>,

    /// The pods that one server spans
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=MOST_RANKS))]
    pub nnodes: u64,

    /// Give each GPU whole experts
    #[arg(long, alias = "ep")]
    pub enable_expert_parallel: bool,

    /// How tokens reach the experts of other ranks. By default, each rank gathers them all
    #[arg(long, value_name = "NAME")]
    pub all2all_backend: Option<String>,

    /// The longest request, as in 8192 or 32K; `auto` is the longest that fits. By default, the model's limit
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = length)]
    pub max_model_len: Option<Length>,

    /// Accept a length past the model's limit, as VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 does
    #[arg(long)]
    pub allow_long_max_model_len: bool,

    /// The share of each GPU that vLLM may use. By default, the release's
    #[arg(long, value_name = "F", value_parser = share)]
    pub gpu_memory_utilization: Option<f64>,

    /// The type of unquantised weights and of activations
    #[arg(long, value_enum, default_value_t = Dtype::Auto)]
    pub dtype: Dtype,

    /// Quantise while loading, as with fp8
    #[arg(long, short, value_name = "METHOD")]
    pub quantization: Option<String>,

    /// The type of the KV cache, as with fp8
    #[arg(long, value_name = "TYPE", default_value = "auto")]
    pub kv_cache_dtype: String,

    /// A fixed size for the KV pool, as in 20G
    #[arg(long, value_name = "BYTES", value_parser = amount)]
    pub kv_cache_memory_bytes: Option<u64>,

    /// Tokens in a block of the cache. By default, the release's
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 20))]
    pub block_size: Option<u64>,

    /// Requests in a batch. By default, vLLM's for the GPU
    #[arg(long, value_name = "N", value_parser = amount)]
    pub max_num_seqs: Option<u64>,

    /// Tokens in a batch. By default, vLLM's for the GPU
    #[arg(long, value_name = "N", value_parser = amount)]
    pub max_num_batched_tokens: Option<u64>,

    /// Capture no CUDA graphs
    #[arg(long)]
    pub enforce_eager: bool,

    /// Matters to hybrids only, which then keep more states. By default, the release's
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub enable_prefix_caching: Option<bool>,

    /// Keep every token of sliding-window layers. By default, as the connector and the release decide
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub disable_hybrid_kv_cache_manager: Option<bool>,

    /// The KV connector, as in {"kv_connector": "NixlConnector"}
    #[arg(long, value_name = "JSON")]
    pub kv_transfer_config: Option<String>,

    /// The server publishes KV events
    #[arg(long, value_name = "JSON")]
    pub kv_events_config: Option<String>,

    /// The server offloads its cache, which takes a connector
    #[arg(long, value_name = "GIB")]
    pub kv_offloading_size: Option<f64>,

    /// Where it offloads to
    #[arg(long, value_name = "NAME", default_value = "native", value_parser = ["native", "lmcache"])]
    pub kv_offloading_backend: String,

    /// The server has compilation settings of its own, so it may capture fewer CUDA graphs
    #[arg(long, value_name = "JSON")]
    pub compilation_config: Option<String>,

    /// The server has a draft model, whose memory is not counted
    #[arg(long, value_name = "JSON")]
    pub speculative_config: Option<String>,

    /// The server has LoRA slots, whose memory is not counted
    #[arg(long)]
    pub enable_lora: bool,

    /// The GiB of each GPU's weights that stay in host memory
    #[arg(long, value_name = "GIB", default_value_t = 0.0)]
    pub cpu_offload_gb: f64,

    /// Keys to lay over config.json
    #[arg(long, value_name = "JSON", value_parser = object)]
    pub hf_overrides: Option<Value>,

    /// The model's branch, tag or commit
    #[arg(long)]
    pub revision: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Tokens(u64),
    LongestThatFits,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Dtype {
    Auto,
    Bfloat16,
    #[value(alias = "half")]
    Float16,
    #[value(alias = "float")]
    Float32,
}

impl Server {
    pub fn flags() -> Command {
        Self::augment_args(Command::new("capacity").no_binary_name(true).disable_help_flag(true))
    }

    /// From words such as `--tp=2`.
    pub fn parse(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let server =
            Self::flags().try_get_matches_from(words).and_then(|found| Self::from_arg_matches(&found));
        server.map_err(|error| {
            Error::input(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
        })
    }

    pub(super) fn card(&self) -> Option<Gpu> {
        self.gpu.clone().or(self.gpu_memory.map(Gpu::of_size))
    }

    pub(super) fn release(&self) -> Release {
        self.vllm_version.unwrap_or(VLLM.assumed_release)
    }

    pub(super) fn utilization(&self) -> f64 {
        let usual = self.sizes_after_warm_up().then_some(VLLM.warm_up_sizing.utilization);
        self.gpu_memory_utilization.or(usual).unwrap_or(VLLM.utilization.at(self.release()))
    }

    pub(super) fn sizes_after_warm_up(&self) -> bool {
        self.release() >= VLLM.warm_up_sizing.from
            && self.kv_cache_memory_bytes.is_none()
            && !self.connectors().iter().any(|name| VLLM.warm_up_sizing.not_with.contains(name))
    }

    /// The class of each KV connector, a MultiConnector's children too. A name that is not known is empty.
    pub(super) fn connectors(&self) -> Vec<String> {
        if self.kv_offloading_size.is_some() {
            let is_native = self.kv_offloading_backend == "native";
            return vec![if is_native { "OffloadingConnector" } else { "LMCacheMPConnector" }.into()];
        }
        let Some(config) = &self.kv_transfer_config else { return Vec::new() };
        let names: Vec<String> = CONNECTOR.captures_iter(config).map(|found| found[1].into()).collect();
        if names.is_empty() { vec![String::new()] } else { names }
    }

    /// The data-parallel ranks whose tokens each GPU's experts get at once.
    pub(super) fn gathered_ranks(&self) -> u64 {
        let backend = self.all2all_backend.as_ref().filter(|_| self.enable_expert_parallel);
        if backend.is_none_or(|name| VLLM.experts.gathering_backends.contains(name)) { self.dp } else { 1 }
    }

    /// vLLM narrows a float32 checkpoint unless told otherwise.
    pub(super) fn element_bytes(&self) -> u64 {
        if self.dtype == Dtype::Float32 { 4 } else { 2 }
    }

    pub(super) fn quantization(&self) -> Option<String> {
        let method = self.quantization.as_ref().map(|method| method.to_lowercase());
        method.filter(|method| !matches!(method.as_str(), "" | "none" | "auto"))
    }

    pub(super) fn gpus_needed(&self) -> u64 {
        match self.dp_local {
            Some(ranks) if self.nnodes == 1 => self.tp * self.pp * ranks,
            _ => (self.tp * self.pp * self.dp).div_ceil(self.nnodes),
        }
    }

    /// How many GPUs each expert is cut across.
    pub(super) fn expert_slices(&self) -> u64 {
        if self.enable_expert_parallel { 1 } else { self.tp * self.dp }
    }

    pub(super) fn batch(&self, gpu: &Gpu) -> Batch {
        let is_large = gpu.gib >= VLLM.large_gpu_gib && !gpu.small_batches;
        let usual = if is_large { VLLM.batch.large } else { VLLM.batch.small };
        let is_huge = gpu.gib >= VLLM.huge_gpu.gib && self.release() >= VLLM.huge_gpu.from;
        let tokens =
            self.max_num_batched_tokens.unwrap_or(if is_huge { VLLM.huge_gpu.tokens } else { usual.tokens });
        Batch { sequences: self.max_num_seqs.unwrap_or(usual.sequences).min(tokens), tokens }
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| *number > 0.0 && *number < 1e6).ok_or("expected a size above zero")
}

fn share(text: &str) -> Result<f64, &'static str> {
    positive(text).ok().filter(|number| *number <= 1.0).ok_or("expected a fraction above 0 and at most 1")
}

/// As vLLM reads it: 1k is 1,000 and 1K is 1,024.
fn amount(text: &str) -> Result<u64, &'static str> {
    let units = [('k', 1e3), ('m', 1e6), ('g', 1e9), ('K', 1024.0), ('M', 1048576.0), ('G', super::GIB)];
    let scaled =
        units.iter().find_map(|(unit, size)| Some(text.strip_suffix(*unit)?.parse::<f64>().ok()? * size));
    let whole = scaled.map(|number| number as u64).or(text.parse().ok());
    whole
        .filter(|number| (1..1 << 48).contains(number))
        .ok_or("expected a whole number above zero, as in 8192 or 8K")
}

fn length(text: &str) -> Result<Length, &'static str> {
    if matches!(text, "-1" | "auto") { Ok(Length::LongestThatFits) } else { amount(text).map(Length::Tokens) }
}

fn object(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).ok().filter(Value::is_object).ok_or("expected a JSON object")
}
