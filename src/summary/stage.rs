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
    /// With the mean of a rate that changes.
    Varying(Rate),
    Sessions(Sessions),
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sessions {
    pub sessions: u64,
    pub concurrency: u64,
    pub sessions_per_s: Option<f64>,
    /// No request starts after this.
    pub duration_s: Option<f64>,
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
    /// None unless its requests go by a schedule.
    pub fn rate(self) -> Option<Rate> {
        match self {
            Self::Constant(load) | Self::Poisson(load) | Self::Trace(load) | Self::Varying(load) => {
                Some(load)
            }
            Self::Concurrent { .. } | Self::Sessions(_) => None,
        }
    }

    /// None if time or the sessions decide.
    pub fn requests(self) -> Option<u64> {
        match self {
            Self::Concurrent { requests, .. } => requests,
            _ => Some(self.rate()?.requests),
        }
    }

    /// How many streams or sessions it keeps going, unless it has a schedule.
    pub fn streams(self) -> Option<u64> {
        match self {
            Self::Concurrent { concurrency, requests, .. } => {
                Some(concurrency.min(requests.unwrap_or(concurrency)))
            }
            Self::Sessions(load) => Some(load.concurrency.min(load.sessions)),
            _ => None,
        }
    }
}
