//! What a stage asks of a server, in the form in which results store it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Completions,
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Stage {
    Constant(Rate),
    Poisson(Rate),
    /// With the trace's mean rate.
    Trace(Rate),
    /// Ends at whichever of `requests` and `duration_s` comes first.
    Concurrent {
        concurrency: u64,
        requests: Option<u64>,
        duration_s: Option<f64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub rate: f64,
    pub requests: u64,
    pub max_in_flight: Option<u64>,
}

impl Api {
    /// What follows `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Completions => "/completions",
            Self::Chat => "/chat/completions",
        }
    }

    /// As a profile's `api.type`.
    pub fn in_profile(self) -> &'static str {
        match self {
            Self::Completions => "completion",
            Self::Chat => "chat",
        }
    }
}

impl Stage {
    /// None if only time ends it.
    pub fn requests(self) -> Option<u64> {
        match self {
            Self::Constant(load) | Self::Poisson(load) | Self::Trace(load) => Some(load.requests),
            Self::Concurrent { requests, .. } => requests,
        }
    }
}
