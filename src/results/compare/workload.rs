//! Whether two runs asked the same of the same model. If not, their figures prove nothing about the server.

use serde_json::{Value, json};

use super::estimate::deviation;
use super::run::Run;
use super::setting::{Setting, between, leaves};
use crate::summary::{Load, StageSummary, Statistics};

/// A file may move, and a seed only picks among like requests.
const INCIDENTAL: [&str; 5] = [".path", ".file", ".seed", ".trace_directory", ".trace_files"];
/// Tokenizers and chat templates move a mean length by up to this share.
const SAME_LENGTH: f64 = 0.05;
/// In standard errors. Each run draws its own lengths, and sound runs must agree every time.
const CHANCE: f64 = 4.0;
/// The deviation that is assumed, as a share of the mean, where a tool gives no percentiles.
const USUAL_DEVIATION: f64 = 0.5;

pub fn of_models(a: &Run, b: &Run) -> Vec<Setting> {
    let [a, b] = [a, b].map(|run| {
        // A server that the spec did not deploy may hold any weights.
        let model = Some(&run.spec["model"]).filter(|model| model["name"] == run.summary.model.as_str());
        json!({ "model": run.summary.model, "weights": model.map(|model| &model["huggingfaceId"]) })
    });
    between(&a, &b).into_iter().filter(Setting::is_known_in_both).take(1).collect()
}

pub fn of_runs(a: &Run, b: &Run) -> Vec<Setting> {
    let [a_api, b_api] = [a, b].map(|run| json!({ "api": run.summary.api }));
    let api = between(&a_api, &b_api).into_iter().filter(Setting::is_known_in_both);
    api.chain(recorded(a, b).into_iter().flatten()).collect()
}

pub fn of_stages([a, b]: [&Run; 2], stages: [&StageSummary; 2]) -> Vec<Setting> {
    let mut unlike = Vec::new();
    if let [Load::Own(before), Load::Own(after)] = stages.map(|stage| &stage.load) {
        // The rates are near enough, or the stages would not be a pair.
        let loads = between(&json!({ "load": before }), &json!({ "load": after }));
        unlike.extend(loads.into_iter().filter(|setting| setting.key != "load.rate"));
    }
    // Lengths that one recipe made differ by chance alone. Those from a file depend on what it held.
    let made_alike = recorded(a, b).is_some_and(|unlike| unlike.is_empty())
        && ["shareGPT", "requests", "weka_trace_replay"]
            .iter()
            .all(|kind| !a.workload.to_string().contains(&format!(r#""type":"{kind}""#)))
        && json!(stages[0].load)["type"] != "trace";
    if !made_alike {
        let prompts = stages.map(|stage| [&stage.asked_input_tokens, &stage.input_tokens]);
        let replies = stages.map(|stage| [&stage.asked_output_tokens, &stage.output_tokens]);
        for (key, [before, after]) in [("mean_input_tokens", prompts), ("mean_output_tokens", replies)] {
            let mut known = before.into_iter().zip(after).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
            if let Some((a, b)) = known.find(|(a, b)| lengths_differ([a, b], stages)) {
                let [a, b] = [a, b].map(|lengths| Value::from(lengths.mean.round() as u64));
                unlike.push(Setting { key: key.into(), a, b });
            }
        }
    }
    unlike
}

/// A server that cuts prompts or replies short looks quicker for it.
pub fn less_work(stages: [&StageSummary; 2], ignore_eos: bool) -> Vec<String> {
    let share = |found: &Option<Statistics>, asked: &Option<Statistics>| {
        Some(found.as_ref()?.mean / asked.as_ref()?.mean)
    };
    let prompts = stages.map(|stage| share(&stage.input_tokens, &stage.asked_input_tokens));
    let replies =
        stages.map(|stage| share(&stage.output_tokens, &stage.asked_output_tokens).filter(|_| ignore_eos));
    let shorter = [("prompts", prompts), ("replies", replies)].into_iter().filter_map(|(what, [a, b])| {
        let (a, b) = (a? * 100.0, b? * 100.0);
        (b < a * (1.0 - SAME_LENGTH))
            .then(|| format!("{what} had {b:.0}% of the tokens asked for, against {a:.0}%"))
    });
    shorter.collect()
}

/// The part of a recorded workload that makes it what it is.
pub fn recipe(workload: &Value) -> Value {
    let matters = |(key, value): &(String, &Value)| {
        !value.is_null() && !INCIDENTAL.iter().any(|end| key.ends_with(end))
    };
    leaves(workload).into_iter().filter(matters).map(|(key, value)| (key, value.clone())).collect()
}

/// None unless both runs recorded their workloads.
fn recorded(a: &Run, b: &Run) -> Option<Vec<Setting>> {
    let matters = |setting: &Setting| !INCIDENTAL.iter().any(|end| setting.key.ends_with(end));
    let unlike = between(&a.workload, &b.workload).into_iter().filter(matters);
    (!a.workload.is_null() && !b.workload.is_null()).then(|| unlike.map(|it| it.under("workload")).collect())
}

fn lengths_differ([a, b]: [&Statistics; 2], stages: [&StageSummary; 2]) -> bool {
    let [a_error, b_error] = [(a, stages[0]), (b, stages[1])].map(|(lengths, stage)| {
        let count = lengths.count.unwrap_or(stage.requests.ok) as f64;
        let deviation = deviation(lengths).filter(|_| count > 2.0).unwrap_or(lengths.mean * USUAL_DEVIATION);
        // Few samples may well understate their deviation.
        deviation * (1.0 + 10.0 / count) / count.sqrt()
    });
    (b.mean - a.mean).abs() > SAME_LENGTH * a.mean + CHANCE * a_error.hypot(b_error)
}
