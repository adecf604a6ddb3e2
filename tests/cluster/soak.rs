//! Nightlies over a link that fails at random, killed at random. docs/internals/testing.md has the method.

use std::fs::{self, File};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::bad_link::{BadLink, Fault};
use crate::manifests::{IDLE, config_map, deployment, job};
use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, llmd, prepared, results_folders, servers};
use crate::support::{Outcome, SHORT_WORKLOAD, eventually};

const AT_ONCE: usize = 4;
const HANG: Duration = Duration::from_secs(180);
/// About how many requests a command makes. A kill is timed by them, which suits a machine of any speed.
const NIGHTLY_REQUESTS: usize = 260;
const TEARDOWN_REQUESTS: usize = 20;

/// They fail at standup, in the smoke test and under load.
const BAD_SERVERS: [&str; 3] = [
    "exit 7",
    "exec llmd sim --host 0.0.0.0 --model org/wrong",
    "exec llmd sim --host 0.0.0.0 --model org/model --max-model-len 18",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
    Signal(Signal),
    TokenLapses,
    /// Of the pods with this label.
    Eviction(&'static str),
}

const SIGNALS: [Blow; 2] = [Blow::Signal(Signal::SIGKILL), Blow::Signal(Signal::SIGTERM)];
const BLOWS: [Blow; 6] = [
    SIGNALS[0],
    SIGNALS[0],
    SIGNALS[1],
    Blow::TokenLapses,
    Blow::Eviction("llmd/server"),
    Blow::Eviction("llmd/role=load,!app"),
];

/// With the number of requests after which it falls.
fn random_blow(rng: &mut StdRng, blows: &[Blow], chance: f64, requests: usize) -> Option<(Blow, usize)> {
    let blow = *blows.choose(rng)?;
    rng.random_bool(chance).then(|| (blow, rng.random_range(1..requests)))
}

/// Runs a command over the link. Also gives the blow, unless the command ended before it was due.
fn run(
    namespace: &Namespace,
    link: &BadLink,
    arguments: &[&str],
    plan: Option<(Blow, usize)>,
) -> (Outcome, Option<Blow>) {
    let sandbox = &namespace.sandbox;
    let output = File::create(sandbox.path("output")).unwrap();
    let (started, earlier_requests, mut struck) = (Instant::now(), link.requests(), None);
    let mut command = sandbox.command([arguments, &["--spec", "sim.yaml"], &link.flags()].concat());
    let mut child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && started.elapsed() < HANG {
        if let Some((blow, after_requests)) = plan
            && struck.is_none()
            && link.requests() >= earlier_requests + after_requests
        {
            match blow {
                Blow::Signal(signal) => kill(Pid::from_raw(child.id() as i32), signal).unwrap(),
                Blow::TokenLapses => link.set_lapsed(true),
                Blow::Eviction(label) => {
                    drop(namespace.kubectl(&["delete", "pods", "-l", label, "--wait=false"]).succeeds())
                }
            }
            struck = Some(blow);
        }
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    link.set_lapsed(false);
    let outcome =
        Outcome { code: child.wait().unwrap().code(), stdout: String::new(), stderr: sandbox.read("output") };
    assert!(started.elapsed() < HANG, "{arguments:?} hung:\n{}", outcome.stderr);
    (outcome, struck)
}

/// Objects that a teardown by name fragment or by a common label would take for its own.
fn add_look_alikes(namespace: &Namespace) {
    let stack = llmd(namespace, "eval", &["print(stack_id(spec().stacks[0]))"]).succeeds().stdout;
    let name = format!("{}-direct", stack.trim());
    let mut server = deployment(&name, IDLE);
    server["spec"]["replicas"] = 0.into();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
    let mut items = [server, service, config_map(&format!("llmd-record-{name}"))];
    for item in &mut items {
        item["metadata"]["labels"] =
            json!({"llm-d.ai/inferenceServing": "true", "llmd/role": "load", "llmd/stack": name});
    }
    namespace.create(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let mut load = job("their-load", IDLE);
    let labels = json!({"app": "their-load", "llmd/role": "load", "llmd/stack": stack.trim()});
    (load["metadata"]["labels"], load["spec"]["template"]["metadata"]["labels"]) = (labels.clone(), labels);
    namespace.create(&load.to_string());
    namespace
        .kubectl(&["wait", "--for=jsonpath={.status.ready}=1", "--timeout=120s", "job/their-load"])
        .succeeds();
    let settled =
        r#"--for=jsonpath={.status.conditions[?(@.type=="Progressing")].reason}=NewReplicaSetAvailable"#;
    namespace.kubectl(&["wait", settled, &format!("deployment/{name}")]).succeeds();
}

/// Every object but claims, with its version.
fn census(namespace: &Namespace) -> String {
    let columns = "--output=custom-columns=:kind,:metadata.name,:metadata.resourceVersion";
    namespace.kubectl(&["get", "all,configmaps,secrets", columns]).succeeds().stdout
}

/// Whether a record stays because it lists what does not expire.
fn keeps_results(namespace: &Namespace) -> bool {
    let records =
        namespace.kubectl(&["get", "configmaps", "-l", "llmd/record", "-o=jsonpath={..data.record}"]).stdout;
    records.contains(r#""has_load":true"#) || records.contains(r#""lasting":[{"#)
}

/// How many results folders say that they passed, each having been checked.
fn passes(namespace: &Namespace) -> usize {
    let sandbox = &namespace.sandbox;
    fs::create_dir_all(sandbox.path("llmd-results")).unwrap();
    let mut folders = results_folders(namespace);
    folders.retain(|folder| {
        folder.join("run.json").exists() && sandbox.read_json(folder.join("run.json"))["status"] == "passed"
    });
    for folder in &folders {
        assert_eq!(sandbox.read_json(folder.join("summary.json"))["stages"][0]["requests"]["ok"], 8);
        assert_eq!(sandbox.read(folder.join("requests.jsonl")).lines().count(), 8);
    }
    folders.len()
}

fn night(seed: u64) {
    let rng = &mut StdRng::seed_from_u64(seed);
    let bad_server = rng.random_bool(0.25).then(|| *BAD_SERVERS.choose(rng).unwrap());
    let of_nightly = random_blow(rng, &BLOWS, 0.65, NIGHTLY_REQUESTS);
    let (of_teardown, nobody_comes) =
        (random_blow(rng, &SIGNALS, 0.4, TEARDOWN_REQUESTS), rng.random_bool(0.6));
    let namespace = &prepared(Namespace::new());
    // A load whose length is known holds its servers no longer than that.
    let timed = "type: constant, stages: [{ rate: 20, num_requests: 8 }]";
    let concurrent = "type: concurrent, stages: [{ concurrency_level: 2, num_requests: 8 }]";
    namespace.sandbox.write("short.yaml", SHORT_WORKLOAD.replace(concurrent, timed));
    add_look_alikes(namespace);
    let before = census(namespace);
    let link = &BadLink::new(namespace, Fault::Random { seed: rng.random() });

    let server = bad_server.map(|command| format!("--set=standalone.vllm.customCommand={command}"));
    let arguments: Vec<_> = [NIGHTLY, "--set=storage.extraPvc.name=scratch,control.abandonAfter=20"]
        .into_iter()
        .chain(server.as_deref())
        .collect();
    let (nightly, blow) = run(namespace, link, &arguments, of_nightly);
    let requests = link.requests();
    let is_abandoned = matches!(blow, Some(Blow::Signal(Signal::SIGKILL) | Blow::TokenLapses));
    if !is_abandoned {
        assert_eq!(census(namespace), before, "the nightly did not clean up:\n{}", nightly.stderr);
    } else if nobody_comes {
        // Only a load that was about to start, or has, may leave anything: its results.
        let has_expired = || !census(namespace).contains("llmd-expiry") && servers(namespace).is_empty();
        eventually(&format!("the stack to expire:\n{}", nightly.stderr), || {
            has_expired() && (census(namespace) == before || keeps_results(namespace))
        });
    }
    if nightly.code == Some(0) {
        assert!(bad_server.is_none() && passes(namespace) == 1, "a false success:\n{}", nightly.stderr);
    }

    let (mut teardown, teardown_signal) = run(namespace, link, &["teardown"], of_teardown);
    if teardown_signal.is_some() && teardown.code != Some(0) {
        teardown = run(namespace, link, &["teardown"], None).0;
    }
    let teardown = teardown.succeeds();
    assert_eq!(census(namespace), before, "{}\n{}", nightly.stderr, teardown.stderr);
    for claim in namespace.kubectl(&["get", "pvc", "--output=name"]).succeeds().stdout.lines() {
        assert!(
            teardown.stderr.contains(&format!("kept {claim}")),
            "{claim} is not listed:\n{}",
            teardown.stderr
        );
    }
    let passes = passes(namespace);
    assert!(bad_server.is_none() || passes == 0, "a bad server's results passed:\n{}", teardown.stderr);

    println!(
        "seed {seed}: bad server {}, blow {blow:?}, left to expire {}, exit {:?} after {requests} requests, teardown signal {teardown_signal:?}; {} faults in {} requests",
        bad_server.is_some(),
        is_abandoned && nobody_comes,
        nightly.code,
        link.faults(),
        link.requests()
    );
    if bad_server.is_none() && blow.is_none() {
        nightly.succeeds();
    }
}

#[test]
fn nightlies_under_faults_and_kills_never_lie_hang_or_leak() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse::<u64>().expect(name));
    let first = setting("LLMD_SOAK_SEED", 0);
    let (seeds, failed) = (Mutex::new(first..first + setting("LLMD_SOAK_NIGHTS", 2)), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if panic::catch_unwind(|| night(seed)).is_err() {
                        println!("seed {seed} failed");
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
}
