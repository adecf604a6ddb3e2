//! Trying a transfer again after its connection was lost. `Cluster::retry` covers only the opening.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Error, Kind, Result};
use crate::net::Backoff;
use crate::progress;

const MOST_ATTEMPTS: u32 = 8;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));
const RETRY_FOR: Duration = Duration::from_secs(120);

/// Counts failures in a row. Whoever makes progress starts a new count.
#[derive(Default)]
pub struct Attempts {
    failures: u32,
    /// Since the first failure.
    trying: Option<(Instant, Backoff)>,
}

impl Attempts {
    pub async fn run<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut attempts = Self::default();
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => attempts.pause_after(error).await?,
            }
        }
    }

    /// Gives the error back unless another attempt is worth making.
    pub async fn pause_after(&mut self, error: Error) -> Result<()> {
        if error.kind != Kind::Unreachable {
            return Err(error);
        }
        self.failures += 1;
        let (since, backoff) = self.trying.get_or_insert_with(|| (Instant::now(), BACKOFF));
        if self.failures == MOST_ATTEMPTS || (self.failures > 2 && since.elapsed() > RETRY_FOR) {
            return Err(error
                .during(format_args!("gave up after {} attempts", self.failures))
                .hint("check the connection to the cluster, and try again"));
        }
        progress::status(format_args!("trying again: {error}"));
        sleep(backoff.pause()).await;
        Ok(())
    }
}
