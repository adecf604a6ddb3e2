//! An inference-perf profile, found, checked and typed.

pub mod data;
pub mod fields;
pub mod lengths;
pub mod parse;
pub mod profile;
pub mod shard;
pub mod trace_file;
