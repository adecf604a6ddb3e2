//! The sum that each GPU does at start-up: what is left for the KV pool.

use super::assess::Subject;
use super::cache::Cache;
use super::config::Reading;
use super::facts::{Batch, Gpu, VLLM};
use super::report::{Memory, Verdict};
use super::server::{Dtype, Length, Server};
use super::{GIB, product, weights};

pub struct Budget {
    /// One for each pipeline stage. The poorest decides.
    stages: Vec<(Memory, Cache)>,
    /// How far off the pool may be, in GiB.
    pub margin: f64,
    /// What about this set-up lies outside the start-ups that the constants were fitted to.
    pub unmeasured: Vec<String>,
}

impl Budget {
    pub fn new(subject: &Subject, server: &Server, gpu: &Gpu) -> Reading<Self> {
        let (layers, batch, release) = (&subject.architecture.layers, server.batch(gpu), server.release());
        let stage = |range: std::ops::Range<usize>| {
            let weights_gib = weights::per_gpu(subject, server, &range) / GIB;
            let weights_gib = weights_gib - server.cpu_offload_gb.max(0.0).min(weights_gib);
            let activation_gib = activation(subject, server, batch, range.end == layers.len());
            let non_torch_gib = non_torch(server);
            let cuda_graph_gib = if server.enforce_eager { 0.0 } else { VLLM.graphs.at(release) };
            let budget_gib = usable(server, gpu, activation_gib);
            let left = budget_gib - weights_gib - activation_gib - non_torch_gib - cuda_graph_gib;
            let kv_gib = server.kv_cache_memory_bytes.map_or(left, |bytes| bytes as f64 / GIB);
            let memory =
                Memory { budget_gib, weights_gib, activation_gib, non_torch_gib, cuda_graph_gib, kv_gib };
            Ok((memory, Cache::new(subject, server, &layers[range], batch)?))
        };
        let stages = weights::stages(layers.len(), (server.pp as usize).min(layers.len()));
        let unmeasured = unmeasured(subject, server, gpu);
        let margin = if unmeasured.is_empty() { VLLM.margin.measured } else { VLLM.margin.elsewhere };
        Ok(Self { stages: stages.into_iter().map(stage).collect::<Reading<_>>()?, margin, unmeasured })
    }

    pub fn memories(&self) -> Vec<Memory> {
        self.stages.iter().map(|(memory, _)| *memory).collect()
    }

    fn least(&self, figure: impl Fn(&Memory, &Cache) -> f64) -> f64 {
        self.stages.iter().map(|(memory, cache)| figure(memory, cache)).fold(f64::INFINITY, f64::min)
    }

    pub fn pool_gib(&self) -> f64 {
        self.least(|memory, _| memory.kv_gib)
    }

    pub fn request_gib(&self, length: u64) -> f64 {
        -self.least(|_, cache| -cache.request_bytes(length) / GIB)
    }

    pub fn bytes_per_token(&self) -> f64 {
        -self.least(|_, cache| -cache.bytes_per_token)
    }

    pub fn concurrency(&self, length: u64) -> f64 {
        self.least(|memory, cache| cache.concurrency(memory.kv_gib * GIB, length))
    }

    pub fn tokens(&self, length: u64, server: &Server) -> u64 {
        self.least(|memory, cache| cache.tokens(memory.kv_gib * GIB, length, server)) as u64
    }

    /// The GiB left over with one request of this length in the pool.
    pub fn slack(&self, length: u64, server: &Server) -> f64 {
        self.least(|memory, cache| {
            let in_pool = memory.kv_gib - cache.request_bytes(length) / GIB;
            match server.kv_cache_memory_bytes {
                None => in_pool,
                // A fixed pool's size is exact; only whether it can be allocated is an estimate.
                Some(_) if in_pool < 0.0 => f64::NEG_INFINITY,
                Some(_) => memory.budget_gib - memory.besides_pool_gib() - memory.kv_gib,
            }
        })
    }

    pub fn verdict(&self, length: u64, server: &Server) -> Verdict {
        // The weights are known, and the overheads cannot be less than nothing.
        let at_best = self.least(|memory, cache| {
            memory.budget_gib - memory.weights_gib - cache.request_bytes(length) / GIB
        });
        match self.slack(length, server) {
            slack if slack < -self.margin || at_best < 0.0 => Verdict::No,
            slack if slack <= self.margin => Verdict::Tight,
            _ => Verdict::Fits,
        }
    }

