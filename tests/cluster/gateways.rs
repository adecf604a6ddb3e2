//! `-U gateway/NAME`. The statuses are written here in the forms that Traefik gives them.

use serde_json::{Value, json};

use crate::manifests::{IDLE, pod};
use crate::namespace::{Namespace, llmd_image};
use crate::support::Outcome;

fn with_gateway(listeners: &str) -> Namespace {
    let namespace = Namespace::new();
    for project in ["gateway-api", "inference-extension"] {
        namespace.install_crds(project);
    }
    let spec = format!("{{ gatewayClassName: any, listeners: {listeners} }}");
    namespace.create(&object("gateway.networking.k8s.io/v1", "Gateway", "edge", &spec));
    // Nothing listens there.
    set_status(&namespace, "gateway/edge", json!({"addresses": [{"value": "127.0.0.1"}]}));
    namespace
}

const WEB: &str = "[{ name: web, protocol: HTTP, port: 9 }]";
const STRIP: &str = "filters: [{ type: URLRewrite, urlRewrite: { path: { type: ReplacePrefixMatch, replacePrefixMatch: / } } }]";

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{ name: {name} }}\nspec: {spec}\n")
}

fn add_service(namespace: &Namespace, name: &str, ports: &str) {
    namespace.create(&object(
        "v1",
        "Service",
        name,
        &format!("{{ selector: {{ app: {name} }}, ports: {ports} }}"),
    ));
}

fn add_route(namespace: &Namespace, name: &str, parent: &str, rules: &[String]) {
    let spec = format!("{{ parentRefs: [{{ name: edge, {parent} }}], rules: [{}] }}", rules.join(", "));
    namespace.create(&object("gateway.networking.k8s.io/v1", "HTTPRoute", name, &spec));
}

fn rule(prefix: &str, backend: &str, more: &str) -> String {
    let matches = format!("[{{ path: {{ type: PathPrefix, value: {prefix} }} }}]");
    format!("{{ matches: {matches}, backendRefs: [{{ name: {backend}, port: 8000 }}], {more} }}")
}

fn set_status(namespace: &Namespace, target: &str, status: Value) {
    let patch = json!({"status": status}).to_string();
    namespace
        .kubectl(&["patch", target, "--subresource=status", "--type=merge", "--patch", &patch])
        .succeeds();
}

fn failed(kind: &str, reason: &str) -> Value {
    json!([{"type": kind, "status": "False", "reason": reason, "message": "its words", "lastTransitionTime": "2026-01-01T00:00:00Z"}])
}

