//! The servers behind a load's URL, which may change while it runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::sleep;

use crate::summary::Replica;
use crate::sync::lock;

/// Whoever watches the pods puts a new list in this file, beside a packed plan.
pub const REPLICAS_FILE: &str = "replicas.json";
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Replicas(Arc<Mutex<Arc<[Replica]>>>);

impl Replicas {
    pub fn new(first: &[Replica]) -> Self {
        Self(Arc::new(Mutex::new(first.into())))
    }

    pub fn now(&self) -> Arc<[Replica]> {
        lock(&self.0).clone()
    }

    /// Runs for ever. Until the file is there, the first list stands.
    pub async fn follow(self, file: PathBuf) {
        loop {
            sleep(LOOK_EVERY).await;
            let listed =
                std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Vec<_>>(&bytes).ok());
            if let Some(listed) = listed.filter(|listed| **listed != *self.now()) {
                *lock(&self.0) = listed.into();
            }
        }
    }
}
