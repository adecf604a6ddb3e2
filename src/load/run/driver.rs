//! Sends a stage's requests on time. Everything here runs on one thread, which `lanes` may give helpers.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join};
use tokio::sync::Mutex;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::canaries::Examiner;
use super::lanes::Lanes;
use super::plan::Plan;
use super::progress::Progress;
use super::schedule::arrivals;
use super::template_probe;
use crate::error::Result;
use crate::load::client::exchange::{Prompt, Ticket};
use crate::load::prompts::body::Envelope;
use crate::load::prompts::conversation::Conversation;
use crate::load::prompts::mix::Mix;
use crate::load::prompts::random::{Purpose, generator};
use crate::load::prompts::source::WARM_UP;
use crate::load::prompts::trace::Trace;
use crate::load::prompts::vocabulary::Vocabulary;
use crate::load::workload::curve::Curve;
use crate::load::workload::data::Data;
use crate::load::workload::parse::Workload;
use crate::load::workload::shard::Shard;
use crate::summary::{Canaries, Outcome, Rate, Stage};
use crate::sync::lock;

/// Keeps a concurrent stage from spinning against a server that has gone, or that fails at once.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(50);
/// For a warm-up ahead of a stage that has no concurrency of its own.
const WARM_UP_STREAMS: u64 = 8;
/// Prompts are built so far ahead of the next one, since a trace has bursts of long ones.
const AHEAD: Duration = Duration::from_millis(100);
const AHEAD_BYTES: usize = 32 << 20;
/// After building so much, the streams get their turn.
const LONG_PROMPT_BYTES: usize = 16 << 10;

pub struct Driver {
    pub lanes: Lanes,
    progress: Arc<Progress>,
    pub(super) mix: Mix,
    pub(super) trace: Arc<Trace>,
    pub(super) shard: Shard,
    curves: Vec<Option<Curve>>,
    length_seed: u64,
    examiner: Option<Examiner>,
    /// By class: this shard's conversations in this stage, and how many turns have been dealt to them.
    conversations: RefCell<HashMap<usize, Turns>>,
    /// Of this stage.
    begun: Cell<u64>,
    succeeded: Cell<u64>,
    warm_up_failures: Cell<u64>,
}

#[derive(Default)]
struct Turns {
    conversations: HashMap<u64, Rc<Mutex<Conversation>>>,
    dealt: u64,
}

/// A request that is due.
pub(super) struct Due {
    pub stage: usize,
    pub index: u64,
    pub class: usize,
    /// None for a turn of a conversation.
    pub prompt: Option<Prompt>,
    /// When it was scheduled and when it was let go. A concurrent stage has no schedule.
    pub times: Option<(Instant, Instant)>,
    /// A turn that cannot start by then is not sent.
    pub end: Option<Instant>,
}

impl Driver {
    /// Does all that comes before the first stage.
    pub async fn prepare(
        lanes: Lanes,
        progress: Arc<Progress>,
        plan: &Plan,
        workload: &Workload,
        vocabulary: Arc<Vocabulary>,
    ) -> Result<Rc<Self>> {
        if workload.has_turns() {
            vocabulary.prepare_to_count();
        }
        let mut envelope = Envelope::new(workload, None, &plan.model, vocabulary);
        if envelope.chat && workload.makes_up_prompts() {
            template_probe::learn_template(&lanes, &mut envelope, plan.seed, workload.has_turns()).await;
        }
        let mix = Mix::new(workload, &envelope, plan.seed, &plan.materials, &plan.trace);
        // One shard asks them for all.
        let canaries = workload.canaries.as_ref().filter(|_| lanes.settings.shard == 0);
        let examining =
            canaries.map(|own| Examiner::when_idle(&lanes, envelope, own, &workload.extra_body, plan.seed));
        let examiner = OptionFuture::from(examining).await.transpose()?;
        let driver = Rc::new(Self {
            shard: Shard { index: lanes.settings.shard, count: plan.shards },
            lanes,
            progress,
            mix,
            trace: plan.trace.clone(),
            curves: workload.curves.clone(),
            length_seed: workload.seed.unwrap_or(plan.seed),
            examiner,
            conversations: RefCell::default(),
            begun: Cell::default(),
            succeeded: Cell::default(),
            warm_up_failures: Cell::default(),
        });
        if workload.warmup > 0 {
            driver.warm_up(workload).await;
        }
        Ok(driver)
    }

