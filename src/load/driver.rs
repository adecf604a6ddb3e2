//! Sends a stage's requests on time. Everything here runs on one thread that does nothing else.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use rand::rngs::StdRng;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::exchange::{Client, Ticket};
use super::plan::Plan;
use super::prompts::Prompts;
use super::record::Outcome;
use super::schedule::{Purpose, Shard, arrivals, generator};
use super::vocabulary::Vocabulary;
use super::workload::{Rate, Stage, Workload};
use crate::error::Result;

/// More at once would overflow a server's backlog of connections.
const CONNECTING_AT_ONCE: usize = 64;
/// Keeps a concurrent stage from spinning against a server that has gone.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(50);

pub struct Driver {
    pub client: Client,
    prompts: Prompts,
    seed: u64,
    shard: Shard,
}

impl Driver {
    /// Does all that comes before the first stage.
    pub async fn prepare(
        client: Client,
        plan: &Plan,
        workload: &Workload,
        vocabulary: Arc<Vocabulary>,
    ) -> Result<Rc<Self>> {
        let prompts = Prompts::new(workload, &plan.model, plan.seed, vocabulary);
        let shard = Shard { index: client.shard, count: plan.shards };
        Ok(Rc::new(Self { client, prompts, seed: plan.seed, shard }))
    }

    /// Returns when every request of the stage has ended.
    pub async fn run(self: &Rc<Self>, number: usize, stage: Stage) {
        match stage {
            Stage::Constant(load) => self.at_rate(number, load, None).await,
            Stage::Poisson(load) => {
                let random = generator(self.seed, Purpose::Arrivals, number as u64, 0);
                self.at_rate(number, load, Some(random)).await;
            }
            Stage::Concurrent { concurrency, requests, duration_s } => {
                let (requests, duration) =
                    (requests.unwrap_or(u64::MAX), duration_s.map(Duration::from_secs_f64));
                self.concurrently(number, concurrency, requests, duration).await;
            }
        }
        self.client.idle.borrow_mut().clear();
    }

    async fn at_rate(self: &Rc<Self>, stage: usize, load: Rate, poisson: Option<StdRng>) {
        let cap = load.max_in_flight.map_or(u64::MAX, |cap| self.shard.share(cap));
        // Enough for the first quarter of a second; later requests open their own as needed.
        let at_first = (load.rate / 4.0 / self.shard.count as f64).ceil() as u64;
        self.open_connections(at_first.min(cap).min(self.shard.share(load.requests)).min(1024)).await;
        let start = Instant::now();
        let (mut in_flight, mut unblocked) = (JoinSet::new(), start);
        for (index, offset) in arrivals(load, poisson).filter(|(index, _)| self.shard.owns(*index)) {
            let (prompt, scheduled) = (self.prompts.build(stage, index), start + offset);
            if scheduled > Instant::now() {
                sleep_until(scheduled).await;
            }
            while in_flight.try_join_next().is_some() {}
            if in_flight.len() as u64 >= cap {
                in_flight.join_next().await;
                unblocked = Instant::now();
            }
            let ticket = Ticket {
                stage,
                index,
                prompt,
                scheduled,
                released: scheduled.max(unblocked),
                keep_reply: false,
            };
            let driver = self.clone();
            in_flight.spawn_local(async move { drop(driver.client.send(ticket).await) });
            // It goes out before the next prompt is built.
            tokio::task::yield_now().await;
        }
        in_flight.join_all().await;
    }

    async fn concurrently(
        self: &Rc<Self>,
        stage: usize,
        total: u64,
        requests: u64,
        duration: Option<Duration>,
    ) {
        let shard = self.shard;
        let slots = shard.share(total.min(requests));
        self.open_connections(slots).await;
        // Requests are dealt to slots and slots to shards, so a shard with more slots sends more.
        let indexes = Rc::new(RefCell::new((0..requests).filter(move |index| shard.owns(index % total))));
        let end = duration.map(|duration| Instant::now() + duration);
        let mut workers = JoinSet::new();
        for _ in 0..slots {
            let (driver, indexes) = (self.clone(), indexes.clone());
            let next =
                move || indexes.borrow_mut().next().filter(|_| end.is_none_or(|end| Instant::now() < end));
            workers.spawn_local(async move {
                while let Some(index) = next() {
                    let (prompt, now) = (driver.prompts.build(stage, index), Instant::now());
                    let ticket =
                        Ticket { stage, index, prompt, scheduled: now, released: now, keep_reply: false };
                    if driver.client.send(ticket).await.outcome == Outcome::Connect {
                        sleep(PAUSE_AFTER_REFUSAL).await;
                    }
                }
            });
        }
        workers.join_all().await;
    }

    /// Before the clock starts. It gives up at the first failure, which the requests will then record.
    async fn open_connections(&self, count: u64) {
        let opening = stream::iter(0..count).map(|_| self.client.endpoint.connect());
        let kept = opening.buffer_unordered(CONNECTING_AT_ONCE).try_for_each(async |connection| {
            self.client.idle.borrow_mut().push(connection);
            Ok(())
        });
        if let Err(error) = kept.await {
            tracing::debug!("cannot open connections ahead of the stage: {error}");
        }
    }
}
