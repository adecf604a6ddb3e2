//! Stands up an LLM serving stack on Kubernetes, benchmarks it and tears it down.
//!
//! Modules import only from those listed after them; see `docs/internals/architecture.md`.

pub mod cli;
mod repl;

pub mod script;

pub mod results;

pub mod cluster;
pub mod local;
pub mod upload;

pub mod capacity;
pub mod load;
pub mod sim;

pub mod summary;

pub mod spec;

pub mod hub;

pub mod net;

pub mod builtin;
pub mod descriptors;
pub mod error;
pub mod files;
pub mod launch;
pub mod machine;
pub mod progress;
pub mod secret;
pub mod sync;
pub mod text;
pub mod tree;
pub mod watchdog;
pub mod yaml;
