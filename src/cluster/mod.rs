//! Typed primitives on the Kubernetes API.

pub mod connect;
pub mod credentials;
pub mod request;

pub use connect::Cluster;
