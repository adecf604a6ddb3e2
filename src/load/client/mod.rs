//! One request over one connection. It takes plain settings, and tells an `Observer` how each request went.

pub mod address;
pub mod balancer;
pub mod chunk;
pub mod connection;
pub mod endpoint;
pub mod event_template;
pub mod exchange;
pub mod framing;
pub mod loop_lag;
pub mod pool;
pub mod replicas;
pub mod sse;
pub mod timeline;
pub mod usage;
