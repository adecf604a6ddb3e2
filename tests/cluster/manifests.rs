//! Small workloads for the tests, and a way to hand them to a script.

use serde_json::{Value, json};

use crate::namespace::busybox_image;

/// Runs until it is told to stop, and then stops at once.
pub const IDLE: &str = "trap exit TERM; sleep 600 & wait";

pub fn template(name: &str, script: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "main", "image": busybox_image(), "command": ["sh", "-c", script]}]},
    })
}

pub fn pod(name: &str, script: &str) -> Value {
    let spec = template(name, script)["spec"].take();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

pub fn deployment(name: &str, script: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, script)}})
}

pub fn job(name: &str, script: &str) -> Value {
    let mut template = template(name, script);
    template["spec"]["restartPolicy"] = "Never".into();
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": template}})
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}})
}

pub fn claim(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}})
}

/// A Rhai expression with the same value.
pub fn rhai(value: &Value) -> String {
    format!("from_json({})", json!(value.to_string()))
}

/// A statement that applies a manifest through the handle `k`.
pub fn apply(manifest: &Value) -> String {
    format!("k.apply({});", rhai(manifest))
}

/// A statement that binds `k` to a stack.
pub fn stack(name: &str) -> String {
    format!(r#"let k = cluster(#{{ name: "{name}", method: "test" }});"#)
}

/// A custom resource of the kind `Widget`, which takes any field.
pub fn widget_definition(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}