fn code(place: &str) -> String {
    format!(r#"import "endpoints" as e; json_text(e::find(cluster(), "{place}"))"#)
}

fn find(namespace: &Namespace, place: &str) -> Outcome {
    namespace.eval(&code(place))
}

#[track_caller]
fn url_and_pods(namespace: &Namespace, place: &str) -> Value {
    let endpoint = find(namespace, place).succeeds().json();
    json!([endpoint["url"], endpoint["pods"]])
}

#[test]
fn a_proxy_in_another_namespace_is_reached_on_its_services_port() {
    let theirs = with_gateway("[{ name: web, protocol: HTTP, port: 8000 }]");
    let (controller, mut ours) = (Namespace::new(), Namespace::new());
    let mut proxy = pod("proxy", IDLE);
    let container = &mut proxy["spec"]["containers"][0];
    container["image"] = llmd_image().into();
    container["command"] = json!(["llmd", "sim", "--host", "0.0.0.0", "--model", "org/model"]);
    container["ports"] = json!([{"name": "web", "containerPort": 8000}]);
    add_service(&controller, "proxy", "[{ port: 80, targetPort: web }]");
    controller.start_pod(&proxy);
    let address = controller.get("svc/proxy")["spec"]["clusterIP"].take();
    set_status(&theirs, "gateway/edge", json!({"addresses": [{"value": address}]}));
    add_service(&ours, "model", "[{ port: 8000 }]");
    add_route(&ours, "model", &format!("namespace: {}", theirs.name), &[rule("/", "model", "")]);

    let expected = json!({
        "url": format!("http://{}:80", address.as_str().unwrap()),
        "via": {"namespace": controller.name, "target": "svc/proxy:80"},
        "routed": true, "pods": "app=model", "namespace": ours.name,
    });
    for (namespace, place) in [(&ours, "gateway/edge"), (&theirs, "gateway/edge"), (&ours, "httproute/model")]
    {
        assert_eq!(find(namespace, place).succeeds().json(), expected);
    }
    ours.run(&["smoketest", "-U", "gateway/edge", "-m", "org/model"]).succeeds().says("org/model answered");

    // One who may read the Gateway, and nothing else outside their own namespace.
    set_status(&theirs, "gateway/edge", json!({"addresses": [{"value": "127.0.0.1"}]}));
    let (server, token) = ours.editor_login();
    for namespace in [&theirs, &ours] {
        let kinds = "--resource=gateways.gateway.networking.k8s.io,httproutes.gateway.networking.k8s.io";
        namespace.kubectl(&["create", "role", "reader", "--verb=get,list", kinds]).succeeds();
        let account = format!("--serviceaccount={}:default", ours.name);
        namespace.kubectl(&["create", "rolebinding", "reader", "--role=reader", &account]).succeeds();
    }
    ours.sandbox.set_env("LLMD_CLUSTER_TOKEN", &token);
    let login = ["--server", &server, "--certificate-authority", "ca.crt", "-p", &ours.name];
    let endpoint =
        ours.sandbox.run([&["eval", &code("gateway/edge")], &login[..]].concat()).succeeds().json();
    assert_eq!([&endpoint["url"], &endpoint["via"]], [&json!("http://127.0.0.1:8000"), &Value::Null]);
    assert!(endpoint["hint"].as_str().unwrap().contains("port-forward"));
}

#[test]
fn the_routes_path_is_used_and_several_servers_must_be_told_apart() {
    let namespace = with_gateway(WEB);
    for name in ["qwen", "llama", "grafana"] {
        add_service(&namespace, name, "[{ port: 8000 }]");
    }
    add_route(&namespace, "grafana", "", &[rule("/grafana", "grafana", "")]);
    add_route(&namespace, "qwen", "", &[rule("/v1/embeddings", "llama", ""), rule("/qwen/", "qwen", STRIP)]);
    assert_eq!(url_and_pods(&namespace, "gateway/edge"), json!(["http://127.0.0.1:9/qwen", "app=qwen"]));

    add_route(&namespace, "llama", "", &[rule("/team/llama/v1", "llama", "")]);
    find(&namespace, "gateway/edge")
        .exits(2)
        .says("httproute/llama/team/llama/v1")
        .says("httproute/qwen/qwen/v1");
    let llama = json!(["http://127.0.0.1:9/team/llama", "app=llama"]);
    assert_eq!(url_and_pods(&namespace, "httproute/llama"), llama);
    assert_eq!(url_and_pods(&namespace, "gateway/edge/team/llama"), llama);
    find(&namespace, "gateway/edge/mistral").exits(1).says("takes a request for /mistral");
    namespace
        .run(&["smoketest", "-U", "httproute/llama", "--set", "harness.smoketest.modelReadyTimeout=1"])
        .exits(1)
        .says("port-forward");
}

#[test]
fn the_pods_are_those_of_the_rule_that_gets_the_requests() {
    let namespace = with_gateway(WEB);
    for name in ["pages", "model", "canary"] {
        add_service(&namespace, name, "[{ port: 8000 }]");
    }
    let pods = || url_and_pods(&namespace, "gateway/edge")[1].take();
    add_route(&namespace, "a-pages", "", &[rule("/", "pages", "")]);
    add_route(&namespace, "model", "", &[rule("/v1", "model", "")]);
    assert_eq!(pods(), "app=model");

    let split = "{ matches: [{ path: { value: /v1/completions } }], backendRefs: [{ name: model, port: 8000 }, { name: canary, port: 8000 }] }";
    add_route(&namespace, "split", "", &[split.into()]);
    assert_eq!(pods(), Value::Null);

    let pool = "{ selector: { matchLabels: { pool: a } }, targetPorts: [{ number: 8000 }], endpointPickerRef: { name: picker, port: { number: 9002 } } }";
    namespace.create(&object("inference.networking.k8s.io/v1", "InferencePool", "pool", pool));
    let pooled = "{ backendRefs: [{ group: inference.networking.k8s.io, kind: InferencePool, name: pool }] }";
    namespace.kubectl(&["delete", "httproutes", "--all"]).succeeds();
    add_route(&namespace, "pool", "", &[pooled.into()]);
    assert_eq!(pods(), "pool=a");
}

#[test]
fn what_the_controller_refuses_is_said_in_its_words() {
    let namespace = with_gateway(WEB);
    let listener = |conditions: Value| {
        let status =
            json!({"name": "web", "attachedRoutes": 0, "supportedKinds": [], "conditions": conditions});
        set_status(&namespace, "gateway/edge", json!({"listeners": [status]}));
    };
    let route = |conditions: Value| {
        let status = json!({"parentRef": {"name": "edge"}, "controllerName": "example.test/any", "conditions": conditions});
        set_status(&namespace, "httproute/model", json!({"parents": [status]}));
    };
    let refused = |cause: &str| drop(find(&namespace, "gateway/edge").exits(1).says(cause));

    listener(json!([]));
    refused("no HTTPRoute is attached");
    add_route(&namespace, "model", "", &[rule("/", "model", ""), rule("/old", "gone", "")]);
    listener(failed("Accepted", "PortUnavailable"));
    refused("the listener web of gateway/edge has Accepted=False (PortUnavailable): its words");
    listener(json!([]));
    route(failed("Accepted", "NotAllowedByListeners"));
    refused("NotAllowedByListeners");
    route(failed("ResolvedRefs", "BackendNotFound"));
    refused("httproute/model has ResolvedRefs=False (BackendNotFound): its words");

    // What is still missing is the other rule's.
    add_service(&namespace, "model", "[{ port: 8000 }]");
    find(&namespace, "gateway/edge").succeeds();
}
