//! One request, from taking a connection to its record.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};

use super::balancer::{Balancer, Lease};
use super::connection::{Connection, Head, NoHead};
use super::endpoint::Endpoint;
use super::loop_lag::LoopLag;
use super::pool::Pool;
use super::sse::Transcript;
use crate::load::workload::parse::Limits;
use crate::summary::{Api, Failure, Outcome, Record, Segment, TokenSource, micros};

/// A connection that the server had already closed fails within a round trip.
const STALE_WITHIN: Duration = Duration::from_millis(500);
/// No server gives up on an idle connection sooner.
const SHORTEST_KEEP_ALIVE: Duration = Duration::from_secs(1);
const ERROR_BODY_WITHIN: Duration = Duration::from_secs(1);
/// How long to wait, after `[DONE]`, for the end of the body that makes a connection reusable.
const BODY_END_WITHIN: Duration = Duration::from_millis(100);
/// More at once would overflow a server's backlog of connections.
const CONNECTING_AT_ONCE: usize = 64;
const ERROR_BODY_BYTES: usize = 16 << 10;

/// Is told how each request goes.
pub trait Observer: Send + Sync {
    fn began(&self, stage: usize);
    fn sent(&self, record: &Record, scheduled: Instant, sent: Instant);
    fn heard_output(&self, record: &Record);
    /// Also of a request that was cancelled. `text` is its output, escaped as JSON, if a tokenizer is to count it.
    fn ended(&self, record: Record, text: Option<String>);
}

/// What the requests of a run share.
pub struct Settings {
    pub endpoint: Endpoint,
    pub limits: Limits,
    pub balancer: Balancer,
    /// The start of the run.
    pub epoch: Instant,
    pub shard: u64,
    pub class_names: Vec<String>,
    pub keep_text: bool,
    pub observer: Arc<dyn Observer>,
}

/// One thread's part.
pub struct Client {
    settings: Arc<Settings>,
    pub pool: Pool,
    /// The server has been seen to answer twice on one connection.
    keeps_alive: Cell<bool>,
    pub loop_lag: LoopLag,
}

pub struct Prompt {
    pub body: Bytes,
    pub api: Api,
    pub class: Option<usize>,
    /// These two are 0 where llmd did not choose them.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The longest that the reply may be.
    pub most_tokens: u64,
    pub prefix: Vec<Segment>,
}

pub struct Ticket {
    pub stage: usize,
    pub index: u64,
    pub prompt: Prompt,
    pub scheduled: Instant,
    /// When a cap on requests in flight let it go, if that was later. Lateness past this is the client's.
    pub released: Instant,
    /// The next turn of a conversation needs the output.
    pub keep_reply: bool,
}

pub struct Ending {
    pub outcome: Outcome,
    pub error: Option<String>,
    /// The output, escaped as JSON, if the ticket asked for it.
    pub reply: Option<String>,
    /// As the server counted.
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
}

/// Hands in its record when dropped, so a request that is cancelled leaves one too.
struct Exchange<'a> {
    client: &'a Client,
    record: Record,
    transcript: Transcript,
}

impl Ticket {
    /// For a request that is due now, and has no place in a schedule.
    pub fn aside(stage: usize, prompt: Prompt, keep_reply: bool) -> Self {
        let now = Instant::now();
        Self { stage, index: 0, prompt, scheduled: now, released: now, keep_reply }
    }
}

