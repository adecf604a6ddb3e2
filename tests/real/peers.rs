//! Other projects' programs and charts, which variables name, made ready for the test node.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::support::{Outcome, Sandbox, eventually};

#[track_caller]
pub fn path(variable: &str) -> PathBuf {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        panic!("set {variable}; docs/internals/testing.md says what it must name");
    };
    fs::canonicalize(&value).unwrap_or_else(|error| panic!("{variable} is {}: {error}", value.display()))
}

#[track_caller]
fn run(command: &mut Command) -> Outcome {
    Outcome::from(command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"))).succeeds()
}

/// An image on the test node. As a spec writes it, it is `json!(image)`.
#[derive(serde::Serialize)]
pub struct Image {
    pub repository: String,
    pub tag: &'static str,
}

impl Image {
    /// Imports the program that `variable` names, once, as the entry point at the path `at`.
    pub fn of(variable: &str, name: &str, tag: &'static str, at: &str) -> Self {
        static IMPORTED: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let image = Self { repository: format!("test.local/{name}"), tag };
        let mut imported = IMPORTED.lock().unwrap_or_else(PoisonError::into_inner);
        if !imported.contains(&image.reference()) {
            let cluster = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/cluster");
            run(Command::new(cluster).args(["program", &image.reference(), at]).arg(path(variable)));
            imported.push(image.reference());
        }
        image
    }

    pub fn reference(&self) -> String {
        format!("{}:{}", self.repository, self.tag)
    }
}

/// It has the name and the version of the published one, by which llmd knows its flags.
pub fn picker() -> Image {
    Image::of("LLMD_TEST_EPP", "llm-d-router-endpoint-picker", "v0.10.0", "/app/epp")
}

pub fn sidecar() -> Image {
    Image::of("LLMD_TEST_SIDECAR", "llm-d-router-disagg-sidecar", "v0.10.0", "/app/pd-sidecar")
}

/// The router's standalone chart with its library, copied into the sandbox.
pub fn router_chart(sandbox: &Sandbox) -> PathBuf {
    run(Command::new("cp").arg("-R").arg(path("LLMD_TEST_ROUTER_CHARTS")).arg(sandbox.path("charts")));
    let chart = sandbox.path("charts/llm-d-router-standalone");
    run(Command::new("helm").args(["dependency", "build", "--skip-refresh"]).arg(&chart));
    chart
}

/// What that chart needs under `router` on the test node: its own requests are 12 CPUs, and its images are elsewhere.
pub fn router_values() -> Value {
    let resources = json!({ "requests": { "cpu": "10m", "memory": "128Mi" } });
    let Image { repository, tag } = picker();
    let (registry, repository) = repository.split_once('/').unwrap();
    let image = json!({ "registry": registry, "repository": repository, "tag": tag, "pullPolicy": "Never" });
    let envoy = Image::of("LLMD_TEST_ENVOY", "envoy", "1", "/usr/local/bin/envoy");
    json!({
        "epp": { "image": image, "resources": resources },
        "proxy": { "image": envoy.reference(), "resources": resources },
    })
}

/// The LeaderWorkerSet controller, until this is dropped. Its CRDs stay.
pub struct GroupController {
    home: Namespace,
}

impl GroupController {
    /// Its webhooks see only the namespace that it is `serving`.
    pub fn start(serving: &Namespace) -> Self {
        let (chart, image) =
            (path("LLMD_TEST_LWS_CHART"), Image::of("LLMD_TEST_LWS", "lws", "1", "/manager"));
        let home = Namespace::new();
        home.install_crds_at(&chart.join("crds"));
        let values = json!({
            "image": { "manager": { "repository": image.repository, "tag": image.tag, "pullPolicy": "Never" } },
            "resources": { "requests": { "cpu": "10m", "memory": "64Mi" } },
        });
        let mut helm = Command::new("helm");
        helm.args(["template", "lws", "--namespace", &home.name]).arg(chart);
        let rendered = run(helm.arg("--values").arg(home.sandbox.write("values.json", values.to_string())));
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.stdout).unwrap();
        for webhook in
            objects.iter_mut().filter_map(|object| object.get_mut("webhooks")?.as_array_mut()).flatten()
        {
            webhook["namespaceSelector"] =
                json!({ "matchLabels": { "kubernetes.io/metadata.name": serving.name } });
        }
        home.sandbox
            .write("lws.json", json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
        let controller = Self { home };
        controller.on_objects("apply").succeeds();

        let trial = json!({
            "apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "metadata": { "name": "trial" },
            "spec": { "leaderWorkerTemplate": { "workerTemplate": { "spec": { "containers": [{ "name": "a" }] } } } },
        });
        let trial = controller.home.sandbox.write("trial.json", trial.to_string());
        let create = ["create", "--dry-run=server", "--filename", trial.to_str().unwrap()];
        eventually("the controller's webhooks", || serving.kubectl(&create).code == Some(0));
        controller
    }

    fn on_objects(&self, verb: &str) -> Outcome {
        self.home.kubectl(&[verb, "--filename", self.home.sandbox.path("lws.json").to_str().unwrap()])
    }
}

impl Drop for GroupController {
    fn drop(&mut self) {
        self.on_objects("delete");
    }
}
