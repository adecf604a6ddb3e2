//! llm-d-benchmark's Benchmark Report v0.2: one file for each stage, made from `summary.json`.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::error::{Context, Kind, Result};
use crate::{files, secret, text, yaml};

/// What the summary does not know.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Facts {
    engines: Vec<Engine>,
    namespace: String,
    description: String,
    keywords: Vec<String>,
    profile: Value,
}

/// The serving pods of one role.
#[derive(Deserialize)]
struct Engine {
    role: String,
    replicas: u64,
    tool: String,
    image: String,
    gpu: String,
    gpus: u64,
    parallelism: Value,
    settings: Value,
}

pub fn write(dir: &Path, facts: &Facts) -> Result<()> {
    let path = dir.join("summary.json");
    let summary: Value = serde_json::from_str(&text::read(&path)?).context(Kind::Failed, path.display())?;
    let experiment = Uuid::new_v4();
    for (index, stage) in summary["stages"].as_array().into_iter().flatten().enumerate() {
        let mut report = json!({
            "version": "0.2",
            "run": {
                "uid": Uuid::new_v4().to_string(),
                "eid": experiment.to_string(),
                "time": time(&summary, stage),
                "user": (!facts.namespace.is_empty()).then(|| format!("namespace={}", facts.namespace)),
                "description": facts.description,
                "keywords": facts.keywords,
            },
            "scenario": {
                "stack": facts.engines.iter().map(|engine| component(engine, &summary["model"])).collect::<Value>(),
                "load": load(&summary, stage, index, &facts.profile),
            },
            "results": { "request_performance": { "aggregate": aggregate(stage) } },
        });
        drop_nulls(&mut report);
        let file = dir.join(format!("benchmark_report_v0.2,_stage_{index}.yaml"));
        files::write_whole(&file, secret::mask(&yaml::to_string(&report)?).as_bytes())?;
    }
    Ok(())
}

fn time(summary: &Value, stage: &Value) -> Option<Value> {
    let started: Timestamp = summary["started"].as_str()?.parse().ok()?;
    let at =
        |key: &str| started.checked_add(SignedDuration::try_from_secs_f64(stage[key].as_f64()?).ok()?).ok();
    Some(
        json!({ "start": at("start_s")?, "end": at("end_s")?, "duration": format!("PT{}S", stage["duration_s"].as_f64()?) }),
    )
}

fn component(engine: &Engine, model: &Value) -> Value {
    let standardized = json!({
        "kind": "inference_engine",
        "tool": engine.tool,
        "tool_version": engine.image,
        "role": if matches!(engine.role.as_str(), "prefill" | "decode") { &engine.role } else { "replica" },
        "replicas": engine.replicas,
        "model": { "name": model },
        "accelerator": { "model": engine.gpu, "count": engine.gpus, "parallelism": engine.parallelism },
    });
    let native = json!({ "args": engine.settings });
    let metadata = json!({ "label": engine.role, "cfg_id": digest(json!([standardized, native])) });
    json!({ "metadata": metadata, "standardized": standardized, "native": native })
}

fn load(summary: &Value, stage: &Value, index: usize, profile: &Value) -> Value {
    let length = |asked: &str, found: &str| {
        let lengths =
            [&stage[asked], &stage[found]].into_iter().find(|lengths| lengths["mean"].is_number())?;
        let whole =
            |key: &str| lengths[key].as_f64().map(|length| length as u64).filter(|length| *length > 0);
        let is_fixed = whole("min").is_some() && whole("min") == whole("max");
        let distribution = if is_fixed { "fixed" } else { "other" };
        Some(
            json!({ "distribution": distribution, "value": lengths["mean"], "min": whole("min"), "max": whole("max") }),
        )
    };
    // The schema demands an input length, even of a stage in which nothing succeeded.
    let Some(input) = length("asked_input_tokens", "input_tokens") else { return Value::Null };
    let source = match profile["data"]["type"].as_str().or(profile["dataset-name"].as_str()) {
        Some("shareGPT" | "sharegpt") => "sampled",
        Some("random" | "synthetic" | "shared_prefix" | "conversation_replay") => "random",
        _ => "unknown",
    };
    let standardized = json!({
        "tool": summary["harness"].as_str().unwrap_or("llmd"),
        "tool_version": summary["harness_version"].as_str().unwrap_or("unknown"),
        "parallelism": summary["shards"],
        "source": source,
        "stage": index,
        "input_seq_len": input,
        "output_seq_len": length("asked_output_tokens", "output_tokens"),
        "rate_qps": stage["load"]["rate"].as_f64().filter(|rate| *rate > 0.0),
        "concurrency": stage["load"]["concurrency"],
    });
    json!({ "metadata": { "cfg_id": digest(profile.clone()) }, "standardized": standardized, "native": { "config": profile } })
}

fn aggregate(stage: &Value) -> Value {
    let spread = |key: &str, units: &str| {
        let figures =
            ["mean", "min", "p50", "p90", "p95", "p99", "max"].map(|name| (name, stage[key][name].clone()));
        stage[key]["mean"]
            .is_number()
            .then(|| [("units", units.into())].into_iter().chain(figures).collect::<Value>())
    };
    let rate = |mean: Option<f64>, units: &str| mean.map(|mean| json!({ "units": units, "mean": mean }));
    let [input, output] = ["input_tokens_per_s", "output_tokens_per_s"].map(|key| stage[key].as_f64());
    json!({
        "requests": {
            "total": stage["requests"]["total"],
            "failures": stage["requests"]["failed"],
            "incomplete": stage["requests"]["cancelled"],
            "input_length": spread("input_tokens", "count"),
            "output_length": spread("output_tokens", "count"),
        },
        "latency": {
            "time_to_first_token": spread("ttft_ms", "ms"),
            "time_per_output_token": spread("tpot_ms", "ms/token"),
            "inter_token_latency": spread("itl_ms", "ms/token"),
            "request_latency": spread("e2e_ms", "ms"),
        },
        "throughput": {
            "input_token_rate": rate(input, "tokens/s"),
            "output_token_rate": rate(output, "tokens/s"),
            "total_token_rate": rate(input.zip(output).map(|(input, output)| input + output), "tokens/s"),
            "request_rate": rate(stage["requests_per_s"].as_f64(), "queries/s"),
        },
    })
}

fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{:x}", Sha256::digest(value.to_string()))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, item| !item.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
