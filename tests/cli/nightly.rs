//! The phases on the `local` method.

use std::net::TcpStream;

use nix::sys::signal::Signal;

use crate::support::{SHORT_WORKLOAD, Sandbox};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox
}

fn address_in(stderr: &str) -> String {
    stderr.split("endpoint: http://").nth(1).unwrap().lines().next().unwrap().into()
}

#[test]
fn the_nightly_needs_no_flags_and_never_opens_a_kubeconfig() {
    let sandbox = Sandbox::new();
    sandbox.write(".kube/config", "{ not a kubeconfig");
    let outcome = sandbox.run(["scripts/nightly.rhai"]).succeeds().prints("SIMULATED");
    assert!(TcpStream::connect(address_in(&outcome.stderr)).is_err(), "the server is still up");

    let summary = sandbox.read_json("llmd-results/latest/summary.json");
    let requests: u64 = summary["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| stage["requests"]["ok"].as_u64().unwrap())
        .sum();
    assert!(requests > 0);
    assert_eq!(sandbox.read("llmd-results/latest/requests.jsonl").lines().count() as u64, requests);
    assert_eq!(sandbox.read_json("llmd-results/latest/run.json")["status"], "passed");
    assert_eq!(sandbox.read_json("llmd-results/latest/platform.json")["host"]["os"], std::env::consts::OS);
    assert!(sandbox.read("llmd-results/latest/spec.yaml").contains("method: local"));
    assert!(sandbox.read("llmd-results/latest/logs/model.log").contains("listening"));
}

#[test]
fn each_phase_works_as_a_process_of_its_own_from_any_folder() {
    let sandbox = sandbox();
    let address = address_in(&sandbox.run(["standup", "-m", "my/model"]).succeeds().stderr);
    sandbox.run(["smoketest"]).succeeds().says("my/model answered");
    sandbox.run(["run", "-w", "short.yaml"]).succeeds().prints("SIMULATED");

    let url = format!("http://{address}/v1");
    sandbox
        .run(["run", "-U", &url, "-w", "short.yaml"])
        .succeeds()
        .says("from this machine")
        .says("my/model");
    sandbox.run(["run", "-U", &url, "-m", "other", "-w", "short.yaml"]).exits(1).says("my/model");

    let elsewhere = tempfile::tempdir().unwrap();
    assert!(sandbox.command(["teardown"]).current_dir(elsewhere.path()).output().unwrap().status.success());
    assert!(TcpStream::connect(address).is_err(), "the server is still up");
    sandbox.run(["teardown"]).succeeds().says("nothing to delete");
    sandbox.run(["run"]).exits(1).says("is not up").says("llmd standup");
}

#[test]
fn a_server_that_dies_fails_the_nightly_with_its_last_words() {
    let sandbox = sandbox();
    sandbox.write(
        "dies.yaml",
        "method: local\nlocal:\n  command: [sh, -c, 'echo out of memory on $0; exit 3', '{port}']\n",
    );
    sandbox
        .run(["scripts/nightly.rhai", "--spec", "dies.yaml"])
        .exits(1)
        .says("exited before")
        .says("out of memory");
    assert!(sandbox.read("llmd-results/latest/diagnostics/logs/model.log").contains("out of memory"));
    assert_eq!(sandbox.read_json("llmd-results/latest/run.json")["status"], "failed");
}

#[test]
fn failures_beyond_the_budget_fail_the_run_and_keep_its_results() {
    let sandbox = sandbox();
    let command =
        "[llmd, sim, --port, '{port}', --model, '${model.name}', --max-batch, '1', --max-queue, '1']";
    sandbox.write("full.yaml", format!("method: local\nlocal:\n  command: {command}\n"));
    sandbox.write("crowd.yaml", SHORT_WORKLOAD.replace("concurrency_level: 2", "concurrency_level: 8"));
    sandbox.run(["scripts/nightly.rhai", "--spec", "full.yaml", "-w", "crowd.yaml"]).exits(1).says("budget");
    assert!(
        sandbox.read_json("llmd-results/latest/summary.json")["stages"][0]["requests"]["failed"].as_u64()
            > Some(0)
    );
}

#[test]
fn an_interrupt_keeps_partial_results_and_stops_the_server() {
    let sandbox = sandbox();
    let mut running = sandbox.start(["scripts/nightly.rhai", "-w", "sanity_random"]);
    let address = address_in(&running.until("endpoint: "));
    running.until("stage ");
    sandbox.run(["teardown"]).exits(1).says("is in use by");
    running.signal(Signal::SIGTERM);
    running.finish().exits(143);
    assert!(TcpStream::connect(address).is_err(), "the server is still up");
    assert_eq!(sandbox.read_json("llmd-results/latest/summary.json")["passed"], false);
}

#[test]
fn teardown_finishes_the_job_after_a_kill() {
    let sandbox = sandbox();
    let mut running = sandbox.start(["scripts/nightly.rhai", "-w", "sanity_random"]);
    let address = address_in(&running.until("endpoint: "));
    drop(running);
    assert!(TcpStream::connect(&address).is_ok());
    sandbox.run(["teardown"]).succeeds().says("deleted the server");
    assert!(TcpStream::connect(address).is_err(), "the server is still up");
}

#[test]
fn bad_input_is_refused_before_anything_is_made() {
    let sandbox = sandbox();
    let nightly = |flags: &[&str]| {
        sandbox.run(["scripts/nightly.rhai", "--spec", "local"].iter().chain(flags)).exits(2)
    };
    nightly(&["-t", "standalon"]).says("did you mean `standalone`?");
    nightly(&["-l", "lmd"]).says("did you mean `llmd`?");
    nightly(&["-w", "quik"]).says("quick");
    nightly(&["--set", "harness.errorBuget=0"]).says("errorBudget");
    assert!(!sandbox.path("llmd-results").exists());
}

#[test]
fn a_dry_run_prints_the_objects_and_needs_no_cluster() {
    let sandbox = sandbox();
    let outcome = sandbox.run([
        "scripts/nightly.rhai",
        "--spec",
        "cicd/gke",
        "-t",
        "standalone",
        "-p",
        "bench",
        "--dry-run",
    ]);
    outcome.succeeds().prints("kind: Deployment").prints("kind: Service").prints("completionMode: Indexed");
    assert!(!sandbox.path("llmd-results").exists());
}

#[test]
fn several_methods_end_in_one_table_that_shows_the_one_that_failed() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let broken = r#"
        fn on_cluster() { false } fn plan(stack) { [] } fn preflight(stack) { fail("no") } fn standup(stack) {}
        fn endpoint(stack) {} fn save_logs(stack, dir) {} fn teardown(stack) { #{ deleted: [], kept: [] } }"#;
    sandbox.write("stdlib/methods/broken.rhai", broken);
    let ended = sandbox
        .run(["scripts/methods.rhai", "--spec", "local", "-t", "broken,local", "-w", "short.yaml"])
        .exits(1);
    let row = |name: &str| {
        ended
            .stdout
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    assert_eq!(row("local (broken)")[2..], ["failed"]);
    assert!(
        row("local (local)")[2] == "passed," && row("local (local)")[8].parse::<f64>().unwrap() >= 50.0,
        "{}",
        ended.stdout
    );
}
