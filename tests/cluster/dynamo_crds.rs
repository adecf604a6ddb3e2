//! Dynamo's v1alpha1 CRDs, with a v1beta1 that is written here after the operator's Go types.
//! Nothing converts between the two, so each version carries the other's fields unchecked.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::namespace::{Namespace, crds_of};

const SCHEMA: &str = "/schema/openAPIV3Schema/properties";
const POD: &str = "/spec/properties/services/additionalProperties/properties/extraPodSpec";

pub fn install(namespace: &Namespace) {
    static INSTALLED: OnceLock<()> = OnceLock::new();
    INSTALLED.get_or_init(|| install_both_versions(namespace));
}

fn install_both_versions(namespace: &Namespace) {
    for (plural, newer) in
        [("deployments", deployment as fn(&Value) -> Value), ("deploymentrequests", request)]
    {
        let path = crds_of("dynamo").join(format!("nvidia.com_dynamograph{plural}.yaml"));
        let read = ["create", "--dry-run=client", "--validate=false", "-ojson", "-f", path.to_str().unwrap()];
        let mut crd = namespace.kubectl(&read).succeeds().json();
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        let alpha = versions[0].pointer_mut(SCHEMA).unwrap();
        let mut beta = newer(alpha);
        carry(alpha, &mut beta);
        carry(&beta, alpha);
        versions.push(json!({
            "name": "v1beta1", "served": true, "storage": false, "subresources": { "status": {} },
            "schema": { "openAPIV3Schema": object(beta) },
        }));
        namespace.install_crds_at(&namespace.sandbox.write("crd.json", crd.to_string()));
    }
}

fn deployment(alpha: &Value) -> Value {
    let mut pod = alpha.pointer(POD).unwrap().clone();
    pod["properties"].as_object_mut().unwrap().remove("mainContainer");
    let texts = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    let mut component = object(json!({
        "name": { "type": "string", "maxLength": 63, "pattern": "^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$" },
        "type": one_of(&["frontend", "worker", "prefill", "decode", "planner", "epp"]),
        "replicas": { "type": "integer", "minimum": 0 },
        "sharedMemorySize": { "x-kubernetes-int-or-string": true },
        "podTemplate": object(json!({ "metadata": object(json!({ "labels": texts, "annotations": texts })), "spec": pod })),
    }));
    component["required"] = json!(["name"]);
    let components = json!({
        "type": "array", "maxItems": 25, "items": component,
        "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
    });
    json!({
        "spec": object(json!({ "backendFramework": one_of(&["sglang", "vllm", "trtllm"]), "components": components })),
        "status": object(json!({ "state": one_of(&["initializing", "pending", "successful", "failed"]) })),
    })
}

fn request(_: &Value) -> Value {
    let [text, whole, number] = ["string", "integer", "number"].map(|kind| json!({ "type": kind }));
    json!({
        "spec": object(json!({
            "model": text, "image": text, "autoApply": { "type": "boolean" },
            "backend": one_of(&["auto", "sglang", "trtllm", "vllm"]),
            "sla": object(json!({ "ttft": number, "itl": number })),
            "workload": object(json!({ "isl": whole, "osl": whole })),
        })),
        "status": object(json!({
            "phase": one_of(&["Pending", "Profiling", "Ready", "Deploying", "Deployed", "Failed"]),
            "dgdName": text,
        })),
    })
}

fn carry(from: &Value, to: &mut Value) {
    for section in ["spec", "status"] {
        let known = to[section]["properties"].as_object_mut().unwrap();
        for name in from[section]["properties"].as_object().unwrap().keys() {
            known.entry(name).or_insert(json!({ "x-kubernetes-preserve-unknown-fields": true }));
        }
    }
}

fn object(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

fn one_of(words: &[&str]) -> Value {
    json!({ "type": "string", "enum": words })
}
