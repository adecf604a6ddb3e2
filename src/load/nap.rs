//! Lets events gather for a moment when they come thick and fast: waking costs more than reading does.
//!
//! The kernel stamps what arrives meanwhile, so no token's time changes.

use std::cell::RefCell;
use std::time::{Duration, Instant};

/// A busy thread wakes this often, which is also the grain of tokio's timers.
const PERIOD: Duration = Duration::from_millis(1);
const WINDOW: Duration = Duration::from_millis(10);
/// In one window: 10,000 a second.
const BUSY_READS: u32 = 100;

thread_local! {
    static PACE: RefCell<Pace> = RefCell::new(Pace::new(Instant::now()));
}

struct Pace {
    window_began: Instant,
    reads: u32,
    busy: bool,
    woke: Instant,
}

/// Only reads that the kernel stamped count, so without stamps there is no napping.
pub fn count_read() {
    PACE.with_borrow_mut(|pace| pace.reads = pace.reads.saturating_add(1));
}

/// For a runtime to call when it has run out of work.
pub fn if_busy() {
    std::thread::sleep(PACE.with_borrow_mut(|pace| pace.nap(Instant::now())));
}

impl Pace {
    fn new(now: Instant) -> Self {
        Self { window_began: now, reads: 0, busy: false, woke: now }
    }

    fn nap(&mut self, now: Instant) -> Duration {
        let window = now - self.window_began;
        if window >= WINDOW {
            self.busy = WINDOW * self.reads >= window * BUSY_READS;
            (self.window_began, self.reads) = (now, 0);
        }
        let nap = if self.busy { PERIOD.saturating_sub(now - self.woke) } else { Duration::ZERO };
        self.woke = now + nap;
        nap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_thread_naps_and_only_for_the_rest_of_the_period() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        let mut nap_us = |reads, at_us| {
            pace.reads += reads;
            pace.nap(start + Duration::from_micros(at_us)).as_micros()
        };
        assert_eq!([nap_us(99, 10_000), nap_us(0, 10_300)], [0, 0]);
        assert_eq!([nap_us(100, 20_000), nap_us(0, 20_300), nap_us(0, 22_500)], [0, 700, 0]);
        assert_eq!([nap_us(500, 1_000_000), nap_us(0, 1_000_300)], [0, 0]);
    }
}
