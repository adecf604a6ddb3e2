//! The nightly and its phases, with `llmd sim` as the server.

use std::fs;

use serde_json::json;

use crate::namespace::{Namespace, simulator_spec};
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, small_harness, statuses};
use crate::support::{Sandbox, assert_fits_a_screen, recorded_failures};

/// The text of the one log in a folder whose name starts so.
#[track_caller]
fn log(sandbox: &Sandbox, folder: &str, prefix: &str) -> String {
    let files = fs::read_dir(sandbox.path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut matching = files.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix));
    sandbox.read(matching.next().unwrap_or_else(|| panic!("{folder} has no {prefix}*")))
}

#[test]
fn the_nightly_measures_from_a_job_and_leaves_nothing() {
    let namespace = prepared(Namespace::unmade());
    llmd(&namespace, NIGHTLY, &[]).succeeds().prints("SIMULATED").says("sending load from job/");
    assert_eq!(namespace.contents(), NOTHING);

    let sandbox = &namespace.sandbox;
    assert_eq!(sandbox.read_json("llmd-results/latest/summary.json")["stages"][0]["requests"]["ok"], 8);
    assert_eq!(sandbox.read("llmd-results/latest/requests.jsonl").lines().count(), 8);
    assert_eq!(sandbox.read_json("llmd-results/latest/run.json")["status"], "passed");
    assert_eq!(
        sandbox.read_json("llmd-results/latest/platform.json")["cluster"]["namespace"],
        namespace.name
    );
    assert!(sandbox.read("llmd-results/latest/pods.txt").contains("Running"));
    let report = sandbox.read("llmd-results/latest/report.html");
    for step in ["Schedule the pod", "Pull and start", "Load until ready"] {
        assert!(report.contains(step), "the report lacks {step}");
    }
    assert!(log(sandbox, "llmd-results/latest/logs", "model-").contains("listening"));
    assert!(log(sandbox, "llmd-results/latest/logs", "load-").contains("stage"));
}

#[test]
fn each_phase_works_as_a_process_of_its_own() {
    let namespace = prepared(Namespace::new());
    let stood_up = llmd(&namespace, "standup", &["-m", "org/other"]).succeeds();
    llmd(&namespace, "smoketest", &[]).succeeds().says("org/other answered");
    llmd(&namespace, "run", &[]).succeeds().prints("SIMULATED");

    let url = stood_up.stderr.split("endpoint: ").nth(1).unwrap().lines().next().unwrap();
    llmd(&namespace, "run", &["-U", url, "-m", "org/other", "--set", "name=visitor"])
        .succeeds()
        .says("from job/visitor");
    llmd(&namespace, "run", &["-U", url, "-m", "org/absent"]).exits(1).says("org/other");
    namespace
        .run(&["run", "-U", "sim-", "-w", "short.yaml", "--set", &small_harness()])
        .succeeds()
        .says("org/other answered")
        .says("from job/cluster-endpoint");

    llmd(&namespace, "teardown", &["--dry-run"]).succeeds().prints("would delete deployment/sim-");
    llmd(&namespace, "teardown", &[]).succeeds().says("deleted");
    assert_eq!(namespace.contents(), NOTHING);
    llmd(&namespace, "run", &[]).exits(1).says("is not up");
}

#[test]
fn a_crashing_server_is_diagnosed_and_torn_down() {
    let namespace = prepared(Namespace::new());
    let crash = "standalone.vllm.customCommand=echo CUDA out of memory; exit 7";
    for command in [NIGHTLY, "standup"] {
        llmd(&namespace, command, &["--set", crash]).exits(1).says("CUDA out of memory");
        assert_eq!(namespace.contents(), NOTHING);

        let summary = namespace.sandbox.read("llmd-results/latest/diagnostics/summary.txt");
        assert!(summary.starts_with("Likely cause: pod") && summary.contains("GiB"), "{summary}");
        assert!(log(&namespace.sandbox, "llmd-results/latest/diagnostics/logs", "model-").contains("CUDA"));
    }
}

#[test]
fn a_pod_that_dies_is_reported_by_its_own_first_error_on_one_screen() {
    let [_, too_long, _, _, worker_killed] = recorded_failures();
    for ((log, error), code) in [(too_long, 1), (worker_killed, 0)] {
        let namespace = prepared(Namespace::new());
        let mut spec = simulator_spec();
        // The log mentions /model-cache, which would ask for a download.
        spec["storage"] = json!({"modelPvc": {"enabled": false}});
        spec["standalone"]["extraEnvVars"] = json!([{"name": "LOG", "value": log}]);
        spec["standalone"]["vllm"]["customCommand"] = format!(r#"printf %s "$LOG"; exit {code}"#).into();
        namespace.sandbox.write("sim.yaml", spec.to_string());
        let outcome = llmd(&namespace, NIGHTLY, &[]).exits(1).says(&format!("error: {error}"));
        assert_fits_a_screen(&outcome.says(&format!("exit code {code}")).stderr);
        let summary = namespace.sandbox.read("llmd-results/latest/diagnostics/summary.txt");
        assert!(summary.starts_with(&format!("Likely cause: {error}")), "{summary}");
        assert!(summary.contains("\n\nPods\n"), "{summary}");
    }
}

#[test]
fn a_server_with_another_model_fails_the_smoke_test() {
    let namespace = prepared(Namespace::new());
    let wrong = "standalone.vllm.customCommand=exec llmd sim --host 0.0.0.0 --port 8000 --model org/wrong";
    llmd(&namespace, NIGHTLY, &["--set", wrong]).exits(1).says("serves org/wrong, not org/model");
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn bad_input_creates_nothing() {
    let namespace = prepared(Namespace::unmade());
    llmd(&namespace, NIGHTLY, &["-w", "absent.yaml"]).exits(2).says("absent.yaml");
    llmd(&namespace, NIGHTLY, &["--set", "standalone.replicaz=2"]).exits(2).says("replicas");
    llmd(&namespace, NIGHTLY, &["--set", "standalone.priorityClassName=absent"]).says("absent");
    namespace.kubectl(&["get", "namespace", &namespace.name]).exits(1).says("NotFound");
}

#[test]
fn a_stack_that_fails_is_removed_and_the_next_goes_on() {
    let namespace = prepared(Namespace::new());
    let stacks =
        json!([{ "name": "bad", "standalone": { "image": { "tag": "NOT A TAG" } } }, { "name": "good" }]);
    namespace
        .sandbox
        .write("sim.yaml", json!({ "shared": simulator_spec(), "scenario": stacks }).to_string());
    llmd(&namespace, NIGHTLY, &[])
        .exits(1)
        .says("InvalidImageName")
        .says("1 of 2 failed")
        .prints("SIMULATED");
    assert_eq!(statuses(&namespace), ["failed", "passed"]);
    assert_eq!(namespace.contents(), NOTHING);
}
