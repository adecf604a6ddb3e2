//! The load generator. `docs/reference/measurements.md` defines what it measures.
//!
//! A profile is checked into a `workload`, which with a target and a seed makes a [`Plan`]. `run` sends that with
//! the `client`, and its `prompts`. Each of the four imports only from those that are declared after it.

mod run;

mod prompts;

mod client;

mod workload;

pub use client::address::{Address, is_same_model};
pub use client::replicas::REPLICAS_FILE;
pub use prompts::own_requests::count as count_requests;
pub use prompts::trace::weka::is_at as holds_sessions;
pub use run::plan::{DEFAULT_ERROR_BUDGET, Options, Plan, error_budget, sending_time};
pub use run::process::{Placement, run};
pub use workload::profile;
