//! What the standalone method makes of a spec, with no cluster.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const PLAN: &str = r#"import "methods/standalone" as m; print(json_text(m::plan(spec().stacks[0])))"#;

fn plan(spec: &str, flags: &[&str]) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    sandbox.run(["eval", PLAN, "--spec", "s.yaml"].iter().chain(flags))
}

fn kinds(objects: &Value) -> Vec<&str> {
    objects.as_array().unwrap().iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

#[track_caller]
fn pod(spec: &str) -> Value {
    let objects = plan(spec, &[]).succeeds().json();
    let deployment = objects.as_array().unwrap().iter().find(|object| object["kind"] == "Deployment");
    deployment.unwrap()["spec"]["template"]["spec"].clone()
}

/// Runs the container's command here, with a `vllm` that prints its arguments.
fn started(spec: &str) -> Outcome {
    let sandbox = Sandbox::new();
    let vllm = sandbox.write("bin/vllm", "echo \"$@\"");
    std::fs::set_permissions(vllm, Permissions::from_mode(0o755)).unwrap();
    let container = &pod(spec)["containers"][0];
    let mut words = ["command", "args"].iter().flat_map(|key| container[key].as_array().unwrap());
    let mut command = Command::new(words.next().unwrap().as_str().unwrap());
    command.args(words.map(|word| word.as_str().unwrap()));
    for entry in container["env"].as_array().unwrap() {
        command.env(entry["name"].as_str().unwrap(), entry["value"].as_str().unwrap_or_default());
    }
    command.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display())).output().unwrap().into()
}

#[test]
fn only_what_the_spec_needs_is_planned() {
    let bare = plan("{}", &[]).succeeds().says("acceleratorType.labelValue is auto and left open");
    assert_eq!(kinds(&bare.json()), ["Deployment", "Service"]);

    let spec = "{ huggingface: { token: hf_canary }, storage: { modelPvc: { size: 1Gi } } }";
    let full = plan(spec, &["-p", "bench"]).succeeds();
    let expected = ["Namespace", "Secret", "PersistentVolumeClaim", "Job", "Deployment", "Service"];
    assert_eq!(kinds(&full.json()), expected);
    assert_eq!(full.json()[5]["metadata"]["namespace"], "bench");
    assert!(!full.stdout.contains("canary"));
}

#[test]
fn the_shipped_cluster_specs_plan() {
    for (name, objects) in [("cicd/kind", 2), ("cicd/gke", 4)] {
        let outcome = Sandbox::new().run(["eval", PLAN, "--spec", name]).succeeds();
        assert_eq!((kinds(&outcome.json()).len(), outcome.stderr.as_str()), (objects, ""), "{name}");
    }
}

#[test]
fn names_and_selectors_follow_the_stack_and_not_the_model() {
    let service = |flags| plan("{}", flags).succeeds().json()[1].take();
    assert_eq!(service(&["-m", "org/a"]), service(&["-m", "org/b"]));
    assert_ne!(service(&["--set", "name=a"])["spec"]["selector"], service(&[])["spec"]["selector"]);
}

#[test]
fn vllm_serves_the_downloaded_copy_when_there_is_one() {
    let model =
        "model: { name: alias, huggingfaceId: org/m, path: m, gpuMemoryUtilization: 0, maxNumSeq: 4 }";
    assert_eq!(
        started(model).succeeds().stdout,
        "serve org/m --served-model-name alias --host 0.0.0.0 --port 8000 --block-size 64 --max-model-len 16384 \
         --max-num-seqs 4 --tensor-parallel-size 1 --enforce-eager --no-enable-log-requests \
         --disable-uvicorn-access-log\n"
    );
    started(&format!("{model}\nstorage: {{ modelPvc: {{ enabled: true }} }}"))
        .prints("serve /model-cache/m ");
}

#[test]
fn a_custom_command_follows_the_preprocess_script_and_gets_the_kv_flag() {
    let spec = r#"
vllmCommon: { preprocessScript: "export A=1 # note", kvTransfer: { enabled: true } }
standalone: { vllm: { customCommand: "vllm $A $MODEL_NAME\n" } }"#;
    started(spec).succeeds().prints(
        r#"1 facebook/opt-125m --kv-transfer-config {"kv_connector":"NixlConnector","kv_role":"kv_both"}"#,
    );
    assert_eq!(started("vllmCommon: { preprocessScript: (exit 3) }").exits(3).stdout, "");
}

#[test]
fn a_model_name_that_a_shell_would_act_on_is_refused() {
    for name in ["a;b", "$(b)", "a b", "a'b", "../up"] {
        plan("{}", &["-m", name]).exits(2).says("model.name cannot be");
    }
}

#[test]
fn gpus_and_their_nodes_follow_the_spec() {
    let gpus = pod("{ standalone: { parallelism: { tensor: 4 } }, acceleratorType: { labelValue: H100 } }");
    assert_eq!(gpus["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "4");
    let required = &gpus["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        required["nodeSelectorTerms"][0]["matchExpressions"],
        json!([{"key": "nvidia.com/gpu.product", "operator": "In", "values": ["H100"]}])
    );
    let none = pod("accelerator: { count: 0 }");
    assert_eq!(none["containers"][0]["resources"]["limits"], json!({"cpu": "4", "memory": "40Gi"}));
    assert_eq!(none.get("affinity"), None);
}

#[test]
fn the_specs_own_mounts_and_variables_replace_the_defaults() {
    let pod = pod("
vllmCommon:
  volumes: [{ name: dshm, type: emptyDir }]
  volumeMounts: [{ name: dshm, mountPath: /dev/shm }]
standalone: { extraEnvVars: [{ name: VLLM_BLOCK_SIZE, value: 16 }] }");
    assert_eq!(pod["volumes"], json!([{"name": "dshm", "emptyDir": {}}]));
    let variables = pod["containers"][0]["env"].as_array().unwrap().iter();
    let sizes: Vec<_> = variables.filter(|entry| entry["name"] == "VLLM_BLOCK_SIZE").collect();
    assert_eq!(sizes, [&json!({"name": "VLLM_BLOCK_SIZE", "value": "16"})]);
}

#[test]
fn the_startup_probe_outlasts_the_wait_whatever_its_threshold() {
    let pod = pod("standalone: { deployTimeout: 1h, probes: { startup: { failureThreshold: 60 } } }");
    let probe = &pod["containers"][0]["startupProbe"];
    assert_eq!(
        [&probe["initialDelaySeconds"], &probe["periodSeconds"], &probe["failureThreshold"]],
        [0, 1, 3600]
    );
}
