//! llm-d-benchmark's Benchmark Report v0.2: one file for each stage, made from `summary.json`.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::error::{Context, Kind, Result};
use crate::summary::Figure;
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

/// Of a profile with more stages, each report quotes only its own.
const MOST_REPEATED: usize = 20;

pub fn write(dir: &Path, facts: &Facts) -> Result<()> {
    let path = dir.join("summary.json");
    let summary: Value = serde_json::from_str(&text::read(&path)?).context(Kind::Failed, path.display())?;
    let experiment = Uuid::new_v4();
    let mut profile = facts.profile.clone();
    mask_credentials(&mut profile);
    let id = digest(profile.clone());
    let stages = profile
        .pointer_mut("/load/stages")
        .filter(|all| all.as_array().is_some_and(|all| all.len() > MOST_REPEATED));
    let stages = stages.map(Value::take);
    for (index, stage) in summary["stages"].as_array().into_iter().flatten().enumerate() {
        if let Some(stages) = &stages {
            profile["load"]["stages"] = json!([stages[index]]);
        }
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
                "load": load(&summary, stage, index, &profile, &id),
            },
            "results": { "request_performance": { "aggregate": aggregate(stage) } },
        });
        drop_nulls(&mut report);
        let file = dir.join(format!("benchmark_report_v0.2,_stage_{index}.yaml"));
        files::write_whole(&file, secret::mask_for(&file, &yaml::to_string(&report)?).as_bytes())?;
    }
    Ok(())
}

/// Other tools say how long a stage took, and not when.
fn time(summary: &Value, stage: &Value) -> Value {
    let at = |key: &str| {
        let started: Timestamp = summary["started"].as_str()?.parse().ok()?;
        started.checked_add(SignedDuration::try_from_secs_f64(stage[key].as_f64()?).ok()?).ok()
    };
    let duration = stage["duration_s"].as_f64().map(|seconds| format!("PT{seconds}S"));
    json!({ "start": at("start_s"), "end": at("end_s"), "duration": duration })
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

fn load(summary: &Value, stage: &Value, index: usize, profile: &Value, id: &str) -> Value {
    let data = &profile["data"];
    let source = match data["type"].as_str().or(profile["dataset-name"].as_str()) {
        Some("shareGPT" | "sharegpt") => "sampled",
        Some("random" | "synthetic" | "shared_prefix" | "conversation_replay") => "random",
        _ => "unknown",
    };
    let length = |side: &str| {
        let is_drawn = matches!(data["type"].as_str(), Some("random" | "synthetic"));
        declared_length(&data[format!("{side}_distribution")])
            .filter(|_| is_drawn)
            .or_else(|| measured_length(&stage[format!("asked_{side}_tokens")]))
            .or_else(|| measured_length(&stage[format!("{side}_tokens")]))
    };
    // The schema demands an input length, even of a stage in which nothing succeeded.
    let Some(input) = length("input") else { return Value::Null };
    let standardized = json!({
        "tool": summary["harness"].as_str().unwrap_or("llmd"),
        "tool_version": summary["harness_version"].as_str().unwrap_or("unknown"),
        "parallelism": summary["shards"],
        "source": source,
        "stage": index,
        "input_seq_len": input,
        "output_seq_len": length("output"),
        "prefix": prefix(data),
        "rate_qps": stage["load"]["rate"].as_f64().filter(|rate| *rate > 0.0),
        "concurrency": stage["load"]["concurrency"],
    });
    json!({ "metadata": { "cfg_id": id }, "standardized": standardized, "native": { "config": profile } })
}

/// A length as an inference-perf profile writes it.
fn declared_length(written: &Value) -> Option<Value> {
    if written.is_number() {
        return Some(json!({ "distribution": "fixed", "value": written }));
    }
    let mean = written["mean"].as_f64()?;
    let distribution = match written["type"].as_str().unwrap_or("normal") {
        "normal" if written["min"].is_number() && written["min"] == written["max"] => {
            return declared_length(&written["min"]);
        }
        "normal" => "gaussian",
        "fixed" => "fixed",
        // The mean of the other shapes need not be the one written.
        _ => return None,
    };
    Some(json!({
        "distribution": distribution,
        "value": mean,
        "std_dev": written["std_dev"].as_f64().or(written["std"].as_f64()),
        "min": whole(&written["min"]),
        "max": whole(&written["max"]),
    }))
}

fn measured_length(lengths: &Value) -> Option<Value> {
    let (min, max) = (whole(&lengths["min"]), whole(&lengths["max"]));
    let distribution = if min.is_some() && min == max { "fixed" } else { "other" };
    Some(json!({ "distribution": distribution, "value": lengths["mean"].as_f64()?, "min": min, "max": max }))
}

fn prefix(data: &Value) -> Option<Value> {
    let written = data.get("shared_prefix").filter(|_| data["type"] == "shared_prefix")?;
    Some(json!({
        "prefix_len": declared_length(&written["system_prompt_len"])?,
        "num_groups": whole(&written["num_groups"])?,
        "num_users_per_group": whole(&written["num_prompts_per_group"])?,
        "num_prefixes": 1,
    }))
}

fn whole(number: &Value) -> Option<u64> {
    number.as_f64().map(|number| number as u64).filter(|number| *number > 0)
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
    let [input, output] =
        [Figure::InputTokens, Figure::OutputTokens].map(|figure| stage[figure.name()].as_f64());
    json!({
        "requests": {
            "total": stage["requests"]["total"],
            "failures": stage["requests"]["failed"],
            "incomplete": stage["requests"]["cancelled"],
            "input_length": spread("input_tokens", "count"),
            "output_length": spread("output_tokens", "count"),
        },
        "latency": {
            "time_to_first_token": spread(Figure::Ttft.name(), "ms"),
            "time_per_output_token": spread(Figure::Tpot.name(), "ms/token"),
            "inter_token_latency": spread(Figure::Itl.name(), "ms/token"),
            "request_latency": spread(Figure::E2e.name(), "ms"),
        },
        "throughput": {
            "input_token_rate": rate(input, "tokens/s"),
            "output_token_rate": rate(output, "tokens/s"),
            "total_token_rate": rate(input.zip(output).map(|(input, output)| input + output), "tokens/s"),
            "request_rate": rate(stage[Figure::Requests.name()].as_f64(), "queries/s"),
        },
    })
}

fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{:x}", Sha256::digest(value.to_string()))
}

/// Reports are published, and only the tool knows which of its headers are keys.
fn mask_credentials(profile: &mut Value) {
    for (key, value) in profile.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "api_key" | "api-key" | "header" | "headers" => *value = secret::MASK.into(),
            _ => mask_credentials(value),
        }
    }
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
