//! Finding a server that is already there, and getting a token out of it.

use serde_json::{Value, json};

use crate::manifests::{IDLE, pod};
use crate::namespace::{Namespace, llmd_image};
use crate::simulated::{llmd, prepared, small_harness};
use crate::support::{Outcome, make_certificate};

fn find(namespace: &Namespace, place: &str) -> Outcome {
    namespace.eval(&format!(r#"import "endpoints" as e; json_text(e::find(cluster(), "{place}"))"#))
}

fn service(name: &str, app: &str, ports: Value) -> String {
    let spec = json!({ "selector": { "app": app }, "ports": ports });
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec }).to_string()
}

#[test]
fn a_name_finds_one_service_or_else_one_pod() {
    let namespace = Namespace::new();
    let ports = json!([{ "name": "metrics", "port": 9090 }, { "name": "api", "port": 8000 }]);
    namespace.create(&service("vllm-a", "a", ports.clone()));
    namespace.create(&service("vllm-ab", "b", ports));
    let mut lonely = pod("sglang-0", IDLE);
    lonely["spec"]["containers"][0]["ports"] = json!([{ "containerPort": 30000 }]);
    namespace.start_pod(&lonely);

    let url = |place| find(&namespace, place).succeeds().json()["url"].as_str().unwrap().to_owned();
    assert_eq!(url("vllm-a"), format!("http://vllm-a.{}.svc:8000", namespace.name));
    assert_eq!(url("svc/vllm-ab:metrics"), format!("http://vllm-ab.{}.svc:9090", namespace.name));
    let address = namespace.get("pod/sglang-0")["status"]["podIP"].as_str().unwrap().to_owned();
    assert_eq!(url("sglang"), format!("http://{address}:30000"));
    assert_eq!(url("pod/sglang-0:81"), format!("http://{address}:81"));

    find(&namespace, "vllm").exits(2).says("matches svc/vllm-a, svc/vllm-ab");
    find(&namespace, "triton").exits(1).says("no Service or running pod");
    find(&namespace, "localhost:8000").exits(2).says("http://localhost:8000");
}

#[test]
fn a_run_with_no_model_named_waits_for_the_pods_and_shows_its_key_in_no_spec() {
    const KEY: &str = "sk-canary-from-the-environment";
    let mut namespace = prepared(Namespace::new());
    namespace.sandbox.set_env("LLMD_API_KEY", KEY);
    namespace.create(&service("theirs", "theirs", json!([{ "port": 8000 }])));
    let flags = ["run", "-v", "-U", "svc/theirs", "-w", "short.yaml", "--detach", "--set", &small_harness()];
    let mut run = namespace.start(&flags);
    run.until("svc/theirs");
    let mut server = pod("theirs", "exec llmd sim --host 0.0.0.0 --model org/late");
    server["spec"]["containers"][0]["image"] = llmd_image().into();
    namespace.start_pod(&server);
    run.finish().succeeds().says("org/late answered");

    let objects =
        namespace.kubectl(&["get", "all,configmaps", "--output=yaml"]).succeeds().prints("kind: Job");
    assert!(!objects.stdout.contains(KEY));
}

#[test]
fn a_colleagues_server_behind_a_headless_service_is_benchmarked_and_only_its_log_is_saved() {
    let namespace = prepared(Namespace::new());
    let mut server = pod("theirs", "echo key $VLLM_API_KEY; exec llmd sim --host 0.0.0.0 --model org/model");
    let container = &mut server["spec"]["containers"][0];
    container["image"] = llmd_image().into();
    container["ports"] = json!([{ "name": "api", "containerPort": 8000 }]);
    container["env"] = json!([{ "name": "TP_SIZE", "value": "$(GPUS)" }, { "name": "VLLM_API_KEY", "value": "their_canary" }]);
    let mut bystander = pod("bystander", IDLE);
    bystander["metadata"]["labels"]["llm-d.ai/inferenceServing"] = "true".into();
    namespace.create(&bystander.to_string());
    namespace.start_pod(&server);
    namespace.create(
        "apiVersion: v1
kind: Service
metadata: { name: theirs }
spec: { clusterIP: None, selector: { app: theirs }, ports: [{ port: 80, targetPort: api }] }",
    );

    llmd(&namespace, "run", &["-U", "svc/theirs"]).succeeds().says(".svc:8000");
    let saved = |name: &str| namespace.sandbox.read(format!("llmd-results/latest/{name}"));
    assert!(saved("logs/model-theirs-main.log").starts_with("key ********"));
    assert!(!saved("pods.yaml").contains("their_canary") && !saved("pods.txt").contains("bystander"));
    namespace.eval(r#"read_yaml("llmd-results/latest/pods.yaml").len()"#).succeeds().prints("1");
    let by_url = find(&namespace, &format!("http://theirs.{}.svc:8000", namespace.name)).succeeds();
    let endpoint = by_url.json();
    assert_eq!([&endpoint["pods"], &endpoint["via"]["target"]], ["app=theirs", "svc/theirs:80"]);
}

#[test]
fn a_gateway_is_benchmarked_over_verified_https_under_its_routes_host_name() {
    let mut namespace = prepared(Namespace::new());
    namespace.install_crds("gateway-api");
    make_certificate(&namespace.sandbox, "llm.example.test");
    let certificate = format!("--from-file={}", namespace.sandbox.path("server.pem").display());
    namespace.kubectl(&["create", "secret", "generic", "tls", &certificate]).succeeds();
    // The server listens late, as a route that is not yet programmed does.
    let mut proxy =
        pod("proxy", "sleep 3; exec llmd sim --host 0.0.0.0 --model org/model --tls /tls/server.pem");
    proxy["spec"]["containers"][0]["image"] = llmd_image().into();
    proxy["spec"]["containers"][0]["volumeMounts"] = json!([{ "name": "tls", "mountPath": "/tls" }]);
    proxy["spec"]["volumes"] = json!([{ "name": "tls", "secret": { "secretName": "tls" } }]);
    namespace.create(
        "apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: edge }
spec:
  gatewayClassName: any
  listeners:
    - { name: plain, port: 80, protocol: HTTP }
    - { name: secure, port: 8443, protocol: HTTPS, hostname: '*.example.test', tls: { certificateRefs: [{ name: tls }] } }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: a-namesakes }
spec: { parentRefs: [{ name: edge, namespace: elsewhere }], hostnames: [other.example.test] }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: model }
spec: { parentRefs: [{ name: edge }], hostnames: [llm.example.test], rules: [{ backendRefs: [{ name: model, port: 8000 }] }] }",
    );
    find(&namespace, "gateway/edge").exits(1).says("has no address yet");

    namespace.create(&service("edge", "proxy", json!([{ "port": 8443, "targetPort": 8000 }])));
    let status =
        json!({ "status": { "addresses": [{ "value": namespace.get("svc/edge")["spec"]["clusterIP"] }] } });
    namespace
        .kubectl(&[
            "patch",
            "gateway/edge",
            "--subresource=status",
            "--type=merge",
            "-p",
            &status.to_string(),
        ])
        .succeeds();
    namespace.create(&proxy.to_string());
    llmd(&namespace, "smoketest", &["-U", "gateway/edge"]).exits(1).says("certificate").says("SSL_CERT_FILE");

    namespace.sandbox.set_env("SSL_CERT_FILE", "ca.pem");
    llmd(&namespace, "run", &["-U", "gateway/edge"]).succeeds().says("to https://llm.example.test:8443");
}
