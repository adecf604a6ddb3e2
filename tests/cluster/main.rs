//! End-to-end tests on a real API server and kubelet. `tests/run` starts them.

#[path = "../support/mod.rs"]
mod support;

mod namespace;