    /// The longest request, up to `most`, that leaves `spare` GiB.
    pub fn longest(&self, most: u64, spare: f64, server: &Server) -> Option<u64> {
        let (mut fits, mut too_long) = (0, most + 1);
        while fits + 1 < too_long {
            let middle = u64::midpoint(fits, too_long);
            *(if self.slack(middle, server) > spare { &mut fits } else { &mut too_long }) = middle;
        }
        (fits > 0).then_some(fits)
    }

    pub fn length(&self, subject: &Subject, server: &Server) -> u64 {
        match server.max_model_len {
            None => subject.context.default,
            Some(Length::Tokens(length)) => length,
            Some(Length::LongestThatFits) => self.longest(subject.context.default, 0.0, server).unwrap_or(1),
        }
    }
}

pub fn used_at_start(server: &Server) -> f64 {
    if server.tp * server.dp > 1 { VLLM.used_at_start.parallel } else { VLLM.used_at_start.single }
}

fn usable(server: &Server, gpu: &Gpu, activation_gib: f64) -> f64 {
    let free = gpu.gib - VLLM.used_at_start.single;
    if server.kv_cache_memory_bytes.is_some() {
        return free;
    }
    let asked = gpu.gib * server.utilization();
    if server.release() < VLLM.measures_after_warm_up_from {
        return asked;
    }
    asked.min(free - VLLM.warm_up_reserve.least.max(VLLM.warm_up_reserve.of_peak * activation_gib))
}

/// The sampler's peak follows the vocabulary; with few sequences, the forward pass's is higher.
fn activation(subject: &Subject, server: &Server, batch: Batch, is_last_stage: bool) -> f64 {
    let (model, release, extra) = (&subject.architecture, server.release(), &VLLM.extra_activation);
    let element = server.element_bytes();
    let forward = product([batch.tokens, 3 * model.mlp_width / server.tp + 4 * model.hidden, element]) / GIB;
    if !is_last_stage {
        return forward + extra.other_stage;
    }
    let logits = product([VLLM.sampler_bytes.at(release), batch.sequences, model.vocabulary]);
    let sampler =
        (logits + product([element, batch.tokens, model.hidden])) / GIB + VLLM.sampler_base.at(release);
    let when = |applies: bool, gib: f64| if applies { gib } else { 0.0 };
    let workspace = when(model.experts.is_some() && !subject.is_mxfp4(), extra.experts);
    sampler.max(forward)
        + workspace.max(when(model.has_vision, extra.vision))
        + when(server.dtype == Dtype::Float32, extra.float32)
        + when(server.pp > 1, extra.last_stage)
}

fn non_torch(server: &Server) -> f64 {
    let sizes = VLLM.non_torch.at(server.release());
    match server.tp * server.dp {
        1 if server.pp > 1 => sizes.pipeline,
        1 => sizes.single,
        2 => sizes.pair,
        _ => sizes.wider,
    }
}

fn unmeasured(subject: &Subject, server: &Server, gpu: &Gpu) -> Vec<String> {
    let ([oldest, newest], release) = (VLLM.measured.releases, server.release());
    let has_own_batch = server.max_num_seqs.or(server.max_num_batched_tokens).is_some();
    let differences = [
        (gpu.name != VLLM.measured.gpu, gpu.name.clone()),
        (!(oldest..=newest).contains(&release), format!("vLLM {release}")),
        (server.dp > 1, "data parallelism".into()),
        (server.enable_expert_parallel, "expert parallelism".into()),
        (server.tp > 4, format!("TP {}", server.tp)),
        (has_own_batch && server.batch(gpu) != VLLM.batch.large, "these batch limits".into()),
        (server.kv_transfer_config.is_some(), "a KV connector's buffers".into()),
        (server.speculative_config.is_some(), "a draft model".into()),
        (server.enable_lora, "LoRA slots".into()),
        (subject.is_rough, "this family's weights counted from its config".into()),
    ];
    differences.into_iter().filter_map(|(differs, what)| differs.then_some(what)).collect()
}
