//! The flags of `llmd load` that stand for a workload, or add to one.

use clap::{Args, ValueEnum, value_parser};
use serde_json::{Map, Value, json};

use crate::error::{Context, Error, Kind, Result};
use crate::load::{self, Address};
use crate::text;

const DEFAULT_REQUESTS: u64 = 100;

#[derive(Args)]
pub struct Shape {
    /// [default: the one whose path ends the URL, or else completions]
    #[arg(long, value_enum)]
    api: Option<Api>,

    /// Keep this many requests in flight [default: 1], or this many of a trace's sessions [default: all]
    #[arg(long, value_name = "N", conflicts_with_all = ["rate", "poisson", "max_in_flight"])]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    concurrency: Option<u64>,

    /// Send this many requests a second, evenly spaced
    #[arg(long, value_name = "R")]
    rate: Option<String>,

    /// Go evenly from --rate to this rate
    #[arg(long, value_name = "R", requires_all = ["rate", "duration"], conflicts_with = "requests")]
    end_rate: Option<String>,

    /// Space the requests at random
    #[arg(long, requires = "rate")]
    poisson: bool,

    /// Hold requests back while this many are in flight
    #[arg(long, value_name = "N", requires = "rate", value_parser = value_parser!(u64).range(1..))]
    max_in_flight: Option<u64>,

    /// Stop after this many requests [default: 100, one for each stream, or all of a file]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,

    /// Stop sending after this long, as in 90s
    #[arg(long, value_name = "D")]
    duration: Option<String>,

    /// The length of each prompt
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u64).range(1..))]
    input_tokens: u64,

    /// The length of each output
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    output_tokens: u64,

    /// Send the request bodies in this JSON Lines file, as they are
    #[arg(long, value_name = "FILE", conflicts_with_all = ["input_tokens", "output_tokens", "trace"])]
    bodies: Option<String>,

    /// Replay the requests in this JSON Lines or CSV file, or the agent sessions in this file or folder
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["rate", "poisson", "input_tokens", "output_tokens"])]
    trace: Option<String>,

    /// Begin this far into the trace, by its own clock, on which --duration then counts too
    #[arg(long, value_name = "D", requires = "trace")]
    from: Option<String>,

    /// The unit of the trace's times, where their key names none
    #[arg(long, value_name = "UNIT", requires = "trace", value_parser = ["s", "ms", "us", "ns"])]
    trace_unit: Option<String>,

    /// The tokens that one of the trace's hash_ids stands for [default: what its lengths show]
    #[arg(long, value_name = "N", requires = "trace")]
    block_size: Option<u64>,
}

/// These beat a profile's own.
#[derive(Args)]
pub struct Additions {
    /// Replay a trace this many times as fast
    #[arg(long, value_name = "N")]
    speed: Option<f64>,

    /// Shorten a trace's requests to this many tokens of prompt and reply
    #[arg(long, value_name = "N")]
    pub max_context: Option<u64>,

    /// Ask questions with known answers, idle and under load, and fail if the answers get worse
    #[arg(long)]
    canaries: bool,

    /// Fail a request that takes longer than this [default: 1h]
    #[arg(long, value_name = "D")]
    timeout: Option<String>,

    /// First send this many requests that are not recorded
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,

    /// Let replies end by themselves, for a server that does not know ignore_eos
    #[arg(long)]
    no_ignore_eos: bool,

    /// Add these fields to each request, as in '{"temperature": 0}'
    #[arg(long, value_name = "JSON")]
    extra_body: Option<String>,

