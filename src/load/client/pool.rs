//! One thread's idle connections.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use super::balancer::Backend;
use super::connection::Connection;

/// Each with when it was last in use. The last is taken first.
type Idle = VecDeque<(Connection, Instant)>;

#[derive(Default)]
pub struct Pool(RefCell<BTreeMap<Option<SocketAddr>, Idle>>);

impl Pool {
    pub fn keep(&self, backend: &Backend, connection: Connection) {
        self.0.borrow_mut().entry(backend.address).or_default().push_back((connection, Instant::now()));
    }

    /// For one that was opened ahead. A server with a thread for each connection attends to the oldest first.
    pub fn keep_for_last(&self, backend: &Backend, connection: Connection) {
        self.0.borrow_mut().entry(backend.address).or_default().push_front((connection, Instant::now()));
    }

    /// With how long it has been idle.
    pub async fn take(&self, backend: &Backend) -> Option<(Connection, Duration)> {
        loop {
            let (mut connection, since) = self.0.borrow_mut().get_mut(&backend.address)?.pop_back()?;
            if connection.is_idle().await {
                return Some((connection, since.elapsed()));
            }
        }
    }

    pub fn close(&self) {
        self.0.take();
    }
}
