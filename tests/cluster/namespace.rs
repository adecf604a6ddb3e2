//! A namespace of its own for each test, with kubectl as the independent witness.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Outcome, Running, Sandbox, conformance_path};

pub fn kubeconfig() -> String {
    env::var("LLMD_TEST_KUBECONFIG").expect("set LLMD_TEST_KUBECONFIG, or run tests/run")
}

pub fn busybox_image() -> String {
    env::var("LLMD_TEST_BUSYBOX_IMAGE").unwrap_or_else(|_| "test.local/busybox:1".into())
}

/// Busybox with llmd on the path, which serves as `llmd sim`.
pub fn llmd_image() -> String {
    env::var("LLMD_TEST_LLMD_IMAGE").unwrap_or_else(|_| "test.local/llmd:1".into())
}

/// A spec that serves `llmd sim` on one GPU, with the workload in `short.yaml`.
pub fn simulator_spec() -> Value {
    let image = llmd_image();
    let (repository, tag) = image.rsplit_once(':').unwrap();
    json!({
        "method": "standalone",
        "model": { "name": "org/model" },
        "standalone": {
            "image": { "repository": repository, "tag": tag },
            "resources": { "limits": { "cpu": 1, "memory": "256Mi" }, "requests": { "cpu": "10m" } },
            "vllm": { "customCommand": r#"exec llmd sim --host 0.0.0.0 --port 8000 --model "$MODEL_NAME""# },
        },
        "harness": { "image": busybox_image(), "profile": "short.yaml", "resources": { "cpu": "200m", "memory": "256Mi" } },
    })
}

/// The folder of a project's real CRDs if they are at hand, or else of the stand-ins for them.
pub fn crds_of(project: &str) -> PathBuf {
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/crds").join(project);
    conformance_path(&format!("crds/{project}")).unwrap_or(stand_ins)
}

pub struct Namespace {
    pub name: String,
    pub sandbox: Sandbox,
}

impl Namespace {
    /// A name that no namespace has yet.
    pub fn unmade() -> Self {
        Self { name: format!("llmd-test-{:08x}", rand::random::<u32>()), sandbox: Sandbox::new() }
    }

    pub fn new() -> Self {
        let namespace = Self::unmade();
        namespace.kubectl(&["create", "namespace", &namespace.name]).succeeds();
        // Pods are refused until the controller has made the default account.
        namespace.kubectl(&["wait", "--for=create", "serviceaccount/default"]).succeeds();
        namespace
    }

    fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(["--kubeconfig", &kubeconfig(), "--namespace", &self.name]).args(arguments);
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Outcome {
        self.kubectl_command(arguments).output().expect("kubectl is on the path").into()
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Value {
        self.kubectl(&["get", target, "--output=json"]).succeeds().json()
    }

    /// Creates objects as a colleague would.
    #[track_caller]
    pub fn create(&self, manifest: &str) {
        let mut command = self.kubectl_command(&["create", "--filename=-"]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(manifest.as_bytes()).unwrap();
        Outcome::from(child.wait_with_output().unwrap()).succeeds();
    }

    /// Enforces the `restricted` Pod Security level.
    pub fn restrict(&self) {
        self.kubectl(&["label", "namespace", &self.name, "pod-security.kubernetes.io/enforce=restricted"])
            .succeeds();
    }

    /// Makes the default account an editor, and writes the cluster's `ca.crt`. Returns the server's URL and a token.
    pub fn editor_login(&self) -> (String, String) {
        let account = format!("--serviceaccount={}:default", self.name);
        self.kubectl(&["create", "rolebinding", "editor", "--clusterrole=edit", &account]).succeeds();
        let token = self.kubectl(&["create", "token", "default"]).succeeds().stdout;
        let config = self.kubectl(&["config", "view", "--minify", "--flatten", "--output=json"]).json();
        let cluster = &config["clusters"][0]["cluster"];
        let authority =
            BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap()).unwrap();
        self.sandbox.write("ca.crt", authority);
        (cluster["server"].as_str().unwrap().into(), token)
    }

    /// Writes `editor.yaml`, for somebody other than the tests' own user.
    pub fn write_editor_kubeconfig(&self) {
        let (server, token) = self.editor_login();
        self.write_kubeconfig(&server, &token);
    }

    pub fn write_kubeconfig(&self, server: &str, token: &str) {
        let config = json!({
            "current-context": "editor",
            "clusters": [{ "name": "test", "cluster": { "server": server, "certificate-authority": "ca.crt" } }],
            "users": [{ "name": "editor", "user": { "token": token.trim() } }],
            "contexts": [{ "name": "editor", "context": { "cluster": "test", "user": "editor" } }],
        });
        self.sandbox.write("editor.yaml", config.to_string());
    }

    /// Installs another project's CRDs for good.
    pub fn install_crds(&self, project: &str) {
        // OME's take the API server many seconds, even when nothing changes.
        static INSTALLED: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let mut installed = INSTALLED.lock().unwrap_or_else(PoisonError::into_inner);
        if !installed.iter().any(|name| name == project) {
            self.install_crds_at(&crds_of(project));
            installed.push(project.into());
        }
    }

    pub fn install_crds_at(&self, path: &Path) {
        let files = format!("--filename={}", path.display());
        self.kubectl(&["apply", "--server-side", &files]).succeeds();
        self.wait_established(&files);
    }

    /// kubectl fails at once on a CRD so new that its conditions are null, so the accepted name is awaited first.
    fn wait_established(&self, crds: &str) {
        self.kubectl(&["wait", "--for=jsonpath={.status.acceptedNames.singular}", crds]).succeeds();
        self.kubectl(&["wait", "--for=condition=Established", crds]).succeeds();
    }

    /// Every object, as `kind/name`, that Kubernetes did not put there itself.
    pub fn contents(&self) -> Vec<String> {
        let listed = self.kubectl(&["get", "all,configmaps,secrets,pvc", "--output=name"]).succeeds();
        listed.stdout.lines().filter(|name| *name != "configmap/kube-root-ca.crt").map(String::from).collect()
    }

    fn with_cluster_flags(&self, arguments: &[&str]) -> Vec<String> {
        let flags = ["--kubeconfig", &kubeconfig(), "-p", &self.name];
        arguments.iter().chain(&flags).map(ToString::to_string).collect()
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.sandbox.run(self.with_cluster_flags(arguments))
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.sandbox.start(self.with_cluster_flags(arguments))
    }

    pub fn eval(&self, code: &str) -> Outcome {
        self.run(&["eval", code])
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.kubectl(&["delete", "namespace", &self.name, "--wait=false", "--ignore-not-found"]);
    }
}
