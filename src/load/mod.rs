//! The load generator. `docs/load.md` defines what it measures.
//!
//! A profile is checked into a `workload`, which with a target and a seed makes a [`Plan`]. The
//! `driver` sends it, and each `exchange` ends in a `record`. A [`Summary`] is computed from records
//! alone, so one process and the merged shards of a Job go through the same `tally`.

mod address;
mod audit;
mod balancer;
mod body;
mod chunk;
mod client_lag;
mod connection;
mod contradictions;
mod conversation;
mod counters;
mod data;
mod driver;
mod endpoint;
mod events;
mod exchange;
mod fields;
mod gauges;
mod lengths;
mod merge;
mod mould;
mod nap;
mod observing;
mod outlook;
mod plan;
mod probe;
pub mod profile;
mod prometheus;
mod prompts;
mod pulse;
mod record;
mod recorder;
mod relay;
mod rendezvous;
mod replicas;
mod run;
mod samples;
mod schedule;
mod scraper;
mod shares;
mod slo;
pub mod socket;
mod summary;
mod table;
mod tally;
mod timeline;
mod token_counts;
mod tokenizer;
mod trend;
mod usage;
mod verdict;
mod vocabulary;
mod workload;

pub use address::{Address, is_same_model};
pub use counters::{Counters, Pages};
pub use gauges::{READINGS_FILE, Reading};
pub use merge::merge;
pub use observing::Observing;
pub use plan::{DEFAULT_ERROR_BUDGET, Options, Plan, error_budget, sending_time};
pub use prometheus::{Metric, metric_sum, parse_page};
pub use record::{Outcome, RECORDS_FILE, Record, excerpt, json_lines, read_json};
pub use replicas::REPLICAS_FILE;
pub use run::{Placement, run};
pub use samples::{Statistics, rounded};
pub use slo::Slo;
pub use summary::{Load, Origin, Requests, StageSummary, Summary};
pub use table::{audit_line, table, verdict_line};
pub use verdict::{Finding, Flag, Restart};
pub use workload::Api;
