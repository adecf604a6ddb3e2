//! End-to-end tests on a real API server and kubelet. `tests/run` starts them.

#[path = "../support/mod.rs"]
mod support;

mod as_kubectl;
mod audit;
mod bad_link;
mod capacity;
mod connect;
mod copy;
mod doomed;
mod dynamo;
mod dynamo_crds;
mod dynamo_operator;
mod endpoints;
mod examples;
mod exec;
mod frontend;
mod gateways;
mod harnesses;
mod helm;
mod http;
mod kubeconfigs;
mod lifecycle;
mod load;
mod logs;
mod manifests;
mod mishap;
mod modelservice;
mod namespace;
mod nightly;
mod objects;
mod ome;
mod ome_operator;
mod reference;
mod repl;
mod scenarios;
mod shell_pod;
mod simulated;
mod soak;
mod standalone;
mod teardown;
mod tenant;
mod volumes;
mod wait;
