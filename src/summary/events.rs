//! What a planned event cost: the requests lost, and the time until latency was back.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::model::{Load, Summary};
use super::record::{Outcome, RECORDS_FILE, Record, json_lines, read_json};
use super::samples::rounded;
use super::setup::{SETUP_FILE, Setup};
use super::slo::Slo;
use super::tally::StageTally;
use crate::error::Result;

/// With no SLO, a request is slow at so many times the earlier 95th percentile, and this much more.
const SLOW: (f64, f64) = (1.2, 10_000.0);
const FEWEST_EARLIER: usize = 5;
/// A spell of slow requests is the event's if it begins this soon, or if it has this many more than quick ones.
const SOON_US: u64 = 3_000_000;
const CLEAR_SPELL: i64 = 6;
/// A failed request counts as so many slow ones, since a dead server among several fails only its own share.
const FAILURE_WEIGHT: i64 = 3;
/// Latency is back only once this many requests came after the spell.
const FEWEST_AFTER: usize = 5;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    /// From the start of the run, as a stage's `start_s` is.
    pub at_s: f64,
    #[serde(rename = "do")]
    pub action: String,
    /// Those that it was meant to take down.
    #[serde(default)]
    pub pods: Vec<String>,
    #[serde(default)]
    pub requests_lost: u64,
    /// None if the load ended first.
    pub recovered_after_s: Option<f64>,
}

struct Request {
    scheduled_us: u64,
    ended_us: u64,
    has_failed: bool,
    meets_slos: bool,
    /// To the first token and to the last, from when it was due.
    waits_us: [u64; 2],
}

impl Event {
    fn at_us(&self) -> u64 {
        (self.at_s * 1e6) as u64
    }

    /// Whether the request was under way or fell due before latency was back.
    fn disturbed(&self, scheduled_us: u64, ended_us: u64) -> bool {
        let end_us = self
            .recovered_after_s
            .map_or(u64::MAX, |seconds| self.at_us() + (seconds * 1e6).ceil() as u64 + 1);
        ended_us >= self.at_us() && scheduled_us <= end_us
    }

    /// `requests` are in the order in which they fell due. What begins after `next_us` is the next event's.
    fn measure(&mut self, requests: &[Request], next_us: u64, has_slos: bool) {
        let at_us = self.at_us();
        let limits = [0, 1].map(|side| earlier_limit(requests, at_us, side).filter(|_| !has_slos));
        let is_slow = |request: &Request| {
            (0..2).any(|side| limits[side].is_some_and(|limit| request.waits_us[side] > limit))
        };
        let after: Vec<_> = requests.iter().filter(|request| request.ended_us >= at_us).collect();
        // A spell ends where the bad requests are furthest ahead of the good, so a few good ones do not end it.
        let (mut lead, mut peak, mut began_us, mut last_bad) = (0, 0, 0, None);
        for (place, request) in after.iter().enumerate() {
            let is_bad = request.has_failed || !request.meets_slos || is_slow(request);
            if lead == 0 {
                (peak, began_us) = (0, request.scheduled_us);
            }
            let weight = if request.has_failed { FAILURE_WEIGHT } else { 1 };
            lead = (lead + if is_bad { weight } else { -1 }).max(0);
            if is_bad && lead >= peak && began_us < next_us {
                peak = lead;
                last_bad =
                    Some(place).filter(|_| began_us <= at_us + SOON_US || peak >= CLEAR_SPELL).or(last_bad);
            }
        }
        let is_back = last_bad.map_or(0, |place| place + 1) + FEWEST_AFTER <= after.len();
        let lasted_us = last_bad.map_or(0, |place| after[place].scheduled_us.saturating_sub(at_us));
        self.recovered_after_s = is_back.then_some(lasted_us as f64 / 1e6);
        let is_lost = |own: &&&Request| {
            own.has_failed && own.ended_us < next_us && self.disturbed(own.scheduled_us, own.ended_us)
        };
        self.requests_lost = after.iter().filter(is_lost).count() as u64;
    }

    /// A sentence without its full stop.
    pub fn outcome(&self) -> String {
        let recovery = match self.recovered_after_s {
            Some(0.0) => "held up no later request".into(),
            Some(seconds) => format!("latency was back after {seconds:.1} s"),
            None => "latency was not back by the end of the load".into(),
        };
        let (lost, plural) = (self.requests_lost, if self.requests_lost == 1 { "" } else { "s" });
        format!("The event {} at {:.1} s lost {lost} request{plural}, and {recovery}", self.action, self.at_s)
    }
}

