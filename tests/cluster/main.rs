//! End-to-end tests on a real API server and kubelet. `tests/run` starts them.

#[path = "../support/mod.rs"]
mod support;

mod bad_link;
mod connect;
mod copy;
mod exec;
mod http;
mod logs;
mod manifests;
mod namespace;
mod nightly;
mod objects;
mod shell_pod;
mod standalone;
mod teardown;
mod wait;
