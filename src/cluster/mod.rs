//! Typed primitives on the Kubernetes API.

pub mod connect;
pub mod credentials;
pub mod http;
pub mod pod;
pub mod request;

pub use connect::Cluster;
