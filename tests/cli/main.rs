//! End-to-end tests that need no cluster.

mod spec;
#[path = "../support/mod.rs"]
mod support;

mod nightly;
mod scripts;
mod spec_plan;
