//! Replicas behind a real Service: how the load is divided over them, and who else may be there.

use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, llmd, prepared, start};

/// Two replicas that each serve one request at a time.
fn two_replicas(stage: Value) -> Namespace {
    let namespace = prepared(Namespace::new());
    let mut spec = namespace.sandbox.read_json("sim.yaml");
    spec["standalone"]["replicas"] = json!(2);
    spec["standalone"]["vllm"]["customCommand"] =
        json!(r#"exec llmd sim --host 0.0.0.0 --port 8000 --model "$MODEL_NAME" --max-batch 1"#);
    namespace.sandbox.write("sim.yaml", spec.to_string());
    let profile = json!({
        "load": { "type": "concurrent", "stages": [stage] },
        "data": { "input_distribution": 16, "output_distribution": 8 },
    });
    namespace.sandbox.write("short.yaml", profile.to_string());
    namespace
}

fn result(namespace: &Namespace, file: &str) -> Value {
    namespace.sandbox.read_json(format!("llmd-results/latest/{file}"))
}

#[test]
fn two_streams_keep_two_replicas_busy_and_a_stranger_stops_the_run() {
    let namespace = two_replicas(json!({ "concurrency_level": 2, "num_requests": 20 }));
    llmd(&namespace, "standup", &[]).succeeds();
    for pods in ["-j1", "-j2"] {
        llmd(&namespace, "run", &[pods]).succeeds().prints("share %").prints("Audited");
        let stage = result(&namespace, "summary.json")["stages"][0].take();
        let shares = stage["replicas"].as_array().unwrap();
        assert!(
            shares.len() == 2 && shares.iter().all(|share| share["requests"].as_u64() >= Some(7)),
            "{stage:#}"
        );
        assert_eq!(stage["server"]["waiting"]["max"], 0.0);
    }
    let engine = result(&namespace, "deployment.json")["engines"][0].take();
    assert_eq!((&engine["replicas"], &engine["gpu"]), (&json!(2), &json!("NVIDIA-H100-80GB-HBM3")));
    assert!(engine["image_digest"].as_str().unwrap().starts_with("sha256:"), "{engine:#}");
    assert!(engine["arguments"].to_string().contains("--max-batch 1") && engine["version"].is_string());

    let mut copy = namespace.get("deployments")["items"][0].take();
    copy["metadata"] = json!({ "name": "colleague", "labels": copy["metadata"]["labels"] });
    copy["spec"]["replicas"] = json!(1);
    namespace.create(&copy.to_string());
    namespace.kubectl(&["rollout", "status", "deployment/colleague"]).succeeds();
    llmd(&namespace, "run", &[]).exits(1).says("a stranger is behind").says("pod/colleague-");
}

#[test]
fn a_pod_that_replaces_another_is_loaded_and_read() {
    let namespace = two_replicas(json!({ "concurrency_level": 2, "duration": 40 }));
    let mut running = start(&namespace, NIGHTLY, &[]);
    running.until("stage 1 of 1");
    let servers = || {
        let listed = namespace.kubectl(&["get", "pods", "-l", "llmd/role!=load", "--output=name"]).succeeds();
        listed.stdout.lines().map(|name| name.trim_start_matches("pod/").to_owned()).collect::<Vec<_>>()
    };
    let first = servers();
    namespace.kubectl(&["delete", "pod", &first[0], "--grace-period=1"]).succeeds();
    let successor = servers().into_iter().find(|name| !first.contains(name)).unwrap();
    running.finish().exits(1).says(&format!("{} restarted or went away", first[0]));

    let stage = result(&namespace, "summary.json")["stages"][0].take();
    let share = stage["replicas"].as_array().unwrap().iter().find(|share| share["name"] == successor);
    assert!(share.is_some_and(|share| share["output_tokens"].as_u64() > Some(0)), "{stage:#}");
}
