//! A stack whose server is `llmd sim`, and the results that runs of it leave.

use std::fs;
use std::path::PathBuf;

use crate::namespace::{Namespace, busybox_image, simulator_spec};
use crate::support::{Outcome, Running, SHORT_WORKLOAD};

pub const NIGHTLY: &str = "scripts/nightly.rhai";
pub const NOTHING: [&str; 0] = [];

/// Writes `sim.yaml`, its workload `short.yaml`, and `endless.yaml`.
pub fn prepared(namespace: Namespace) -> Namespace {
    namespace.sandbox.write("sim.yaml", simulator_spec().to_string());
    namespace.sandbox.write("short.yaml", SHORT_WORKLOAD);
    namespace
        .sandbox
        .write("endless.yaml", SHORT_WORKLOAD.replace("num_requests: 8", "num_requests: 100000"));
    namespace
}

pub fn llmd(namespace: &Namespace, command: &str, flags: &[&str]) -> Outcome {
    namespace.run(&[&[command, "--spec", "sim.yaml"], flags].concat())
}

pub fn start(namespace: &Namespace, command: &str, flags: &[&str]) -> Running {
    namespace.start(&[&[command, "--spec", "sim.yaml"], flags].concat())
}

/// The pods that serve, as `pod/name`.
pub fn servers(namespace: &Namespace) -> Vec<String> {
    let listed = namespace.kubectl(&["get", "pods", "-l", "llmd/server", "--output=name"]).succeeds();
    listed.stdout.lines().map(String::from).collect()
}

/// What `--set` needs where no spec names the load's image.
pub fn small_harness() -> String {
    format!("harness.image={},harness.resources.cpu=200m", busybox_image())
}

/// Oldest first.
pub fn results_folders(namespace: &Namespace) -> Vec<PathBuf> {
    let entries = fs::read_dir(namespace.sandbox.path("llmd-results")).unwrap();
    let mut folders: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| !path.is_symlink()).collect();
    folders.sort();
    folders
}

pub fn statuses(namespace: &Namespace) -> Vec<String> {
    let status = |folder: PathBuf| {
        namespace.sandbox.read_json(folder.join("run.json"))["status"].as_str().unwrap().into()
    };
    results_folders(namespace).into_iter().map(status).collect()
}
