//! `llmd load`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::signals;
use crate::error::{Context, Error, Kind, Result};
use crate::load::profile::{self, Placeholders};
use crate::load::{self, Options, Placement, Plan};
use crate::{progress, text};

const DEFAULT_REQUESTS: u64 = 100;
const NEW_POD_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Arguments {
    /// The server, as in http://127.0.0.1:8000
    #[arg(required_unless_present = "packed")]
    url: Option<String>,

    /// The model to ask for
    #[arg(short, long, required_unless_present_any = ["packed", "workload"])]
    model: Option<String>,

    /// A profile's name or path, in place of the flags that shape the load
    #[arg(short, long, conflicts_with = "Shape")]
    workload: Option<String>,

    /// The model's tokenizer.json, or its folder
    #[arg(long, value_name = "PATH")]
    tokenizer: Option<PathBuf>,

    /// Sent as a bearer token
    #[arg(long, env = "LLMD_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,

    /// The share of requests that may fail, as in 0.05 or 5% [default: 1%]
    #[arg(long, value_name = "SHARE")]
    error_budget: Option<String>,

    /// Send the prompts of the run that recorded this seed [default: a new one]
    #[arg(long)]
    seed: Option<u64>,

    /// Write summary.json and requests.jsonl to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Print the summary as JSON
    #[arg(long)]
    json: bool,

    /// Run the plan that `pack_load` wrote to this folder
    #[arg(long, hide = true, requires = "out")]
    #[arg(conflicts_with_all = ["url", "model", "workload", "tokenizer", "error_budget", "seed", "Shape"])]
    packed: Option<PathBuf>,

    #[arg(long, hide = true, requires = "packed")]
    shard: Option<u64>,

    /// In milliseconds since 1970
    #[arg(long, hide = true, requires = "packed")]
    start_at: Option<i64>,

    #[command(flatten, next_help_heading = "Shape of the load")]
    shape: Shape,
}

#[derive(Args)]
struct Shape {
    #[arg(long, value_enum, default_value_t = Api::Completions)]
    api: Api,

    /// Keep this many requests in flight [default: 1]
    #[arg(long, value_name = "N", conflicts_with_all = ["rate", "poisson", "max_in_flight"])]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    concurrency: Option<u64>,

    /// Send this many requests a second, evenly spaced
    #[arg(long, value_name = "R")]
    rate: Option<String>,

    /// Space the requests at random
    #[arg(long, requires = "rate")]
    poisson: bool,

    /// Hold requests back while this many are in flight
    #[arg(long, value_name = "N", requires = "rate", value_parser = value_parser!(u64).range(1..))]
    max_in_flight: Option<u64>,

    /// Stop after this many requests [default: 100, or one for each stream]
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

    /// Fail a request that takes longer than this [default: 1h]
    #[arg(long, value_name = "D")]
    timeout: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Api {
    #[value(alias = "completion")]
    Completions,
    Chat,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let runtime = super::runtime()?;
    let stop = signals::token(runtime.handle())?;
    let plan = arguments.packed.as_deref().map_or_else(|| plan(&arguments), Plan::unpack)?;
    let start_at = arguments.start_at.map(Timestamp::from_millisecond).transpose();
    let placement = Placement {
        dir: arguments.out,
        shard: arguments.shard.unwrap_or_default(),
        start_at: start_at.context(Kind::Input, "--start-at")?,
        patience: if arguments.packed.is_some() { NEW_POD_PATIENCE } else { Duration::ZERO },
    };
    let summary = runtime.block_on(load::run(plan, placement, stop.cancelled()))?;
    // A shard's own figures would pass for the run's.
    if arguments.packed.is_none() {
        progress::data(if arguments.json { format!("{:#}", json!(summary)) } else { load::table(&summary) });
    }
    if !summary.complete {
        Err(Error::new(Kind::Interrupted, "interrupted; the results are partial"))
    } else if summary.passed || arguments.packed.is_some() {
        // A shard's verdict is not the run's, which comes from merging them.
        Ok(0)
    } else {
        Err(Error::failed(summary.problems.join(" ")))
    }
}

fn plan(arguments: &Arguments) -> Result<Plan> {
    let (url, model) = (arguments.url.clone(), arguments.model.clone());
    let mut workload = match &arguments.workload {
        Some(name) => profile::resolve(
            json!(name),
            &Placeholders { model: model.clone(), url: url.clone(), max_model_len: None },
        )?,
        None => arguments.shape.profile()?,
    };
    if let Some(key) = arguments.api_key.as_ref().filter(|key| !key.is_empty()) {
        workload["server"]["api_key"] = json!(key);
    }
    let error_budget = arguments.error_budget.as_deref().map(load::error_budget).transpose()?;
    let (seed, tokenizer) = (arguments.seed, arguments.tokenizer.clone());
    Plan::new(&url.unwrap_or_default(), Options { model, workload, error_budget, seed, tokenizer, shards: 1 })
}

impl Shape {
    fn profile(&self) -> Result<Value> {
        let seconds = |flag: &Option<String>| -> Result<Option<f64>> {
            Ok(flag.as_deref().map(text::duration).transpose()?.map(|duration| duration.as_secs_f64()))
        };
        let (kind, concurrency) = match (&self.rate, self.poisson) {
            (None, _) => ("concurrent", Some(self.concurrency.unwrap_or(1))),
            (Some(_), true) => ("poisson", None),
            (Some(_), false) => ("constant", None),
        };
        let by_default = self.duration.is_none().then_some(DEFAULT_REQUESTS.max(concurrency.unwrap_or(0)));
        Ok(json!({
            "load": {
                "type": kind,
                "worker_max_concurrency": self.max_in_flight,
                "request_timeout": seconds(&self.timeout)?,
                "stages": [{
                    "rate": self.rate,
                    "concurrency_level": concurrency,
                    "num_requests": self.requests.or(by_default),
                    "duration": seconds(&self.duration)?,
                }],
            },
            "api": { "type": if self.api == Api::Chat { "chat" } else { "completion" } },
            "data": { "input_distribution": self.input_tokens, "output_distribution": self.output_tokens },
        }))
    }
}
