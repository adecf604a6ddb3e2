//! Workloads, and the load generator that sends them.

use std::future::pending;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::hub::{TOKEN_OPTION, hub};
use crate::error::{Context, Kind, Result};
use crate::load::{self, Options, Placement, Plan};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::data;
use crate::summary::{Observing, Slo};

const DEFAULT_WORKLOAD: &str = "sanity_random";

pub(super) const BUDGET_OPTION: (&str, &str) =
    ("error_budget", "The share of requests that may fail, as 0.05 or \"5%\". Default: 1%.");

const PODS_OPTION: (&str, &str) = ("pods", "How many pods share the load. Default: 1.");

const PLAN_OPTIONS: &[(&str, &str)] = &[
    ("model", "The model to ask for. Default: the workload's `server.model_name`."),
    ("workload", "A name, a path or a map, as for `workload`. Default: `sanity_random`."),
    BUDGET_OPTION,
    ("seed", "Sends the prompts of the run that recorded this seed. Default: a new one."),
    (
        "tokenizer",
        "A Hub id, a tokenizer.json or its folder, or `none`. Default: the model's, if the Hub has it.",
    ),
    TOKEN_OPTION,
    ("stop_early", "A stage sends no more once it cannot pass. Requests in flight finish."),
    ("metrics", "The URLs of the servers' Prometheus pages. Default: `/metrics` at the URL."),
    ("threads", "How many threads send and read in each process. Default: as many as it needs and may use."),
    ("context", "The server's, in tokens. A trace with a longer request is refused."),
    ("series", "More Prometheus series to keep, of the servers or of DCGM."),
    (
        "dcgm",
        "The `urls` of DCGM's exporters, for energy. With `pods` and a `namespace`, only their GPUs count.",
    ),
    NAMES_OPTION,
    REPLICAS_OPTION,
    ROUTED_OPTION,
];

pub(super) const NAMES_OPTION: (&str, &str) = (
    "metric_names",
    "What an engine calls its metrics, as its `metrics()` gives them. They are tried before those that llmd knows.",
);

pub(super) const REPLICAS_OPTION: (&str, &str) = (
    "replicas",
    "All the servers behind the URL. Each has a `name`, and may have a `role`, the URL of its `metrics`, and an \
     `address` such as `10.0.0.7:8000`, to which llmd then sends its share of the requests.",
);

pub(super) const ROUTED_OPTION: (&str, &str) = ("routed", "A router picks a replica for each request.");

pub(super) const JUDGING_OPTIONS: &[(&str, &str)] = &[
    (
        "slos",
        "Objectives for each stage, as in `[\"ttft_ms.p99 < 500\"]`. They give goodput, and a miss fails the run.",
    ),
    ("slos_only_report", "Report a missed SLO, and pass all the same."),
    ("shared_server", "Others use the servers too, so their traffic does not fail the run."),
    ("gpus", "How many GPUs serve the load, for tokens per second per GPU."),
    ("gpu_hour", "What one GPU costs for an hour, for the cost of a million output tokens."),
];

