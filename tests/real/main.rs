//! llmd against real vLLM and Dynamo, whose own counters and histograms are the witness. `tests/run --real` starts these.

#[allow(dead_code)]
#[path = "../cluster/namespace.rs"]
mod namespace;
#[path = "../support/mod.rs"]
mod support;

mod dynamo;
mod hub;
mod server;
mod vllm;
