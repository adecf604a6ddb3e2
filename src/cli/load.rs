//! `llmd load`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::load_shape::Shape;
use super::signals;
use crate::error::{Context, Error, Kind, Result};
use crate::load::profile::{self, Placeholders};
use crate::load::{self, Options, Placement, Plan};
use crate::progress;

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
    Plan::new(
        &url.unwrap_or_default(),
        Options { model, workload, error_budget, seed, tokenizer, shards: 1, observing: Default::default() },
    )
}
