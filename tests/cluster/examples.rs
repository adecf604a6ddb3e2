//! The worked scripts that need a cluster.

use crate::namespace::{Namespace, kubeconfig, simulator_spec};
use crate::simulated::{NOTHING, prepared};
use crate::support::terminal::Terminal;
use crate::support::{Outcome, SHORT_WORKLOAD, tutorial};

fn example(namespace: &Namespace, name: &str, arguments: &[&str]) -> Outcome {
    let script = format!("scripts/examples/{name}.rhai");
    namespace
        .sandbox
        .run([&[&script, "--kubeconfig", &kubeconfig(), "-p", &namespace.name], arguments].concat())
}

#[test]
fn the_inventory_counts_the_gpus_that_kubectl_sees() {
    let namespace = Namespace::unmade();
    let node = &namespace.get("nodes")["items"][0];
    let listed = example(&namespace, "gpu_inventory", &[]).succeeds().stdout;
    let row = listed.lines().find(|row| row.contains(node["metadata"]["name"].as_str().unwrap())).unwrap();
    assert_eq!(node["status"]["allocatable"]["nvidia.com/gpu"], row.split_whitespace().nth_back(2).unwrap());

    example(&namespace, "gpu_inventory", &["--", "--resource", "example.com/none"])
        .exits(1)
        .says("no node offers");
}

#[test]
fn a_pod_killed_under_load_is_reported_and_nothing_is_left() {
    let namespace = prepared(Namespace::new());
    let steady = SHORT_WORKLOAD.replace("concurrent", "constant");
    namespace.sandbox.write(
        "short.yaml",
        steady.replace("concurrency_level: 2, num_requests: 8", "rate: 5, duration: 12"),
    );
    example(&namespace, "kill_pod", &["--spec", "sim.yaml", "--", "--after", "4s"])
        .succeeds()
        .prints("The event kill at 4.");
    let summary = namespace.sandbox.read_json("llmd-results/latest/summary.json");
    assert!(summary["events"][0]["recovered_after_s"].is_number());
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn on_a_terminal_init_writes_a_spec_for_the_cluster() {
    let mut namespace = Namespace::unmade();
    namespace.sandbox.set_env("KUBECONFIG", &kubeconfig());
    Terminal::open(&namespace.sandbox, &["init"]).until("wrote workload.yaml").exits(0);
    let spec = namespace.sandbox.read("spec.yaml");
    assert!(spec.contains("method: standalone") && spec.contains(r#"name: "default""#), "{spec}");
    namespace.sandbox.run(["test"]).succeeds();
}

#[test]
fn the_tutorial_works_on_a_cluster() {
    let mut namespace = prepared(Namespace::new());
    namespace.sandbox.set_env("KUBECONFIG", &kubeconfig());
    namespace.sandbox.write("spec.yaml", simulator_spec().to_string());
    let commands = tutorial::commands("Move to a cluster").replace("my-namespace", &namespace.name);
    let followed = tutorial::follow(&namespace.sandbox, &commands).succeeds().prints("KV use");
    assert_eq!(followed.stdout.matches("PASSED").count(), 2);
    // Once for each of the four commands that have phases.
    assert_eq!(followed.stderr.matches(", user ").count(), 4, "{}", followed.stderr);
    assert_eq!(namespace.contents(), NOTHING);
}