    async fn warm_up(self: &Rc<Self>, workload: &Workload) {
        let first = workload.stages[0];
        let concurrency = match first {
            Stage::Concurrent { concurrency, .. } => concurrency,
            _ => WARM_UP_STREAMS.min(
                first.rate().and_then(|load| load.max_in_flight).or(first.streams()).unwrap_or(u64::MAX),
            ),
        };
        tracing::info!("warming up with {} requests", workload.warmup);
        let stage = Stage::Concurrent { concurrency, requests: Some(workload.warmup), duration_s: None };
        self.send_stage(WARM_UP, stage).await;
        if let failures @ 1.. = self.warm_up_failures.get() {
            tracing::warn!("{failures} warm-up requests failed");
        }
    }

    /// Returns how many requests succeeded, once all have ended, and how the canaries did.
    pub async fn run(self: &Rc<Self>, number: usize, stage: Stage) -> (u64, Option<Canaries>) {
        let (start, is_over) = (Instant::now(), Cell::new(false));
        self.begun.set(0);
        let progress = || (!is_over.get()).then(|| self.share_begun(stage, start));
        let examining = self.examiner.as_ref().map(|examiner| examiner.under_load(&self.lanes, progress));
        let sending = async {
            self.send_stage(number, stage).await;
            is_over.set(true);
        };
        let ((), canaries) = join(sending, OptionFuture::from(examining)).await;
        self.lanes.reconnect(0).await;
        (self.succeeded.get() + canaries.as_ref().map_or(0, |own| own.answered), canaries)
    }

    /// By its requests or its time, whichever is further on.
    fn share_begun(&self, stage: Stage, start: Instant) -> f64 {
        let (requests, duration_s) = match stage {
            Stage::Concurrent { requests, duration_s, .. } => (requests, duration_s),
            Stage::Sessions(load) => {
                let all = self.trace.sessions.iter().cycle().take(load.sessions.min(1000) as usize);
                (
                    Some(all.map(Vec::len).sum::<usize>() as u64 * load.sessions.div_ceil(1000)),
                    load.duration_s,
                )
            }
            _ => (stage.requests(), None),
        };
        let of_requests =
            requests.map_or(0.0, |all| (self.begun.get() * self.shard.count) as f64 / all as f64);
        of_requests.max(duration_s.map_or(0.0, |all| start.elapsed().as_secs_f64() / all))
    }

    async fn send_stage(self: &Rc<Self>, number: usize, stage: Stage) {
        self.succeeded.set(0);
        self.lanes.settings.balancer.reset(match stage {
            Stage::Concurrent { concurrency, .. } => Some(concurrency),
            _ => None,
        });
        lock(&self.progress.early_stop).begin_stage();
        let random = generator(self.length_seed, Purpose::Arrivals, number as u64, 0);
        // A curve or a trace's window may end in silence, which is part of the stage.
        let mut end = None;
        match (stage, self.curves.get(number)) {
            (Stage::Varying(load), Some(Some(curve))) => {
                let (mut warp, even) = (curve.warp(), arrivals(load, curve.is_poisson.then_some(random)));
                let times =
                    even.map(|(index, time)| (index, Duration::from_secs_f64(warp(time.as_secs_f64()))));
                end = self.at_rate(number, load, times).await;
            }
            (Stage::Constant(load) | Stage::Varying(load), _) => {
                _ = self.at_rate(number, load, arrivals(load, None)).await
            }
            (Stage::Poisson(load), _) => _ = self.at_rate(number, load, arrivals(load, Some(random))).await,
            (Stage::Trace(load), _) => {
                let times =
                    self.trace.arrivals.iter().map(|arrival| Duration::from_micros(arrival.at_us as u64));
                end = self.at_rate(number, load, (0..).zip(times)).await;
            }
            (Stage::Sessions(load), _) => self.in_sessions(number, load).await,
            (Stage::Concurrent { concurrency, requests, duration_s }, _) => {
                let (requests, duration) =
                    (requests.unwrap_or(u64::MAX), duration_s.map(Duration::from_secs_f64));
                self.concurrently(number, concurrency, requests, duration).await;
            }
        }
        OptionFuture::from(end.map(sleep_until)).await;
        self.conversations.take();
    }

    pub(super) fn stops(&self, stage: usize) -> bool {
        lock(&self.progress.early_stop).stops(stage)
    }

    fn due(&self, stage: usize, index: u64) -> Due {
        let (class, prompts, own_index) = self.mix.of(index);
        Due { stage, index, class, prompt: prompts.build(stage, own_index), times: None, end: None }
    }

