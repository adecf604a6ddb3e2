//! End-to-end tests that need no cluster.

mod audit;
mod capacity;
mod capacity_measured;
mod check;
mod compare;
mod compare_setups;
mod crashes;
mod customise;
mod experiment;
mod foreign;
mod genai_bench;
mod hub;
mod load;
mod load_faults;
mod load_odd;
mod load_output;
mod load_scripts;
mod load_servers;
mod load_sim;
mod load_workloads;
mod spec;
#[path = "../support/mod.rs"]
mod support;

mod limits;
mod nightly;
mod picker;
mod reference;
mod repl;
mod report;
mod scripts;
mod search;
mod secrets;
mod self_signed;
mod spec_dynamo;
mod spec_hardware;
mod spec_modelservice;
mod spec_ome;
mod spec_plan;
mod spec_revision;
mod spec_typed;
mod switching;
mod upload;
mod upload_credentials;
mod upload_s3;
mod verdict;
