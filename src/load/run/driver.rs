//! Sends a stage's requests on time. Everything here runs on one thread that does nothing else.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::plan::Plan;
use super::progress::Progress;
use super::schedule::arrivals;
use super::template_probe;
use crate::error::Result;
use crate::load::client::exchange::{Client, Prompt, Ticket};
use crate::load::prompts::body::Envelope;
use crate::load::prompts::conversation::Conversation;
use crate::load::prompts::random::Purpose;
use crate::load::prompts::source::{Prompts, WARM_UP};
use crate::load::prompts::vocabulary::Vocabulary;
use crate::load::workload::data::Data;
use crate::load::workload::parse::Workload;
use crate::load::workload::shard::Shard;
use crate::summary::{Outcome, Rate, Stage};

/// More at once would overflow a server's backlog of connections.
const CONNECTING_AT_ONCE: usize = 64;
/// Keeps a concurrent stage from spinning against a server that has gone, or that fails at once.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(50);
/// For a warm-up ahead of a stage that has no concurrency of its own.
const WARM_UP_STREAMS: u64 = 8;

pub struct Driver {
    pub client: Client,
    progress: Rc<Progress>,
    prompts: Prompts,
    shard: Shard,
    /// This shard's conversations in this stage, and how many turns have been dealt to them.
    conversations: RefCell<HashMap<u64, Rc<Mutex<Conversation>>>>,
    dealt: Cell<u64>,
    succeeded: Cell<u64>,
    warm_up_failures: Cell<u64>,
}

/// A request that is due.
struct Due {
    stage: usize,
    index: u64,
    /// None for a turn of a conversation.
    prompt: Option<Prompt>,
    /// When it was scheduled and when it was let go. A concurrent stage has no schedule.
    times: Option<(Instant, Instant)>,
    /// A turn that cannot start by then is not sent.
    end: Option<Instant>,
}

impl Driver {
    /// Does all that comes before the first stage.
    pub async fn prepare(
        client: Client,
        progress: Rc<Progress>,
        plan: &Plan,
        workload: &Workload,
        vocabulary: Arc<Vocabulary>,
    ) -> Result<Rc<Self>> {
        progress.recording.set(false);
        let with_turns = matches!(workload.data, Data::Conversations(_));
        if with_turns {
            vocabulary.prepare_to_count();
        }
        let mut envelope = Envelope::new(workload, &plan.model, vocabulary);
        if envelope.chat {
            template_probe::learn_template(&client, &mut envelope, plan.seed, with_turns).await;
        }
        let driver = Rc::new(Self {
            shard: Shard { index: client.shard, count: plan.shards },
            client,
            progress,
            prompts: Prompts::new(workload, envelope, plan.seed, plan.samples.clone(), plan.trace.clone()),
            conversations: RefCell::default(),
            dealt: Cell::default(),
            succeeded: Cell::default(),
            warm_up_failures: Cell::default(),
        });
        if workload.warmup > 0 {
            driver.warm_up(workload).await;
        }
        driver.progress.recording.set(true);
        Ok(driver)
    }

    async fn warm_up(self: &Rc<Self>, workload: &Workload) {
        let concurrency = match workload.stages.first() {
            Some(Stage::Concurrent { concurrency, .. }) => *concurrency,
            Some(Stage::Constant(load) | Stage::Poisson(load) | Stage::Trace(load)) => {
                WARM_UP_STREAMS.min(load.max_in_flight.unwrap_or(u64::MAX))
            }
            None => return,
        };
        tracing::info!("warming up with {} requests", workload.warmup);
        let stage = Stage::Concurrent { concurrency, requests: Some(workload.warmup), duration_s: None };
        self.run(WARM_UP, stage).await;
        if let failures @ 1.. = self.warm_up_failures.get() {
            tracing::warn!("{failures} warm-up requests failed");
        }
    }

    /// Returns how many requests of the stage succeeded, once all have ended.
    pub async fn run(self: &Rc<Self>, number: usize, stage: Stage) -> u64 {
        self.succeeded.set(0);
        self.client.balancer.reset(match stage {
            Stage::Concurrent { concurrency, .. } => Some(concurrency),
            _ => None,
        });
        self.progress.early_stop.borrow_mut().begin_stage();
        match stage {
            Stage::Constant(load) => self.at_rate(number, load, arrivals(load, None)).await,
            Stage::Poisson(load) => {
                let random = self.prompts.lengths(Purpose::Arrivals, number as u64, 0);
                self.at_rate(number, load, arrivals(load, Some(random))).await;
            }
            Stage::Trace(load) => {
                let times =
                    self.prompts.trace.iter().map(|arrival| Duration::from_micros(arrival.at_us as u64));
                self.at_rate(number, load, (0..).zip(times)).await;
            }
            Stage::Concurrent { concurrency, requests, duration_s } => {
                let (requests, duration) =
                    (requests.unwrap_or(u64::MAX), duration_s.map(Duration::from_secs_f64));
                self.concurrently(number, concurrency, requests, duration).await;
            }
        }
        self.client.balancer.reset(None);
        self.conversations.borrow_mut().clear();
        self.dealt.set(0);
        self.succeeded.get()
    }

