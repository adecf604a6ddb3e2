//! The dynamo method, against its CRDs and a stand-in operator.

use serde_json::{Value, json};

use crate::dynamo_operator::Dynamo;
use crate::namespace::llmd_image;
use crate::ome_operator::with_operator;
use crate::simulated::{NIGHTLY, NOTHING, llmd};
use crate::support::{Outcome, Sandbox, assert_valid_report, files_under};

const PREFILL: &str = "prefill.enabled=true,prefill.replicas=1";
const TOKEN: &str = "huggingface.token=hf_madeUp";
const NEWEST: &str = "dynamo.apiVersion=auto";

const OLD_KIND: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: relics.nvidia.com }
spec:
  group: nvidia.com
  scope: Namespaced
  names: { plural: relics, kind: Relic }
  versions: [{ name: v1alpha1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
";

fn call(dynamo: &Dynamo, code: &str, flags: &[&str]) -> Outcome {
    let code = format!(
        r#"import "methods/dynamo" as m; import "dynamo/workspace" as w; let stack = spec().stacks[0]; {code}"#
    );
    dynamo.run(&[&["eval", &code, "--spec", "sim.yaml"], flags].concat())
}

fn with_flag(flag: &str) -> String {
    format!("decode.vllm.additionalFlags=[{flag}]")
}

fn log_of(dynamo: &Dynamo, role: &str) -> String {
    let logs = files_under(&dynamo.sandbox.path("llmd-results/latest/logs"));
    let log = logs.iter().find(|path| path.file_name().unwrap().to_string_lossy().starts_with(role));
    dynamo.sandbox.read(log.unwrap_or_else(|| panic!("no {role} among {logs:?}")))
}

#[track_caller]
fn assert_nothing_runs(dynamo: &Dynamo) {
    assert_eq!(dynamo.kubectl(&["get", "pods", "--output=name"]).succeeds().stdout, "");
    assert_eq!(dynamo.resources(), NOTHING);
}

#[test]
fn a_nightly_with_prefill_and_decode_passes_the_flags_on_and_saves_each_log() {
    let dynamo = Dynamo::new();
    let flags = ["--set", PREFILL, "--set", "model.maxModelLen=2048", "--set", &with_flag("--seed=7")];
    llmd(&dynamo, NIGHTLY, &flags).succeeds();
    assert_nothing_runs(&dynamo);
    assert_eq!(dynamo.sandbox.read_json("llmd-results/latest/summary.json")["requests"]["ok"], 8);

    let (decode, prefill) = (log_of(&dynamo, "decode-"), log_of(&dynamo, "prefill-"));
    for flag in ["--model org/model", "--max-model-len 2048", "--disaggregation-mode decode", "--seed=7"] {
        assert!(decode.contains(flag), "{decode}");
    }
    assert!(
        prefill.contains("--disaggregation-mode prefill") && prefill.contains("NixlConnector"),
        "{prefill}"
    );
    assert!(!decode.contains("--port") && !decode.contains("uvicorn"), "{decode}");
    assert!(log_of(&dynamo, "frontend-").contains("dynamo.frontend"));
}

#[test]
fn a_passing_failure_is_waited_out_and_an_earlier_success_does_not_hide_a_crash() {
    let dynamo = Dynamo::new();
    let routing = "accelerator.count=1,dynamo.frontend.args=[--router-mode=kv]";
    let flags = ["--set", routing, "--set", &with_flag("--refuse-once")];
    llmd(&dynamo, "standup", &flags).succeeds().says("no such queue");
    let endpoint = call(&dynamo, "print(json_text(m::endpoint(stack)))", &[]).succeeds().json();
    assert_eq!((&endpoint["model"], &endpoint["gpus"]), (&json!("org/model"), &json!(1)));
    assert_eq!((&endpoint["routed"], &endpoint["kv_router"]), (&json!(true), &endpoint["frontend"]));
    let pods =
        |key: &str| dynamo.kubectl(&["get", "pods", "-oname", "-l", endpoint[key].as_str().unwrap()]).stdout;
    let worker = pods("pods");
    assert!(worker.lines().count() == 1 && worker.contains("-worker-"), "{worker}");
    assert!(pods("frontend").contains("-frontend-"));

    llmd(&dynamo, "standup", &flags).succeeds();
    assert_eq!(pods("pods"), worker);

    llmd(&dynamo, "standup", &["--set", &with_flag("--crash")]).exits(1).says("CUDA out of memory");
    assert_nothing_runs(&dynamo);
}

#[test]
fn a_failure_that_lasts_is_reported_in_the_operators_words() {
    let dynamo = Dynamo::new();
    let flags = ["--set", "dynamo.operator.timeout=8", "--set", &with_flag("--refuse")];
    llmd(&dynamo, "standup", &flags)
        .exits(1)
        .says("stays failed: failed_to_reconcile_the_resources: no such queue");
    assert_nothing_runs(&dynamo);
}

#[test]
fn a_missing_crd_or_operator_is_named() {
    let dynamo = Dynamo::without_operator();
    let standup = |set: &str| llmd(&dynamo, "standup", &["--set", set]).exits(1);
    let version = |plural: &str| {
        let code =
            format!(r#"import "methods/dynamo/operator" as o; o::version(cluster(), stack, "{plural}")"#);
        call(&dynamo, &code, &["--set", NEWEST])
    };
    version("absentees").exits(1).says("lacks the CRD absentees.nvidia.com in v1beta1 or v1alpha1");
    dynamo.install_crds_at(&dynamo.sandbox.write("old.yaml", OLD_KIND));
    version("relics").succeeds().prints("v1alpha1");
    let look = format!("dynamo.operator.check=true,dynamo.operator.namespace={}", dynamo.name);
    standup(&look).says("there is no Dynamo operator");
    standup("dynamo.operator.timeout=1").says("no Dynamo operator has written a status");
    assert_nothing_runs(&dynamo);

    dynamo.kubectl(&["create", "deployment", "dynamo-operator", "--image=none", "--replicas=0"]).succeeds();
    standup(&look).says("has no ready pod");
}

#[test]
fn a_users_manifest_is_benchmarked_and_a_stuck_finalizer_is_named() {
    let mut dynamo = Dynamo::new();
    let image = llmd_image();
    let manifest = format!(
        "\u{feff}apiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: notes }}\n---
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {{ name: mine, namespace: elsewhere }}
spec:
  services:
    Door: {{ componentType: frontend, extraPodSpec: {{ mainContainer: {{ image: '{image}' }} }} }}
    Engine:
      componentType: worker
      envFromSecret: hf-token-secret
      extraPodSpec: {{ mainContainer: {{ image: '{image}', command: [python3, -m, dynamo.vllm, --model, my/own] }} }}\n"
    );
    dynamo.sandbox.write("mine.yaml", manifest.replace('\n', "\r\n"));
    let file = ["--set", "dynamo.manifest=mine.yaml"];
    llmd(&dynamo, "standup", &file).exits(1).says("would lack secret/hf-token-secret");
    let flags = [&file[..], &["--set", TOKEN]].concat();
    llmd(&dynamo, "standup", &flags).succeeds().says("my/own answered").says("mine-door");
    llmd(&dynamo, "run", &[]).succeeds();
    assert_valid_report(&dynamo.sandbox, 0);
    assert!(log_of(&dynamo, "worker-").contains("--model my/own"));

    dynamo.stop_operator();
    call(&dynamo, "cluster(stack).teardown(#{ timeout: 2 })", &[]).exits(1).says("nvidia.com/finalizer");
}

#[test]
fn what_a_request_spawned_is_removed_by_a_later_process_and_nothing_else() {
    let dynamo = Dynamo::new();
    dynamo.create("apiVersion: v1\nkind: ConfigMap\nmetadata: { name: theirs, labels: { dgdr.nvidia.com/name: theirs } }");
    let flags = ["--set", "dynamo.request.enabled=true", "--set", TOKEN];
    llmd(&dynamo, "standup", &flags[..2]).exits(1).says("cannot start without secret/hf-token-secret");
    llmd(&dynamo, "standup", &flags).succeeds().says("chosen-frontend");
    // The process ends before it has seen the deployment.
    let submit = r#"import "methods/dynamo/request" as r; r::profile(cluster(stack), stack, true, "out");"#;
    call(&dynamo, submit, &[]).succeeds();
    assert_eq!(dynamo.resources().len(), 2);
    dynamo.kubectl(&["wait", "--for=condition=Ready", "dgd/chosen", "--timeout=90s"]).succeeds();

    llmd(&dynamo, "teardown", &[]).succeeds().says("dynamographdeployment/chosen");
    assert_nothing_runs(&dynamo);
    let left = dynamo.contents();
    assert!(left.contains(&"configmap/theirs".into()), "{left:?}");
    assert!(!left.iter().any(|name| name.contains("planner") || name.contains("llmd")), "{left:?}");
}

#[test]
fn profiling_saves_the_deployment_and_the_planners_data_or_says_why_not() {
    let dynamo = Dynamo::new();
    let profile = |set| llmd(&dynamo, "scripts/dynamo/profile.rhai", &["--set", TOKEN, "--set", set]);
    profile("dynamo.request.ttft=150").succeeds();
    let saved = |name: &str| dynamo.sandbox.read(format!("llmd-results/latest/dynamo/{name}"));
    assert!(saved("deployment.yaml").contains("DynamoGraphDeployment"));
    let targets: Value = serde_json::from_str(&saved("planner-profile-data/prefill_raw_data.json")).unwrap();
    assert_eq!(targets, json!({ "ttft": 150, "itl": 20, "isl": 4000, "osl": 1000 }));

    profile("dynamo.request.ttft=1").exits(1).says("no layout meets the targets").says("sweeping");
    profile("dynamo.request.image=No/Such:Image:").exits(1).says("InvalidImageName");
    assert_nothing_runs(&dynamo);
    assert_eq!(dynamo.contents(), NOTHING);
}

#[test]
fn a_prepared_namespace_takes_configs_and_gives_results() {
    let dynamo = Dynamo::without_operator();
    let flags = ["--set", "dynamo.pvc.size=1Gi,huggingface.token=hf_madeUp"];
    llmd(&dynamo, "scripts/dynamo/prepare.rhai", &flags).succeeds();
    llmd(&dynamo, "scripts/dynamo/prepare.rhai", &flags).succeeds().says("already there");
    assert_eq!(dynamo.get("pvc/dynamo-pvc")["spec"]["resources"]["requests"]["storage"], "1Gi");

    dynamo.sandbox.write("in/a.yaml", "a");
    dynamo.sandbox.write("b.yaml", "b");
    let code = r#"w::put_configs(stack, "b.yaml"); w::put_configs(stack, "in");
        with_volume("dynamo-pvc", |pod| pod.exec(["cp", "-r", "/data/configs", "/data/results"]), #{ user: 1000 });
        w::get_results(stack, "out");"#;
    call(&dynamo, code, &[]).succeeds();
    assert_eq!(dynamo.sandbox.read("out/in/a.yaml") + &dynamo.sandbox.read("out/b.yaml"), "ab");
    assert_eq!(dynamo.contents(), ["secret/hf-token-secret", "persistentvolumeclaim/dynamo-pvc"]);
}

#[test]
fn v1beta1_is_chosen_stood_up_and_replaced_when_it_changes() {
    let dynamo = Dynamo::new();
    let flags = ["--set", NEWEST, "--set", PREFILL, "--set", "accelerator.count=1"];
    llmd(&dynamo, "standup", &flags).succeeds();
    let graph = &dynamo.get("dgd")["items"][0];
    let parts = graph["spec"]["components"].as_array().unwrap();
    assert_eq!(parts.iter().map(|part| &part["type"]).collect::<Vec<_>>(), ["frontend", "decode", "prefill"]);
    call(&dynamo, "m::endpoint(stack).gpus", &[]).succeeds().prints("2");
    llmd(&dynamo, "run", &[]).succeeds();
    assert!(log_of(&dynamo, "prefill-").contains("--disaggregation-mode prefill"));
    assert!(log_of(&dynamo, "decode-").contains("--disaggregation-mode decode"));

    let code = r#"import "methods/dynamo/rollout" as r;
        r::state(#{ metadata: #{ generation: 2 }, status: #{ state: "successful", observedGeneration: 1 } }) ?? "stale""#;
    dynamo.eval(code).succeeds().prints("stale");
    llmd(&dynamo, "standup", &["--set", NEWEST]).succeeds().says("whose spec has changed");
    llmd(&dynamo, "teardown", &[]).succeeds();
    assert_nothing_runs(&dynamo);
}

#[test]
fn a_v1beta1_request_is_deployed_and_removed_or_its_rejection_is_told() {
    let dynamo = Dynamo::new();
    let nightly = |set| {
        let flags = ["--set", NEWEST, "--set", TOKEN, "--set", "dynamo.request.enabled=true", "--set", set];
        llmd(&dynamo, NIGHTLY, &flags)
    };
    nightly("dynamo.request.itl=15").succeeds().says("-dgd-frontend");
    let saved =
        dynamo.sandbox.read_json("llmd-results/latest/dynamo/planner-profile-data/prefill_raw_data.json");
    assert_eq!(saved, json!({ "ttft": 200, "itl": 15, "isl": 4000, "osl": 1000 }));
    nightly("dynamo.request.itl=1").exits(1).says("DeploymentRejected: over quota");
    assert_nothing_runs(&dynamo);
    assert_eq!(dynamo.contents(), NOTHING);
}

#[test]
fn the_frontend_and_the_profiler_get_the_images_that_hold_their_tools() {
    let sandbox = Sandbox::new();
    let plan = |set| sandbox.run(["plan", "--spec", "examples/dynamo", "--set", set]).succeeds();
    plan(NEWEST).prints("/dynamo-frontend:1.6.1").prints("/vllm-runtime:1.6.1");
    plan("dynamo.apiVersion=v1beta1,dynamo.request.enabled=true").prints("/dynamo-planner:1.6.1");
    for set in ["dynamo.legacyFlags=true", "dynamo.image.repository=our/own"] {
        assert!(!plan(set).stdout.contains("dynamo-frontend"), "{set}");
    }
}

#[test]
fn one_workload_runs_on_three_methods_and_is_compared() {
    let dynamo = Dynamo::new();
    dynamo.install_crds("ome");
    let mut spec = crate::ome::simulated_spec();
    spec["dynamo"] = dynamo.sandbox.read_json("sim.yaml")["dynamo"].take();
    dynamo.sandbox.write("sim.yaml", spec.to_string());
    with_operator(&dynamo, || {
        let outcome = llmd(&dynamo, "scripts/methods.rhai", &["-t", "standalone,dynamo,ome"]).succeeds();
        for method in ["(standalone)", "(dynamo)", "(ome)"] {
            let is_its_row = |line: &str| line.contains(method) && line.contains("passed, simulated");
            assert!(outcome.stdout.lines().any(is_its_row), "{}", outcome.stdout);
        }
    });
    assert_eq!(dynamo.contents(), NOTHING);
}
