//! The server's settings, declared once for the command line, for scripts and for reading a `vllm serve`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde_json::Value;

use super::facts::{Gpu, Release};
use crate::error::{Error, Result};

const MOST_RANKS: u64 = 4096;

pub struct Setting {
    /// As a script writes it. A flag has dashes for the underscores.
    pub name: &'static str,
    pub help: &'static str,
    pub takes: Takes,
    /// Other flags for it.
    pub aliases: &'static [&'static str],
    set: fn(&mut Server, &str) -> Result<(), String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    /// With what the help calls it.
    Value(&'static str),
    /// Off unless it is given.
    Switch,
    /// On, off, or left to the release.
    Toggle,
}

/// Each row has a field with its default, what its flag takes, its aliases, and what reads its text.
macro_rules! settings {
    ($(#[doc = $help:literal] $name:ident: $type:ty = $default:expr, $takes:ident$(($value:literal))?, $aliases:expr, $read:expr;)*) => {
        #[derive(Clone, Debug)]
        pub struct Server {
            $(#[doc = $help] pub $name: $type,)*
        }

        impl Default for Server {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: stringify!($name),
            help: $help.trim_ascii(),
            takes: Takes::$takes$(($value))?,
            aliases: &$aliases,
            set: |server, text| $read(text).map(|value| server.$name = value.into()).map_err(|why| why.to_string()),
        },)*];
    };
}

