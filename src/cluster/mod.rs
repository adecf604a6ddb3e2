//! Typed primitives on the Kubernetes API.

mod apply;
mod client;
pub mod columns;
pub mod connect;
pub mod credentials;
pub mod fields;
pub mod helm;
pub mod http;
pub mod kinds;
mod kubeconfig;
pub mod manifest;
pub mod objects;
pub mod patch;
mod platform;
pub mod pod;
pub mod request;
pub mod sealing;
pub mod stack;
pub mod stand_in;
pub mod wait;
mod watch;

pub use connect::Cluster;
