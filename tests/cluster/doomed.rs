//! Pods that cannot come right end a wait early, and those that still can do not.

use serde_json::{Value, json};

use crate::manifests::{IDLE, claim, deployment, pod};
use crate::namespace::{Namespace, busybox_image};
use crate::support::Running;

const ABSENT_IMAGE: &str = "test.local/absent:1";

fn await_pod(namespace: &Namespace, name: &str, script: &str, pointer: &str, fields: Value) -> Running {
    let mut pod = pod(name, script);
    pod.pointer_mut(pointer).unwrap().as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    namespace.create(&pod.to_string());
    namespace.start(&["eval", &format!(r#"cluster().wait_ready("pod/{name}", #{{ timeout: 120 }});"#)])
}

#[test]
fn each_fault_of_a_container_is_named_unless_it_passes() {
    let namespace = Namespace::new();
    let start = |name, script, fields| await_pod(&namespace, name, script, "/spec/containers/0", fields);
    let never = json!({"exec": {"command": ["false"]}});
    let small = json!({"readinessProbe": never, "resources": {"limits": {"memory": "32Mi"}}});
    let doomed = [
        (start("invalid", IDLE, json!({"image": "Not An Image"})), "InvalidImageName"),
        (start("absent", IDLE, json!({"image": ABSENT_IMAGE})), "ImagePull"),
        (start("crashing", "exit 9", json!({"readinessProbe": never})), "exit code 9 (Error)"),
        (
            start("greedy", "sleep 1; exec dd if=/dev/zero of=/dev/null bs=256M count=1", small),
            "exit code 137 (OOMKilled)",
        ),
    ];
    let mut second_pull = start("late", IDLE, json!({"image": ABSENT_IMAGE}));
    second_pull.until("ImagePull");
    namespace.kubectl(&["set", "image", "pod/late", &format!("main={}", busybox_image())]).succeeds();
    second_pull.finish().succeeds();
    for (waiting, reason) in doomed {
        waiting
            .finish()
            .exits(1)
            .says("gave up")
            .says("container `main`")
            .says(reason)
            .says("events of pod/");
    }
}

#[test]
fn a_volume_whose_source_is_missing_dooms_a_pod_unless_it_comes_soon() {
    let namespace = Namespace::new();
    let start = |name: &str, mut volume: Value| {
        volume["name"] = "data".into();
        let mut containers = pod(name, IDLE)["spec"]["containers"].take();
        containers[0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        await_pod(&namespace, name, IDLE, "/spec", json!({"volumes": [volume], "containers": containers}))
    };
    let doomed = [
        (start("a", json!({"configMap": {"name": "x"}})), "configmap"),
        (start("b", json!({"secret": {"secretName": "x"}})), "secret"),
        (start("c", json!({"persistentVolumeClaim": {"claimName": "x"}})), "persistentvolumeclaim"),
    ];
    let mut late = start("late", json!({"configMap": {"name": "late"}}));
    late.until("ContainerCreating");
    namespace.kubectl(&["create", "configmap", "late"]).succeeds();
    late.finish().succeeds();
    for (waiting, kind) in doomed {
        waiting.finish().exits(1).says("gave up").says(&format!(r#"{kind} "x" not found"#));
    }
}

#[test]
fn a_claim_of_a_missing_class_is_named_with_the_class() {
    let namespace = Namespace::new();
    let mut weights = claim("weights");
    weights["spec"]["storageClassName"] = "fast-ssd".into();
    namespace.create(&weights.to_string());
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "weights"}});
    let waits = [
        await_pod(&namespace, "user", IDLE, "/spec", json!({"volumes": [volume]})),
        namespace.start(&["eval", r#"cluster().wait_ready("pvc/weights", #{ timeout: 120 });"#]),
    ];
    for waiting in waits {
        let cause = "the claim `weights` asks for the storage class `fast-ssd`, which does not exist";
        waiting.finish().exits(1).says("gave up").says(cause);
    }
}

#[test]
fn a_full_quota_ends_the_wait() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "quota", "none", "--hard=pods=0"]).succeeds();
    namespace.kubectl(&["wait", "--for=jsonpath={.status.used.pods}=0", "quota/none"]).succeeds();
    namespace.create(&deployment("web", IDLE).to_string());
    namespace
        .eval(r#"cluster().wait_ready("deploy/web")"#)
        .exits(1)
        .says("its pods are refused")
        .says("exceeded quota");
}
