//! What must be found before a GPU is taken, and what must be waited for.

use serde_json::{Value, json};

use crate::manifests::claim;
use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, servers, start};
use crate::support::{SHORT_WORKLOAD, eventually};

fn create(namespace: &Namespace, kind: &str, spec: Value) {
    namespace.create(
        &json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec}).to_string(),
    );
}

#[test]
fn llmds_own_containers_fit_a_limit_range_and_ask_not_to_be_evicted() {
    let namespace = prepared(Namespace::new());
    let rule = json!({"type": "Container", "min": {"cpu": "50m", "memory": "64Mi"}, "maxLimitRequestRatio": {"cpu": 10, "memory": 2}});
    create(&namespace, "LimitRange", json!({ "limits": [rule] }));
    let hook = r#"fn after_standup(stack, endpoint) { write_json("pods.json", cluster().list("pods")) }"#;
    namespace.sandbox.write("stdlib/hooks.rhai", hook);
    llmd(&namespace, NIGHTLY, &["--set=standalone.resources.requests.cpu=100m,everyPod.labels.team=perf"])
        .succeeds();
    let pods = namespace.sandbox.read_json("pods.json");
    assert_eq!(pods.as_array().unwrap().len(), 2);
    for metadata in pods.as_array().unwrap().iter().map(|pod| &pod["metadata"]) {
        assert_eq!(metadata["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
        assert_eq!(metadata["annotations"]["karpenter.sh/do-not-disrupt"], "true");
        assert_eq!(metadata["labels"]["team"], "perf");
    }
}

#[test]
fn a_quota_with_no_room_for_the_load_stops_the_nightly_before_standup() {
    let namespace = prepared(Namespace::new());
    create(&namespace, "ResourceQuota", json!({"hard": {"requests.cpu": "100m"}}));
    let outcome = llmd(&namespace, NIGHTLY, &[]).exits(1).says("exceeded quota");
    assert!(!outcome.stderr.contains("Standup"), "{}", outcome.stderr);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_load_pod_that_cannot_start_ends_a_slow_standup() {
    let namespace = prepared(Namespace::new());
    let flags = ["--set=standalone.vllm.customCommand=exec sleep 600", "--set=harness.image=Not An Image"];
    llmd(&namespace, NIGHTLY, &flags).exits(1).says("Standup").says("InvalidImageName");
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn no_server_is_made_while_the_load_waits_for_a_node_and_the_time_out_follows_the_workload() {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("short.yaml", SHORT_WORKLOAD.replace("num_requests: 8", "duration: 4"));
    let pool = format!("--set=harness.nodeSelector.{}=yes", namespace.name);
    let label = |value: &str| {
        namespace.kubectl(&["label", "nodes", "--all", &format!("{}{value}", namespace.name)]).succeeds()
    };
    let mut nightly = start(&namespace, NIGHTLY, &[&pool, "--wait-timeout=1"]);
    nightly.until("to be scheduled");
    assert!(servers(&namespace).is_empty() && namespace.get("deployments")["items"] == json!([]));
    label("=yes");
    let outcome = nightly.finish();
    label("-");
    outcome.succeeds();
}

#[test]
fn a_webhook_that_is_down_for_a_while_is_outlasted() {
    let namespace = prepared(Namespace::new());
    let hook = json!({
        "name": "down.llmd.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": namespace.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    namespace.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": namespace.name}, "webhooks": [hook]}).to_string());
    let standup = start(&namespace, "standup", &[]);
    eventually("a refusal", || namespace.get("events").to_string().contains("failed calling webhook"));
    std::thread::sleep(std::time::Duration::from_secs(5));
    namespace.kubectl(&["delete", kind, &namespace.name]).succeeds();
    standup.finish().succeeds();
}

#[test]
fn a_provisioner_that_refuses_the_access_mode_ends_the_wait() {
    let namespace = Namespace::new();
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace.name}, "provisioner": "llmd.test/disk"});
    namespace.create(&class.to_string());
    let mut weights = claim("weights");
    weights["spec"]["storageClassName"] = json!(namespace.name);
    namespace.create(&weights.to_string());
    let about = json!({"kind": "PersistentVolumeClaim", "name": "weights", "namespace": namespace.name, "uid": namespace.get("pvc/weights")["metadata"]["uid"]});
    namespace.create(&json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "refusal"}, "involvedObject": about,
        "reason": "ProvisioningFailed", "message": "rpc error: code = InvalidArgument desc = multi writer is not supported",
        "lastTimestamp": jiff::Timestamp::now().to_string()}).to_string());
    let outcome = namespace.eval(r#"cluster().wait_ready("pvc/weights", #{ timeout: 60 })"#);
    namespace.kubectl(&["delete", "storageclass", &namespace.name]).succeeds();
    assert!(!outcome.exits(1).says("multi writer").stderr.contains("timed out"));
}

#[test]
fn a_spec_too_large_for_an_annotation_runs() {
    let namespace = prepared(Namespace::new());
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["extra"] = json!({ "notes": "a long note ".repeat(25_000) });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    llmd(&namespace, NIGHTLY, &[]).succeeds();
}