    async fn at_rate(
        self: &Rc<Self>,
        stage: usize,
        load: Rate,
        times: impl Iterator<Item = (u64, Duration)>,
    ) {
        let cap = load.max_in_flight.map_or(u64::MAX, |cap| self.shard.share(cap));
        // Enough for the first quarter of a second; later requests open their own as needed.
        let at_first = (load.rate / 4.0 / self.shard.count as f64).ceil() as u64;
        self.open_connections(at_first.min(cap).min(self.shard.share(load.requests)).min(1024)).await;
        let start = Instant::now();
        let (mut in_flight, mut unblocked) = (JoinSet::new(), start);
        for (index, offset) in times.filter(|(index, _)| self.shard.owns(*index)) {
            let (prompt, scheduled) = (self.prompts.build(stage, index), start + offset);
            if scheduled > Instant::now() {
                sleep_until(scheduled).await;
            }
            while in_flight.try_join_next().is_some() {}
            if in_flight.len() as u64 >= cap {
                in_flight.join_next().await;
                unblocked = Instant::now();
            }
            if self.progress.early_stop.borrow_mut().stops(stage) {
                break;
            }
            let due =
                Due { stage, index, prompt, times: Some((scheduled, scheduled.max(unblocked))), end: None };
            let driver = self.clone();
            in_flight.spawn_local(async move { _ = driver.send(due).await });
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
                let mut resume = None;
                while let Some(index) = next() {
                    if let Some(resume) = resume
                        && before(end, sleep_until(resume)).await.is_none()
                    {
                        break;
                    }
                    if driver.progress.early_stop.borrow_mut().stops(stage) {
                        break;
                    }
                    let prompt = driver.prompts.build(stage, index);
                    resume = driver.send(Due { stage, index, prompt, times: None, end }).await;
                }
            });
        }
        workers.join_all().await;
    }

    /// Returns when its place in a concurrent stage is free again, if that is not at once.
    async fn send(&self, due: Due) -> Option<Instant> {
        let Due { stage, index, prompt, times, end } = due;
        let (outcome, thinking_until) = if let Data::Conversations(shape) = &self.prompts.data {
            let place = self.dealt.replace(self.dealt.get() + 1) % self.shard.share(shape.count);
            let number = place * self.shard.count + self.shard.index;
            let begin = || Rc::new(Mutex::new(Conversation::new(&self.prompts, shape, stage, number)));
            let conversation = self.conversations.borrow_mut().entry(number).or_insert_with(begin).clone();
            // The lock is fair, so turns keep their order.
            let mut conversation = before(end, conversation.lock()).await?;
            if let Some(ready) = conversation.thinking_until() {
                before(end, sleep_until(ready)).await?;
            }
            let (prompt, turn) = conversation.ask(&self.prompts, shape);
            let (scheduled, released) = times.unwrap_or_else(now);
            let released = released.max(conversation.ready.unwrap_or(released));
            let ticket = Ticket { stage, index, prompt, scheduled, released, keep_reply: true };
            let ending = self.client.send(ticket).await;
            let outcome = ending.outcome;
            conversation.hear(&self.prompts, turn, ending).await;
            (outcome, conversation.thinking_until())
        } else {
            let (scheduled, released) = times.unwrap_or_else(now);
            let ticket = Ticket { stage, index, prompt: prompt?, scheduled, released, keep_reply: false };
            (self.client.send(ticket).await.outcome, None)
        };
        self.succeeded.update(|count| count + u64::from(outcome == Outcome::Ok));
        if stage == WARM_UP && outcome != Outcome::Ok {
            self.warm_up_failures.update(|count| count + 1);
        }
        let would_spin = outcome == Outcome::Connect || (outcome != Outcome::Ok && end.is_some());
        thinking_until.or_else(|| would_spin.then(|| Instant::now() + PAUSE_AFTER_REFUSAL))
    }

    /// Before the clock starts. It gives up at the first failure, which the requests will then record.
    async fn open_connections(&self, count: u64) {
        // They are held to the end, so that they are picked as the stage's requests will be.
        let backends: Vec<_> = (0..count).map(|_| self.client.balancer.pick()).collect();
        let opening = stream::iter(&backends).map(async |backend| {
            self.client
                .endpoint
                .connect(backend.address)
                .await
                .map(|connection| backend.keep_for_last(connection))
        });
        let kept = opening.buffer_unordered(CONNECTING_AT_ONCE).try_collect::<()>();
        if let Err(error) = kept.await {
            tracing::debug!("cannot open connections ahead of the stage: {error}");
        }
    }
}

fn now() -> (Instant, Instant) {
    let now = Instant::now();
    (now, now)
}

async fn before<T>(end: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match end {
        Some(end) => timeout_at(end, work).await.ok(),
        None => Some(work.await),
    }
}
