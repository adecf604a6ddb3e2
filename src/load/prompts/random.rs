//! Random numbers that any shard can draw again.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

#[derive(Clone, Copy)]
pub enum Purpose {
    Arrivals,
    Order,
    Persona,
    Prefix,
    Probe,
    Prompt,
    Question,
    Block,
    Canary,
    Class,
}

/// An independent stream of random numbers for each distinct set of arguments.
pub fn generator(seed: u64, purpose: Purpose, major: u64, minor: u64) -> SmallRng {
    let stir = |key: u64, part: u64| SmallRng::seed_from_u64(key).random::<u64>() ^ part;
    SmallRng::seed_from_u64([purpose as u64, major, minor].into_iter().fold(seed, stir))
}
