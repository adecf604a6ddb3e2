//! The ome method and genai-bench's BenchmarkJob, with OME's CRDs and a stand-in for its operator.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image, simulator_spec};
use crate::ome_operator::with_operator;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, results_folders, start, statuses};

const GENAI_BENCH: [&str; 4] = ["-l", "genai-bench", "-w", "sanity_random"];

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
  supportedModelFormats:
    - modelFormat: { name: safetensors }
      modelFramework: { name: transformers, version: 4.51.0 }
      modelArchitecture: hf://org/model
  engineConfig: { runner: { name: ome-container, command: [sglang], args: [--stock] } }
---
apiVersion: ome.io/v1beta1
kind: ServingRuntime
metadata: { name: unsuitable }
spec: { supportedModelFormats: [{ modelFormat: { name: onnx }, modelFramework: { name: onnx } }] }
---
apiVersion: ome.io/v1beta1
kind: ServingRuntime
metadata: { name: wide }
spec: { engineConfig: { leader: { runner: { name: leader } }, worker: { size: 1 } } }
"#;

/// Stands in for OME's webhook during preflight, when a stack's own model does not exist yet.
const WEBHOOK: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: NAME, ownerReferences: [{ apiVersion: v1, kind: Namespace, name: NAME, uid: UID }] }
spec:
  matchConstraints:
    namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: NAME } }
    resourceRules: [{ apiGroups: [ome.io], apiVersions: ["*"], operations: [CREATE], resources: [inferenceservices] }]
  validations: [{ expression: "!request.dryRun || !has(object.spec.model)", message: referenced model not found }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: NAME, ownerReferences: [{ apiVersion: v1, kind: Namespace, name: NAME, uid: UID }] }
spec: { policyName: NAME, validationActions: [Deny] }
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
      for _ in $(seq $ok); do wget -qO /dev/null --post-data '{"prompt": "a", "max_tokens": 1}' "$7/v1/completions"; done
      echo '{"aggregated_metrics": {"scenario": "D(100,100)", "num_concurrency": '$level',
        "num_completed_requests": '$ok', "num_error_requests": '$failed'}}' > D100_100_${level}_time_1s.json
      eval "$ENDING"
    done
"#;

pub fn simulated_spec() -> Value {
    let mut spec = simulator_spec();
    spec["method"] = "ome".into();
    spec["ome"] = spec["standalone"].clone();
    spec["ome"]["vllm"]["customCommand"] = r#"echo "weights: $MODEL_SOURCE, length: $VLLM_MAX_MODEL_LEN"
        exec llmd sim --host 0.0.0.0 --port 8080 --model "$MODEL_NAME""#
        .into();
    spec["ome"]["modelRoot"] = "/models".into();
    spec["accelerator"] = json!({ "count": 0 });
    spec["ome"]["benchmark"] = json!({ "accessImage": busybox_image() });
    spec
}

fn with_crds() -> Namespace {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("sim.yaml", simulated_spec().to_string());
    namespace.install_crds("ome");
    namespace
}

