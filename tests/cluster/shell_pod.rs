//! A pod named `cli` to work in: an unknown user, a read-only root, and `/work` to write to.

use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image};
use crate::support::Outcome;

pub const IDLE: &str = "trap exit TERM; sleep 3600 & wait";

pub fn manifest(name: &str, script: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name, "labels": { "app": name } },
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "securityContext": { "runAsUser": 12345, "runAsGroup": 12345 },
            "volumes": [{ "name": "work", "emptyDir": {} }],
            "containers": [{
                "name": "main", "image": busybox_image(), "command": ["/bin/sh", "-c", script],
                "workingDir": "/work", "volumeMounts": [{ "name": "work", "mountPath": "/work" }],
                "securityContext": { "readOnlyRootFilesystem": true },
            }],
        },
    })
}

impl Namespace {
    pub fn with_pod(script: &str) -> Self {
        let namespace = Self::new();
        namespace.start_pod(&manifest("cli", script));
        namespace
    }

    pub fn start_pod(&self, manifest: &Value) {
        self.create(&manifest.to_string());
        let name = manifest["metadata"]["name"].as_str().unwrap();
        self.kubectl(&["wait", "--for=condition=Ready", "--timeout=180s", "pod", name]).succeeds();
    }

    /// Runs a shell script in `cli` through kubectl.
    #[track_caller]
    pub fn in_pod(&self, script: &str) -> String {
        self.kubectl(&["exec", "cli", "--", "/bin/sh", "-ec", script]).succeeds().stdout
    }

    /// Evaluates code with `k` and `pod` defined.
    pub fn on_pod(&self, code: &str) -> Outcome {
        self.eval(&with_handles(code))
    }
}

pub fn with_handles(code: &str) -> String {
    format!(r#"let k = cluster(); let pod = k.pod("cli"); {code}"#)
}

/// Code that prints the kind and message of the error that `code` throws.
pub fn caught(code: &str) -> String {
    format!("try {{ {code}; }} catch (error) {{ print(`${{error.kind}}: ${{error.message}}`); }}")
}
