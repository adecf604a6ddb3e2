//! Load from several pods, and servers that do not last through it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::namespace::{Namespace, kubeconfig};
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, start};
use crate::support::{Running, assert_valid_report, files_under, large_model_config};

fn with_stages(stages: Value) -> Namespace {
    let namespace = prepared(Namespace::new());
    let profile = json!({
        "load": {"type": "concurrent", "interval": 0, "stages": stages},
        "data": {"input_distribution": 16, "output_distribution": {"type": "uniform", "min": 2, "max": 60}},
    });
    namespace.sandbox.write("short.yaml", profile.to_string());
    namespace
}

fn summary(namespace: &Namespace) -> Value {
    namespace.sandbox.read_json("llmd-results/latest/summary.json")
}

fn pods(namespace: &Namespace, selector: &str) -> Vec<String> {
    let listed = namespace.kubectl(&["get", "pods", "-l", selector, "--output=name"]).succeeds();
    listed.stdout.lines().map(String::from).collect()
}

/// Returns once the first load pod has a record of this stage.
fn in_stage(namespace: &Namespace, flags: &[&str], stage: usize) -> Running {
    let mut running = start(namespace, NIGHTLY, flags);
    running.until("sending load from ");
    let recorded =
        format!(r#"until grep -qs '"stage":{stage}' /llmd/results/requests.jsonl; do sleep 0.1; done"#);
    namespace
        .kubectl(&["exec", &pods(namespace, "llmd/role=load")[0], "-c", "keep", "--", "sh", "-c", &recorded])
        .succeeds();
    running
}

const FOUR_PODS: [&str; 3] = ["-j4", "--set", "harness.resources.cpu=100m,standalone.replicas=2"];

#[test]
fn four_pods_share_the_load_and_keep_in_step() {
    let stage = json!({"concurrency_level": 4, "num_requests": 24});
    let namespace = with_stages(json!([stage, stage]));
    llmd(&namespace, NIGHTLY, &FOUR_PODS).succeeds().prints("per GPU");
    let (summary, records) =
        (summary(&namespace), namespace.sandbox.read("llmd-results/latest/requests.jsonl"));
    let records: Vec<Value> = records.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let distinct =
        |key: &str| records.iter().map(|record| record[key].as_u64()).collect::<BTreeSet<_>>().len();
    assert_eq!((records.len(), distinct("shard"), distinct("index")), (48, 4, 24));

    let [first, second] = [0, 1].map(|index| &summary["stages"][index]);
    assert!(first["end_s"].as_f64().unwrap() <= second["start_s"].as_f64().unwrap() + 0.01, "{summary:#}");
    assert_eq!((&first["server"]["servers"], &summary["gpus"]), (&json!(2), &json!(2)));
    let scenario = assert_valid_report(&namespace.sandbox, 1)["scenario"].take();
    let engine = &scenario["stack"][0]["standardized"];
    assert_eq!(
        [
            &engine["replicas"],
            &engine["accelerator"]["count"],
            &scenario["load"]["standardized"]["parallelism"]
        ],
        [2, 1, 4]
    );
}

#[test]
fn a_lost_load_pod_fails_the_run_and_the_rest_is_kept() {
    let namespace = with_stages(
        json!([{"concurrency_level": 4, "duration": 6}, {"concurrency_level": 4, "num_requests": 4}]),
    );
    let running = in_stage(&namespace, &FOUR_PODS, 0);
    namespace.kubectl(&["delete", &pods(&namespace, "llmd/role=load")[0], "--grace-period=1"]).succeeds();
    running.finish().exits(1);
    let summary = summary(&namespace);
    assert_eq!((&summary["passed"], &summary["stages"][1]["requests"]["ok"]), (&json!(false), &json!(3)));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_server_that_restarts_taints_its_stage_whatever_the_error_budget() {
    let namespace = with_stages(
        json!([{"concurrency_level": 2, "num_requests": 2}, {"concurrency_level": 2, "duration": 10}]),
    );
    let running = in_stage(&namespace, &["--set", "standalone.replicas=2,harness.errorBudget=1"], 1);
    namespace.kubectl(&["exec", &pods(&namespace, "llmd/server")[0], "--", "sh", "-c", "sleep 2; kill 1"]);
    running.finish().exits(1).says("Stage 2 is tainted");
    let restarted =
        |stage: usize| summary(&namespace)["stages"][stage]["flags"].to_string().contains("server_restarted");
    assert_eq!([0, 1].map(restarted), [false, true]);
    let logs = files_under(&namespace.sandbox.path("llmd-results/latest/logs"));
    assert!(logs.iter().any(|log| log.to_string_lossy().ends_with(".previous.log")), "{logs:?}");
}

#[test]
fn load_runs_in_a_namespace_of_its_own_with_forwarded_variables_and_teardown_finds_it() {
    let (mut namespace, elsewhere) = (prepared(Namespace::new()), Namespace::new());
    namespace.sandbox.set_env("PROXY_KEY", "forwarded_canary");
    llmd(&namespace, "standup", &[]).succeeds();
    let both = format!("{},{}", namespace.name, elsewhere.name);
    let flags =
        ["--spec", "sim.yaml", "-k", &kubeconfig(), "-p", &both, "-g", "PROXY_KEY", "--wait-timeout", "0"];
    namespace.sandbox.run([&["run", "-w", "endless.yaml"], &flags[..]].concat()).succeeds();

    let pod = &pods(&elsewhere, "llmd/role=load")[0];
    elsewhere.kubectl(&["exec", pod, "-c", "load", "--", "env"]).prints("PROXY_KEY=forwarded_canary");
    assert!(
        !elsewhere.kubectl(&["get", "jobs,pods,cm", "--output=json"]).stdout.contains("forwarded_canary")
    );
    llmd(&namespace, "teardown", &[]).succeeds().says("collecting the load");
    assert_eq!([namespace.contents(), elsewhere.contents()], [NOTHING; 2]);
}

#[test]
fn an_experiment_skips_what_cannot_fit_and_outlives_a_server_that_crashes() {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("large/config.json", large_model_config().to_string());
    let treatments = json!([
        {"name": "large", "model.huggingfaceId": "large"},
        {"name": "crash", "vllmCommon.extraFlags.no-such-flag": 1},
        {"name": "slow", "vllmCommon.extraFlags.ttft": "300ms"},
    ]);
    let file = json!({"reset_caches": true, "setup": {"treatments": treatments}, "grid": {"load.stages.0.num_requests": [2, 4]}});
    namespace.sandbox.write("e.yaml", file.to_string());
    llmd(&namespace, "experiment", &["-e", "e.yaml"])
        .exits(1)
        .says("2 passed, 2 failed, 2 skipped")
        .prints("more than the budget");
    let read = |file: &str| namespace.sandbox.read(format!("llmd-results/latest/points/{file}"));
    assert!(read("crash--num_requests-2/diagnostics/summary.txt").contains("Likely cause"));
    let summary: Value = serde_json::from_str(&read("slow--num_requests-4/summary.json")).unwrap();
    assert!(summary["requests"]["ok"] == 4 && summary["stages"][0]["ttft_ms"]["min"].as_f64() > Some(299.0));
    assert_eq!(namespace.contents(), NOTHING);
}
