//! What the ome method makes of a spec, with no cluster.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

fn service(spec: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    let code = r#"import "methods/ome" as m; print(json_text(m::plan(spec().stacks[0])[-1].spec))"#;
    sandbox.run(["eval", code, "--spec", "s.yaml", "-t", "ome"]).succeeds().json()
}

#[test]
fn with_a_decoder_each_side_has_its_role_and_a_connector() {
    let split = service("ome: { decoder: { replicas: 1 }, router: { minReplicas: 1 } }");
    for (component, role) in [("engine", "prefill"), ("decoder", "decode")] {
        assert_eq!(split[component]["labels"]["llm-d.ai/role"], role);
        assert!(split[component]["runner"]["args"].to_string().contains("NixlConnector"), "{component}");
    }
    let whole = service("{}").to_string();
    assert!(!whole.contains("NixlConnector") && !whole.contains("llm-d.ai/role"), "{whole}");
}

/// Shaped like those of OME's catalog.
fn runtime(command: &str) -> Value {
    let size = json!({ "cpu": 10, "memory": "30Gi", "nvidia.com/gpu": 4 });
    let probe = json!({ "httpGet": { "path": "/health_generate", "port": 8080 } });
    let config = json!({ "runner": {
        "name": "ome-container", "image": "host:5000/engine:v0.5.5", "command": Vec::from_iter(command.split(' ')),
        "ports": [{ "containerPort": 8080 }], "resources": { "limits": size, "requests": size },
        "env": [{ "name": "HOME", "value": "/root" }], "volumeMounts": [{ "name": "dshm", "mountPath": "/dev/shm" }],
        "startupProbe": probe, "readinessProbe": probe, "livenessProbe": probe,
    } });
    json!({ "kind": "ServingRuntime", "metadata": { "name": "theirs" }, "spec": {
        "engineConfig": config, "decoderConfig": config, "routerConfig": {},
    } })
}

const SGLANG: &str = "python3 -m sglang.launch_server --model-path $(MODEL_PATH) --tp 2 --pp-size 2";

/// The InferenceService's spec as standup makes it, with the stack's `engine_name` and `gpus`.
fn over(command: &str, set: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "{ model: { name: org/model }, ome: { runtime: theirs } }");
    sandbox.write("runtime.json", runtime(command).to_string());
    let code = r#"import "internal/deploy" as deploy; import "methods/ome/runtime" as named; import "methods/ome/service" as service;
        let stack = named::settle(spec().stacks[0], read_json("runtime.json"));
        let made = service::manifest(stack, deploy::assumed(stack, service::roles(stack)), (), stack.ome.found);
        print(json_text(made.spec + #{ engine_name: stack.engine, gpus: made.metadata.annotations["llmd/gpus"] }))"#;
    sandbox.run(["eval", code, "--spec", "s.yaml", "-t", "ome", "--set", set])
}

#[test]
fn a_runtime_keeps_its_server_and_only_what_the_spec_sets_is_laid_over_it() {
    let plain = over(SGLANG, "name=a").succeeds().json();
    let runner = &plain["engine"]["runner"];
    assert_eq!(json!([plain["engine_name"], plain["gpus"]]), json!(["sglang", "4"]));
    assert_eq!(runner["args"], json!(["--served-model-name", "org/model", "--enable-metrics"]));
    assert_eq!(runner["resources"]["limits"], json!({ "cpu": 10, "memory": "30Gi", "nvidia.com/gpu": "4" }));
    for key in ["image", "ports", "volumeMounts", "startupProbe", "readinessProbe", "livenessProbe"] {
        assert!(runner[key].is_null(), "{key}");
    }
    assert!(!runner["env"].to_string().contains(r#""HOME""#));

    let set = "ome.parallelism.tensor=1,ome.image.tag=v0.5.9,model.maxModelLen=99,ome.resources.limits.cpu=2";
    let changed = over(SGLANG, set).succeeds().json();
    let runner = &changed["engine"]["runner"];
    assert_eq!(json!([runner["image"], changed["gpus"]]), json!(["host:5000/engine:v0.5.9", "2"]));
    assert!(
        runner["args"].to_string().contains(r#""--context-length","99","--enable-metrics","--tp-size","1""#)
    );
    assert_eq!(
        runner["resources"]["requests"],
        json!({ "cpu": "2", "memory": "30Gi", "nvidia.com/gpu": "2" })
    );
}

#[test]
fn a_runtime_that_only_prefills_gets_its_decoder_and_router_and_keeps_its_connector() {
    let command = format!("{SGLANG} --disaggregation-mode prefill");
    let split = over(&command, "name=a").succeeds().json();
    assert_eq!(
        json!([split["decoder"]["minReplicas"], split["router"]["minReplicas"], split["gpus"]]),
        json!([1, 1, "8"])
    );
    assert!(!split.to_string().contains("transfer-backend"));
    over(&command, "ome.decoder.replicas=0").exits(2).says("only prefills");
}

#[test]
fn another_engines_command_does_not_get_the_runtimes_probes() {
    let own = over(SGLANG, "ome.vllm.customCommand=vllm serve x").succeeds().json();
    assert_eq!(own["engine"]["runner"]["startupProbe"]["httpGet"]["path"], "/health");
}

#[test]
fn what_cannot_reach_a_runtimes_server_is_refused() {
    for (command, set, cause) in [
        (SGLANG, "engine=vllm", "the runtime theirs runs sglang"),
        (SGLANG, "ome.image.repository=docker.io/vllm/vllm-openai", "image is vLLM's"),
        (SGLANG, "ome.vllm.additionalFlags=[--seed $SEED]", "needs a shell"),
        (SGLANG, "vllmCommon.preprocessScript=ls", "preprocess script"),
        (SGLANG, "ome.vllm.port=1", "no effect"),
        (SGLANG, "ome.probes.liveness.periodSeconds=1", "checks in another way"),
        ("my-server", "model.maxModelLen=9", "cannot add --max-model-len"),
    ] {
        over(command, set).exits(2).says(cause);
    }
}

#[test]
fn with_no_base_model_the_server_is_told_where_to_fetch_its_weights() {
    let alone = service("{ model: { name: org/model }, ome: { baseModel: none } }");
    let variables = alone["engine"]["runner"]["env"].as_array().unwrap();
    assert!(
        alone["model"].is_null()
            && variables.contains(&json!({ "name": "MODEL_PATH", "value": "org/model" }))
    );
    assert!(!alone["engine"]["runner"]["args"].to_string().contains("export MODEL_SOURCE"));
}

#[test]
fn braces_reach_the_server_unless_they_are_a_placeholder_of_omes() {
    let made =
        service(r#"ome: { vllm: { customCommand: "serve {{.Name}} --chat-template '{{ bos_token }}'" } }"#);
    let command = made["engine"]["runner"]["args"][0].as_str().unwrap();
    assert!(command.ends_with("serve {{.Name}} --chat-template '{{`{{`}} bos_token }}'"), "{command}");
}
