//! What differs in how two runs were set up.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::run::Run;
use crate::error::Result;
use crate::load::Statistics;
use crate::{text, yaml};

#[derive(Serialize)]
pub struct Setting {
    pub key: String,
    pub a: Value,
    pub b: Value,
}

pub fn differences(a: &Run, b: &Run) -> Result<Vec<Setting>> {
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    for (run, leaves) in [(a, &mut before), (b, &mut after)] {
        flatten("", measured(run), leaves);
        for (key, name) in [("spec", "spec.yaml"), ("platform", "platform.json")] {
            if let Some(file) = run.file(name).filter(|_| a.file(name).and(b.file(name)).is_some()) {
                let tree = text::read(&file).and_then(|text| yaml::parse(&text, name));
                flatten(key, tree.map_err(|error| run.damaged(error))?, leaves);
            }
        }
    }
    let keys: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let settings = keys.into_iter().map(|key| {
        let [a, b] = [&before, &after].map(|leaves| leaves.get(key).cloned().unwrap_or_default());
        Setting { key: key.clone(), a, b }
    });
    Ok(settings
        .filter(|setting| setting.a != setting.b && !setting.key.starts_with("spec.baseline."))
        .collect())
}

fn measured(Run { summary, .. }: &Run) -> Value {
    let mean = |lengths: &Option<Statistics>| lengths.as_ref().map(|lengths| lengths.mean.round() as u64);
    let mut facts = json!({
        "harness": summary.harness,
        "harness_version": summary.harness_version,
        "model": summary.model,
        "api": summary.api,
        "simulated": summary.simulated,
        "gpus": summary.gpus,
        "shards": summary.shards,
    });
    for (number, stage) in (1..).zip(&summary.stages) {
        facts[format!("stage_{number}")] = json!({
            "load": stage.load,
            "mean_input_tokens": mean(&stage.input_tokens),
            "mean_output_tokens": mean(&stage.output_tokens),
        });
    }
    facts
}

fn flatten(path: &str, value: Value, leaves: &mut BTreeMap<String, Value>) {
    let Value::Object(map) = value else {
        leaves.insert(path.trim_start_matches('.').into(), value);
        return;
    };
    map.into_iter().for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, leaves));
}