    /// Returns when its schedule ends, unless it was stopped.
    async fn at_rate(
        self: &Rc<Self>,
        stage: usize,
        load: Rate,
        times: impl Iterator<Item = (u64, Duration)>,
    ) -> Option<Instant> {
        let cap = load.max_in_flight.map_or(u64::MAX, |cap| self.shard.share(cap));
        // Enough for the first quarter of a second; later requests open their own as needed.
        let at_first = (load.rate / 4.0 / self.shard.count as f64).ceil() as u64;
        self.lanes.reconnect(at_first.min(cap).min(self.shard.share(load.requests)).min(1024)).await;
        let mut times = times.filter(|(index, _)| self.shard.owns(*index)).peekable();
        let (mut built, mut built_bytes) = (VecDeque::<(Duration, usize, Due)>::new(), 0);
        let (mut in_flight, mut start, mut unblocked) = (JoinSet::new(), None::<Instant>, Instant::now());
        loop {
            while let Some((index, offset)) = times.next_if(|(_, offset)| {
                let has_time = |next: Duration| start.is_none_or(|start| Instant::now() < start + next);
                built.front().is_none_or(|(next, ..)| {
                    *offset <= *next + AHEAD && built_bytes < AHEAD_BYTES && has_time(*next)
                })
            }) {
                let due = self.due(stage, index);
                let bytes = due.prompt.as_ref().map_or(size_of::<Due>(), |prompt| prompt.body.len());
                built_bytes += bytes;
                built.push_back((offset, bytes, due));
                if bytes > LONG_PROMPT_BYTES {
                    yield_now().await;
                }
            }
            let Some((offset, bytes, due)) = built.pop_front() else { break };
            built_bytes -= bytes;
            let scheduled = *start.get_or_insert_with(Instant::now) + offset;
            if scheduled > Instant::now() {
                sleep_until(scheduled).await;
            }
            while in_flight.try_join_next().is_some() {}
            if in_flight.len() as u64 >= cap {
                in_flight.join_next().await;
                unblocked = Instant::now();
            }
            if self.stops(stage) {
                break;
            }
            let (driver, times) = (self.clone(), Some((scheduled, scheduled.max(unblocked))));
            in_flight.spawn_local(async move { _ = driver.send(Due { times, ..due }).await });
            // It goes out before the next prompt is built.
            yield_now().await;
        }
        in_flight.join_all().await;
        start
            .filter(|_| !self.stops(stage))
            .map(|start| start + Duration::from_secs_f64(load.requests as f64 / load.rate))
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
        self.lanes.reconnect(slots).await;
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
                    if driver.stops(stage) {
                        break;
                    }
                    resume = driver.send(Due { end, ..driver.due(stage, index) }).await;
                }
            });
        }
        workers.join_all().await;
    }

    /// Returns when its place in a concurrent stage is free again, if that is not at once.
    pub(super) async fn send(&self, due: Due) -> Option<Instant> {
        let Due { stage, index, class, prompt, times, end } = due;
        let prompts = self.mix.class(class);
        self.begun.update(|count| count + 1);
        let (outcome, thinking_until) = if let Data::Conversations(shape) = &prompts.data {
            let conversation = {
                let mut classes = self.conversations.borrow_mut();
                let turns = classes.entry(class).or_default();
                let number =
                    turns.dealt % self.shard.share(shape.count) * self.shard.count + self.shard.index;
                turns.dealt += 1;
                let begin = || Rc::new(Mutex::new(Conversation::new(prompts, shape, stage, number)));
                turns.conversations.entry(number).or_insert_with(begin).clone()
            };
            // The lock is fair, so turns keep their order.
            let mut conversation = before(end, conversation.lock()).await?;
            if let Some(ready) = conversation.thinking_until() {
                before(end, sleep_until(ready)).await?;
            }
            let (prompt, turn) = conversation.ask(prompts, shape);
            let (scheduled, released) = times.unwrap_or_else(now);
            let released = released.max(conversation.ready.unwrap_or(released));
            let ticket = Ticket { stage, index, prompt, scheduled, released, keep_reply: true };
            let ending = self.lanes.send(ticket).await;
            let outcome = ending.outcome;
            conversation.hear(prompts, turn, ending).await;
            (outcome, conversation.thinking_until())
        } else {
            let (scheduled, released) = times.unwrap_or_else(now);
            let ticket = Ticket { stage, index, prompt: prompt?, scheduled, released, keep_reply: false };
            (self.lanes.send(ticket).await.outcome, None)
        };
        self.succeeded.update(|count| count + u64::from(outcome == Outcome::Ok));
        if stage == WARM_UP && outcome != Outcome::Ok {
            self.warm_up_failures.update(|count| count + 1);
        }
        let would_spin = outcome == Outcome::Connect || (outcome != Outcome::Ok && end.is_some());
        thinking_until.or_else(|| would_spin.then(|| Instant::now() + PAUSE_AFTER_REFUSAL))
    }
}

fn now() -> (Instant, Instant) {
    let now = Instant::now();
    (now, now)
}

pub(super) async fn before<T>(end: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match end {
        Some(end) => timeout_at(end, work).await.ok(),
        None => Some(work.await),
    }
}
