//! Keeps shards in step: each stage begins when all have ended the one before.
//!
//! Shard 0 listens and the others connect. One that is lost or walled off is simply not waited for.

use std::net::SocketAddr;
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::load::workload::shard::Shard;

/// From the agreed start.
const JOIN_WITHIN: Duration = Duration::from_secs(10);
/// A node that dies closes no connection.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub struct ShardBarrier {
    leads: bool,
    others: usize,
    peers: Vec<TcpStream>,
}

impl ShardBarrier {
    /// The seed tells this run's shards from any other caller.
    pub async fn join(leader: Option<SocketAddr>, shard: Shard, seed: u64, start: Instant) -> Self {
        let mut joined =
            Self { leads: shard.index == 0, others: shard.count as usize - 1, peers: Vec::new() };
        let Some(leader) = leader else { return joined };
        let wanted = if joined.leads { joined.others } else { 1 };
        let gathering = async {
            let listener = if joined.leads { Some(TcpListener::bind(leader).await.ok()?) } else { None };
            while joined.peers.len() < wanted {
                match introduce(listener.as_ref(), leader, seed).await {
                    Some(peer) => joined.peers.push(peer),
                    None => sleep(Duration::from_millis(50)).await,
                }
            }
            Some(())
        };
        if timeout_at(start + JOIN_WITHIN, gathering).await != Ok(Some(())) {
            tracing::warn!("the load pods cannot all reach {leader}, so their stages may drift apart");
        }
        joined
    }

    /// Shard 0 gets the sum of what each shard says, if all of them came.
    pub async fn meet(&mut self, count: u64) -> Option<u64> {
        if !self.leads {
            self.tell(count).await;
        }
        let said = timeout(LONGEST_WAIT, join_all(self.peers.iter_mut().map(|peer| peer.read_u64()))).await;
        if self.leads {
            self.tell(0).await;
        }
        let others = said.ok()?.into_iter().map(Result::ok).sum::<Option<u64>>()?;
        (self.leads && self.peers.len() == self.others).then_some(count + others)
    }

    async fn tell(&mut self, count: u64) {
        join_all(self.peers.iter_mut().map(|peer| peer.write_u64(count))).await;
    }
}

async fn introduce(listener: Option<&TcpListener>, leader: SocketAddr, seed: u64) -> Option<TcpStream> {
    let mut peer = match listener {
        Some(listener) => listener.accept().await.ok()?.0,
        None => TcpStream::connect(leader).await.ok()?,
    };
    peer.set_nodelay(true).ok()?;
    if listener.is_none() {
        return peer.write_u64(seed).await.ok().map(|()| peer);
    }
    let said = timeout(Duration::from_secs(1), peer.read_u64()).await.ok()?.ok()?;
    (said == seed).then_some(peer)
}
