//! An inference-perf profile, checked and typed.

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::canaries::Canaries;
use super::classes::Class;
use super::curve::Curve;
use super::data::{self, Data};
use super::fields::{Fields, unsupported};
use super::session_files::SessionFiles;
use super::stages::{self, MAX_STREAMS};
use super::trace_file::{Cut, TraceFile};
use crate::error::{Context, Error, Kind, Result};
use crate::secret::{self, Secret};
use crate::summary::{Api, Stage};

/// The largest integer that every reader of JSON keeps exactly.
pub const MAX_SEED: u64 = (1 << 53) - 1;

#[derive(Clone, Debug)]
pub struct Workload {
    pub api: Api,
    pub stages: Vec<Stage>,
    /// One for each stage.
    pub curves: Vec<Option<Curve>>,
    /// The pause between stages.
    pub interval: Duration,
    pub limits: Limits,
    /// None if every class has its own.
    pub data: Option<Data>,
    pub classes: Vec<Class>,
    pub canaries: Option<Canaries>,
    /// The file of arrival times, or else those of sessions.
    pub trace: Option<TraceFile>,
    pub sessions: Option<SessionFiles>,
    pub cut: Cut,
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
        let sections = [
            "load",
            "api",
            "data",
            "classes",
            "canaries",
            "server",
            "tokenizer",
            "report",
            "storage",
            "metrics",
        ];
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
        let (stages, curves): (Vec<_>, _) = stages::parse(&load)?.into_iter().unzip();
        let (classes, sessions) = (Class::all(&root)?, SessionFiles::of(&root.section("data"))?);
        let trace = if sessions.is_some() { None } else { TraceFile::of(&load)? };
        match (stages[0], &trace, &sessions) {
            (Stage::Sessions(_), _, Some(_)) if classes.iter().any(|class| class.data.is_some()) => {
                return Err(Error::input("a class of replayed sessions cannot have its own `data`"));
            }
            (Stage::Sessions(_), _, Some(_)) | (Stage::Trace(_), Some(_), _) => {}
            (Stage::Sessions(_), ..) | (.., Some(_)) => {
                root.section("data").choice("type", &["weka_trace_replay"], data::TYPES_REFUSED)?;
                return Err(Error::input(
                    "`load.type: trace_session_replay` and `data.type: weka_trace_replay` need each other",
                ));
            }
            (Stage::Trace(_), ..) => return Err(load.missing("trace.file")),
            (_, Some(_), _) => return Err(Error::input("`load.trace` needs `load.type: trace_replay`")),
            _ => {}
        }
        let data = match classes.is_empty() || classes.iter().any(|class| class.data.is_none()) {
            _ if sessions.is_some() => Some(Data::Traced),
            true => {
                Some(Data::parse(root.section("data"), trace.as_ref().map(|source| source.path.as_path()))?)
            }
            false => None,
        };
        Ok(Self {
            api: match api.choice("type", &["completion", "chat"], &["anthropic_messages"])? {
                "chat" => Api::Chat,
                _ => Api::Completions,
            },
            stages,
            curves,
            interval: load.duration("interval")?.unwrap_or(Duration::from_secs(1)),
            limits: limits(&load)?,
            data,
            classes,
            canaries: Canaries::of(&root)?,
            trace,
            cut: Cut::of(&load, sessions.is_some())?,
            sessions,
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

    /// The profile's own data, and then each class's.
    pub fn sources(&self) -> impl Iterator<Item = Option<&Data>> {
        [&self.data].into_iter().chain(self.classes.iter().map(|class| &class.data)).map(Option::as_ref)
    }

    pub fn has_turns(&self) -> bool {
        self.sources().any(|data| matches!(data, Some(Data::Conversations(_))))
    }

    pub fn makes_up_prompts(&self) -> bool {
        self.sources().flatten().any(|data| !data.is_users_own())
    }
}

#[rustfmt::skip]
const LOAD_KEYS: &[&str] = &[
    "type", "stages", "interval", "base_seed", "num_workers", "worker_max_concurrency", "trace", "warmup",
    "request_timeout", "connect_timeout", "first_token_timeout", "stall_timeout",
    "worker_max_tcp_connections", "request_retry_backoff_sec", "stage_teardown_grace_seconds", "lora_traffic_split",
];
const LOAD_REFUSED: &[&str] = &["sweep", "circuit_breakers", "request_retries"];
#[rustfmt::skip]
const API_REFUSED: &[&str] = &[
    "response_format", "slo_unit", "slo_tpot_header", "slo_ttft_header", "session_id_header_key",
    "session_token_header_key",
];

/// What is measured depends on these.
const OWN_BODY_FIELDS: &[&str] =
    &["model", "prompt", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "n"];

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
    header_map(entries)
}

pub(super) fn header_map(entries: Vec<(String, String)>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in entries {
        let action = format!("cannot send the header `{name}`");
        secret::learn_header(&name, &value);
        let value = HeaderValue::try_from(value).context(Kind::Input, &action)?;
        headers.insert(HeaderName::try_from(name).context(Kind::Input, &action)?, value);
    }
    Ok(headers)
}
