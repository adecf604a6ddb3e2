//! What each server's own counters gained between two moments.

use std::collections::{BTreeMap, BTreeSet};

use super::prometheus::{Metric, Page};

const COUNTERS: [Metric; 10] = [
    Metric::PrefixQueries,
    Metric::PrefixHits,
    Metric::Preemptions,
    Metric::Requests,
    Metric::InputTokens,
    Metric::OutputTokens,
    Metric::TransferredTokens,
    Metric::Drafts,
    Metric::DraftTokens,
    Metric::AcceptedTokens,
];

/// Each server's page at one moment, by the server's name.
pub type Pages = BTreeMap<String, Page>;

#[derive(Default)]
pub struct Counters {
    pub(super) latest: Pages,
    pub(super) gained: Pages,
    /// Servers that were read at the start, and those that were read at the end.
    ends: Option<[BTreeSet<String>; 2]>,
    /// A page that went back or changed its process: a restart, or a balancer that answers for several.
    pub(super) discontinuous: Option<String>,
    /// Requests that the servers already had at the start.
    pub(super) busy_before: f64,
    pub(super) seconds: f64,
}

impl Counters {
    pub fn between(before: &Pages, after: &Pages, seconds: f64) -> Self {
        let mut counters = Self { seconds, ..Self::default() };
        counters.add(before, false);
        counters.add(after, true);
        counters
    }

    /// Readings must come in order. The last one is `closing` if it was taken after all the load had ended.
    pub(super) fn add(&mut self, pages: &Pages, closing: bool) {
        let names = || pages.keys().cloned().collect();
        if self.ends.is_none() {
            let busy =
                pages.values().flat_map(|page| [Metric::Running, Metric::Waiting].map(|own| page.get(&own)));
            self.busy_before = busy.flatten().sum();
        }
        self.ends.get_or_insert_with(|| [names(), BTreeSet::new()])[1] =
            if closing { names() } else { BTreeSet::new() };
        for (server, page) in pages {
            let gained = self.gained.entry(server.clone()).or_default();
            let before = self.latest.insert(server.clone(), page.clone()).unwrap_or_else(|| page.clone());
            let mut is_continuous = before.get(&Metric::Started) == page.get(&Metric::Started);
            for (metric, now) in page.iter().filter(|(metric, _)| COUNTERS.contains(metric)) {
                // A counter with labels appears with its first request.
                let rise = now - before.get(metric).unwrap_or(&0.0);
                is_continuous &= rise >= 0.0;
                *gained.entry(*metric).or_default() += rise.max(0.0);
            }
            if !is_continuous {
                self.discontinuous = Some(server.clone());
            }
        }
    }

    /// A server that was not read both before the load and after it.
    pub(super) fn unbounded(&self) -> Option<&str> {
        let ends = self.ends.as_ref()?;
        self.gained.keys().find(|server| ends.iter().any(|read| !read.contains(*server))).map(String::as_str)
    }

    /// Over all servers that have the metric.
    pub(super) fn total(&self, metric: Metric) -> Option<f64> {
        self.gained.values().filter_map(|page| page.get(&metric).copied()).reduce(|sum, value| sum + value)
    }
}
