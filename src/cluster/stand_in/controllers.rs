//! What the API server and the controllers would make of an object if all went well.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cluster::fields::Fields;
use crate::cluster::kinds::Resource;

/// A status that the object brings along is kept, so that a test can set a scene.
pub fn settle(resource: &Resource, object: &mut Value) {
    let holds = |name: &str| json!([{"type": name, "status": "True"}]);
    let replicas = object.number("/spec/replicas").unwrap_or(1);
    let status = match resource.kind.as_str() {
        "CustomResourceDefinition" => json!({"conditions": holds("Established")}),
        _ if resource.group().contains('.') => json!({"conditions": holds("Ready")}),
        "Deployment" | "StatefulSet" | "ReplicaSet" => {
            object["spec"]["replicas"] = replicas.into();
            json!({"observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas,
                "readyReplicas": replicas, "availableReplicas": replicas})
        }
        "DaemonSet" => json!({"observedGeneration": 1}),
        "Job" => {
            if object["spec"]["selector"].is_null() {
                object["spec"]["selector"] = json!({"matchLabels": {"controller-uid": object.uid()}});
            }
            json!({"succeeded": 1, "conditions": holds("Complete")})
        }
        "Pod" => json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": holds("Ready")}),
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        "Service" => return default_ports(object),
        "Secret" => return encode(object),
        _ => return,
    };
    if object["status"].is_null() {
        object["status"] = status;
    }
}

fn default_ports(service: &mut Value) {
    for port in service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if port["targetPort"].is_null() {
            port["targetPort"] = port["port"].clone();
        }
    }
}

fn encode(secret: &mut Value) {
    let plain = secret.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
    for (key, text) in plain.as_object().into_iter().flatten() {
        secret["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
    }
}

/// What the stand-in starts with: a node with eight H100s, and a default storage class.
pub fn first_objects() -> [Value; 2] {
    let amounts = json!({"cpu": "128", "memory": "1Ti", "pods": "110", "nvidia.com/gpu": "8"});
    let labels = json!({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"});
    let default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    [
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1", "labels": labels}, "spec": {},
            "status": {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}}),
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": super::NAME,
            "metadata": {"name": "standard", "annotations": default}}),
    ]
}
