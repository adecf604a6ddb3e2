//! A stage's requests, summed by slice of time. Memory does not grow with their number.
//!
//! `requests.jsonl` is read once, into histograms whose bins are 0.1% wide.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use crate::summary::{Outcome, Record, StageSummary, json_lines};

const FEWEST: usize = 5;
const MOST: usize = 20;
/// Requests that overlap share their fate, so a batch should outlast them.
const LIFETIMES_IN_BATCH: f64 = 2.0;
/// Each bin of a latency is 0.1% wider than the last.
const BINS_PER_LOG: f64 = 1000.0;

/// A number for each batch.
pub type Row = [f64; MOST];

#[derive(Default)]
pub struct Batches {
    pub count: usize,
    start_us: f64,
    width_us: f64,
    pub records: u64,
    pub ended: Row,
    pub failed: Row,
    pub requests: Row,
    pub tokens: Row,
    /// To the first token, per token, and end to end, in ms.
    pub latencies: [Latency; 3],
}

#[derive(Default)]
pub struct Latency {
    pub counts: Row,
    pub sums: Row,
    bins: BTreeMap<i32, Bin>,
}

struct Bin {
    counts: Row,
    /// Of the spans of time that were measured.
    first_end_us: u64,
    last_start_us: u64,
}

/// The requests that took longer than some limit.
pub struct Slow {
    pub count: f64,
    /// They were not all under way at any one moment, so no single stall held them up.
    pub lasting: bool,
}

/// For each bin in rising order, its value and each batch's count up to it.
pub struct Ranks(Vec<(f64, Row)>);

pub fn read(records: &Path, stages: &[StageSummary]) -> Vec<Batches> {
    let mut all: Vec<Batches> = stages.iter().map(Batches::new).collect();
    for record in json_lines::<Record>(records) {
        if let Some(batches) = all.get_mut(record.stage) {
            batches.add(&record);
        }
    }
    all
}

pub fn weighted(row: &Row, weights: &Row) -> f64 {
    row.iter().zip(weights).map(|(value, weight)| value * weight).sum()
}

fn bin_of(ms: f64) -> i32 {
    (ms.ln() * BINS_PER_LOG).round() as i32
}

impl Batches {
    fn new(stage: &StageSummary) -> Self {
        let [start_us, end_us] = [stage.start_s, stage.end_s].map(|time| time.unwrap_or_default() * 1e6);
        let span_us = (end_us - start_us).max(1.0);
        let lifetime_us = stage.e2e_ms.as_ref().map_or(0.0, |e2e| e2e.mean * 1e3);
        let count = ((span_us / lifetime_us / LIFETIMES_IN_BATCH) as usize).clamp(FEWEST, MOST);
        Self { count, start_us, width_us: span_us / count as f64, ..Self::default() }
    }

    fn add(&mut self, record: &Record) {
        self.records += 1;
        let [from, to] = [record.sent_us.unwrap_or(record.scheduled_us), record.ended_us]
            .map(|time_us| (time_us as f64 - self.start_us) / self.width_us);
        let batch = (from as usize).min(self.count - 1);
        self.ended[batch] += f64::from(record.outcome != Outcome::Cancelled);
        self.failed[batch] += f64::from(!matches!(record.outcome, Outcome::Ok | Outcome::Cancelled));
        if record.outcome != Outcome::Ok {
            return;
        }
        let sent_us = record.sent_us.unwrap_or(record.scheduled_us);
        let first_us = sent_us + record.ttft_us.unwrap_or_default();
        let measured = [
            (record.ttft_us, 1e3, sent_us..first_us),
            (record.tpot_ns(), 1e6, first_us..record.ended_us),
            (record.e2e_us, 1e3, sent_us..record.ended_us),
        ];
        for (latency, (time, per_ms, span_us)) in self.latencies.iter_mut().zip(measured) {
            if let Some(time) = time {
                latency.add(batch, time.max(1) as f64 / per_ms, span_us);
            }
        }
        // Spread over the request's life, or streams that end in step would look like bursts.
        let to = to.max(from + 1e-9);
        for batch in batch..self.count {
            let share = (to.min(batch as f64 + 1.0) - from.max(batch as f64)).max(0.0) / (to - from);
            self.requests[batch] += share;
            self.tokens[batch] += share * record.output_tokens as f64;
        }
    }
}

impl Latency {
    fn add(&mut self, batch: usize, ms: f64, span_us: Range<u64>) {
        self.counts[batch] += 1.0;
        self.sums[batch] += ms;
        let empty = Bin { counts: Row::default(), first_end_us: u64::MAX, last_start_us: 0 };
        let bin = self.bins.entry(bin_of(ms)).or_insert(empty);
        bin.counts[batch] += 1.0;
        bin.first_end_us = bin.first_end_us.min(span_us.end);
        bin.last_start_us = bin.last_start_us.max(span_us.start);
    }

    pub fn slower_than(&self, ms: f64) -> Slow {
        let bins = || self.bins.range(bin_of(ms)..).map(|(_, bin)| bin);
        Slow {
            count: bins().flat_map(|bin| bin.counts).sum(),
            lasting: bins().map(|bin| bin.last_start_us).max() > bins().map(|bin| bin.first_end_us).min(),
        }
    }

    pub fn ranks(&self) -> Ranks {
        let mut so_far = Row::default();
        let rows = self.bins.iter().map(|(bin, Bin { counts, .. })| {
            so_far.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            ((f64::from(*bin) / BINS_PER_LOG).exp(), so_far)
        });
        Ranks(rows.collect())
    }
}

impl Ranks {
    /// Of a run in which each batch came as often as its weight says.
    pub fn quantile(&self, share: f64, weights: &Row) -> f64 {
        let rank = self.0.last().map_or(0.0, |(_, all)| share * weighted(all, weights));
        let found = self.0.partition_point(|(_, so_far)| weighted(so_far, weights) < rank);
        self.0.get(found).map_or(f64::NAN, |(value, _)| *value)
    }
}
