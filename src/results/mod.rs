//! Results folders.

pub mod benchmark_report;
pub mod compare;
pub mod folder;
pub mod report;
pub mod stored;
pub mod tool_json;
