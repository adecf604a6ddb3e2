//! `llmd load`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::load_shape::{Additions, Shape};
use super::signals;
use crate::error::{Context, Error, Kind, Result};
use crate::hub::{self, Hub};
use crate::load::profile::{self, Placeholders};
use crate::load::{self, Address, Options, Placement, Plan};
use crate::progress;
use crate::summary::{Dcgm, Observing, Slo};

const NEW_POD_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Arguments {
    /// The server, as in http://127.0.0.1:8000 or http://127.0.0.1:8000/v1/chat/completions
    #[arg(required_unless_present = "packed")]
    url: Option<String>,

    /// The model to ask for
    #[arg(short, long, required_unless_present_any = ["packed", "workload"])]
    model: Option<String>,

    /// A profile's name or path, in place of the flags that shape the load
    #[arg(short, long, conflicts_with = "Shape")]
    workload: Option<String>,

    /// A Hub id, a tokenizer.json or its folder, or `none` [default: the model's, if the Hub has it]
    #[arg(long, value_name = "ID_OR_DIR")]
    tokenizer: Option<String>,

    /// An objective for each stage, as in 'ttft_ms.p99 < 500'. Gives goodput, and a miss fails the run
    #[arg(long)]
    slo: Vec<Slo>,

    /// Report a missed SLO, and pass all the same
    #[arg(long, requires = "slo")]
    slos_only_report: bool,

    /// Send no more of a stage once it cannot pass
    #[arg(long)]
    stop_early: bool,

    /// How many GPUs serve the load, for tokens per second per GPU
    #[arg(long, value_name = "N")]
    gpus: Option<u64>,

    /// What one of those GPUs costs for an hour, for the cost of a million output tokens
    #[arg(long, value_name = "PRICE", requires = "gpus")]
    gpu_hour: Option<f64>,

    /// A server's Prometheus page; repeat it for each replica [default: /metrics at the URL]
    #[arg(long, value_name = "URL")]
    metrics: Vec<url::Url>,

    /// Also keep this Prometheus series of each server; may be repeated
    #[arg(long, value_name = "NAME")]
    series: Vec<String>,

    /// The page of a DCGM exporter, for the energy of all its GPUs; may be repeated
    #[arg(long, value_name = "URL")]
    dcgm: Vec<url::Url>,

    /// How many threads send and read [default: as many as the load needs and may use]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Others use the server too, so their traffic does not fail the run
    #[arg(long)]
    shared_server: bool,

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
    #[arg(conflicts_with_all = ["url", "model", "workload", "tokenizer", "error_budget", "seed", "Shape", "Additions"])]
    packed: Option<PathBuf>,

    #[arg(long, hide = true, requires = "packed")]
    shard: Option<u64>,

    #[arg(long, hide = true, requires = "packed")]
    leader: Option<SocketAddr>,

    /// In milliseconds since 1970
    #[arg(long, hide = true, requires = "packed")]
    start_at: Option<i64>,

    #[command(flatten, next_help_heading = "Shape of the load")]
    shape: Shape,

    #[command(flatten, next_help_heading = "For any load, a workload's too")]
    additions: Additions,
}

pub fn run(arguments: Arguments) -> Result<u8> {
    let runtime = super::runtime()?;
    let stop = signals::token(runtime.handle())?;
    let interrupted = || Error::new(Kind::Interrupted, "interrupted before any load was sent");
    let plan = match &arguments.packed {
        Some(folder) => Plan::unpack(folder)?,
        None => runtime.block_on(stop.run_until_cancelled(plan(&arguments))).ok_or_else(interrupted)??,
    };
    let start_at = arguments.start_at.map(Timestamp::from_millisecond).transpose();
    let placement = Placement {
        dir: arguments.out,
        shard: arguments.shard.unwrap_or_default(),
        start_at: start_at.context(Kind::Input, "--start-at")?,
        leader: arguments.leader,
        patience: if arguments.packed.is_some() { NEW_POD_PATIENCE } else { Duration::ZERO },
        replicas_file: arguments.packed.as_ref().map(|folder| folder.join(load::REPLICAS_FILE)),
    };
    let summary = runtime.block_on(load::run(plan, placement, stop.cancelled()))?;
    // A shard's own figures would pass for the run's.
    if arguments.packed.is_none() {
        progress::data(match arguments.json {
            true => format!("{:#}", json!(summary)),
            false => format!(
                "{}\n{}",
                crate::summary::table(&summary),
                crate::summary::verdict_line(&summary, false)
            ),
        });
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

async fn plan(arguments: &Arguments) -> Result<Plan> {
    let (url, model) = (arguments.url.clone(), arguments.model.clone());
    let mut workload = match &arguments.workload {
        Some(name) => profile::resolve(
            json!(name),
            &Placeholders {
                model: model.clone(),
                url: url.clone(),
                max_model_len: arguments.additions.max_context,
                ..Default::default()
            },
        )?,
        None => arguments.shape.profile(&Address::parse(url.as_deref().unwrap_or_default())?)?,
    };
    arguments.additions.apply(&mut workload)?;
    if let Some(key) = arguments.api_key.as_ref().filter(|key| !key.is_empty()) {
        workload["server"]["api_key"] = json!(key);
    }
    let error_budget = arguments.error_budget.as_deref().map(load::error_budget).transpose()?;
    let tokenizer = arguments.tokenizer.clone();
    let observing = Observing {
        gpus: arguments.gpus,
        gpu_hour: arguments.gpu_hour.filter(|price| *price > 0.0),
        slos: arguments.slo.clone(),
        slos_only_report: arguments.slos_only_report,
        stop_early: arguments.stop_early,
        metrics: (!arguments.metrics.is_empty())
            .then(|| arguments.metrics.iter().map(ToString::to_string).collect()),
        shared_server: arguments.shared_server,
        series: arguments.series.clone(),
        dcgm: (!arguments.dcgm.is_empty()).then(|| Dcgm {
            urls: arguments.dcgm.iter().map(ToString::to_string).collect(),
            ..Dcgm::default()
        }),
        ..Observing::default()
    };
    let options = Options {
        model,
        workload,
        error_budget,
        seed: arguments.seed,
        tokenizer,
        shards: 1,
        threads: arguments.threads,
        context: None,
        observing,
    };
    Plan::new(&url.unwrap_or_default(), options, &Hub::new(hub::token_from_environment())?).await
}
