//! An inference-perf profile, checked and typed.

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::data::Data;
use super::fields::{Fields, unsupported};
use super::trace_file::TraceFile;
use crate::error::{Context, Error, Kind, Result};
use crate::secret::{self, Secret};
use crate::summary::{Api, Rate, Stage};

/// The largest integer that every reader of JSON keeps exactly.
pub const MAX_SEED: u64 = (1 << 53) - 1;
const MAX_REQUESTS: u64 = 1_000_000_000;
const MAX_STREAMS: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Workload {
    pub api: Api,
    pub stages: Vec<Stage>,
    /// The pause between stages.
    pub interval: Duration,
    pub limits: Limits,
    pub data: Data,
    /// The file of arrival times.
    pub trace: Option<TraceFile>,
    /// How many unrecorded requests come first.
    pub warmup: u64,
    pub extra_body: Map<String, Value>,
    pub headers: HeaderMap,
    pub ignore_eos: bool,
    pub model: Option<String>,
    pub tokenizer: Option<String>,
    /// For fetching the tokenizer.
    pub hub_token: Option<Secret>,
    /// Fixes lengths and arrival times, but not the words.
    pub seed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub connect: Duration,
    pub first_token: Duration,
    pub stall: Duration,
    pub total: Duration,
}

impl Workload {
    pub fn parse(profile: &Value) -> Result<Self> {
        // `report`, `storage` and `metrics` only say where inference-perf's own reports go.
        let sections = ["load", "api", "data", "server", "tokenizer", "report", "storage", "metrics"];
        let root = Fields::root(profile).keys(&sections, &["circuit_breakers"])?;
        let load = root.section("load").keys(LOAD_KEYS, LOAD_REFUSED)?;
        let api = root.section("api").keys(&["type", "streaming", "headers", "extra_body"], API_REFUSED)?;
        let server_keys = ["type", "model_name", "base_url", "ignore_eos", "api_key"];
        let server = root.section("server").keys(&server_keys, &["cert_path", "key_path"])?;
        let tokenizer_keys = ["pretrained_model_name_or_path", "trust_remote_code", "token", "load_timeout"];
        let tokenizer = root.section("tokenizer").keys(&tokenizer_keys, &[])?;
        server.choice("type", &["vllm", "sglang", "tgi"], &["mock"])?;
        if api.flag("streaming")? == Some(false) {
            return Err(unsupported("api.streaming: false"));
        }
        let data_seed = |kind| root.section("data").section(kind).count("seed", 0..=MAX_SEED);
        let data_seed = data_seed("shared_prefix")?.or(data_seed("conversation_replay")?);
        // As in inference-perf. A few conversations of random lengths would make no two runs comparable.
        let usual_seed = (profile["data"]["type"] == "conversation_replay").then_some(42);
        let (stages, trace) = (stages(&load)?, TraceFile::of(&load)?);
        match (stages.first(), &trace) {
            (Some(Stage::Trace(_)), None) => return Err(load.missing("trace.file")),
            (Some(Stage::Trace(_)), _) | (_, None) => {}
            _ => return Err(Error::input("`load.trace` needs `load.type: trace_replay`")),
        }
        Ok(Self {
            api: match api.choice("type", &["completion", "chat"], &["anthropic_messages"])? {
                "chat" => Api::Chat,
                _ => Api::Completions,
            },
            stages,
            interval: load.duration("interval")?.unwrap_or(Duration::from_secs(1)),
            limits: limits(&load)?,
            data: Data::parse(root.section("data"), trace.as_ref().map(|source| source.path.as_path()))?,
            trace,
            warmup: load.count("warmup", 0..=MAX_STREAMS)?.unwrap_or(0),
            extra_body: extra_body(&api)?,
            headers: headers(&api, &server)?,
            ignore_eos: server.flag("ignore_eos")?.unwrap_or(true),
            model: server.text("model_name")?,
            tokenizer: tokenizer.text("pretrained_model_name_or_path")?,
            hub_token: tokenizer.text("token")?.filter(|token| !token.is_empty()).as_deref().map(Secret::new),
            seed: data_seed.or(load.count("base_seed", 0..=MAX_SEED)?).or(usual_seed),
        })
    }
}

#[rustfmt::skip]
const LOAD_KEYS: &[&str] = &[
    "type", "stages", "interval", "base_seed", "num_workers", "worker_max_concurrency", "trace", "warmup",
    "request_timeout", "connect_timeout", "first_token_timeout", "stall_timeout",
    "worker_max_tcp_connections", "request_retry_backoff_sec", "stage_teardown_grace_seconds",
];
const LOAD_REFUSED: &[&str] = &["sweep", "circuit_breakers", "request_retries", "lora_traffic_split"];
#[rustfmt::skip]
const API_REFUSED: &[&str] = &[
    "response_format", "slo_unit", "slo_tpot_header", "slo_ttft_header", "session_id_header_key",
    "session_token_header_key",
];

