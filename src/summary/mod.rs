//! What a load leaves, whoever sent it: records, figures, SLOs and the verdict.
//! `docs/reference/verdict.md` has the rules.
//!
//! A [`Summary`] of llmd's own load is computed from its records alone, so one process and the merged shards of a
//! Job go through the same `tally`. Another tool's is built from what its harness has `reported`.

mod answers;
mod assemble;
mod audit;
mod breakdown;
mod cache_account;
mod cache_model;
mod client_lag;
mod contradictions;
mod counters;
mod energy;
mod events;
mod figure;
mod gauges;
mod merge;
mod model;
mod observing;
mod prometheus;
mod record;
mod replica;
mod reported;
mod samples;
mod scaling;
mod setup;
mod shares;
mod slo;
mod stage;
mod table;
mod tally;
mod token_counts;
mod trend;
mod verdict;

pub use answers::{Canaries, WrongAnswer};
pub use assemble::Origin;
pub use audit::has_settled;
pub use breakdown::{Grid, course, remarks};
pub use cache_model::Segment;
pub use counters::{Counters, Pages};
pub use energy::{Dcgm, millijoules};
pub use events::Event;
pub use figure::{Figure, STATISTICS, in_words};
pub use gauges::{Gauges, READINGS_FILE, Reading};
pub use merge::merge;
pub use model::{Flag, Load, Requests, StageSummary, Summary};
pub use observing::Observing;
pub use prometheus::{Metric, MetricNames, Page, check_selector, metric_sum, parse_page};
pub use record::{
    FORMAT, Failure, Outcome, RECORDS_FILE, Record, TokenSource, create_records, excerpt, json_line,
    json_lines, micros, read_json, write_json,
};
pub use replica::Replica;
pub use reported::{Circumstances, summarise};
pub use samples::{Statistics, rounded};
pub use scaling::Fleet;
pub use setup::{Class, SETUP_FILE, Setup};
pub use slo::{Slo, SloResult, Wait};
pub use stage::{Api, Rate, Sessions, Stage};
pub use table::{audit_line, table, verdict_line};
pub use tally::StageTally;
pub use verdict::{Finding, Restart};
