//! Replays recorded agent sessions, in which a request waits for earlier replies and then for its user or tool.

use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::driver::{Driver, Due, before};
use crate::summary::Sessions;

impl Driver {
    pub(super) async fn in_sessions(self: &Rc<Self>, stage: usize, load: Sessions) {
        let at_once = self.shard.share(load.concurrency);
        self.lanes.reconnect(at_once.min(self.shard.share(load.sessions))).await;
        let start = Instant::now();
        let (end, mut open) =
            (load.duration_s.map(|seconds| start + Duration::from_secs_f64(seconds)), JoinSet::new());
        for number in (0..load.sessions).filter(|number| self.shard.owns(*number)) {
            if open.len() as u64 >= at_once {
                open.join_next().await;
            }
            let due = load.sessions_per_s.map(|rate| start + Duration::from_secs_f64(number as f64 / rate));
            if before(end, sleep_until(due.unwrap_or(start))).await.is_none()
                || end.is_some_and(|end| end <= Instant::now())
            {
                break;
            }
            open.spawn_local(self.clone().session(stage, number, end));
        }
        open.join_all().await;
    }

    /// Past the last session, the first comes again with other words.
    async fn session(self: Rc<Self>, stage: usize, number: u64, end: Option<Instant>) {
        let (sessions, requests) = (&self.trace.sessions, self.trace.arrivals.len() as u64);
        let (round, steps) = (number / sessions.len() as u64, &sessions[number as usize % sessions.len()]);
        let (mut in_flight, mut ended, mut all_ended_below) =
            (JoinSet::new(), std::collections::BTreeSet::new(), 0);
        for step in steps.iter().copied() {
            while all_ended_below < step.after {
                if ended.remove(&all_ended_below) {
                    all_ended_below += 1;
                } else if let Some(Ok(Some(rank))) = in_flight.join_next().await {
                    ended.insert(rank);
                } else {
                    return drop(in_flight.join_all().await);
                }
            }
            let (driver, index, ready) =
                (self.clone(), round * requests + step.arrival as u64, Instant::now() + step.pause);
            in_flight.spawn_local(async move {
                if end.is_some_and(|end| end <= ready) || driver.stops(stage) {
                    return None;
                }
                sleep_until(ready).await;
                let (class, prompts, _) = driver.mix.of(number);
                let prompt = prompts.build(stage, index);
                driver.send(Due { stage, index, class, prompt, times: Some((ready, ready)), end }).await;
                Some(step.rank)
            });
        }
        in_flight.join_all().await;
    }
}
