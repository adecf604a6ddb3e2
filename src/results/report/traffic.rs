//! What distributions and a timeline are drawn from, in one pass over a run's records in bounded memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use hdrhistogram::Histogram;
use memchr::memmem::Finder;
use serde::Deserialize;

use crate::results::stored::Run;
use crate::summary::{Metric, Outcome, READINGS_FILE, RECORDS_FILE, Reading};
use crate::text::MAX_FILE_BYTES;

const FINEST_US: u64 = 500_000;
const MOST_BINS: u64 = 160;
pub const GAUGES: [Metric; 3] = [Metric::Running, Metric::Waiting, Metric::KvCacheUsage];

/// As much of a line of `requests.jsonl` as is drawn.
#[derive(Deserialize)]
struct Request {
    stage: u16,
    outcome: Outcome,
    sent_us: Option<u64>,
    ended_us: u64,
    ttft_us: Option<u64>,
    e2e_us: Option<u64>,
    output_tokens: u64,
}

/// What is added up in each slice of time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    Sent,
    Succeeded,
    Failed,
    FirstToken,
    Server(Metric),
    /// The requests in one server, by its place in `replicas`.
    Replica(usize),
}

#[derive(Default)]
pub struct Traffic {
    /// In microseconds, by stage and place in `LATENCIES`.
    pub latencies: BTreeMap<(u16, usize), Histogram<u64>>,
    /// The count and sum in each slice.
    pub bins: BTreeMap<(Quantity, u64), (f64, f64)>,
    pub replicas: Vec<String>,
    /// How often slices have been joined in pairs.
    doublings: u32,
    pub damage: Vec<String>,
}

impl Traffic {
    pub fn read(run: &Run) -> Self {
        let mut traffic = Self::default();
        if run.dir.as_os_str().is_empty() {
            return traffic;
        }
        let gaps = Finder::new(br#","gaps_us":["#);
        let found = traffic.each_line(&run.dir, RECORDS_FILE, |traffic, line| {
            // The gaps come last and are most of the file, so they are cut off unparsed.
            let at = gaps.find(line).filter(|_| line.trim_ascii_end().ends_with(b"]}"));
            let streamed = at.is_none_or(|at| line[at + gaps.needle().len()] != b']');
            if let Some(at) = at {
                line.truncate(at);
                line.push(b'}');
            }
            traffic.add_request(&serde_json::from_str(str::from_utf8(line).ok()?).ok()?, streamed);
            Some(())
        });
        let own = run.summary.as_ref().filter(|summary| summary.harness == "llmd");
        if let Some(total) = own.map(|summary| summary.requests.total).filter(|total| *total != found) {
            traffic.damage.push(format!("{RECORDS_FILE} holds {found} of {total} requests"));
        }
        traffic.each_line(&run.dir, READINGS_FILE, |traffic, line| {
            let reading: Reading = serde_json::from_slice(line).ok()?;
            // The summary leaves out a page that turned out not to be the whole stack's.
            let stage = run.summary.as_ref().and_then(|summary| summary.stages.get(reading.stage));
            let counts = !reading.edge && stage.is_none_or(|stage| stage.server.is_some());
            for metric in GAUGES.into_iter().filter(|_| counts) {
                if let Some(value) = reading.total(metric) {
                    traffic.add(Quantity::Server(metric), reading.at_us, value);
                }
            }
            for (name, page) in
                reading.servers.iter().filter(|(_, page)| counts && page.contains_key(&Metric::Running))
            {
                let place = traffic.replicas.iter().position(|known| known == name).unwrap_or_else(|| {
                    traffic.replicas.push(name.clone());
                    traffic.replicas.len() - 1
                });
                let requests =
                    [Metric::Running, Metric::Waiting].iter().filter_map(|metric| page.get(metric)).sum();
                traffic.add(Quantity::Replica(place), reading.at_us, requests);
            }
            Some(())
        });
        traffic
    }

    /// Returns how many lines `take` took, and names the rest as damage.
    fn each_line(
        &mut self,
        dir: &Path,
        name: &str,
        take: impl Fn(&mut Self, &mut Vec<u8>) -> Option<()>,
    ) -> u64 {
        let path = dir.join(name);
        let (mut taken, mut refused, mut line) = (0, 0, Vec::new());
        let mut read = || -> std::io::Result<()> {
            let mut file = BufReader::with_capacity(1 << 18, File::open(&path)?);
            while file.by_ref().take(MAX_FILE_BYTES).read_until(b'\n', &mut line)? > 0 {
                *(if take(self, &mut line).is_some() { &mut taken } else { &mut refused }) += 1;
                line.clear();
            }
            Ok(())
        };
        if let Some(error) = read().err().filter(|_| path.exists()) {
            self.damage.push(format!("cannot read {name}: {error}"));
        }
        if refused > 0 {
            self.damage.push(format!("{name}: {refused} of {} lines cannot be read", taken + refused));
        }
        taken
    }

    fn add_request(&mut self, request: &Request, streamed: bool) {
        if let Some(sent) = request.sent_us {
            self.add(Quantity::Sent, sent, 1.0);
        }
        match request.outcome {
            Outcome::Ok => self.add(Quantity::Succeeded, request.ended_us, 1.0),
            Outcome::Cancelled => return,
            _ => return self.add(Quantity::Failed, request.ended_us, 1.0),
        }
        let Some((ttft, e2e)) = request.ttft_us.zip(request.e2e_us) else { return };
        self.add(Quantity::FirstToken, request.sent_us.unwrap_or_default(), ttft as f64 / 1e3);
        let tpot = e2e.saturating_sub(ttft).checked_div(request.output_tokens.saturating_sub(1));
        for (place, value) in [Some(ttft), tpot.filter(|_| streamed), Some(e2e)].into_iter().enumerate() {
            let key = (request.stage, place);
            if !self.latencies.contains_key(&key) {
                self.latencies.extend(Histogram::new(3).map(|histogram| (key, histogram)));
            }
            if let Some((value, histogram)) = value.zip(self.latencies.get_mut(&key)) {
                histogram.record(value).unwrap_or_else(|_| histogram.saturating_record(value));
            }
        }
    }

    fn add(&mut self, quantity: Quantity, at_us: u64, value: f64) {
        while at_us / self.width_us() >= MOST_BINS {
            self.doublings += 1;
            for ((quantity, bin), (count, sum)) in std::mem::take(&mut self.bins) {
                self.pour((quantity, bin / 2), count, sum);
            }
        }
        self.pour((quantity, at_us / self.width_us()), 1.0, value);
    }

    fn pour(&mut self, key: (Quantity, u64), count: f64, sum: f64) {
        let bin = self.bins.entry(key).or_default();
        *bin = (bin.0 + count, bin.1 + sum);
    }

    pub fn width_us(&self) -> u64 {
        FINEST_US << self.doublings
    }
}
