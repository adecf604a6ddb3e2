//! One process's part of a load.

#[derive(Clone, Copy)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    pub fn owns(self, number: u64) -> bool {
        number % self.count == self.index
    }

    /// How many of the numbers below `total` it owns.
    pub fn share(self, total: u64) -> u64 {
        total / self.count + u64::from(self.index < total % self.count)
    }
}
