//! The batch, its queue and their counters.
//!
//! A request's clock starts when the kernel receives it. Timers tick in milliseconds, so a token is up to 2 ms late on
//! an idle machine, but the lateness does not add up along a stream.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::Config;
use super::cache::{BLOCK_TOKENS, PrefixCache};
use super::reply::TOKEN;
use crate::sync::lock;

pub struct Engine {
    pub config: Config,
    /// A permit for each place in the batch or the queue.
    places: Arc<Semaphore>,
    batch: Arc<Semaphore>,
    cache: Mutex<PrefixCache>,
    prefill_free_at: Mutex<Instant>,
    held_tokens: AtomicU64,
    prompt_tokens: AtomicU64,
    cached_tokens: AtomicU64,
    generated_tokens: AtomicU64,
    transferred_tokens: AtomicU64,
    finished: AtomicU64,
    started: jiff::Timestamp,
}

/// One request. Dropping it, as when its client leaves, frees its place.
pub struct Generation {
    engine: Arc<Engine>,
    _place: OwnedSemaphorePermit,
    /// Its place in the batch, and when the next token is due.
    running: Option<(OwnedSemaphorePermit, Instant)>,
    arrived: Instant,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub remaining: u64,
    /// Another server has done its prefill.
    pub is_prefilled: bool,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self {
            places: Arc::new(Semaphore::new(config.max_batch as usize + config.max_queue as usize)),
            batch: Arc::new(Semaphore::new(config.max_batch as usize)),
            cache: Mutex::new(PrefixCache::new(config.cache_tokens as usize)),
            prefill_free_at: Mutex::new(Instant::now()),
            held_tokens: AtomicU64::new(0),
            prompt_tokens: AtomicU64::new(0),
            cached_tokens: AtomicU64::new(0),
            generated_tokens: AtomicU64::new(0),
            transferred_tokens: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            started: jiff::Timestamp::now(),
            config,
        }
    }

    /// `None` when the queue is full.
    pub fn submit(
        self: &Arc<Self>,
        arrived: Instant,
        mut tokens: Vec<&str>,
        output: u64,
    ) -> Option<Generation> {
        let place = self.places.clone().try_acquire_owned().ok()?;
        let (prompt_tokens, whole_blocks) = (tokens.len() as u64, tokens.len() / BLOCK_TOKENS * BLOCK_TOKENS);
        // The reply stays in the cache too, where the next turn of a conversation finds it.
        tokens.resize(tokens.len() + output as usize, TOKEN.trim());
        let cached_tokens = lock(&self.cache).admit(&tokens).min(whole_blocks) as u64;
        Some(Generation {
            engine: self.clone(),
            _place: place,
            running: None,
            arrived,
            prompt_tokens,
            cached_tokens,
            output_tokens: output,
            remaining: output,
            is_prefilled: false,
        })
    }

    /// As vLLM, it refuses while a request holds any of the cache.
    pub fn reset_cache(&self) -> bool {
        let is_idle = self.held_tokens.load(Relaxed) == 0;
        if is_idle {
            lock(&self.cache).clear();
        }
        is_idle
    }

    /// Prometheus text, under vLLM's names.
    pub fn metrics(&self) -> String {
        let Config { model, max_batch, max_queue, cache_tokens, .. } = &self.config;
        let running = f64::from(*max_batch) - self.batch.available_permits() as f64;
        let admitted = f64::from(*max_batch) + f64::from(*max_queue) - self.places.available_permits() as f64;
        let read = |counter: &AtomicU64| counter.load(Relaxed) as f64;
        let labels = format!("engine=\"0\",model_name={}", serde_json::json!(model));
        let started = self.started.as_duration().as_secs_f64();
        // llm-d's endpoint picker sizes its picture of the cache by these.
        let blocks = *cache_tokens as usize / BLOCK_TOKENS;
        let cache = format!(",block_size=\"{BLOCK_TOKENS}\",num_gpu_blocks=\"{blocks}\"");
        let engine = [
            ("cache_config_info", cache.as_str(), 1.0),
            ("num_requests_running", "", running),
            ("num_requests_waiting", "", (admitted - running).max(0.0)),
            ("kv_cache_usage_perc", "", (read(&self.held_tokens) / f64::from(*cache_tokens)).min(1.0)),
            ("prefix_cache_queries_total", "", read(&self.prompt_tokens)),
            ("prefix_cache_hits_total", "", read(&self.cached_tokens)),
            ("prompt_tokens_total", "", read(&self.prompt_tokens)),
            (
                "prompt_tokens_by_source_total",
                ",source=\"external_kv_transfer\"",
                read(&self.transferred_tokens),
            ),
            ("generation_tokens_total", "", read(&self.generated_tokens)),
            ("num_preemptions_total", "", 0.0),
            ("request_success_total", ",finished_reason=\"length\"", read(&self.finished)),
        ]
        .map(|(name, more, value)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# TYPE vllm:{name} {kind}\nvllm:{name}{{{labels}{more}}} {value:?}\n")
        });
        format!(
            "# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds {started}\n{}",
            engine.concat()
        )
    }
}

impl Generation {
    /// Waits for the next token. Each is due at a fixed time after admission, so lateness does not add up.
    pub async fn next_token(&mut self) {
        if self.running.is_none() {
            self.join_batch().await;
        }
        if let Some((_, due)) = &mut self.running {
            if *due > Instant::now() {
                sleep_until(*due).await;
            }
            *due += self.engine.config.itl;
        }
        // vLLM counts a prompt with its first token, so not that of a request which left the queue.
        if self.remaining == self.output_tokens {
            self.engine.prompt_tokens.fetch_add(self.prompt_tokens, Relaxed);
            self.engine.cached_tokens.fetch_add(self.cached_tokens, Relaxed);
            if self.is_prefilled {
                self.engine.transferred_tokens.fetch_add(self.prompt_tokens - self.cached_tokens, Relaxed);
            }
        }
        self.remaining -= 1;
        self.engine.generated_tokens.fetch_add(1, Relaxed);
        if self.remaining == 0 {
            self.engine.finished.fetch_add(1, Relaxed);
        }
    }

    /// Prompts are read one at a time, so a hit also shortens the wait of those behind it.
    fn prefilled(&self, admitted: Instant) -> Instant {
        let unread = if self.is_prefilled { 0 } else { self.prompt_tokens - self.cached_tokens };
        let work = self.engine.config.prefill_per_token * unread as u32;
        if work.is_zero() {
            return admitted;
        }
        let mut free_at = lock(&self.engine.prefill_free_at);
        *free_at = admitted.max(*free_at) + work;
        *free_at
    }

    async fn join_batch(&mut self) {
        let batch = &self.engine.batch;
        let (permit, admitted) = match batch.clone().try_acquire_owned() {
            Ok(permit) => (Some(permit), self.arrived),
            Err(_) => (batch.clone().acquire_owned().await.ok(), Instant::now()),
        };
        if let Some(permit) = permit {
            self.engine.held_tokens.fetch_add(self.prompt_tokens + self.output_tokens, Relaxed);
            self.running = Some((permit, self.prefilled(admitted) + self.engine.config.ttft));
        }
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        if self.running.is_some() {
            self.engine.held_tokens.fetch_sub(self.prompt_tokens + self.output_tokens, Relaxed);
        }
    }
}
