//! Results folders.

pub mod benchmark_report;
pub mod compare;
pub mod folder;
pub mod history;
pub mod report;
pub mod statistics;
pub mod stored;
pub mod tool_json;
