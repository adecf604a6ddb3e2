//! Picks a replica for each request, whichever thread sends it.
//!
//! A Service picks a pod for each connection, by chance, and connections are kept. Through one, the same
//! load may use all of the replicas or half of them.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::endpoint::Endpoint;
use super::replicas::Replicas;
use crate::error::{Error, Kind, Result};
use crate::load::workload::shard::Shard;
use crate::summary::Replica;
use crate::sync::lock;

/// How long a replica that took no connection is left alone.
const REST: Duration = Duration::from_secs(1);

pub struct Balancer {
    replicas: Replicas,
    /// It takes the requests while there is no other backend.
    url: Arc<Backend>,
    shard: Shard,
    rota: Mutex<Rota>,
}

#[derive(Default)]
struct Rota {
    /// The list that `backends` was made from.
    listed: Option<Arc<[Replica]>>,
    /// Each with how many of this shard's streams are meant for it.
    backends: Vec<(Arc<Backend>, i64)>,
    turn: usize,
    /// Of a concurrent stage, over all shards.
    streams: Option<u64>,
}

#[derive(Default)]
pub struct Backend {
    /// The URL's own backend has neither.
    pub name: Option<String>,
    pub address: Option<SocketAddr>,
    in_flight: AtomicI64,
    resting_until: Mutex<Option<Instant>>,
}

/// One request's use of a backend.
pub struct Lease(Arc<Backend>);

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
            url: Arc::default(),
            rota: Mutex::new(Rota { turn: shard.index as usize, ..Rota::default() }),
            shard,
        })
    }

    pub fn spreads(&self) -> bool {
        !self.replicas.now().is_empty()
    }

    /// `streams` is the concurrency of what comes next, if it has one.
    pub fn reset(&self, streams: Option<u64>) {
        let mut rota = lock(&self.rota);
        *rota = Rota { streams, turn: rota.turn, ..Rota::default() };
    }

    /// Arrivals go round in turn, and streams to where there are fewest.
    pub fn pick(&self) -> Lease {
        let mut rota = lock(&self.rota);
        rota.refresh(self.replicas.now(), self.shard);
        let Rota { backends, turn, streams, .. } = &mut *rota;
        let in_turn = (*turn..*turn + backends.len()).map(|place| (place, &backends[place % backends.len()]));
        let mut awake =
            in_turn.filter(|(_, (own, _))| lock(&own.resting_until).is_none_or(|end| Instant::now() >= end));
        let picked = match streams {
            Some(_) => awake.min_by_key(|(_, (backend, quota))| backend.in_flight.load(Relaxed) - quota),
            None => awake.next(),
        };
        let (place, backend) = picked.map_or((*turn, &self.url), |(place, (backend, _))| (place, backend));
        *turn = place + 1;
        backend.in_flight.fetch_add(1, Relaxed);
        Lease(backend.clone())
    }
}

impl Rota {
    fn refresh(&mut self, listed: Arc<[Replica]>, shard: Shard) {
        if self.listed.replace(listed.clone()).is_some_and(|known| Arc::ptr_eq(&known, &listed)) {
            return;
        }
        let known = std::mem::take(&mut self.backends);
        let backend = |Replica { name, address, .. }: &Replica| {
            let kept = known
                .iter()
                .map(|(own, _)| own)
                .find(|own| own.address == *address && own.name.as_ref() == Some(name));
            let new =
                || Arc::new(Backend { name: Some(name.clone()), address: *address, ..Backend::default() });
            (kept.cloned().unwrap_or_else(new), 0)
        };
        self.backends = listed.iter().filter(|replica| replica.address.is_some()).map(backend).collect();
        // Shards do not see each other's streams. Where those divide evenly, each has its own places.
        let count = self.backends.len() as u64;
        let dealt = self.streams.filter(|streams| count > 0 && streams % count == 0).unwrap_or(0);
        for stream in (0..dealt).filter(|stream| shard.owns(*stream)) {
            self.backends[(stream % count) as usize].1 += 1;
        }
    }
}

impl Backend {
    /// For a replica that took no connection, as when its pod has gone.
    pub fn rest(&self) {
        *lock(&self.resting_until) = Some(Instant::now() + REST);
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
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