fn install_webhook(namespace: &Namespace) {
    let uid = namespace.get(&format!("namespace/{}", namespace.name))["metadata"]["uid"].take();
    namespace.create(&WEBHOOK.replace("NAME", &namespace.name).replace("UID", uid.as_str().unwrap()));
    let await_refusal = r#"retry(|| {
        let service = "{ apiVersion: ome.io/v1beta1, kind: InferenceService, metadata: { name: a }, spec: { model: { name: a } } }";
        try { cluster().apply(service, #{ server_dry_run: true }); } catch (error) { return error.message; }
        fail("not in force yet");
    }, #{ kinds: ["failed"] })"#;
    namespace.eval(await_refusal).succeeds().prints("referenced model not found");
}

/// Has the stand-in for genai-bench run `ending` after each stage.
fn end_stages_with(namespace: &Namespace, ending: &str) {
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["harness"]["extraEnvVars"] = json!([{ "name": "ENDING", "value": ending }]);
    namespace.sandbox.write("sim.yaml", spec.to_string());
}

fn ome_objects(namespace: &Namespace) -> String {
    let kinds = "basemodels,servingruntimes,inferenceservices,benchmarkjobs";
    namespace.kubectl(&["get", kinds, "--output=name"]).succeeds().stdout
}

#[test]
fn the_nightly_runs_with_a_decoder_and_a_router_and_leaves_nothing() {
    let namespace = with_crds();
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["ome"]["decoder"] = json!({ "replicas": 1, "overrides": {
        "accelerator": { "count": 1 },
        "vllm": { "customCommand": r#"exec llmd sim --host 0.0.0.0 --port 8080 --model "$MODEL_NAME" \
            --prefill-at "http://$INFERENCESERVICE_NAME-engine:8080""# },
    } });
    spec["ome"]["router"] = json!({ "terminationGracePeriodSeconds": 1, "runner": {
        "name": "router", "image": crate::namespace::llmd_image(),
        "command": ["sh", "-c", r#"exec llmd sim --host 0.0.0.0 --port 8080 --model org/model \
            --forward-to "http://$INFERENCESERVICE_NAME-decoder:8080""#],
        "readinessProbe": { "tcpSocket": { "port": 8080 }, "periodSeconds": 1 },
    } });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    install_webhook(&namespace);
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
    let namespace = with_crds();
    namespace.create(THEIRS);
    let standup = |set: &str| llmd(&namespace, "standup", &["--set", &format!("ome.baseModel=theirs,{set}")]);
    standup("ome.runtime=nobodys").exits(1).says("ome.runtime is nobodys");
    standup("model.name=org/other").exits(2).says("holds hf://org/model");
    standup("vllmCommon.extraFlags.revision=v2").exits(2).says("asks for revision v2");
    standup("ome.runtime=wide").exits(2).says("drop the spec's flags");
    standup("ome.decoder.replicas=1").exits(2).says("without a router");
    with_operator(&namespace, || {
        standup("ome.runtime=unsuitable").exits(1).says("RuntimeValidationError");
        standup("ome.runtime=theirs,model.maxModelLen=777").succeeds();
        namespace.kubectl(&["logs", "-l", "component=engine"]).prints("weights: /models/theirs, length: 777");
        llmd(&namespace, "teardown", &[]).succeeds();
    });
    assert_eq!(namespace.contents(), NOTHING);
    assert_eq!(ome_objects(&namespace).lines().count(), 4);
}

#[test]
fn no_operator_no_weights_and_a_crash_are_each_named() {
    let namespace = with_crds();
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
    let namespace = with_crds();
    namespace.create(TOOL);
    let run = |ending: &str, set: &str| {
        end_stages_with(&namespace, ending);
        let flags = ["--set", "huggingface.token=hf_canary", "--set", set];
        llmd(&namespace, "run", &[GENAI_BENCH, flags].concat())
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

#[test]
fn what_ome_learnt_of_one_model_is_not_taken_for_the_next() {
    let namespace = with_crds();
    let learnt = |model: &str| {
        llmd(&namespace, "standup", &["--set", &format!("model.name={model}")]).succeeds();
        namespace.get("basemodels")["items"][0]["spec"]["modelArchitecture"].take()
    };
    with_operator(&namespace, || {
        assert_eq!(learnt("org/model"), "hf://org/model");
        assert_eq!(learnt("org/unreadable"), Value::Null);
    });
}

#[test]
fn the_benchmark_job_of_a_killed_process_is_fetched_or_stopped_and_saved() {
    let namespace = with_crds();
    namespace.create(TOOL);
    end_stages_with(&namespace, "echo staged; trap exit TERM; until [ -e /tmp/go ]; do sleep 1; done");
    let abandon = || {
        let running = start(&namespace, "run", &GENAI_BENCH);
        let staged = r#"retry(|| {
            let pods = cluster().list("pods", "benchmark").filter(|pod| pod.status.phase == "Running");
            if pods.is_empty() || "staged" !in cluster().pod(pods[0].metadata.name).logs() { fail("no stage yet"); }
            print(pods[0].metadata.name);
        }, #{ kinds: ["failed"] })"#;
        let pod = namespace.eval(staged).succeeds().stdout;
        running.signal(Signal::SIGKILL);
        pod.trim().to_owned()
    };
    let saved_stages = || {
        let summary = results_folders(&namespace).pop().unwrap().join("summary.json");
        namespace.sandbox.read_json(summary)["stages"].as_array().unwrap().len()
    };
    with_operator(&namespace, || {
        llmd(&namespace, "standup", &[]).succeeds();
        namespace.kubectl(&["exec", &abandon(), "--", "touch", "/tmp/go"]);
        llmd(&namespace, "fetch", &[]).succeeds();
        assert_eq!((saved_stages(), statuses(&namespace).pop().unwrap().as_str()), (2, "passed"));
        llmd(&namespace, "cancel", &[]).exits(1).says("has no load");

        abandon();
        llmd(&namespace, "run", &[]).succeeds().says("collecting the load").says("did not complete");

        abandon();
        // With no pod to read the claim, the results stay and the GPUs do not.
        namespace.kubectl(&["create", "quota", "full", "--hard=count/jobs.batch=0"]).succeeds();
        llmd(&namespace, "teardown", &[]).exits(1).says("holds results that could not be copied");
        assert_eq!(ome_objects(&namespace), "");
        namespace.kubectl(&["delete", "quota", "full"]).succeeds();
        llmd(&namespace, "cancel", &[]).succeeds();
        assert_eq!(saved_stages(), 1);
        llmd(&namespace, "teardown", &[]).succeeds();
    });
    assert_eq!(namespace.contents(), ["configmap/tool"]);
}

#[test]
fn a_benchmark_job_that_stays_pending_is_named_and_removed() {
    let namespace = with_crds();
    let flags = ["-t", "standalone", "--set", "ome.operatorTimeout=1"];
    llmd(&namespace, NIGHTLY, &[GENAI_BENCH, flags].concat())
        .exits(1)
        .says("OME did not act on benchmarkjobs");
    assert_eq!((namespace.contents().len(), ome_objects(&namespace).as_str()), (0, ""));
}
