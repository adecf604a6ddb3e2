//! Where the prefix cache's hits were lost: to the size of the pool, or on the way to it.
//!
//! The successful requests and their replies are played through model caches, in the order of sending and in whole
//! blocks of the server's size. Those caches start empty, and last from stage to stage.

use serde::{Deserialize, Serialize};

use super::cache_model::{CacheModel, Segment};
use super::counters::Counters;
use super::model::StageSummary;
use super::prometheus::{Metric, Page};
use super::record::Record;
use super::replica::{PREFILL, Replica};
use super::samples::rounded;

/// A smaller share of the prompt tokens is not worth going after.
const NOTABLE: f64 = 0.02;

/// The three rates are shares of the stage's prompt tokens. Each is absent where it cannot be known.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CacheAccount {
    /// With one endless cache.
    pub possible: Option<f64>,
    /// With one cache as large as all the replicas' together, which is what ideal routing makes of them.
    pub with_this_pool: Option<f64>,
    pub measured: Option<f64>,
    /// Those that `measured` stands for.
    pub cached_tokens: Option<u64>,
    pub pool: Option<Pool>,
    pub finding: Option<String>,
}

/// The caches of the servers that read prompts.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pool {
    pub servers: usize,
    pub tokens: u64,
    pub block_size: u64,
}

/// What a request that succeeded left in a cache.
pub struct Visit {
    sent_us: u64,
    input: u32,
    output: u32,
    prefix: Box<[Segment]>,
}

impl Visit {
    pub fn of(record: &Record) -> Self {
        Self {
            sent_us: record.sent_us.unwrap_or_default(),
            input: record.asked_input_tokens as u32,
            output: record.output_tokens as u32,
            prefix: record.prefix.as_slice().into(),
        }
    }
}

impl CacheAccount {
    /// Takes what the servers' pages say. The replies' own counts come first, since they hold nobody else's requests.
    pub(super) fn take_pages(&mut self, counters: &Counters, replicas: &[Replica], is_whole: bool) {
        let prefillers: Vec<_> = replicas.iter().filter(|own| own.role.as_deref() == Some(PREFILL)).collect();
        let reads_prompts =
            |name: &str| prefillers.is_empty() || prefillers.iter().any(|own| own.name == name);
        let of_readers = |pages: &'_ super::Pages| -> Vec<Page> {
            pages.iter().filter(|(name, _)| reads_prompts(name)).map(|(_, page)| page.clone()).collect()
        };
        let gained = of_readers(&counters.gained);
        let total = |metric| gained.iter().map(|page| page.get(&metric)).sum::<Option<f64>>();
        let counted = total(Metric::PrefixHits).zip(total(Metric::PrefixQueries).filter(|all| *all > 0.0));
        // A decode server's reply counts what was transferred to it as cached.
        if self.measured.is_none() || !prefillers.is_empty() {
            let counted = counted.filter(|_| counters.discontinuous.is_none());
            (self.measured, self.cached_tokens) =
                counted.map(|(hits, all)| (rounded(hits / all), hits as u64)).unzip();
        }
        self.pool = Pool::of(&of_readers(&counters.latest)).filter(|_| is_whole);
    }

    /// Whether there is anything to tell.
    pub fn is_notable(&self) -> bool {
        [self.possible, self.measured].into_iter().flatten().any(|rate| rate >= NOTABLE)
    }

    fn find(&self) -> Option<String> {
        let (possible, measured) = (self.possible.filter(|rate| *rate >= NOTABLE)?, self.measured?);
        if possible - measured < NOTABLE {
            return Some("the servers cached about all that the workload allows".into());
        }
        let (with_this_pool, pool) = (self.with_this_pool?, self.pool?);
        let [cache, routing] = [possible - with_this_pool.max(measured), with_this_pool - measured];
        let [cache_points, routing_points] =
            [cache, routing].map(|gain| format!("{:.1}", gain.max(0.0) * 100.0));
        Some(match (cache > routing, pool.servers) {
            (true, 1) => {
                format!("more cache would gain up to {cache_points} points, and one server needs no routing")
            }
            (true, _) => format!(
                "more cache would gain more than better routing, {cache_points} points against {routing_points}"
            ),
            (false, 1) => format!(
                "the one server lost {routing_points} points that its cache had room for, so check that prefix caching \
                 is on, and that running requests do not fill the cache"
            ),
            (false, _) => format!(
                "better routing would gain more than more cache, {routing_points} points against {cache_points}"
            ),
        })
    }
}

impl Pool {
    fn of(pages: &[Page]) -> Option<Self> {
        let tokens = |page: &Page| {
            page.get(&Metric::CacheTokens)
                .copied()
                .or_else(|| Some(page.get(&Metric::CacheBlocks)? * page.get(&Metric::BlockSize)?))
        };
        let tokens = pages.iter().map(tokens).sum::<Option<f64>>().filter(|tokens| *tokens > 0.0)?;
        let block_size = pages[0].get(&Metric::BlockSize).map_or(1, |size| (*size as u64).max(1));
        Some(Self { servers: pages.len(), tokens: tokens as u64, block_size })
    }
}

/// Plays the requests through the two caches, which last from stage to stage as a real one does.
/// `shares_prefixes` is unknown for requests that llmd did not make up.
pub(super) fn settle(stages: &mut [StageSummary], shares_prefixes: Option<bool>) {
    let pool = stages.iter().find_map(|stage| stage.prefix_cache.as_ref()?.pool);
    let block_size = pool.map_or(1, |pool| pool.block_size);
    let mut caches = [Some(u64::MAX), pool.map(|pool| pool.tokens)].map(|size| size.map(CacheModel::new));
    for stage in stages {
        let mut visits = std::mem::take(&mut stage.visits);
        let Some(account) = stage.prefix_cache.as_mut().filter(|_| shares_prefixes.is_some()) else {
            continue;
        };
        visits.sort_by_key(|visit| visit.sent_us);
        let prompts: u64 = visits.iter().map(|visit| u64::from(visit.input)).sum();
        [account.possible, account.with_this_pool] = caches.each_mut().map(|cache| {
            let cache = cache.as_mut()?;
            let hits = visits.iter().map(|Visit { input, output, prefix, .. }| {
                let found = cache.admit(prefix, u64::from(*input) + u64::from(*output));
                found.min(u64::from(*input)) / block_size * block_size
            });
            Some(rounded(hits.sum::<u64>() as f64 / prompts.max(1) as f64))
        });
        account.finding = account.find();
    }
}
