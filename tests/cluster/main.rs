//! End-to-end tests on a real API server and kubelet. `tests/run` starts them.

#[path = "../support/mod.rs"]
mod support;

mod bad_link;
mod copy;
mod exec;
mod http;
mod logs;
mod namespace;
mod nightly;
mod shell_pod;
mod standalone;
mod connect;
mod manifests;
mod objects;
mod teardown;
mod wait;