impl Deref for Client {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Client {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, pool: Pool::default(), keeps_alive: false.into(), loop_lag: LoopLag::default() }
    }

    /// It gives up at the first failure, which the requests will then record.
    pub async fn open_connections(&self, backends: &[Lease]) {
        let opening = stream::iter(backends).map(async |backend| {
            self.endpoint
                .connect(backend.address)
                .await
                .map(|connection| self.pool.keep_for_last(backend, connection))
        });
        if let Err(error) = opening.buffer_unordered(CONNECTING_AT_ONCE).try_collect::<()>().await {
            tracing::debug!("cannot open connections ahead of the stage: {error}");
        }
    }

    pub async fn send(&self, mut ticket: Ticket) -> Ending {
        let record = Record {
            class: ticket.prompt.class.map(|class| self.class_names[class].clone()),
            prefix: std::mem::take(&mut ticket.prompt.prefix),
            stage: ticket.stage,
            shard: self.shard,
            index: ticket.index,
            scheduled_us: micros(ticket.scheduled - self.epoch),
            lag_us: micros(ticket.released.elapsed()),
            asked_input_tokens: ticket.prompt.input_tokens,
            asked_output_tokens: ticket.prompt.output_tokens,
            ..Record::default()
        };
        self.observer.began(ticket.stage);
        let mut exchange = Exchange {
            client: self,
            record,
            transcript: Transcript::new(self.keep_text || ticket.keep_reply, ticket.prompt.most_tokens),
        };
        let last_output = Cell::new(None);
        let result = tokio::select! {
            biased;
            result = exchange.perform(ticket.prompt, &last_output) => result,
            failure = watch(self.limits, &last_output) => Err(failure),
        };
        exchange.record.outcome = result.as_ref().map_or_else(|failure| failure.outcome, |()| Outcome::Ok);
        exchange.record.error = result.err().map(|failure| failure.message);
        let Transcript { text, usage, generated, .. } = &exchange.transcript;
        Ending {
            outcome: exchange.record.outcome,
            error: exchange.record.error.clone(),
            reply: text.as_ref().filter(|_| ticket.keep_reply).cloned(),
            input_tokens: usage.prompt_tokens,
            output_tokens: generated.map(|count| count.tokens - count.hidden),
        }
    }
}