/// What is measured depends on these.
const OWN_BODY_FIELDS: &[&str] =
    &["model", "prompt", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "n"];

fn stages(load: &Fields) -> Result<Vec<Stage>> {
    let kind = load.choice(
        "type",
        &["constant", "poisson", "concurrent", "trace_replay"],
        &["trace_session_replay"],
    )?;
    let workers = load.count("num_workers", 0..=MAX_STREAMS)?.unwrap_or(1).max(1);
    let max_in_flight = load.count("worker_max_concurrency", 1..=MAX_STREAMS)?.map(|each| each * workers);
    let stages = load.items("stages")?;
    if kind == "trace_replay" {
        // A plan writes the trace's own figures here once it has read the file.
        let replay = |fields: &Fields| {
            let rate = fields.number("rate", 0.0..=1e15)?.unwrap_or(1.0);
            let requests = fields.count("num_requests", 1..=MAX_REQUESTS)?.unwrap_or(1);
            Ok(Stage::Trace(Rate { rate, requests, max_in_flight }))
        };
        let unlisted = [load.section("stages")];
        return if stages.is_empty() { &unlisted[..] } else { &stages }.iter().map(replay).collect();
    }
    if stages.is_empty() {
        return Err(load.missing("stages").hint("list at least one, such as {rate: 5, duration: 60}"));
    }
    stages.into_iter().map(|fields| stage(fields, kind, max_in_flight)).collect()
}

fn stage(fields: Fields, kind: &str, max_in_flight: Option<u64>) -> Result<Stage> {
    let fields = fields.keys(&["rate", "duration", "concurrency_level", "num_requests"], &[])?;
    let other_kind = if kind == "concurrent" { "rate" } else { "concurrency_level" };
    if fields.get(other_kind).is_some() {
        return Err(Error::input(format!(
            "`{}` does not go with `load.type: {kind}`",
            fields.name(other_kind)
        ))
        .hint("`concurrent` stages have a concurrency_level; `constant` and `poisson` ones a rate"));
    }
    let requests = fields.count("num_requests", 1..=MAX_REQUESTS)?;
    let duration_s = fields.positive_duration("duration")?.map(|duration| duration.as_secs_f64());
    if requests.is_none() && duration_s.is_none() {
        return Err(fields.missing("duration").hint("give the stage a duration or num_requests"));
    }
    if kind == "concurrent" {
        let concurrency = fields.count("concurrency_level", 1..=MAX_STREAMS)?;
        let concurrency = concurrency.ok_or_else(|| fields.missing("concurrency_level"))?;
        return Ok(Stage::Concurrent { concurrency, requests, duration_s });
    }
    let rate = fields.number("rate", 0.001..=1e6)?.ok_or_else(|| fields.missing("rate"))?;
    // The margin keeps 0.1 * 30, which is a hair over 3, from becoming 4.
    let in_time = duration_s.map(|seconds| ((rate * seconds - 1e-6).ceil() as u64).max(1));
    let requests = requests.unwrap_or(u64::MAX).min(in_time.unwrap_or(u64::MAX));
    let rate = Rate { rate, requests, max_in_flight };
    Ok(if kind == "poisson" { Stage::Poisson(rate) } else { Stage::Constant(rate) })
}

fn limits(load: &Fields) -> Result<Limits> {
    let limit = |key, seconds| Ok(load.positive_duration(key)?.unwrap_or(Duration::from_secs(seconds)));
    Ok(Limits {
        connect: limit("connect_timeout", 10)?,
        first_token: limit("first_token_timeout", 600)?,
        stall: limit("stall_timeout", 120)?,
        total: limit("request_timeout", 3600)?,
    })
}

fn extra_body(api: &Fields) -> Result<Map<String, Value>> {
    let fields = api.map("extra_body")?;
    match fields.keys().find(|key| OWN_BODY_FIELDS.contains(&key.as_str())) {
        Some(key) => Err(Error::input(format!(
            "`api.extra_body` cannot set `{key}`, which the measurement depends on"
        ))),
        None => Ok(fields),
    }
}

fn headers(api: &Fields, server: &Fields) -> Result<HeaderMap> {
    let mut entries = api.entries("headers")?;
    if let Some(key) = server.text("api_key")?.filter(|key| !key.is_empty()) {
        entries.push((AUTHORIZATION.to_string(), format!("Bearer {}", key.trim())));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in entries {
        let action = format!("cannot send the header `{name}`");
        secret::learn_header(&name, &value);
        let value = HeaderValue::try_from(value).context(Kind::Input, &action)?;
        headers.insert(HeaderName::try_from(name).context(Kind::Input, &action)?, value);
    }
    Ok(headers)
}
