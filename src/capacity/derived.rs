//! What follows from a server's settings, by vLLM's own rules.

use std::sync::LazyLock;

use regex::Regex;

use super::facts::{Batch, Gpu, Release, VLLM};
use super::server::{Dtype, Server};

/// A command's JSON may hold variables that only the pod can fill in, so it is searched and not parsed.
static CONNECTOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"kv_connector["']?\s*:\s*["']?(\w*)"#).expect("the pattern is valid"));

impl Server {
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
