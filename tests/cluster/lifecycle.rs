//! A load that is detached, interrupted, killed or broken, and what becomes of its results.

use nix::sys::signal::Signal;

use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, results_folders, start, statuses};
use crate::support::Running;

const ENDLESS: &[&str] = &["-w", "endless.yaml"];

/// A harness that needs no server. `extra.script` is its command.
const SHELL_HARNESS: &str = r#"
fn check(stack) {}
fn headers(stack) { #{} }
fn in_job(stack) { true }
fn job_needs(stack) { #{} }
fn pack(stack, endpoint, folder) {}
fn commands(stack, pods) { [["sh", "-c", stack.extra.script]] }
fn summarise(stack, shards, dir) { from_json(read_text(`${shards[0]}/out.json`)) }
"#;

/// Returns once the load has recorded a request.
fn under_load(namespace: &Namespace, command: &str) -> Running {
    let mut running = start(namespace, command, ENDLESS);
    let job = running.until("sending load from ").split(' ').nth(3).unwrap().to_owned();
    let recorded = "until [ -s /llmd/results/requests.jsonl ]; do sleep 0.1; done";
    namespace.kubectl(&["exec", &job, "-c", "keep", "--", "sh", "-c", recorded]).succeeds();
    running
}

#[track_caller]
fn assert_newest_is_partial(namespace: &Namespace) {
    let folder = results_folders(namespace).pop().unwrap();
    let summary = namespace.sandbox.read_json(folder.join("summary.json"));
    assert!(summary["passed"] == false && summary["requests"]["ok"].as_u64() > Some(0), "{summary}");
    assert!(namespace.sandbox.read(folder.join("spec.yaml")).contains("endless.yaml"));
}

fn jobs(namespace: &Namespace) -> Vec<String> {
    namespace.contents().into_iter().filter(|name| name.starts_with("job")).collect()
}

#[test]
fn a_detached_run_is_fetched_or_cancelled_by_a_later_process() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    llmd(&namespace, "fetch", &[]).exits(1).says("no load that is waiting");

    llmd(&namespace, "run", &["--detach"]).succeeds().says("llmd fetch --spec /");
    llmd(&namespace, "fetch", &[]).succeeds().prints("SIMULATED");
    assert_eq!(namespace.sandbox.read_json("llmd-results/latest/summary.json")["requests"]["ok"], 8);

    llmd(&namespace, "run", &["--detach", "-w", "endless.yaml"]).succeeds();
    llmd(&namespace, "run", &[]).exits(1).says("is still running").says("llmd cancel");
    let mut looking_in = start(&namespace, "fetch", &[]);
    looking_in.until("stage 1");
    looking_in.signal(Signal::SIGINT);
    looking_in.finish().exits(130).says("left as it is");

    llmd(&namespace, "cancel", &[]).succeeds().says("interrupted");
    assert_newest_is_partial(&namespace);
    assert_eq!(jobs(&namespace), NOTHING);
}

#[test]
fn the_flags_of_fetch_and_cancel_take_effect_or_are_answered() {
    let namespace = prepared(Namespace::new());
    let uploaded = |output: &str| {
        let folder = results_folders(&namespace).pop().unwrap();
        namespace.sandbox.path(output).join(folder.file_name().unwrap()).join("run.json")
    };
    llmd(&namespace, "standup", &[]).succeeds();

    llmd(&namespace, "run", &["--detach"]).succeeds();
    llmd(&namespace, "fetch", &["--slo", "ttft_ms.p99 < 1"]).exits(2).says("harness.slos cannot change");
    llmd(&namespace, "fetch", &["--set", "baseline.path=good"]).exits(2).says("llmd compare");
    let unwritable = llmd(&namespace, "fetch", &["--output", "sim.yaml/out"]).says("sim.yaml/out");
    assert_ne!(unwritable.code, Some(0));
    llmd(&namespace, "fetch", &["--output", "late", "--run-description", "by day", "-w", "endless.yaml"])
        .succeeds()
        .says("harness.profile stays as it was");
    assert_eq!(namespace.sandbox.read_json(uploaded("late"))["description"]["text"], "by day");

    let same_slo = ["--slo", "ttft_ms.p99 < 60000"];
    llmd(&namespace, "run", &[&["--detach", "--output", "early"], &same_slo[..]].concat()).succeeds();
    llmd(&namespace, "fetch", &same_slo).succeeds();
    assert!(uploaded("early").exists());

    llmd(&namespace, "run", &["--detach", "--output", "early", "-w", "endless.yaml"]).succeeds();
    llmd(&namespace, "fetch", &["--wait-timeout", "1"]).exits(1).says("did not end within 1 s");
    llmd(&namespace, "cancel", &["--output", "late"]).succeeds();
    assert!(uploaded("late").exists() && !uploaded("early").exists());
}

#[test]
fn a_signal_under_load_keeps_the_results_and_frees_the_gpus() {
    let namespace = prepared(Namespace::new());
    let nightly = under_load(&namespace, NIGHTLY);
    nightly.signal(Signal::SIGTERM);
    nightly.finish().exits(143);
    assert_newest_is_partial(&namespace);
    assert_eq!(statuses(&namespace), ["failed"]);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_second_signal_prints_the_command_that_saves_the_results_and_finishes_the_job() {
    let namespace = prepared(Namespace::new());
    let mut nightly = under_load(&namespace, NIGHTLY);
    nightly.signal(Signal::SIGTERM);
    nightly.until("a second signal");
    nightly.signal(Signal::SIGINT);
    let command = nightly.until("finish the job with: llmd ");
    nightly.finish().exits(130);

    let arguments = shlex::split(command.split_once("llmd ").unwrap().1).unwrap();
    namespace.sandbox.run(arguments).succeeds().says("collecting the load");
    assert_newest_is_partial(&namespace);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn load_from_a_killed_or_late_run_never_goes_on_beside_the_next() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    drop(under_load(&namespace, "run"));
    let late = ["-w", "endless.yaml", "--set", "harness.waitTimeout=2"];
    llmd(&namespace, "run", &late).exits(1).says("collecting the load").says("did not end within 2 s");
    assert_newest_is_partial(&namespace);
    assert_eq!(statuses(&namespace), ["running", "failed", "failed"]);
    assert_eq!(jobs(&namespace), NOTHING);
}

fn run_shell(namespace: &Namespace, script: &str, flags: &[&str]) -> crate::support::Outcome {
    namespace.sandbox.write("stdlib/harnesses/shell.rhai", SHELL_HARNESS);
    let script = format!("extra.script={}", serde_json::json!(script));
    llmd(
        namespace,
        "run",
        &[&["-U", "http://unused.invalid", "-l", "shell", "--set", &script], flags].concat(),
    )
}

#[test]
fn a_harness_that_writes_half_a_file_and_exits_3_fails_and_the_half_is_kept() {
    let namespace = prepared(Namespace::new());
    run_shell(&namespace, "printf '{' > /llmd/results/out.json; echo out of luck; exit 3", &[])
        .exits(1)
        .says("ended with code 3")
        .says("out of luck");
    assert_eq!(namespace.sandbox.read("llmd-results/latest/shards/0/out.json"), "{");
    assert_eq!(statuses(&namespace), ["failed"]);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn results_that_cannot_be_copied_outlive_teardown_unless_it_is_deep() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    run_shell(&namespace, "cd /llmd/results; echo 1 > out.json; chmod 0 out.json", &[])
        .exits(1)
        .says("still in the cluster");

    llmd(&namespace, "teardown", &[]).exits(1).says("deleted service/").says("could not be copied");
    let left = namespace.contents();
    assert!(left.iter().all(|name| name.contains("-load") || name.contains("llmd-record")), "{left:?}");
    assert_eq!(jobs(&namespace).len(), 1);

    llmd(&namespace, "teardown", &["--deep"]).succeeds();
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn results_that_are_stranded_in_the_loads_own_namespace_are_found_by_the_next_teardown() {
    let (namespace, elsewhere) = (prepared(Namespace::new()), Namespace::new());
    let there = format!("harness.namespace={}", elsewhere.name);
    run_shell(&namespace, "cd /llmd/results; echo 1 > out.json; chmod 0 out.json", &["--set", &there])
        .exits(1)
        .says("still in the cluster");
    llmd(&namespace, "teardown", &[]).exits(1).says("could not be copied");

    elsewhere
        .kubectl(&["exec", &jobs(&elsewhere)[0], "-c", "keep", "--", "chmod", "644", "results/out.json"])
        .succeeds();
    llmd(&namespace, "teardown", &[]).succeeds().says("collecting the load");
    assert_eq!(
        namespace.sandbox.read(results_folders(&namespace).pop().unwrap().join("shards/0/out.json")),
        "1\n"
    );
    assert_eq!([namespace.contents(), elsewhere.contents()], [NOTHING; 2]);
}

#[test]
fn a_refused_process_leaves_the_results_alone_and_a_misnamed_teardown_names_the_stack() {
    let namespace = prepared(Namespace::new());
    let _nightly = under_load(&namespace, NIGHTLY);
    llmd(&namespace, NIGHTLY, &[]).exits(1).says("is in use by");
    assert_eq!(statuses(&namespace), ["running"]);
    llmd(&namespace, "teardown", &["--set", "name=renamed"])
        .succeeds()
        .says("other stacks")
        .says("sim-standalone-");
}
