//! Runs a plan: its stages, their schedule, its shards, and the readings of the servers.

pub mod canaries;
pub mod driver;
pub mod early_stop;
pub mod lanes;
pub mod materials;
pub mod plan;
pub mod process;
pub mod progress;
pub mod recorder;
pub mod schedule;
pub mod scraper;
pub mod sessions;
pub mod shard_barrier;
pub mod template_probe;
