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
    static READ_RATE: RefCell<ReadRate> = RefCell::new(ReadRate::new(Instant::now()));
}

struct ReadRate {
    window_began: Instant,
    reads: u32,
    busy: bool,
    woke: Instant,
}

/// Only reads that the kernel stamped count, so without stamps there is no pausing.
pub fn count_read() {
    READ_RATE.with_borrow_mut(|rate| rate.reads = rate.reads.saturating_add(1));
}

/// For a runtime to call when it has run out of work.
pub fn pause_if_busy() {
    std::thread::sleep(READ_RATE.with_borrow_mut(|rate| rate.pause(Instant::now())));
}

impl ReadRate {
    fn new(now: Instant) -> Self {
        Self { window_began: now, reads: 0, busy: false, woke: now }
    }

    fn pause(&mut self, now: Instant) -> Duration {
        let window = now - self.window_began;
        if window >= WINDOW {
            self.busy = WINDOW * self.reads >= window * BUSY_READS;
            (self.window_began, self.reads) = (now, 0);
        }
        let pause = if self.busy { PERIOD.saturating_sub(now - self.woke) } else { Duration::ZERO };
        self.woke = now + pause;
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_thread_naps_and_only_for_the_rest_of_the_period() {
        let start = Instant::now();
        let mut rate = ReadRate::new(start);
        let mut nap_us = |reads, at_us| {
            rate.reads += reads;
            rate.pause(start + Duration::from_micros(at_us)).as_micros()
        };
        assert_eq!([nap_us(99, 10_000), nap_us(0, 10_300)], [0, 0]);
        assert_eq!([nap_us(100, 20_000), nap_us(0, 20_300), nap_us(0, 22_500)], [0, 700, 0]);
        assert_eq!([nap_us(500, 1_000_000), nap_us(0, 1_000_300)], [0, 0]);
    }
}
