//! Pauses that grow between tries of the same thing.

use std::time::Duration;

pub struct Backoff {
    next: Duration,
    longest: Duration,
    growth: f64,
}

impl Backoff {
    /// Each pause is twice the last.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest, growth: 2.0 }
    }

    pub const fn growing_by(self, growth: f64) -> Self {
        Self { growth, ..self }
    }

    /// For a server that has said how long to stay away.
    pub fn at_least(&mut self, pause: Duration) {
        self.next = self.next.max(pause).min(self.longest);
    }

    /// Up to a quarter longer by chance, so that clients which failed together do not return together.
    pub fn pause(&mut self) -> Duration {
        let grown = self.next.mul_f64(self.growth).min(self.longest);
        std::mem::replace(&mut self.next, grown).mul_f64(rand::random_range(1.0..1.25))
    }
}