settings! {
    /// The GPU, by name or node label, as in H100. Without one, every known GPU is tried
    gpu: Option<Gpu> = None, Value("GPU"), [], parsed::<Gpu>;
    /// The GiB that CUDA reports, for a GPU that llmd does not know
    gpu_memory: Option<f64> = None, Value("GIB"), [], positive;
    /// The GPUs that each pod asks for. By default, as many as the parallelism needs
    gpus: Option<u64> = None, Value("N"), [], parsed::<u64>;
    /// The vLLM release. By default, that of llmd's default image
    vllm_version: Option<Release> = None, Value("V"), [], parsed::<Release>;
    /// Tensor parallelism. By default, 1
    tp: u64 = 1, Value("N"), ["tensor-parallel-size"], within(1..=MOST_RANKS);
    /// Pipeline parallelism. By default, 1
    pp: u64 = 1, Value("N"), ["pipeline-parallel-size"], within(1..=MOST_RANKS);
    /// Data parallelism. By default, 1
    dp: u64 = 1, Value("N"), ["data-parallel-size"], within(1..=MOST_RANKS);
    /// The data-parallel ranks in each pod. By default, all
    dp_local: Option<u64> = None, Value("N"), ["data-parallel-size-local", "dpl"], within(0..=MOST_RANKS);
    /// The pods that one server spans. By default, 1
    nnodes: u64 = 1, Value("N"), [], within(1..=MOST_RANKS);
    /// Give each GPU whole experts
    enable_expert_parallel: bool = false, Switch, ["ep"], parsed::<bool>;
    /// How tokens reach the experts of other ranks. By default, each rank gathers them all
    all2all_backend: Option<String> = None, Value("NAME"), [], parsed::<String>;
    /// The longest request, as in 8192 or 32K; `auto` is the longest that fits. By default, the model's limit
    max_model_len: Option<Length> = None, Value("N"), [], length;
    /// Accept a length past the model's limit, as VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 does
    allow_long_max_model_len: bool = false, Switch, [], parsed::<bool>;
    /// The share of each GPU that vLLM may use. By default, the release's
    gpu_memory_utilization: Option<f64> = None, Value("F"), [], share;
    /// The type of unquantised weights and of activations: auto, bfloat16, float16 or float32. By default, auto
    dtype: Dtype = Dtype::Auto, Value("DTYPE"), [], dtype;
    /// Quantise while loading, as with fp8
    quantization: Option<String> = None, Value("METHOD"), ["q"], parsed::<String>;
    /// The type of the KV cache, as with fp8. By default, auto
    kv_cache_dtype: String = "auto".into(), Value("TYPE"), [], parsed::<String>;
    /// A fixed size for the KV pool, as in 20G
    kv_cache_memory_bytes: Option<u64> = None, Value("BYTES"), [], amount;
    /// Tokens in a block of the cache. By default, the release's
    block_size: Option<u64> = None, Value("N"), [], within(1..=1 << 20);
    /// Requests in a batch. By default, vLLM's for the GPU
    max_num_seqs: Option<u64> = None, Value("N"), [], amount;
    /// Tokens in a batch. By default, vLLM's for the GPU
    max_num_batched_tokens: Option<u64> = None, Value("N"), [], amount;
    /// Capture no CUDA graphs
    enforce_eager: bool = false, Switch, [], parsed::<bool>;
    /// Matters to hybrids only, which then keep more states. By default, the release's
    enable_prefix_caching: Option<bool> = None, Toggle, [], parsed::<bool>;
    /// Keep every token of sliding-window layers. By default, as the connector and the release decide
    disable_hybrid_kv_cache_manager: Option<bool> = None, Toggle, [], parsed::<bool>;
    /// The KV connector, as in {"kv_connector": "NixlConnector"}
    kv_transfer_config: Option<String> = None, Value("JSON"), [], parsed::<String>;
    /// The server publishes KV events
    kv_events_config: Option<String> = None, Value("JSON"), [], parsed::<String>;
    /// The server offloads its cache, which takes a connector
    kv_offloading_size: Option<f64> = None, Value("GIB"), [], parsed::<f64>;
    /// Where it offloads to: native or lmcache. By default, native
    kv_offloading_backend: String = "native".into(), Value("NAME"), [], offloading_backend;
    /// The server has compilation settings of its own, so it may capture fewer CUDA graphs
    compilation_config: Option<String> = None, Value("JSON"), [], parsed::<String>;
    /// The server has a draft model, whose memory is not counted
    speculative_config: Option<String> = None, Value("JSON"), [], parsed::<String>;
    /// The server has LoRA slots, whose memory is not counted
    enable_lora: bool = false, Switch, [], parsed::<bool>;
    /// The GiB of each GPU's weights that stay in host memory. By default, 0.0
    cpu_offload_gb: f64 = 0.0, Value("GIB"), [], parsed::<f64>;
    /// Keys to lay over config.json
    hf_overrides: Option<Value> = None, Value("JSON"), [], object;
    /// The model's branch, tag or commit
    revision: Option<String> = None, Value("REVISION"), [], parsed::<String>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Tokens(u64),
    LongestThatFits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dtype {
    Auto,
    Bfloat16,
    Float16,
    Float32,
}

impl Setting {
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }
}

impl Server {
    /// From whatever text `given` has for each setting.
    pub fn read(mut given: impl FnMut(&Setting) -> Result<Option<String>>) -> Result<Self> {
        let mut server = Self::default();
        for setting in SETTINGS {
            if let Some(text) = given(setting)? {
                let refusal =
                    |why| Error::input(format!("invalid value '{text}' for '--{}': {why}", setting.flag()));
                (setting.set)(&mut server, &text).map_err(refusal)?;
            }
        }
        if server.gpu.is_some() && server.gpu_memory.is_some() {
            return Err(Error::input("--gpu cannot be used with --gpu-memory"));
        }
        Ok(server)
    }
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, T::Err> {
    text.parse()
}

fn within(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<u64, String> {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
    }
}

fn dtype(text: &str) -> Result<Dtype, &'static str> {
    match text {
        "auto" => Ok(Dtype::Auto),
        "bfloat16" => Ok(Dtype::Bfloat16),
        "float16" | "half" => Ok(Dtype::Float16),
        "float32" | "float" => Ok(Dtype::Float32),
        _ => Err("expected auto, bfloat16, float16 or float32"),
    }
}

fn offloading_backend(text: &str) -> Result<String, &'static str> {
    matches!(text, "native" | "lmcache").then(|| text.into()).ok_or("expected native or lmcache")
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