    /// Add a header to each request; may be repeated
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Api {
    #[value(alias = "completion")]
    Completions,
    Chat,
}

impl Shape {
    pub fn profile(&self, address: &Address) -> Result<Value> {
        let api = self.api.map(|api| {
            if api == Api::Chat { crate::summary::Api::Chat } else { crate::summary::Api::Completions }
        });
        if let (Some(flag), Some(typed)) = (api, address.api)
            && flag != typed
        {
            return Err(Error::input(format!(
                "the URL ends in {}, and --api names the other API",
                typed.path()
            ))
            .hint("leave --api out, or end the URL at /v1"));
        }
        let duration = self.duration.as_deref().map(text::duration).transpose()?;
        let (kind, concurrency) = match (&self.rate, self.poisson) {
            (None, _) => ("concurrent", Some(self.concurrency.unwrap_or(1))),
            (Some(_), true) => ("poisson", None),
            (Some(_), false) => ("constant", None),
        };
        let by_default = self.duration.is_none().then_some(DEFAULT_REQUESTS.max(concurrency.unwrap_or(0)));
        let mut profile = json!({
            "load": {
                "type": kind,
                "worker_max_concurrency": self.max_in_flight,
                "stages": [{
                    "rate": self.rate,
                    "end_rate": self.end_rate,
                    "concurrency_level": concurrency,
                    "num_requests": self.requests.or(by_default),
                    "duration": duration.map(|duration| duration.as_secs_f64()),
                }],
            },
            "api": { "type": api.map(crate::summary::Api::in_profile) },
            "data": { "input_distribution": self.input_tokens, "output_distribution": self.output_tokens },
        });
        if let Some(path) = &self.bodies {
            profile["data"] = json!({ "type": "requests", "path": path });
            if self.requests.is_none() && self.duration.is_none() {
                profile["load"]["stages"][0]["num_requests"] = load::count_requests(path.as_ref())?.into();
            }
        }
        if let Some(path) = &self.trace {
            (profile["load"], profile["data"]) = self.replay(path)?;
        }
        Ok(profile)
    }

    /// The sections `load` and `data`.
    fn replay(&self, path: &str) -> Result<(Value, Value)> {
        let Self { requests, duration, concurrency, from, trace_unit, block_size, .. } = self;
        if !load::holds_sessions(path.as_ref()) {
            if concurrency.is_some() {
                return Err(Error::input(
                    "--concurrency cannot be used with a --trace that has its own times",
                ));
            }
            let trace = json!({
                "file": path, "time_unit": trace_unit, "block_size": block_size,
                "start": from, "duration": duration, "num_requests": requests,
            });
            return Ok((json!({ "type": "trace_replay", "trace": trace }), Value::Null));
        }
        if from.is_some() || trace_unit.is_some() {
            return Err(Error::input(
                "sessions have no common clock, so they take neither --from nor --trace-unit",
            ));
        }
        let stage = json!({ "concurrent_sessions": concurrency, "timeout": duration });
        let files = json!({ "trace_files": [path], "default_block_size": block_size, "trace_idle_gap_cap_seconds": 0 });
        Ok((
            json!({ "type": "trace_session_replay", "stages": [stage], "trace": { "num_requests": requests } }),
            json!({ "type": "weka_trace_replay", "weka_trace_replay": files }),
        ))
    }
}

impl Additions {
    pub fn apply(&self, profile: &mut Value) -> Result<()> {
        let is_replay = profile["load"]["type"].as_str().is_some_and(|kind| kind.starts_with("trace"));
        for (key, value) in [("speed", json!(self.speed)), ("max_context", json!(self.max_context))] {
            match (value.is_null(), is_replay) {
                (false, true) => profile["load"]["trace"][key] = value,
                (false, false) => {
                    return Err(Error::input(format!("--{} needs a trace", key.replace('_', "-"))));
                }
                _ => {}
            }
        }
        if self.canaries && !profile["canaries"].is_object() {
            profile["canaries"] = json!(true);
        }
        if let Some(timeout) = &self.timeout {
            profile["load"]["request_timeout"] = json!(text::duration(timeout)?.as_secs_f64());
        }
        if let Some(warmup) = self.warmup {
            profile["load"]["warmup"] = json!(warmup);
        }
        if self.no_ignore_eos {
            profile["server"]["ignore_eos"] = json!(false);
        }
        let fields = self.extra_body.as_deref().map(serde_json::from_str::<Map<String, Value>>).transpose();
        for (key, value) in
            fields.context(Kind::Input, "--extra-body must be a JSON object")?.unwrap_or_default()
        {
            profile["api"]["extra_body"][key] = value;
        }
        for header in &self.header {
            // The text is not repeated, since it may be a key.
            let wrong = || Error::input("a --header has no colon").hint("write it as in 'X-Team: blue'");
            let (name, value) = header.split_once(':').ok_or_else(wrong)?;
            profile["api"]["headers"][name.trim()] = json!(value.trim());
        }
        Ok(())
    }
}
