//! End-to-end tests that need no cluster.

#[path = "../support/mod.rs"]
mod support;
