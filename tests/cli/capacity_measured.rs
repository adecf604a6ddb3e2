//! `llmd capacity` against start-ups of the real vLLM. With `--nocapture` it prints the docs' figures.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::support::{Sandbox, conformance_dir};

type Row = HashMap<String, String>;

/// The overheads of the runs that recorded no version are those of this one.
const UNRECORDED_VERSION: &str = "0.16.0";

fn estimate(models: &Path, row: &Row) -> Value {
    let version =
        Some(row["vllm_version"].as_str()).filter(|text| !text.is_empty()).unwrap_or(UNRECORDED_VERSION);
    let mut arguments =
        vec!["capacity".into(), models.join(&row["model"]).display().to_string(), "--json".into()];
    arguments.push(format!("--vllm-version={version}"));
    let columns =
        "gpu tp pp dp dtype quantization kv_cache_dtype gpu_memory_utilization max_model_len block_size";
    let given = columns.split(' ').filter(|column| !row[*column].is_empty());
    arguments.extend(given.map(|column| format!("--{}={}", column.replace('_', "-"), row[column])));
    Sandbox::new().run(arguments).json()
}

/// The median, the ninth decile and the worst.
fn spread(mut errors: Vec<f64>, what: &str) -> [f64; 3] {
    errors.sort_by(f64::total_cmp);
    let figures = [0.5, 0.9, 1.0].map(|share| errors[(share * errors.len() as f64).ceil() as usize - 1]);
    println!("{what}: {} rows, {figures:.3?}", errors.len());
    figures
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn estimates_match_measured_start_ups_and_no_failure_is_called_a_fit() {
    let folder = conformance_dir().join("capacity");
    let rows = csv::Reader::from_path(folder.join("measured.csv")).unwrap().into_deserialize::<Row>();
    let (mut tokens, mut pools, mut weights, mut failures) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for row in rows.map(Result::unwrap).filter(|row| row["has_config"] == "yes") {
        let report = estimate(&folder.join("models"), &row);
        let (id, verdict) = (&row["id"], report["verdict"].as_str().unwrap());
        if row["outcome"] != "ok" {
            println!("row {id}, {}: {verdict}", row["outcome"]);
            assert_eq!(
                verdict,
                if row["outcome"] == "oom_after_sizing" { "tight" } else { "no" },
                "row {id}"
            );
            failures += 1;
        } else if !row["gpu_memory_utilization"].is_empty() {
            assert!(["fits", "tight"].contains(&verdict), "row {id}: {report:#}");
            let pair =
                |column: &str| Some((report[column].as_f64().unwrap(), row[column].parse::<f64>().ok()?));
            if !row["vllm_version"].is_empty() {
                tokens.extend(pair("kv_tokens").map(|(ours, real)| (ours / real - 1.0).abs() * 100.0));
                pools.extend(pair("kv_gib").map(|(ours, real)| (ours - real).abs()));
                weights.extend(pair("weights_gib").map(|(ours, real)| (ours - real).abs()));
            }
        }
    }
    assert!(failures > 0);
    let [median, _, worst] = spread(tokens, "KV tokens, %");
    assert!(median < 1.0 && worst < 5.0);
    assert!(spread(pools, "pool, GiB")[1] < 0.5);
    assert!(spread(weights, "weights, GiB")[2] < 0.5);
}