impl Exchange<'_> {
    async fn perform(&mut self, prompt: Prompt, last_output: &Cell<Option<Instant>>) -> Result<(), Failure> {
        let (mut backend, api) = (self.client.balancer.pick(), prompt.api);
        let (mut connection, sent, head) = self.open(&mut backend, prompt).await?;
        self.record.replica.clone_from(&backend.name);
        self.record.status = Some(head.status.as_u16());
        self.record.simulated = head.is_simulated;
        self.record.first_byte_us = Some(micros(connection.arrival().at - sent));
        if !head.status.is_success() {
            let said = timeout(ERROR_BODY_WITHIN, connection.read_up_to(ERROR_BODY_BYTES)).await;
            let said = said.inspect(|_| self.client.pool.keep(&backend, connection)).unwrap_or_default();
            return Err(Failure::new(Outcome::Http, self.client.endpoint.refusal(api, head.status, &said)));
        }
        if let Some(encoding) = head.encoding {
            return Err(Failure::new(
                Outcome::Malformed,
                format!("the reply is compressed, as {encoding:?}"),
            ));
        }
        loop {
            let mut fed = Ok(());
            let has_more = connection.read(|piece, arrival| {
                if fed.is_ok() {
                    fed = self.transcript.feed(piece, arrival.at - sent);
                }
            });
            let has_more = has_more.await;
            let arrival = connection.arrival();
            let lag = arrival.unread.max(self.client.loop_lag.lateness(arrival.at + arrival.unread));
            self.record.lag_us = self.record.lag_us.max(micros(lag));
            fed?;
            if self.transcript.done || !has_more.map_err(|error| Failure::caused_by(Outcome::Cut, &error))? {
                break;
            }
            if last_output.get().is_none() && self.transcript.timeline.last.is_some() {
                self.client.observer.heard_output(&self.record);
            }
            last_output.set(self.transcript.timeline.last_progress().map(|time| sent + time));
        }
        let verdict = self.transcript.close(connection.arrival().at - sent);
        if timeout(BODY_END_WITHIN, connection.read_up_to(ERROR_BODY_BYTES)).await.is_ok() {
            self.client.pool.keep(&backend, connection);
        }
        verdict
    }

    /// Sends the request: a second time only if a kept connection was closed before the server read it.
    async fn open(
        &mut self,
        backend: &mut Lease,
        prompt: Prompt,
    ) -> Result<(Connection, Instant, Head), Failure> {
        let endpoint = &self.client.endpoint;
        let mut kept = self.client.pool.take(backend).await;
        let mut first_sent = None;
        loop {
            let idle = kept.as_ref().map(|(_, idle)| *idle);
            let mut connection = match kept.take() {
                Some((connection, _)) => connection,
                None => self.connect(backend).await?,
            };
            let sent = *first_sent.get_or_insert_with(Instant::now);
            self.record.sent_us = Some(micros(sent - self.client.epoch));
            let scheduled = self.client.epoch + Duration::from_micros(self.record.scheduled_us);
            self.client.observer.sent(&self.record, scheduled, sent);
            match endpoint.complete(&mut connection, &prompt).await {
                Ok(head) => {
                    self.client.keeps_alive.update(|seen| seen || connection.is_used);
                    connection.is_used = true;
                    return Ok((connection, sent, head));
                }
                Err(NoHead::Malformed(failure)) => return Err(failure),
                Err(NoHead::Broken(error)) => {
                    // With an orderly close before it, a reset would show as an end of file or a broken pipe.
                    let is_aborted = error.kind() == io::ErrorKind::ConnectionReset;
                    // Some servers close after each reply without saying so, which resets a request just behind.
                    let was_spent = connection.is_used && !self.client.keeps_alive.get();
                    let may_be_stale = sent.elapsed() < STALE_WITHIN
                        && idle.is_some_and(|idle| idle >= SHORTEST_KEEP_ALIVE || was_spent || !is_aborted);
                    if !(may_be_stale && connection.wire.is_reset_within(STALE_WITHIN).await) {
                        return Err(Failure::caused_by(Outcome::Cut, &error));
                    }
                    self.record.retries += 1;
                }
            }
        }
    }

    /// A replica that takes no connection gives way to the next, as it does behind a Service once that knows.
    async fn connect(&mut self, backend: &mut Lease) -> Result<Connection, Failure> {
        let began = Instant::now();
        loop {
            let connection = self.client.endpoint.connect(backend.address).await;
            self.record.connect_us = Some(micros(began.elapsed()));
            match connection {
                Err(error) if backend.address.is_some() && error.kind() != io::ErrorKind::TimedOut => {
                    backend.rest();
                    *backend = self.client.balancer.pick();
                }
                other => {
                    return other.map_err(|error| {
                        backend.rest();
                        Failure::caused_by(Outcome::Connect, &error)
                    });
                }
            }
        }
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let Transcript { timeline, first_answer, usage, generated, text, .. } =
            std::mem::take(&mut self.transcript);
        let counted = generated.map(|count| count.tokens);
        let record = Record {
            ended_us: micros(self.client.epoch.elapsed()),
            ttft_us: timeline.first.map(micros),
            first_answer_us: first_answer.map(micros),
            e2e_us: timeline.last.map(micros),
            input_tokens: usage.prompt_tokens.map(u64::from),
            cached_tokens: usage.cached_tokens.map(u64::from),
            output_tokens: counted.unwrap_or(timeline.events()).into(),
            hidden_tokens: generated.map(|count| count.hidden.into()).filter(|hidden| *hidden > 0),
            output_tokens_from: Some(if counted.is_some() {
                TokenSource::Usage
            } else {
                TokenSource::Events
            }),
            gaps_us: timeline.gaps_us,
            ..std::mem::take(&mut self.record)
        };
        self.client.observer.ended(record, text.filter(|_| counted.is_none()));
    }
}

/// Ends when a limit is passed. It looks again each time it wakes, so a token resets no timer.
async fn watch(limits: Limits, last_output: &Cell<Option<Instant>>) -> Failure {
    let began = Instant::now();
    loop {
        let silence = match last_output.get() {
            None => (began, limits.first_token, Outcome::FirstTokenTimeout, "no first token in"),
            Some(last) => (last, limits.stall, Outcome::Stall, "no further token for"),
        };
        let total = (began, limits.total, Outcome::TotalTimeout, "not finished in");
        let (since, limit, outcome, what) = std::cmp::min_by_key(silence, total, |rule| rule.0 + rule.1);
        let now = Instant::now();
        if now >= since + limit {
            return Failure::new(outcome, format!("{what} {limit:?}"));
        }
        sleep_aside((since + limit).min(now + limits.stall)).await;
    }
}

/// A sleep in a task that each token wakes. Among many streams, the clock is quicker to read than a cold timer.
async fn sleep_aside(deadline: Instant) {
    let (mut timer, mut is_set) = (Box::pin(unconstrained(sleep_until(deadline))), false);
    poll_fn(move |context| match std::mem::replace(&mut is_set, true) && Instant::now() < deadline {
        true => Poll::Pending,
        false => timer.as_mut().poll(context),
    })
    .await;
}
