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
    let model = "model: { name: alias, huggingfaceId: org/m, path: m, maxNumSeq: 4 }";
    assert_eq!(
        started(model).succeeds().stdout,
        "serve org/m --served-model-name alias --host 0.0.0.0 --port 8000 --max-num-seqs 4 --tensor-parallel-size 1\n"
    );
    started(&format!("{model}\nstorage: {{ modelPvc: {{ enabled: true }} }}"))
        .prints("serve /model-cache/m ");
}

const TUNING: [&str; 7] = [
    "--enforce-eager",
    "--block-size 64",
    "--gpu-memory-utilization 0.95",
    "--max-model-len 16384",
    "--disable-uvicorn-access-log",
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN",
    "UCX_TLS",
];

#[test]
fn only_a_scenario_gets_llm_d_benchmarks_tuning_and_no_spec_is_opened_up() {
    for method in ["standalone", "modelservice", "dynamo", "ome"] {
        let planned = |spec| {
            let sandbox = Sandbox::new();
            sandbox.write("s.yaml", spec);
            sandbox.run(["plan", "--spec", "s.yaml", "-t", method]).succeeds().stdout
        };
        let (own, scenario) =
            (planned("vllmCommon: { networkResource: rdma/ib }"), planned("scenario: [{}]"));
        for setting in TUNING {
            assert!(!own.contains(setting.split(' ').next().unwrap()), "{method} sets {setting}:\n{own}");
            let has_no_such_flag = method == "dynamo" && setting.contains("uvicorn");
            assert!(scenario.contains(setting) || has_no_such_flag, "{method} lacks {setting}:\n{scenario}");
        }
        assert!(!(own + &scenario).contains("VLLM_SERVER_DEV_MODE"), "{method}");
    }
}

#[test]
fn tuning_that_the_spec_asks_for_takes_effect() {
    let pod = pod("
model: { maxModelLen: 16384, blockSize: 64, gpuMemoryUtilization: 0.95 }
vllmCommon:
  ucxTls: rc
  flags: { enforceEager: true, disableUvicornAccessLog: true, allowLongMaxModelLen: '1', serverDevMode: yes }");
    let text = pod.to_string();
    for setting in TUNING.iter().chain(&[r#""VLLM_SERVER_DEV_MODE","value":"1""#]) {
        assert!(text.contains(setting), "{setting} is not in {text}");
    }
}

#[test]
fn a_server_with_no_accelerator_gets_a_share_of_memory_only_if_the_spec_sets_one() {
    let scenario = |keys| format!("scenario: [{{ method: standalone, {keys} }}]");
    for keys in ["accelerator: { count: 0 }", "standalone: { parallelism: { tensor: 0 } }"] {
        assert!(!started(&scenario(keys)).prints("--block-size 64").stdout.contains("memory"), "{keys}");
    }
    started(&scenario("accelerator: { count: 0 }, model: { gpuMemoryUtilization: 0.2 }"))
        .prints("--gpu-memory-utilization 0.2");
}

#[test]
fn a_command_that_uses_the_variable_of_an_unset_key_gets_a_value() {
    let spec = "standalone: { vllm: { customCommand: 'vllm ${accelerator.blockSizeArgs}' } }";
    assert_eq!(started(spec).succeeds().stdout, "--block-size 64\n");
    plan(&spec.replace("blockSize", "memoryUtilization"), &["--set", "accelerator.count=0"])
        .exits(2)
        .says("the server has no accelerator");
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
fn a_key_that_the_command_would_drop_is_refused() {
    for (vllm, key) in [
        ("customCommand: vllm serve m, additionalFlags: [--seed 1]", "additionalFlags"),
        ("modelCommand: imageDefault, additionalFlags: [--seed 1]", "additionalFlags"),
        ("modelCommand: imageDefault, customCommand: vllm serve m", "customCommand"),
        ("modelCommand: imageDefault, customPreprocessCommand: . /env", "preprocessScript"),
        ("args: [--seed, 1]", "args"),
    ] {
        plan(&format!("standalone: {{ vllm: {{ {vllm} }} }}"), &[])
            .exits(2)
            .says(&format!("{key} would have no effect"));
    }
}

#[test]
fn a_route_is_made_only_on_request_and_keeps_development_routes_inside() {
    let code = r#"import "internal/server/extras" as extras;
        let k = #{
            platform: "openshift",
            stack_id: "s-1",
            get: |target| #{ metadata: #{ name: "s" }, spec: #{ ports: [#{ name: "http", port: 80 }] } },
            apply: |object, options| { print(json_text(object.spec)); },
        };
        extras::expose(k, spec().stacks[0], "svc/s:80");"#;
    let route = |spec| {
        let sandbox = Sandbox::new();
        sandbox.write("s.yaml", spec);
        sandbox.run(["eval", code, "--spec", "s.yaml"]).succeeds()
    };
    assert_eq!([route("{}").stdout, route("scenario: [{}]").stdout], ["", ""]);
    assert_eq!(route("openshift: { route: true }").json()["to"]["name"], "s");
    let both = "{ openshift: { route: true }, vllmCommon: { flags: { serverDevMode: true } } }";
    assert_eq!(route(both).json()["path"], "/v1");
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
