//! Picks a replica for each request, and keeps the connections to it.
//!
//! A Service picks a pod for each connection, by chance, and connections are kept. Through one, the same
//! load may use all of the replicas or half of them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::replicas::Replicas;
use crate::error::{Error, Kind, Result};
use crate::load::workload::shard::Shard;
use crate::summary::Replica;

/// How long a replica that took no connection is left alone.
const REST: Duration = Duration::from_secs(1);

pub struct Balancer {
    replicas: Replicas,
    /// The list that `backends` was made from.
    listed: RefCell<Option<Rc<[Replica]>>>,
    backends: RefCell<Vec<Rc<Backend>>>,
    /// It takes the requests while there is no other backend.
    url: Rc<Backend>,
    shard: Shard,
    turn: Cell<usize>,
    /// Of a concurrent stage, over all shards.
    streams: Cell<Option<u64>>,
}

#[derive(Default)]
pub struct Backend {
    /// The URL's own backend has neither.
    pub name: Option<String>,
    pub address: Option<SocketAddr>,
    /// Each with when it was last in use. The last is taken first.
    idle: RefCell<VecDeque<(Connection, Instant)>>,
    /// How many of this shard's streams are meant for it, and how many it has.
    quota: Cell<i64>,
    in_flight: Cell<i64>,
    resting_until: Cell<Option<Instant>>,
}

/// One request's use of a backend.
pub struct Lease(Rc<Backend>);

impl Balancer {
    /// If no replica can be reached but through the URL, as in some meshes, the load goes there.
    pub async fn new(endpoint: &Endpoint, replicas: Replicas, shard: Shard) -> Result<Self> {
        let listed = replicas.now();
        let tries = listed.iter().filter(|replica| replica.address.is_some()).map(async |replica| {
            endpoint
                .connect(replica.address)
                .await
                .map(drop)
                .map_err(|error| format!("{}: {error}", replica.name))
        });
        let tried = join_all(tries).await;
        let is_direct = tried.iter().any(Result::is_ok);
        if let Some(fault) = tried.into_iter().find_map(Result::err).filter(|_| is_direct) {
            return Err(Error::new(Kind::Unreachable, format!("cannot reach the replica {fault}"))
                .hint("the others can be reached, so the figures would be those of a part of the stack"));
        }
        Ok(Self {
            replicas: if is_direct { replicas } else { Replicas::default() },
            listed: RefCell::default(),
            backends: RefCell::default(),
            url: Rc::default(),
            turn: (shard.index as usize).into(),
            streams: Cell::default(),
            shard,
        })
    }

    pub fn spreads(&self) -> bool {
        !self.replicas.now().is_empty()
    }

    /// Closes the kept connections. `streams` is the concurrency of what comes next, if it has one.
    pub fn reset(&self, streams: Option<u64>) {
        self.streams.set(streams);
        self.listed.take();
        self.backends.take();
        self.url.idle.take();
    }

    /// Arrivals go round in turn, and streams to where there are fewest.
    pub fn pick(&self) -> Lease {
        self.refresh();
        let (backends, turn) = (self.backends.borrow(), self.turn.get());
        let in_turn = (turn..turn + backends.len()).map(|place| (place, &backends[place % backends.len()]));
        let mut awake =
            in_turn.filter(|(_, own)| own.resting_until.get().is_none_or(|end| Instant::now() >= end));
        let picked = match self.streams.get() {
            Some(_) => awake.min_by_key(|(_, backend)| backend.in_flight.get() - backend.quota.get()),
            None => awake.next(),
        };
        let (place, backend) = picked.unwrap_or((turn, &self.url));
        self.turn.set(place + 1);
        backend.in_flight.update(|count| count + 1);
        Lease(backend.clone())
    }

    fn refresh(&self) {
        let listed = self.replicas.now();
        if self.listed.replace(Some(listed.clone())).is_some_and(|known| Rc::ptr_eq(&known, &listed)) {
            return;
        }
        let known = self.backends.take();
        let backend = |Replica { name, address, .. }: &Replica| {
            let kept =
                known.iter().find(|own| own.address == *address && own.name.as_ref() == Some(name)).cloned();
            kept.unwrap_or_else(|| {
                Rc::new(Backend { name: Some(name.clone()), address: *address, ..Backend::default() })
            })
        };
        let backends: Vec<_> =
            listed.iter().filter(|replica| replica.address.is_some()).map(backend).collect();
        backends.iter().for_each(|backend| backend.quota.set(0));
        // Shards do not see each other's streams. Where those divide evenly, each has its own places.
        let count = backends.len() as u64;
        let dealt = self.streams.get().filter(|streams| count > 0 && streams % count == 0).unwrap_or(0);
        for stream in (0..dealt).filter(|stream| self.shard.owns(*stream)) {
            backends[(stream % count) as usize].quota.update(|quota| quota + 1);
        }
        self.backends.replace(backends);
    }
}

impl Backend {
    pub fn keep(&self, connection: Connection) {
        self.idle.borrow_mut().push_back((connection, Instant::now()));
    }

    /// For one that was opened ahead. A server with a thread for each connection attends to the oldest first.
    pub fn keep_for_last(&self, connection: Connection) {
        self.idle.borrow_mut().push_front((connection, Instant::now()));
    }

    /// With how long it has been idle.
    pub async fn take_idle(&self) -> Option<(Connection, Duration)> {
        loop {
            let (mut connection, since) = self.idle.borrow_mut().pop_back()?;
            if connection.is_idle().await {
                return Some((connection, since.elapsed()));
            }
        }
    }

    /// For a replica that took no connection, as when its pod has gone.
    pub fn rest(&self) {
        self.resting_until.set(Some(Instant::now() + REST));
    }
}

impl Deref for Lease {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.in_flight.update(|count| count - 1);
    }
}