fn earlier_limit(requests: &[Request], before_us: u64, side: usize) -> Option<u64> {
    let earlier = requests.iter().filter(|request| request.ended_us < before_us && !request.has_failed);
    let mut waits: Vec<u64> = earlier.map(|request| request.waits_us[side]).collect();
    let rank = Some(waits.len() * 95 / 100).filter(|_| waits.len() >= FEWEST_EARLIER)?;
    Some((*waits.select_nth_unstable(rank).1 as f64 * SLOW.0 + SLOW.1) as u64)
}

impl Summary {
    /// Measures the events, which are in order, by the records in `dir`. Each stage also gets the figures of the
    /// requests outside those that the servers recovered from, by which the judge then goes.
    pub fn take_events(&mut self, dir: &Path, mut events: Vec<Event>) -> Result<()> {
        let setup: Setup = read_json(&dir.join(SETUP_FILE))?;
        let records = || {
            json_lines::<Record>(&dir.join(RECORDS_FILE))
                .filter(|record| record.outcome != Outcome::Cancelled)
        };
        let slos_of = |record: &Record| -> Vec<&Slo> {
            let class = setup.classes.iter().filter(|class| Some(&class.name) == record.class.as_ref());
            setup.observing.slos.iter().chain(class.flat_map(|class| &class.slos)).collect()
        };
        let request = |record: Record| Request {
            scheduled_us: record.scheduled_us,
            ended_us: record.ended_us,
            has_failed: record.outcome != Outcome::Ok,
            meets_slos: slos_of(&record).iter().all(|slo| slo.admits(&record)),
            waits_us: [record.ttft_us, record.e2e_us]
                .map(|time| record.waited_us() + time.unwrap_or_default()),
        };
        let mut requests: Vec<_> = records().map(request).collect();
        requests.sort_by_key(|request| request.scheduled_us);
        let mut all_slos =
            setup.observing.slos.iter().chain(setup.classes.iter().flat_map(|class| &class.slos));
        let has_slos = all_slos.any(|slo| slo.latency().is_some());
        let next_times: Vec<u64> = events.iter().skip(1).map(Event::at_us).chain([u64::MAX]).collect();
        for (event, next_us) in events.iter_mut().zip(next_times) {
            event.at_s = rounded(event.at_s);
            event.measure(&requests, next_us, has_slos);
        }

        let mut tallies: Vec<_> = self.stages.iter().map(|_| StageTally::new(&setup)).collect();
        let is_excused = |record: &Record| {
            events.iter().any(|own| {
                own.recovered_after_s.is_some() && own.disturbed(record.scheduled_us, record.ended_us)
            })
        };
        for record in records().filter(|record| !is_excused(record)) {
            tallies.get_mut(record.stage).into_iter().for_each(|tally| tally.add(&record));
        }
        for (stage, tally) in self.stages.iter_mut().zip(tallies) {
            if let Load::Own(load) = stage.load
                && (1..stage.requests.total).contains(&tally.requests().total)
            {
                stage.outside_events = Some(Box::new(tally.finish(load)));
            }
        }
        self.events = events;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One request for each letter, ten a second: `.` is quick, `s` slow and `x` fails. The event is at 1 s.
    fn measured(course: &str) -> (u64, Option<f64>) {
        let request = |(place, letter): (u64, char)| Request {
            scheduled_us: place * 100_000,
            ended_us: place * 100_000 + 50_000,
            has_failed: letter == 'x',
            meets_slos: true,
            waits_us: [if letter == 's' { 900_000 } else { 50_000 }; 2],
        };
        let requests: Vec<_> = (0..).zip(format!("..........{course}").chars()).map(request).collect();
        let mut event = Event {
            at_s: 1.0,
            action: String::new(),
            pods: Vec::new(),
            requests_lost: 0,
            recovered_after_s: None,
        };
        event.measure(&requests, u64::MAX, false);
        (event.requests_lost, event.recovered_after_s)
    }

    #[test]
    fn a_spell_outlasts_a_few_good_requests_and_a_stray_later_one_is_not_the_events() {
        let calm = ".".repeat(30);
        assert_eq!(measured(&calm), (0, Some(0.0)));
        assert_eq!(measured(&format!("xxss.s.sss{calm}")), (2, Some(0.9)));
        assert_eq!(measured(&format!("xx{calm}x.s{calm}")), (2, Some(0.1)));
        assert_eq!(measured(&format!("x{calm}sssssss{calm}")), (1, Some(3.7)));
        assert_eq!(measured(&format!("{calm}..x.x.x{calm}")), (3, Some(3.6)));
        assert_eq!(measured("xxssssssss.."), (2, None));
    }
}
