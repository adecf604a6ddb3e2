//! Measures how late the sending thread gets round to its work.
//!
//! Receive timestamps cannot show this: events that pile up unread all take the newest one's time.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const PERIOD: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct LoopLag {
    due: Cell<Option<Instant>>,
    last_lateness: Cell<Duration>,
}

impl LoopLag {
    /// Runs for ever, as a task that queues with the requests.
    pub async fn measure(&self) {
        loop {
            let due = Instant::now() + PERIOD;
            self.due.set(Some(due));
            sleep_until(due).await;
            self.last_lateness.set(due.elapsed());
        }
    }

    /// Of the last tick, or of the one that is overdue.
    pub fn lateness(&self, now: Instant) -> Duration {
        self.last_lateness.get().max(self.due.get().map(|due| now - due).unwrap_or_default())
    }
}
