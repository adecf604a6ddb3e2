//! The modelservice method through real helm, with the charts in tests/charts and `llmd sim` as the server.

use std::path::Path;

use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image, simulator_spec};
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, start};
use crate::support::files_under;

/// For `--set`.
pub fn chart_flags() -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/charts");
    [
        ("modelservice", "servers"),
        ("routerStandalone", "router"),
        ("routerGateway", "router"),
        ("infra", "infra"),
    ]
    .map(|(key, chart)| format!("charts.{key}={}", folder.join(chart).display()))
    .join(",")
}

pub fn with_crds() -> Namespace {
    let namespace = prepared(Namespace::new());
    namespace.install_crds("gateway-api");
    namespace.install_crds("inference-extension");
    namespace
}

pub fn spec() -> Value {
    let mut spec = simulator_spec();
    let image = busybox_image();
    let (repository, tag) = image.rsplit_once(':').unwrap();
    spec["method"] = "modelservice".into();
    spec["common"] = spec["standalone"].take();
    spec["images"] = json!({ "routerEndpointPicker": { "repository": repository, "tag": tag } });
    // With no sidecar in the chart, the server takes the pod's port itself.
    spec["routing"] = json!({ "proxy": { "targetPort": 8000 } });
    spec
}

#[test]
fn the_nightly_goes_through_helm_and_leaves_nothing() {
    let namespace = with_crds();
    let mut spec = spec();
    spec["prefill"] = json!({ "enabled": true, "replicas": 1 });
    spec["extraObjects"] =
        json!([{ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "extra" } }]);
    spec["decode"] = json!({
        "additionalVolumes": [{ "name": "extra", "configMap": { "name": "extra" } }],
        "extraEnvVars": [{ "name": "TEMPLATE", "value": "{{ text }}" }],
        "vllm": { "customPreprocessCommand": r#"test "$TEMPLATE" = "{{ text }}""# },
    });
    namespace.sandbox.write("sim.yaml", spec.to_string());

    llmd(&namespace, "standup", &["--set", "routing.proxy.enabled=false"])
        .exits(2)
        .says("no routing sidecar");
    llmd(&namespace, NIGHTLY, &["--set", &chart_flags()]).exits(1).says("The prefill pods did no prefill");

    let server = spec["common"]["vllm"]["customCommand"].as_str().unwrap().trim_end();
    spec["decode"]["vllm"]["customCommand"] = format!("{server} --prefill-at http://prefill:8000").into();
    namespace.sandbox.write("sim.yaml", spec.to_string());
    llmd(&namespace, NIGHTLY, &["--set", &chart_flags()]).succeeds().prints("SIMULATED").says("-epp.");
    assert_eq!(namespace.contents(), NOTHING);
    let logs = format!("{:?}", files_under(&namespace.sandbox.path("llmd-results/latest/logs")));
    assert!(["-decode-", "-prefill-", "/epp-"].iter().all(|name| logs.contains(name)), "{logs}");
    let router = namespace.sandbox.read_json("llmd-results/latest/deployment.json")["engines"][2].take();
    assert!(router["arguments"].to_string().contains("picker started"), "not the proxy: {router}");
}

#[test]
fn the_servers_behind_a_pickers_service_are_those_of_its_pool() {
    let namespace = with_crds();
    namespace.create(&json!({
        "apiVersion": "inference.networking.k8s.io/v1", "kind": "InferencePool", "metadata": { "name": "pool" },
        "spec": {
            "selector": { "matchLabels": { "app": "pooled" } }, "targetPorts": [{ "number": 8000 }],
            "endpointPickerRef": { "name": "a", "port": { "number": 9002 } },
        },
    }).to_string());
    for (name, arguments, servers, routed) in [
        ("a", ["--pool-name", "pool"], "app=pooled", json!(true)),
        ("b", ["--endpoint-selector=app=listed,tier=1", "-v"], "app=listed,tier=1", json!(true)),
        ("c", ["--pool-name", "absent"], "llm-d-router-gateway=c", Value::Null),
    ] {
        let labels = json!({ "llm-d-router-gateway": name });
        let pod = json!({ "containers": [{ "name": "epp", "image": busybox_image(), "args": arguments }], "schedulerName": "none" });
        let service = json!({ "selector": labels, "ports": [{ "name": "http", "port": 80 }] });
        let items = [("Pod", pod), ("Service", service)].map(|(kind, spec)| {
            json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": name, "labels": labels }, "spec": spec })
        });
        namespace.create(&json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string());
        let code = format!(
            r#"import "endpoints" as endpoints; import "internal/serving/census" as census;
            print(json_text(census::located(cluster(), endpoints::find(cluster(), "svc/{name}"))))"#
        );
        let found = namespace.eval(&code).succeeds().json();
        assert_eq!((&found["pods"], &found["routed"]), (&json!(servers), &routed));
    }
}

#[test]
fn later_phases_find_the_stack_without_its_release_or_class() {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("sim.yaml", spec().to_string());
    let direct = format!("gateway.className=none,decode.replicas=2,{}", chart_flags());
    llmd(&namespace, "standup", &["-r", "night", "-m", "org/other", "--set", &direct]).succeeds();

    let code = r#"import "methods/modelservice" as m; print(json_text(m::endpoint(spec().stacks[0])))"#;
    let endpoint = llmd(&namespace, "eval", &[code]).succeeds().json();
    assert_eq!((&endpoint["model"], &endpoint["gpus"]), (&json!("org/other"), &json!(2)));
    assert_eq!(endpoint.get("routed"), None);
    llmd(&namespace, "smoketest", &[]).succeeds().says("org/other answered");
    llmd(&namespace, "teardown", &[]).succeeds();
    assert_eq!(namespace.contents(), NOTHING);
    llmd(&namespace, "run", &[]).exits(1).says("is not up");
}

