//! `setup.json`: how llmd's own load was set up.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::observing::Observing;
use super::slo::Slo;
use super::stage::{Api, Stage};

pub const SETUP_FILE: &str = "setup.json";

/// Written before the first request, so that the records of a killed run can still be summarised.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub format: u32,
    pub url: String,
    pub model: String,
    pub api: Api,
    pub simulated: bool,
    pub seed: u64,
    pub error_budget: f64,
    pub started: jiff::Timestamp,
    pub shard: u64,
    pub shards: u64,
    pub stages: Vec<Stage>,
    #[serde(default)]
    pub ignore_eos: bool,
    /// The most requests that come before the first stage.
    #[serde(default)]
    pub unrecorded: u64,
    /// llmd picks a replica for each request.
    #[serde(default)]
    pub spread: bool,
    /// What the requests were made of, for telling whether two runs can be compared.
    #[serde(default)]
    pub workload: Value,
    pub observing: Observing,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<Class>,
    /// Unknown where llmd did not make the prompts up.
    #[serde(default)]
    pub shares_prefixes: Option<bool>,
    /// What was left out of a trace or changed in it, a sentence each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Class {
    pub name: String,
    pub slos: Vec<Slo>,
}
