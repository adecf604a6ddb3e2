//! llmd against real vLLM and Dynamo, whose own counters and histograms are the witness. `tests/run --real` starts these.

#[path = "../cli/commands.rs"]
mod commands;
#[allow(dead_code)]
#[path = "../cluster/namespace.rs"]
mod namespace;
#[path = "../support/mod.rs"]
mod support;

mod dynamo;
mod hub;
mod modelservice;
mod multinode;
mod ome;
mod parsers;
mod peers;
mod router;
mod server;
mod traffic;
mod vllm;
