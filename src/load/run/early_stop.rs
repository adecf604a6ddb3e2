//! Tells when a stage can no longer pass, however well the rest of it goes.
//!
//! A shard holds its own count against what the whole stage allows, so its finding stands for the run.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use super::plan::Plan;
use crate::summary::{Outcome, Record, Slo, Stage, Wait};

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct EarlyStop {
    /// Why each stage that was stopped could not pass.
    pub stops: BTreeMap<usize, String>,
    /// None unless the plan stops early.
    watch: Option<Watch>,
}

struct Watch {
    /// Each with the number of this stage's requests that ended over its limit.
    slos: Vec<(Slo, u64)>,
    /// The most requests that each stage can have, where that is known.
    planned: Vec<Option<u64>>,
    error_budget: f64,
    /// In this stage.
    failures: u64,
    in_flight: HashMap<u64, Flight>,
    looked: Instant,
}

struct Flight {
    scheduled: Instant,
    sent: Instant,
    has_output: bool,
}

impl EarlyStop {
    pub fn new(plan: &Plan, stages: &[Stage]) -> Self {
        let observing = &plan.observing;
        let binding = observing.slos.iter().filter(|_| !observing.slos_only_report);
        let watch = Watch {
            slos: binding.map(|slo| (slo.clone(), 0)).collect(),
            planned: stages.iter().map(|stage| stage.requests()).collect(),
            error_budget: plan.error_budget,
            failures: 0,
            in_flight: HashMap::new(),
            looked: Instant::now(),
        };
        Self { stops: BTreeMap::new(), watch: observing.stop_early.then_some(watch) }
    }

    pub fn begin_stage(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.in_flight.clear();
            watch.failures = 0;
            watch.slos.iter_mut().for_each(|(_, over)| *over = 0);
        }
    }

    pub fn sent(&mut self, index: u64, scheduled: Instant, sent: Instant) {
        if let Some(watch) = &mut self.watch {
            watch.in_flight.insert(index, Flight { scheduled, sent, has_output: false });
        }
    }

    pub fn heard(&mut self, index: u64) {
        if let Some(flight) = self.watch.as_mut().and_then(|watch| watch.in_flight.get_mut(&index)) {
            flight.has_output = true;
        }
    }

    pub fn ended(&mut self, record: &Record) {
        let Some(watch) = &mut self.watch else { return };
        watch.in_flight.remove(&record.index);
        if record.outcome == Outcome::Ok {
            watch.slos.iter_mut().for_each(|(slo, over)| *over += u64::from(!slo.admits(record)));
        } else {
            watch.failures += 1;
        }
    }

    /// Asked before each request. Once it says yes, the stage sends no more.
    pub fn stops(&mut self, stage: usize) -> bool {
        if let Some(watch) = &mut self.watch
            && watch.looked.elapsed() >= LOOK_EVERY
            && let Some(&Some(planned)) = watch.planned.get(stage)
        {
            watch.looked = Instant::now();
            if let Some(reason) = watch.why_hopeless(planned) {
                self.stops.entry(stage).or_insert(reason);
            }
        }
        self.stops.contains_key(&stage)
    }
}

impl Watch {
    fn why_hopeless(&self, planned: u64) -> Option<String> {
        let allowed = (planned as f64 * self.error_budget + 1e-6) as u64;
        let Some(failures_left) = allowed.checked_sub(self.failures) else {
            return Some("the error budget was gone".into());
        };
        self.slos.iter().find_map(|(slo, over)| {
            // A request that is overdue may yet fail, which takes it out of the latencies.
            let overdue = slo.wait().map_or(0, |wait| self.overdue(&wait));
            (over + overdue.saturating_sub(failures_left) >= slo.fewest_to_miss(planned)?)
                .then(|| format!("too many requests were already over the limit of {slo}"))
        })
    }

    fn overdue(&self, wait: &Wait) -> u64 {
        let now = Instant::now();
        let is_overdue = |flight: &&Flight| {
            let since = if wait.from_scheduled { flight.scheduled } else { flight.sent };
            !(wait.ends_at_first_output && flight.has_output) && now - since > wait.limit
        };
        self.in_flight.values().filter(is_overdue).count() as u64
    }
}
