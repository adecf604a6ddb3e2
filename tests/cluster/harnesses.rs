//! Another project's tool in the load Job. The tool is a shell script, which reaches the pod as the data set.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::namespace::{Namespace, simulator_spec};
use crate::simulated::{NIGHTLY, NOTHING, llmd};
use crate::support::{Outcome, files_under};

const CLAIM: &str = r#"echo '{"num_prompts": 2, "completed": 2, "duration": 1}' > results.json"#;
const WHOLE: &str = r#"send; send; echo '{"num_prompts": 2, "completed": 2, "duration": 1}' > results.json"#;
const PRELUDE: &str = r#"#!/bin/sh
cd /llmd/results
for word; do case $word in --base-url=*) url=${word#*=};; esac; done
send() { wget -qO /dev/null --post-data '{"prompt": "a", "max_tokens": 1}' "$url/v1/completions"; }"#;

fn prepared(tool: &str, harness: Value) -> Namespace {
    let mut namespace = Namespace::new();
    let script = namespace.sandbox.write("vllm", format!("{PRELUDE}\n{tool}"));
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    let mut spec = simulator_spec();
    let settings = json!({
        "name": "vllm-benchmark",
        "profile": "sanity_random",
        "dataset": "vllm",
        "extraEnvVars": [{ "name": "PATH", "value": "/llmd/input/dataset:/bin" }],
    });
    for (key, value) in [settings, harness].iter().flat_map(|more| more.as_object().unwrap()) {
        spec["harness"][key] = value.clone();
    }
    namespace.sandbox.write("sim.yaml", spec.to_string());
    namespace.sandbox.set_env("HF_TOKEN", "hf_madeUpForThisTest");
    namespace
}

fn nightly(tool: &str, harness: Value) -> (Namespace, Outcome) {
    let namespace = prepared(tool, harness);
    let outcome = llmd(&namespace, NIGHTLY, &[]);
    assert_eq!(namespace.contents(), NOTHING);
    (namespace, outcome)
}

fn result(namespace: &Namespace, path: &str) -> String {
    namespace.sandbox.read(format!("llmd-results/latest/{path}"))
}

#[test]
fn a_tool_gets_a_token_and_a_cache_and_its_analysis_is_the_runs() {
    let tool = format!(r#"mkdir "$HF_HOME" analysis && echo ${{#HF_TOKEN}} > analysis/note.txt && {WHOLE}"#);
    let (namespace, outcome) = nightly(&tool, json!({}));
    outcome.succeeds().prints("measured by vllm-benchmark").prints("SIMULATED");
    assert_eq!(result(&namespace, "analysis/note.txt"), "20\n");
    assert!(!result(&namespace, "pods.yaml").contains("value: hf_"));
}

#[test]
fn requests_that_a_tool_claims_and_no_server_counted_fail_the_run() {
    nightly(CLAIM, json!({})).1.exits(1).says("counted 0 requests where the client counted 2");
}

#[test]
fn an_exit_code_fails_the_run_and_half_a_file_is_kept() {
    let (namespace, outcome) =
        nightly(r#"printf '{"num' > results.json; echo disk full >&2; exit 3"#, json!({}));
    outcome.exits(1).says("ended with code 3").says("disk full");
    assert_eq!(result(&namespace, "vllm-benchmark/results.json"), r#"{"num"#);
    assert_eq!(result(&namespace, "vllm-benchmark/stderr.log"), "disk full\n");
    assert!(result(&namespace, "summary.json").contains("results.json: EOF"));
}

#[test]
fn a_tool_that_times_out_is_stopped_and_may_still_write() {
    let tool = format!("finish() {{ {WHOLE}; exit 0; }}; trap finish TERM; sleep 600 & wait");
    let (namespace, outcome) = nightly(&tool, json!({ "waitTimeout": 2 }));
    outcome.exits(1).says("did not end within 2 s");
    let summary = namespace.sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!((&summary["passed"], &summary["requests"]["ok"]), (&json!(false), &json!(2)));
}

#[test]
fn what_a_tool_repeats_is_masked_by_a_process_that_was_told_no_secret() {
    let tool = format!("echo \"$HF_TOKEN $OPENAI_API_KEY\" | tee config.yaml >&2; {WHOLE}");
    let variables = json!([
        { "name": "PATH", "value": "/llmd/input/dataset:/bin" },
        { "name": "OPENAI_API_KEY", "value": "sk-madeUpForThisTest" },
    ]);
    let mut namespace = prepared(&tool, json!({ "extraEnvVars": variables }));
    llmd(&namespace, "standup", &[]).succeeds();
    llmd(&namespace, "run", &["--detach"]).succeeds();

    namespace.sandbox.set_env("HF_TOKEN", "hf_somebodyElses");
    let outcome = llmd(&namespace, "fetch", &["--set", "harness.extraEnvVars=[]"]).succeeds();
    assert!(!outcome.stderr.contains("madeUp"), "{}", outcome.stderr);
    assert_eq!(result(&namespace, "vllm-benchmark/config.yaml"), "MASKED MASKED\n");
    for file in files_under(&namespace.sandbox.path("llmd-results")) {
        assert!(!namespace.sandbox.read(&file).contains("madeUp"), "{file:?}");
    }
}
