//! Events, cost and autoscalers, as far as they need no cluster.

use serde_json::{Value, json};

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox, binary};

const DRILLS: &str = r#"
fn freeze(stack, endpoint, event) {
    run_command(["sh", "-c", `kill -STOP $(cat pid); sleep ${event.seconds}; kill -CONT $(cat pid)`]);
}
fn stumble(stack, endpoint, event) { throw "no such switch"; }"#;

/// Five requests a second, to a server that can take ten.
fn drill(sandbox: &Sandbox, seconds: u32, events: &Value, flags: &[&str]) -> Outcome {
    let server = format!(
        "echo $$ >pid; exec {} sim --port {{port}} --model m --max-batch 1 --ttft 100ms --itl 0",
        binary().display()
    );
    let harness = json!({"profile": "w.yaml", "tokenizer": "none"});
    let spec = json!({"method": "local", "model": {"name": "m"}, "local": {"command": ["sh", "-c", server]}, "harness": harness, "events": events});
    let load = SHORT_WORKLOAD
        .replace("concurrency_level: 2, num_requests: 8", &format!("rate: 5, duration: {seconds}"));
    sandbox.write("w.yaml", load.replace("concurrent", "constant"));
    sandbox.write("s.yaml", spec.to_string());
    sandbox.write("stdlib/drills.rhai", DRILLS);
    sandbox.run([&["scripts/nightly.rhai", "--spec", "s.yaml"], flags].concat())
}

#[test]
fn recovery_takes_as_long_as_the_backlog_and_the_slos_hold_outside_it() {
    // Two frozen seconds leave ten requests, of which five a second are worked off. The last 0.4 s are within the SLO.
    let sandbox = Sandbox::new();
    let events = json!([{"at": "2s", "do": "drills::freeze", "seconds": 2}]);
    drill(&sandbox, 9, &events, &["--slo", "ttft_ms.p99 < 300"]).succeeds().prints("lost 0 requests");
    let summary = sandbox.read_json("llmd-results/latest/summary.json");
    let [at, recovered] =
        ["at_s", "recovered_after_s"].map(|key| summary["events"][0][key].as_f64().unwrap());
    assert!((at - 2.0).abs() < 0.5 && (recovered - 3.5).abs() < 0.7, "{at} {recovered}");
    assert!(summary["stages"][0]["ttft_ms"]["p99"].as_f64() > Some(1500.0));
}

#[test]
fn an_event_excuses_neither_a_standing_miss_nor_its_own_failure() {
    let sandbox = Sandbox::new();
    drill(
        &sandbox,
        3,
        &json!([{"at": 1, "do": "drills::freeze", "seconds": 0}]),
        &["--slo", "ttft_ms.p99 < 50"],
    )
    .exits(1)
    .says("ttft_ms.p99");
    drill(&sandbox, 2, &json!([{"at": 1, "do": "drills::stumble"}]), &[])
        .exits(1)
        .says("failed: no such switch");
    for (event, cause) in [
        (json!({"at": "1m", "do": "drills::freeze"}), "after the load has ended"),
        (json!({"at": 1, "do": "drills::frieze"}), "no function drills::frieze"),
        (json!({"at": 1, "do": "kil"}), "must do one of"),
        (json!({"at": 1, "do": "kill"}), "on a cluster"),
        (json!({"do": "kill"}), "needs a time"),
    ] {
        drill(&sandbox, 2, &json!([event]), &[]).exits(2).says(cause);
    }
}

#[test]
fn each_autoscalers_section_comes_to_a_scaled_object_for_the_stacks_own_servers() {
    let plan = |settings: &str| {
        Sandbox::new().run([
            "plan",
            "--spec",
            "cicd/gke",
            "-t",
            "modelservice",
            "-p",
            "team",
            "--set",
            settings,
        ])
    };
    plan("wva.enabled=true")
        .succeeds()
        .prints(r#"exported_namespace="team""#)
        .prints("llm-d.ai/variant-cost");
    plan("eppKedaSaturation.enabled=true")
        .succeeds()
        .prints("llm_d_epp_request_running")
        .prints("kind: TriggerAuthentication");
    plan("keda.scaledObjects=[{triggers: [{query: up}], maxReplicas: 7}]")
        .succeeds()
        .prints("maxReplicaCount: 7");
    plan("keda.scaledObjects=[{scaleTargetRef: {name: theirs}}]").exits(2).says("only the stack's own");
    plan("wva.enabled=true,eppKedaSaturation.enabled=true").exits(2).says("ask for several");
}