#[test]
fn a_crashing_server_is_torn_down_and_a_missing_config_map_stops_preflight() {
    let namespace = prepared(Namespace::new());
    let mut spec = spec();
    spec["gateway"] = json!({ "className": "none" });
    spec["decode"] = json!({ "vllm": { "customCommand": "echo CUDA out of memory; exit 7" } });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    llmd(&namespace, "standup", &["--set", &chart_flags()]).exits(1).says("CUDA out of memory");
    assert_eq!(namespace.contents(), NOTHING);

    spec["vllmCommon"] =
        json!({ "volumes": [{ "name": "p", "configMap": { "name": "llm-d-benchmark-preprocesses" } }] });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    llmd(&namespace, "standup", &["--set", &chart_flags()]).exits(1).says("kubectl create configmap");
}

#[test]
fn stacks_come_up_together_and_one_failure_takes_all_down() {
    let mut namespace = prepared(Namespace::unmade());
    namespace.sandbox.set_env("HF_TOKEN", "hf_madeUpForThisTest");
    let mut shared = spec();
    shared["gateway"] = json!({ "className": "none" });
    let stacks = json!([{ "name": "a" }, { "name": "b", "method": "standalone" }]);
    namespace.sandbox.write("sim.yaml", json!({ "shared": shared, "scenario": stacks }).to_string());
    llmd(&namespace, "standup", &["--set", &chart_flags()]).succeeds();
    assert_eq!(namespace.get("deployments")["items"].as_array().unwrap().len(), 2);

    let broken = format!("b:standalone.vllm.customCommand=exit 7,{}", chart_flags());
    llmd(&namespace, "standup", &["--set", &broken]).exits(1);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_crashing_pod_is_replaced_within_the_budget() {
    let namespace = prepared(Namespace::new());
    let mut spec = spec();
    spec["gateway"] = json!({ "className": "none" });
    // The claim remembers the first pod, which never recovers.
    spec["storage"] = json!({ "extraPvc": { "name": "state", "size": "1Mi" } });
    spec["decode"] = json!({
        "additionalVolumes": [{ "name": "state", "persistentVolumeClaim": { "claimName": "state" } }],
        "additionalVolumeMounts": [{ "name": "state", "mountPath": "/state" }],
        "vllm": { "customPreprocessCommand": "[ -e /state/bad ] || hostname > /state/bad; ! grep $(hostname) /state/bad" },
    });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    let standup = |set: &str| {
        llmd(&namespace, "standup", &["--pod-restart-budget=1", "--set", &chart_flags(), "--set", set])
    };
    standup("").succeeds().says("leaves a budget of 0");
    standup("decode.vllm.customPreprocessCommand=exit 7").exits(1).says("leaves a budget of 0");
    assert!(!namespace.contents().iter().any(|name| name.starts_with("pod/")));
}

#[test]
fn stacks_share_a_gateway_that_goes_with_the_last() {
    let namespace = with_crds();
    let class = &namespace.name;
    namespace.create(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "spec": { "controllerName": "example.test/none" },
        "metadata": { "name": class, "ownerReferences": [{
            "apiVersion": "v1", "kind": "Namespace", "name": class, "uid": namespace.get(&format!("namespace/{class}"))["metadata"]["uid"],
        }] },
    }).to_string());
    let mut shared = spec();
    shared["gateway"] = json!({ "className": class });
    // The chart's Service rewrites nothing, so the prefix has to be one that the server knows.
    shared["httpRoute"] = json!({ "mode": "shared", "name": "both", "pathPrefix": "/v1" });
    let stacks = json!([{ "name": "a" }, { "name": "b" }]);
    namespace.sandbox.write("sim.yaml", json!({ "shared": shared, "scenario": stacks }).to_string());

    for stack in ["a", "b"] {
        let id = llmd(&namespace, "eval", &["print(stack_id(spec().stacks[0]))", "--stack", stack])
            .succeeds()
            .stdout;
        let standup = start(&namespace, "standup", &["--stack", stack, "--set", &chart_flags()]);
        accept(&namespace, &format!("httproute/{}", id.trim()));
        standup.finish().succeeds();
    }
    llmd(&namespace, "teardown", &["--stack", "a"]).succeeds();
    assert_eq!(namespace.get("httproutes")["items"].as_array().unwrap().len(), 1);
    llmd(&namespace, "smoketest", &["--stack", "b"]).succeeds().says("org/model answered");
    let code = r#"import "methods/modelservice" as m; print(m::endpoint(spec().stacks[0]).routed)"#;
    llmd(&namespace, "eval", &[code, "--stack", "b"]).succeeds().prints("true");
    llmd(&namespace, "teardown", &["--stack", "b"]).succeeds();
    assert_eq!(namespace.get("gateways")["items"], json!([]));
    assert_eq!(namespace.contents(), NOTHING);
}

/// Does a gateway controller's part.
fn accept(namespace: &Namespace, route: &str) {
    let held = |kind| json!({ "type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z" });
    let parent = json!({
        "parentRef": { "name": "both-gateway" },
        "controllerName": "example.test/none",
        "conditions": [held("Accepted"), held("ResolvedRefs")],
    });
    namespace.kubectl(&["wait", "--for=create", route, "--timeout=90s"]).succeeds();
    for (target, status) in [
        ("gateway/both-gateway", json!({ "conditions": [held("Programmed")] })),
        (route, json!({ "parents": [parent] })),
    ] {
        let patch = json!({ "status": status }).to_string();
        namespace
            .kubectl(&["patch", target, "--subresource=status", "--type=merge", "--patch", &patch])
            .succeeds();
    }
}
