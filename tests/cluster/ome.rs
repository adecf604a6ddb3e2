//! The ome method and genai-bench's BenchmarkJob, with OME's real CRDs and a stand-in for its operator.

use serde_json::json;

use crate::namespace::{Namespace, busybox_image, simulator_spec};
use crate::ome_operator::with_operator;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared};

const THEIRS: &str = r#"
apiVersion: ome.io/v1beta1
kind: BaseModel
metadata: { name: theirs }
spec: { modelFormat: { name: safetensors }, storage: { storageUri: "hf://org/model", path: /models/theirs } }
---
apiVersion: ome.io/v1beta1
kind: ServingRuntime
metadata: { name: theirs }
spec:
  supportedModelFormats: [{ modelFormat: { name: safetensors }, modelFramework: { name: transformers } }]
  engineConfig: { runner: { name: ome-container, command: [sglang], args: [--stock] } }
---
apiVersion: ome.io/v1beta1
kind: ServingRuntime
metadata: { name: unsuitable }
spec: { supportedModelFormats: [{ modelFormat: { name: onnx }, modelFramework: { name: onnx } }] }
"#;

/// Stands in for genai-bench. `ENDING` is shell text that runs between its two stages.
const TOOL: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: tool }
data:
  genai-bench: |
    #!/bin/sh
    echo "$* with a token of ${#HF_TOKEN}"
    mkdir -p "$3/$5" && cd "$3/$5" || exit
    echo '{"traffic_scenario": ["D(100,100)"]}' > experiment_metadata.json
    ok=20 failed=0
    for level in 1 4; do
      echo '{"aggregated_metrics": {"scenario": "D(100,100)", "num_concurrency": '$level',
        "num_completed_requests": '$ok', "num_error_requests": '$failed'}}' > D100_100_${level}_time_1s.json
      eval "$ENDING"
    done
"#;

fn with_crds() -> Option<Namespace> {
    let namespace = prepared(Namespace::new());
    let mut spec = simulator_spec();
    spec["method"] = "ome".into();
    spec["ome"] = spec["standalone"].clone();
    spec["ome"]["vllm"]["customCommand"] = r#"echo "weights: $MODEL_SOURCE, length: $VLLM_MAX_MODEL_LEN"
        exec llmd sim --host 0.0.0.0 --port 8080 --model "$MODEL_NAME""#
        .into();
    spec["accelerator"] = json!({ "count": 0 });
    spec["ome"]["benchmark"] = json!({ "accessImage": busybox_image() });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    namespace.install_crds("ome").then_some(namespace)
}

fn ome_objects(namespace: &Namespace) -> String {
    let kinds = "basemodels,servingruntimes,inferenceservices,benchmarkjobs";
    namespace.kubectl(&["get", kinds, "--output=name"]).succeeds().stdout
}

#[test]
fn the_nightly_runs_with_a_decoder_and_a_router_and_leaves_nothing() {
    let Some(namespace) = with_crds() else { return };
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["ome"]["decoder"] = json!({ "replicas": 1, "overrides": { "accelerator": { "count": 1 } } });
    spec["ome"]["router"] = json!({ "terminationGracePeriodSeconds": 1, "runner": {
        "name": "router", "image": crate::namespace::llmd_image(),
        "command": ["llmd", "sim", "--host", "0.0.0.0", "--port", "8080", "--model", "org/model"],
        "readinessProbe": { "tcpSocket": { "port": 8080 }, "periodSeconds": 1 },
    } });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    with_operator(&namespace, || {
        llmd(&namespace, NIGHTLY, &[]).succeeds().prints("SIMULATED").says(".svc.cluster.local:8080");
    });
    assert_eq!(namespace.contents(), NOTHING);
    assert_eq!(ome_objects(&namespace), "");
    let logs =
        format!("{:?}", crate::support::files_under(&namespace.sandbox.path("llmd-results/latest/logs")));
    assert!(["/engine-", "/decoder-", "/router-"].iter().all(|role| logs.contains(role)), "{logs}");
}

#[test]
fn an_existing_model_and_runtime_are_checked_used_and_left() {
    let Some(namespace) = with_crds() else { return };
    namespace.create(THEIRS);
    let standup = |set: &str| llmd(&namespace, "standup", &["--set", &format!("ome.baseModel=theirs,{set}")]);
    standup("ome.runtime=nobodys").exits(1).says("ome.runtime is nobodys");
    standup("model.name=org/other").exits(2).says("holds hf://org/model");
    with_operator(&namespace, || {
        standup("ome.runtime=unsuitable").exits(1).says("RuntimeValidationError");
        standup("ome.runtime=theirs,model.maxModelLen=777").succeeds();
        namespace.kubectl(&["logs", "-l", "component=engine"]).prints("weights: /models/theirs, length: 777");
        llmd(&namespace, "teardown", &[]).succeeds();
    });
    assert_eq!(namespace.contents(), NOTHING);
    assert_eq!(ome_objects(&namespace).lines().count(), 3);
}

#[test]
fn no_operator_no_weights_and_a_crash_are_each_named() {
    let Some(namespace) = with_crds() else { return };
    let nightly = |set| llmd(&namespace, NIGHTLY, &["--set", set]).exits(1);
    nightly("ome.operatorTimeout=1").says("OME did not act on basemodels");
    with_operator(&namespace, || {
        nightly("model.name=org/absent").says("could not fetch hf://org/absent");
        nightly("ome.vllm.customCommand=echo no room; exit 3").says("no room");
    });
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_benchmark_job_is_judged_by_its_files_and_keeps_what_it_measured() {
    let Some(namespace) = with_crds() else { return };
    namespace.create(TOOL);
    let run = |ending: &str, set: &str| {
        let mut spec = namespace.sandbox.read_json("sim.yaml");
        spec["harness"]["extraEnvVars"] = json!([{ "name": "ENDING", "value": ending }]);
        namespace.sandbox.write("sim.yaml", spec.to_string());
        let flags = [
            "-l",
            "genai-bench",
            "-w",
            "sanity_random",
            "--set",
            "huggingface.token=hf_canary",
            "--set",
            set,
        ];
        llmd(&namespace, "run", &flags)
    };
    let stages = || {
        namespace.sandbox.read_json("llmd-results/latest/summary.json")["stages"].as_array().unwrap().len()
    };
    with_operator(&namespace, || {
        llmd(&namespace, "standup", &[]).succeeds();
        namespace.sandbox.write("words/tokenizer.json", "{}");
        run("test -s ../tokenizer/tokenizer.json || exit", "harness.tokenizer=words").succeeds();
        assert_eq!(stages(), 2);
        run("exit 3", "harness.tokenizer=auto")
            .exits(1)
            .says("--model-tokenizer=org/model with a token of 9");
        assert_eq!(stages(), 1);
        run("ok=0 failed=20", "harness.errorBudget=0.1").exits(1).says("the run failed");
        run("sleep 600", "harness.waitTimeout=10").exits(1).says("did not end within 10 s");
        assert_eq!(stages(), 1);
        llmd(&namespace, "teardown", &[]).succeeds();
    });
    assert_eq!(namespace.contents(), ["configmap/tool"]);
    assert_eq!(ome_objects(&namespace), "");
}
