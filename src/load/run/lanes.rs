//! Spreads the sending and reading of requests over threads.
//!
//! One thread decides what is sent and when, so the requests are the same however many there are. It also does a
//! share of the sending, and all of it until it gets busy.
//!
//! Threads are added once it is busy 70% of the time, or a stage opens over 1,024 streams.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::future::{join, join_all};
use nix::time::ClockId;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;

use crate::error::{Context, Kind, Result};
use crate::load::client::balancer::Lease;
use crate::load::client::exchange::{Client, Ending, Settings, Ticket};
use crate::net::read_batching;

pub const MAX_THREADS: usize = 256;
/// Streams that begin together give no time to see how busy they will keep a thread.
const STREAMS_PER_THREAD: u64 = 1024;
/// A thread that works for more than this share of a period gets another beside it.
const BUSY: f64 = 0.7;
const PERIOD: Duration = Duration::from_millis(200);

pub struct Lanes {
    pub settings: Arc<Settings>,
    own: Rc<Client>,
    own_in_flight: Cell<u64>,
    others: RefCell<Vec<Rc<Lane>>>,
    most: usize,
    /// When this thread's CPU time was last read, and what it was.
    worked: Cell<(Instant, Duration)>,
}

struct Lane {
    /// The thread ends when this is taken away.
    orders: Option<mpsc::UnboundedSender<Order>>,
    thread: Option<JoinHandle<()>>,
    in_flight: Cell<u64>,
}

enum Order {
    Send(Ticket, oneshot::Sender<Ending>),
    /// Closes the idle connections, and opens these.
    Reconnect(Vec<Lease>, oneshot::Sender<()>),
}

pub fn runtime() -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .on_thread_park(read_batching::pause_if_busy)
        .enable_all()
        .build();
    runtime.context(Kind::Failed, "cannot start the load generator")
}

impl Lanes {
    /// With no number of `threads`, it takes as many as it needs of the cores that the process may use.
    pub fn new(settings: Settings, threads: Option<usize>) -> Self {
        let settings = Arc::new(settings);
        let lanes = Self {
            own: start_client(settings.clone()),
            settings,
            own_in_flight: Cell::default(),
            others: RefCell::default(),
            most: threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)),
            worked: (Instant::now(), cpu_time()).into(),
        };
        lanes.grow_to(threads.unwrap_or(1));
        lanes
    }

    pub fn count(&self) -> usize {
        1 + self.others.borrow().len()
    }

    /// Closes the idle connections and opens so many, before the clock starts.
    pub async fn reconnect(&self, connections: u64) {
        self.grow_to(connections.div_ceil(STREAMS_PER_THREAD) as usize);
        // They are all held at once, so that they are picked as the stage's requests will be.
        let mut parts: Vec<Vec<Lease>> = (0..self.count()).map(|_| Vec::new()).collect();
        (0..parts.len())
            .cycle()
            .take(connections as usize)
            .for_each(|lane| parts[lane].push(self.settings.balancer.pick()));
        let (others, own) = (self.others.borrow().clone(), parts.remove(0));
        let orders =
            others.iter().zip(parts).map(|(lane, part)| lane.order(|done| Order::Reconnect(part, done)));
        self.own.pool.close();
        join(self.own.open_connections(&own), join_all(orders)).await;
    }

    pub async fn send(&self, ticket: Ticket) -> Ending {
        self.grow_if_busy();
        let idlest = self.others.borrow().iter().min_by_key(|lane| lane.in_flight.get()).cloned();
        let lane = idlest.filter(|lane| lane.in_flight.get() < self.own_in_flight.get());
        let in_flight = lane.as_ref().map_or(&self.own_in_flight, |lane| &lane.in_flight);
        in_flight.update(|count| count + 1);
        let ending = match &lane {
            Some(lane) => lane.order(|ended| Order::Send(ticket, ended)).await,
            None => self.own.send(ticket).await,
        };
        in_flight.update(|count| count - 1);
        ending
    }

    fn grow_if_busy(&self) {
        let (since, before) = self.worked.get();
        if self.count() < self.most && since.elapsed() >= PERIOD {
            self.worked.set((Instant::now(), cpu_time()));
            let is_busy = (self.worked.get().1 - before).div_duration_f64(since.elapsed()) > BUSY;
            self.grow_to(self.count() + usize::from(is_busy));
        }
    }

    /// Where the system gives no more threads, the load goes on with those that it has.
    fn grow_to(&self, threads: usize) {
        for _ in self.count()..threads.min(self.most) {
            let started = Lane::start(self.settings.clone()).inspect_err(|error| tracing::warn!("{error}"));
            self.others.borrow_mut().extend(started.map(Rc::new));
        }
    }
}

impl Lane {
    fn start(settings: Arc<Settings>) -> Result<Self> {
        let (runtime, (orders, received)) = (runtime()?, mpsc::unbounded_channel());
        let thread = thread::Builder::new()
            .name("load".into())
            .spawn(move || LocalSet::new().block_on(&runtime, obey(settings, received)));
        Ok(Self {
            orders: Some(orders),
            thread: Some(thread.context(Kind::Failed, "cannot start a thread")?),
            in_flight: Cell::default(),
        })
    }

    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> T {
        let (reply, replied) = oneshot::channel();
        if let Some(orders) = &self.orders {
            _ = orders.send(order(reply));
        }
        replied.await.expect("a thread of the load generator crashed")
    }
}

impl Drop for Lane {
    /// Its requests in flight are cancelled, and each has left its record by the time that this returns.
    fn drop(&mut self) {
        self.orders.take();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn obey(settings: Arc<Settings>, mut orders: mpsc::UnboundedReceiver<Order>) {
    let client = start_client(settings);
    while let Some(order) = orders.recv().await {
        match order {
            Order::Send(ticket, ended) => {
                let client = client.clone();
                spawn_local(async move { ended.send(client.send(ticket).await).ok() });
            }
            Order::Reconnect(backends, done) => {
                client.pool.close();
                client.open_connections(&backends).await;
                drop(backends);
                done.send(()).ok();
            }
        }
    }
}

fn start_client(settings: Arc<Settings>) -> Rc<Client> {
    let client = Rc::new(Client::new(settings));
    let measuring = client.clone();
    spawn_local(async move { measuring.loop_lag.measure().await });
    client
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}