pub fn declare(api: &mut Api) {
    api.topic("Load");

    api.declare(
        "load(url)",
        "Sends a workload from this process and returns its summary. Failed requests do not throw: look at \
         `passed` and `problems`. An interrupt leaves partial results. A dry run returns `()`.",
    )
    .options(PLAN_OPTIONS)
    .options(JUDGING_OPTIONS)
    .option("dir", "The folder for summary.json and requests.jsonl. Default: write nothing.")
    .example(r#"load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }).passed"#)
    .bind(run);

    api.declare("pack_load(folder, url)", "Writes all that `llmd load --packed FOLDER` needs in a bare pod.")
        .options(PLAN_OPTIONS)
        .options(JUDGING_OPTIONS)
        .options(&[PODS_OPTION])
        .option(
            "sealed",
            "Leave keys out. The pod must have the variables that `secrets_in` gives for the workload.",
        )
        .example(r#"pack_load("packed", "http://127.0.0.1:8000", #{ model: "sim", pods: 2 })"#)
        .bind(|call: &Call, folder: PathBuf, url: String| {
            let plan = plan(call, &url, count(call, "pods")?.unwrap_or(1))?;
            if !call.dry_run(format_args!("pack the load into {}", folder.display())) {
                plan.pack(&folder, call.option("sealed")?.unwrap_or(false))?;
            }
            Ok(())
        });

    api.declare(
        "check_load(url)",
        "Throws what `pack_load` would: for a missing trace or data set, or too many pods.",
    )
    .options(PLAN_OPTIONS)
    .options(JUDGING_OPTIONS)
    .options(&[PODS_OPTION])
    .internal()
    .bind(|call: &Call, url: String| Ok(plan(call, &url, count(call, "pods")?.unwrap_or(1)).map(drop)?));

    api.declare(
        "sending_time(profile)",
        "The `least` seconds for which a workload sends, and the `most`, which is `()` if that depends on the server.",
    )
    .internal()
    .option(TOKEN_OPTION.0, TOKEN_OPTION.1)
    .bind(|call: &Call, profile: Value| {
        let (least, most) = call.block_on(load::sending_time(profile, &hub(call)?))?;
        Ok(serde_json::json!({"least": least, "most": most}))
    });

    api.declare(
        "merge_load(shard_dirs, out_dir)",
        "Joins the pods' results and returns the summary. A missing or unfinished shard fails the verdict, \
         and what it recorded is kept. Throws if no shard left anything. A dry run returns `()`.",
    )
    .example(r#"merge_load(["shards/0", "shards/1"], "merged").passed"#)
    .bind(|call: &Call, shards: Vec<PathBuf>, out: PathBuf| {
        if call.dry_run(format_args!("merge results into {}", out.display())) {
            return Ok(None);
        }
        Ok(Some(data(&crate::summary::merge(&shards, &out)?)?))
    });
}

fn run(call: &Call, url: String) -> Outcome<Option<Value>> {
    let plan = plan(call, &url, 1)?;
    let placement = Placement { dir: call.option("dir")?, ..Placement::default() };
    if call.dry_run(format_args!("send load to {url}")) {
        return Ok(None);
    }
    Ok(Some(data(&call.block_on(load::run(plan, placement, pending()))?)?))
}

fn plan(call: &Call, url: &str, shards: u64) -> Result<Plan> {
    let options = Options {
        tokenizer: call.option("tokenizer")?,
        error_budget: error_budget(call)?,
        seed: count(call, "seed")?,
        observing: Observing {
            metrics: call.option("metrics")?,
            metric_names: parsed(call, NAMES_OPTION.0)?.unwrap_or_default(),
            stop_early: call.option("stop_early")?.unwrap_or(false),
            series: call.option("series")?.unwrap_or_default(),
            dcgm: parsed(call, "dcgm")?,
            ..auditing(call)?
        },
        model: call.option("model")?,
        workload: call.option("workload")?.unwrap_or_else(|| DEFAULT_WORKLOAD.into()),
        shards,
        threads: call.option("threads")?,
        context: count(call, "context")?,
    };
    call.block_on(Plan::new(url, options, &hub(call)?))
}

pub(super) fn error_budget(call: &Call) -> Result<Option<f64>> {
    let budget = call.option::<Value>("error_budget")?;
    let budget = budget.map(|budget| budget.as_str().map_or_else(|| budget.to_string(), String::from));
    budget.as_deref().map(load::error_budget).transpose()
}

pub(super) fn judging(call: &Call) -> Result<Observing> {
    Ok(Observing {
        gpus: count(call, "gpus")?,
        gpu_hour: call.option::<f64>("gpu_hour")?.filter(|price| *price > 0.0),
        slos: slos(call.option("slos")?.unwrap_or_default())?,
        slos_only_report: call.option("slos_only_report")?.unwrap_or(false),
        shared_server: call.option("shared_server")?.unwrap_or(false),
        ..Observing::default()
    })
}

/// `judging`, for a call that is also told of the servers.
pub(super) fn auditing(call: &Call) -> Result<Observing> {
    Ok(Observing {
        replicas: parsed(call, "replicas")?.unwrap_or_default(),
        routed: call.option("routed")?.unwrap_or(false),
        ..judging(call)?
    })
}

/// An option that is a structure.
pub(super) fn parsed<T: DeserializeOwned>(call: &Call, option: &str) -> Result<Option<T>> {
    let parsed = call.option::<Value>(option)?.map(serde_path_to_error::deserialize).transpose();
    parsed.context(Kind::Input, format_args!("option `{option}`"))
}

pub(super) fn slos(texts: Vec<String>) -> Result<Vec<Slo>> {
    texts.iter().map(|text| text.parse()).collect()
}

fn count(call: &Call, option: &str) -> Result<Option<u64>> {
    Ok(call.option::<usize>(option)?.map(|count| count as u64))
}
