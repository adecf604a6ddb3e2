//! What the dynamo method makes of a spec, with no cluster.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const PLAN: &str = r#"import "methods/dynamo" as m; import "methods/dynamo/routing" as routing;
    let graph = m::plan(spec().stacks[0])[-1];
    print(json_text(graph.spec + #{ kv_router: routing::needs_events(graph) }))"#;
const KV: &str = "dynamo: { frontend: { args: [--router-mode, kv] } }";
const SPLIT: &str = "prefill: { enabled: true, replicas: 1 }";

fn plan(spec: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", spec);
    sandbox.run(["eval", PLAN, "--spec", "s.yaml", "-t", "dynamo"])
}

fn command(graph: &Value, part: &str) -> String {
    graph["services"][part]["extraPodSpec"]["mainContainer"]["args"][0].as_str().unwrap().into()
}

#[test]
fn workers_publish_events_just_when_the_frontend_routes_by_them() {
    for (frontend, expected) in [
        ("args: [--router-mode, kv]", true),
        ("args: [--router-mode=kv]", true),
        ("extraEnvVars: [{ name: DYN_ROUTER_MODE, value: kv }]", true),
        ("args: [--router-mode, random], extraEnvVars: [{ name: DYN_ROUTER_MODE, value: kv }]", false),
        ("args: [--router-mode, kv, --no-router-kv-events]", false),
        (
            "args: [--router-mode, kv], extraEnvVars: [{ name: DYN_ROUTER_USE_KV_EVENTS, value: false }]",
            false,
        ),
        ("args: []", false),
    ] {
        let graph = plan(&format!("dynamo: {{ frontend: {{ {frontend} }} }}")).succeeds().json();
        let publishes = command(&graph, "worker").contains(r#""enable_kv_cache_events":true"#);
        assert_eq!((publishes, &graph["kv_router"]), (expected, &json!(expected)), "{frontend}");
    }
}

#[test]
fn events_and_nixl_have_ports_of_their_own() {
    let own = format!("{{ {KV}, {SPLIT} }}");
    for (spec, events, nixl) in [(own.clone(), 5557, "5600"), (format!("scenario: [{own}]"), 20080, "5557")] {
        let graph = plan(&spec).succeeds().json();
        for part in ["prefill", "decode"] {
            let command = command(&graph, part);
            assert!(command.contains(&format!("tcp://*:{events}")) && command.contains("Nixl"), "{command}");
            let variables =
                graph["services"][part]["extraPodSpec"]["mainContainer"]["env"].as_array().unwrap();
            assert!(variables.contains(&json!({"name": "VLLM_NIXL_SIDE_CHANNEL_PORT", "value": nixl})));
        }
    }
    plan(&format!("{SPLIT}\nvllmCommon: {{ kvEvents: {{ enabled: true, port: 5600 }} }}"))
        .exits(2)
        .says("would take a port of NIXL's");
}

#[test]
fn flags_of_the_specs_own_are_not_overruled() {
    let flags = "decode: { vllm: { additionalFlags: [--kv-events-config $A, --kv-transfer-config $B] } }";
    let command = command(&plan(&format!("{KV}\n{SPLIT}\n{flags}")).succeeds().json(), "decode");
    assert!(command.ends_with("--kv-transfer-config $B"), "{command}");
}

#[test]
fn kv_routing_with_no_prefix_cache_is_refused() {
    for keys in [
        "vllmCommon: { flags: { noPrefixCaching: true } }",
        "vllmCommon: { extraFlags: { enable-prefix-caching: false } }",
        "decode: { vllm: { additionalFlags: [--no-enable-prefix-caching] } }",
    ] {
        plan(&format!("{KV}\n{keys}")).exits(2).says("prefix caching is off");
    }
}

#[test]
fn a_manifests_routing_and_roles_are_read_from_its_flags() {
    let sandbox = Sandbox::new();
    let worker =
        |flag| json!({"componentType": "worker", "extraPodSpec": {"mainContainer": {"args": [flag]}}});
    let manifest = json!({"kind": "DynamoGraphDeployment", "metadata": {"name": "mine"}, "spec": {
        "envs": [{"name": "DYN_ROUTER_MODE", "value": "kv"}],
        "services": {
            "Door": {"componentType": "frontend"},
            "A": worker("python3 -m dynamo.vllm --is-prefill-worker"),
            "B": worker("--disaggregation-mode=decode"),
        },
    }});
    let file = sandbox.write("graph.yaml", manifest.to_string());
    let graph = plan(&json!({"dynamo": {"manifest": file}}).to_string()).succeeds().json();
    let role = |part: &str| graph["services"][part]["extraPodMetadata"]["labels"]["llm-d.ai/role"].clone();
    assert_eq!(json!([role("A"), role("B"), role("Door")]), json!(["prefill", "decode", null]));
    assert_eq!(graph["kv_router"], true);
}

#[test]
fn each_engine_has_its_own_image_and_the_same_frontend() {
    for (engine, image) in [("sglang", "/sglang-runtime:"), ("trtllm", "/tensorrtllm-runtime:")] {
        let graph = plan(&format!("engine: {engine}")).succeeds().json();
        let image_of =
            |part: &str| graph["services"][part]["extraPodSpec"]["mainContainer"]["image"].to_string();
        assert!(image_of("worker").contains(image) && image_of("frontend").contains("/dynamo-frontend:"));
        assert_eq!(graph["backendFramework"], engine);
    }
}

#[test]
fn a_declared_version_of_dynamo_reaches_every_part() {
    let graph = plan("dynamo: { runtimeVersion: 1.6.1, image: { tag: nightly } }").succeeds().json();
    assert!(
        graph["services"].as_object().unwrap().values().all(|part| part["runtimeVersionOverride"] == "1.6.1")
    );
    plan("dynamo: { runtimeVersion: v1.6 }").exits(2).says("three numbers");
}
