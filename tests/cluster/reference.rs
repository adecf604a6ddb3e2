//! The examples that need a cluster or helm, in the reference's order.

use serde_json::json;

use crate::manifests::{config_map, deployment, job};
use crate::namespace::Namespace;
use crate::shell_pod::{IDLE, manifest};
use crate::support::examples::with_and_without_cluster;

const WEB: &str = "mkdir -p /www/v1; echo {} >/www/v1/models; echo ok >/www/health; httpd -h /www -p 8000";

/// Everything that an example names.
fn fixture() -> Namespace {
    let namespace = Namespace::new();
    let mut web = deployment("web", &format!("{WEB}; {IDLE}"));
    web["spec"]["replicas"] = 2.into();
    web["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({ "tcpSocket": { "port": 8000 }, "periodSeconds": 1 });
    let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "web" },
        "spec": { "selector": { "app": "web" }, "ports": [{ "port": 8000 }] } });
    let token = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "hf-token" },
        "stringData": { "HF_TOKEN": "hf_example" } });
    for object in [web, service, token, config_map("old"), job("load", "echo done")] {
        namespace.create(&object.to_string());
    }
    namespace.start_pod(&manifest("cli", &format!("mkdir results; echo 1 >results/a; echo ready; {IDLE}")));
    namespace.kubectl(&["rollout", "status", "deploy/web", "--timeout=120s"]).succeeds();

    namespace.sandbox.write("profile.yaml", "load: {}");
    namespace.sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: tiny, version: 0.1.0}");
    namespace.sandbox.write("chart/templates/settings.yaml", config_map("settings").to_string());
    namespace
}

#[test]
fn every_example_that_needs_a_cluster_runs() {
    let (namespace, (examples, _)) = (fixture(), with_and_without_cluster());
    let failures: Vec<String> =
        examples.iter().filter_map(|example| example.failure(|code| namespace.eval(code))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
