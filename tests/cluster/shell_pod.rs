//! A pod named `cli` to work in: an unknown user, a read-only root, and `/work` to write to.

use std::time::Instant;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image};
pub use crate::support::sized;
use crate::support::{Outcome, Running};

pub const IDLE: &str = "trap exit TERM; sleep 3600 & wait";

/// Sends SIGINT and expects a prompt exit. Only a run by hand can count on the machine's speed.
#[track_caller]
pub fn interrupt(running: Running) {
    let sent = Instant::now();
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
    assert!(sent.elapsed().as_secs() < sized(60, 1), "it took {:?}", sent.elapsed());
}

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
