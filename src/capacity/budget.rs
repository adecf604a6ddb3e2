//! The sum that each GPU does at start-up: what is left for the KV pool.

use super::assess::LoadedModel;
use super::cache::Cache;
use super::config::Reading;
use super::facts::{Gpu, VLLM};
use super::report::{Memory, Verdict};
use super::server::{Length, Server};
use super::{GIB, activation, weights};

pub struct Budget {
    /// One for each pipeline stage. The poorest decides.
    stages: Vec<(Memory, Cache)>,
    /// How far off the pool may be, in GiB.
    pub margin: f64,
    /// How much may be lacking before that is sure. Terms that other GPUs or kernels may not have count in full.
    doubt: f64,
    /// What about this set-up lies outside the start-ups that the constants were fitted to.
    pub unmeasured: Vec<String>,
}

impl Budget {
    pub fn new(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Reading<Self> {
        let (layers, batch) = (&subject.architecture.layers, server.batch(gpu));
        let peak = |ranks, is_last_stage| activation::peak(subject, server, batch, ranks, is_last_stage);
        let (non_torch_gib, cuda_graph_gib) = (non_torch(server), graphs(subject, server));
        let stage = |range: std::ops::Range<usize>| {
            let weights_gib = weights::per_gpu(subject, server, &range) / GIB;
            let weights_gib = weights_gib - server.cpu_offload_gb.max(0.0).min(weights_gib);
            let activation_gib = peak(server.gathered_ranks(), range.end == layers.len());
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
        let of_another_gpu = if gpu.is_measured() { 0.0 } else { non_torch_gib + cuda_graph_gib };
        let of_gathering = peak(server.gathered_ranks(), true) - peak(1, true);
        let doubt = margin.max(VLLM.margin.measured + of_another_gpu + of_gathering);
        Ok(Self { stages: stages.into_iter().map(stage).collect::<Reading<_>>()?, margin, doubt, unmeasured })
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
        if at_best < 0.0 { Verdict::No } else { self.judge(self.slack(length, server)) }
    }

    pub fn blocks(&self) -> u64 {
        self.least(|memory, cache| cache.blocks(memory.kv_gib * GIB)) as u64
    }

    /// Whether the pool has this many blocks.
    pub fn verdict_on_blocks(&self, blocks: u64, server: &Server) -> Verdict {
        let slack = self.least(|memory, cache| memory.kv_gib - blocks as f64 * cache.block_bytes / GIB);
        match server.kv_cache_memory_bytes {
            None => self.judge(slack),
            Some(_) if slack < 0.0 => Verdict::No,
            Some(_) => Verdict::Fits,
        }
    }

    fn judge(&self, slack: f64) -> Verdict {
        match slack {
            slack if slack < -self.doubt => Verdict::No,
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

    pub fn length(&self, subject: &LoadedModel, server: &Server) -> u64 {
        match server.max_model_len {
            None => subject.context.default,
            Some(Length::Tokens(length)) => length,
            Some(Length::LongestThatFits) => self.longest(subject.context.default, 0.0, server).unwrap_or(1),
        }
    }
}

pub fn used_at_start(server: &Server, gpu: &Gpu) -> f64 {
    let used = &VLLM.used_at_start;
    if server.tp * server.dp == 1 || server.release() < used.counts_nccl_from {
        used.single
    } else if gpu.gib < VLLM.large_gpu_gib {
        used.parallel_small
    } else {
        used.parallel
    }
}

fn usable(server: &Server, gpu: &Gpu, activation_gib: f64) -> f64 {
    let free = gpu.gib - used_at_start(server, gpu);
    if server.kv_cache_memory_bytes.is_some() {
        return free;
    }
    let (asked, sizing) = (gpu.gib * server.utilization(), &VLLM.warm_up_sizing);
    if !server.sizes_after_warm_up() {
        return asked;
    }
    asked.min(free - sizing.least_reserve.max(sizing.reserve_of_peak * activation_gib))
}

/// As far as they come out of the budget.
fn graphs(subject: &LoadedModel, server: &Server) -> f64 {
    let (model, release) = (&subject.architecture, server.release());
    let is_dense = model.experts.is_none() && !model.has_states();
    let new_runner_from = if is_dense { VLLM.new_runner_from.dense } else { VLLM.new_runner_from.others };
    let sizes = if release >= new_runner_from { &VLLM.graphs.new_runner } else { &VLLM.graphs.old_runner };
    if server.enforce_eager { 0.0 } else { sizes.at(release) }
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

fn unmeasured(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Vec<String> {
    let ([oldest, newest], release) = (VLLM.measured.releases, server.release());
    let has_own_batch = server.max_num_seqs.or(server.max_num_batched_tokens).is_some();
    let differences = [
        (!gpu.is_measured(), gpu.name.clone()),
        (!(oldest..=newest).contains(&release), format!("vLLM {release}")),
        (server.dp > 1, "data parallelism".into()),
        (server.enable_expert_parallel, "expert parallelism".into()),
        (server.tp > 4, format!("TP {}", server.tp)),
        (has_own_batch && server.batch(gpu) != VLLM.batch.large, "these batch limits".into()),
        (!server.connectors().is_empty(), "a KV connector's buffers".into()),
        (server.speculative_config.is_some(), "a draft model".into()),
        (server.enable_lora, "LoRA slots".into()),
        (subject.is_rough, "this family's weights counted from its config".into()),
    ];
    differences.into_iter().filter_map(|(differs, what)| differs.then_some(what)).collect()
}
