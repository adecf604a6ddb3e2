//! One of the servers behind a load's URL.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub const PREFILL: &str = "prefill";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replica {
    pub name: String,
    #[serde(default)]
    pub role: Option<String>,
    /// The URL of its Prometheus page.
    #[serde(default)]
    pub metrics: Option<String>,
    /// Where it takes requests, if llmd is to spread them itself.
    #[serde(default)]
    pub address: Option<SocketAddr>,
}
