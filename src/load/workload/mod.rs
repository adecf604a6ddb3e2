//! An inference-perf profile, found, checked and typed.

pub mod canaries;
pub mod classes;
pub mod curve;
pub mod data;
pub mod fields;
pub mod lengths;
pub mod parse;
pub mod priority_mix;
pub mod profile;
pub mod session_files;
pub mod shard;
pub mod stages;
pub mod trace_file;
