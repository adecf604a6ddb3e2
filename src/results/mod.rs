//! Results folders.

pub mod benchmark_report;
pub mod compare;
pub mod folder;
pub mod foreign;
pub mod report;
pub mod stored;
