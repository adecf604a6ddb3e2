//! Servers that come and go on purpose: events, an autoscaler, and `llmd size`.

use serde_json::{Value, json};

use crate::namespace::{Namespace, simulator_spec};
use crate::simulated::{NIGHTLY, NOTHING, llmd, servers, start};
use crate::support::{SHORT_WORKLOAD, eventually};

/// Each replica holds one GPU, and takes ten requests a second.
fn prepared(replicas: u32, rate: u32, seconds: u32, more: &Value) -> Namespace {
    let (namespace, mut spec) = (Namespace::new(), simulator_spec());
    let command = spec["standalone"]["vllm"]["customCommand"].as_str().unwrap().to_owned();
    spec["standalone"]["vllm"]["customCommand"] = json!(command + " --max-batch 1 --ttft 100ms --itl 0");
    spec["standalone"]["replicas"] = json!(replicas);
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let load = SHORT_WORKLOAD
        .replace("concurrency_level: 2, num_requests: 8", &format!("rate: {rate}, duration: {seconds}"));
    namespace.sandbox.write("sim.yaml", spec.to_string());
    namespace.sandbox.write("short.yaml", load.replace("concurrent", "constant"));
    namespace
}

fn summary(namespace: &Namespace) -> Value {
    namespace.sandbox.read_json("llmd-results/latest/summary.json")
}

#[test]
fn planned_events_pass_and_are_measured() {
    let events = json!([{"at": 2, "do": "kill"}, {"at": 8, "do": "scale", "replicas": 1}]);
    let namespace = prepared(2, 5, 13, &json!({"events": events}));
    llmd(&namespace, NIGHTLY, &[]).succeeds().prints("The event kill at 2.");
    let summary = summary(&namespace);
    assert!(summary["events"].as_array().unwrap().iter().all(|event| event["recovered_after_s"].is_number()));
    assert_eq!(summary["scaling"]["timeline"].as_array().unwrap().last().unwrap()["pods"], 1);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_pod_that_goes_unplanned_fails_a_drill() {
    let namespace = prepared(2, 5, 8, &json!({"events": [{"at": 1, "do": "scale", "replicas": 3}]}));
    let mut nightly = start(&namespace, NIGHTLY, &[]);
    nightly.until("sending load");
    let victim = servers(&namespace).remove(0);
    eventually("the event", || servers(&namespace).len() == 3);
    namespace.kubectl(&["delete", &victim, "--wait=false"]).succeeds();
    nightly.finish().exits(1).says(victim.trim_start_matches("pod/"));
}

#[test]
fn under_an_autoscaler_replicas_come_and_go_and_their_gpus_are_counted() {
    let keda = json!({"scaledObjects": [{"triggers": [{"query": "up"}]}]});
    let namespace = prepared(1, 5, 10, &json!({"keda": keda, "cost": {"gpuHour": 3.6}}));
    let kind = "crd/scaledobjects.keda.sh";
    namespace.kubectl(&["delete", kind, "--ignore-not-found"]).succeeds();
    llmd(&namespace, NIGHTLY, &[]).exits(1).says("has no KEDA");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "scaledobjects.keda.sh"},
        "spec": {"group": "keda.sh", "scope": "Namespaced", "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]}});
    namespace.create(&definition.to_string());
    namespace.kubectl(&["wait", kind, "--for=condition=established"]).succeeds();

    // The test is the controller.
    let mut nightly = start(&namespace, NIGHTLY, &[]);
    nightly.until("sending load");
    let target = namespace.get("scaledobjects")["items"][0]["spec"]["scaleTargetRef"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    namespace.kubectl(&["scale", "deployment", &target, "--replicas=2"]).succeeds();
    nightly.finish().succeeds().prints("the pods rose to 2");
    let summary = summary(&namespace);
    let stage = |key: &str| summary["stages"][0][key].as_f64().unwrap();
    assert!((15.0..21.0).contains(&stage("gpu_seconds")), "{}", summary["scaling"]);
    let cost = stage("gpu_seconds") * 0.001 / 200.0 * 1e6;
    assert!((stage("cost_per_million_output_tokens") / cost - 1.0).abs() < 0.01);
    assert_eq!(namespace.get("scaledobjects")["items"], json!([]));
}

#[test]
fn size_scales_the_stack_that_is_up_and_gives_it_back() {
    let namespace = prepared(1, 14, 4, &json!({}));
    llmd(&namespace, "standup", &[]).succeeds();
    let uid = namespace.get("deployments")["items"][0]["metadata"]["uid"].clone();
    let answer = llmd(&namespace, "size", &["--slo", "ttft_ms.p90 < 600", "--json"]).succeeds().json();
    assert!(answer["replicas"] == 2 && answer["standups"] == 0, "{answer}");
    let deployment = &namespace.get("deployments")["items"][0];
    assert!(deployment["metadata"]["uid"] == uid && deployment["spec"]["replicas"] == 1);
    llmd(&namespace, "ab", &["--b", "standalone.replicas=2"]).exits(1).says("would replace it");
    namespace
        .kubectl(&["autoscale", "deployment", deployment["metadata"]["name"].as_str().unwrap(), "--max=2"])
        .succeeds();
    llmd(&namespace, "size", &["--slo", "ttft_ms.p90 < 600"]).exits(2).says("has an autoscaler");
    namespace.kubectl(&["delete", "horizontalpodautoscalers", "--all"]).succeeds();
    llmd(&namespace, "teardown", &[]).succeeds();

    llmd(&namespace, "size", &["--slo", "ttft_ms.p90 < 600", "--most", "1"])
        .succeeds()
        .prints("Even 1 replica cannot");
    assert_eq!(namespace.contents(), NOTHING);
}
