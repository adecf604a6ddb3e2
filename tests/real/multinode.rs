//! Replicas that span pods, under the real LeaderWorkerSet controller.

use serde_json::{Value, json};

use crate::modelservice::{SIMULATOR, Stack, counted};
use crate::peers::GroupController;
use crate::support::eventually;

/// Groups of two pods, with a GPU each. As under `vllm serve --headless`, a worker opens no port.
fn with_headless_workers(replicas: u32) -> Value {
    let worker = r#"exec sh -c 'trap exit TERM; sleep 3600 & wait' --headless "${LWS_LEADER_ADDRESS:?}""#;
    let command = format!("[ \"$LWS_WORKER_INDEX\" = 0 ] || {worker}\n{SIMULATOR}");
    json!({ "enabled": true, "replicas": replicas, "parallelism": { "workers": 2 }, "vllm": { "customCommand": command } })
}

fn multinode() -> (GroupController, Stack) {
    let mut stack = Stack::new();
    stack.spec["multinode"]["enabled"] = true.into();
    stack.spec["decode"] = with_headless_workers(2);
    (GroupController::start(&stack.namespace), stack)
}

/// Of the pods that were audited, after the stack's id.
fn replica_names(summary: &Value) -> Vec<&str> {
    let names =
        summary["replicas"].as_array().unwrap().iter().map(|replica| replica["name"].as_str().unwrap());
    names.map(|name| &name[name.find("decode").or(name.find("prefill")).unwrap()..]).collect()
}

#[test]
fn only_the_leaders_take_load_and_every_pods_gpu_counts() {
    let (_controller, stack) = multinode();
    for class in ["epponly", "none"] {
        let summary = stack.passing_nightly(&["--set", &format!("gateway.className={class}")]);
        assert_eq!(replica_names(&summary), ["decode-0", "decode-1"]);
        assert_eq!((counted(&summary, "decode", "requests"), &summary["gpus"]), (96, &json!(4)));
        let engine = stack.result("deployment.json")["engines"][0].take();
        assert_eq!([&engine["replicas"], &engine["gpus"], &engine["parallelism"]["workers"]], [2, 2, 2]);
    }
}

#[test]
fn one_role_may_have_headless_workers_and_the_other_a_server_in_each_pod() {
    let (_controller, mut stack) = multinode();
    stack.spec["prefill"] = with_headless_workers(1);
    stack.spec["decode"]["replicas"] = 1.into();
    stack.spec["decode"]["vllm"]["customCommand"] = SIMULATOR.into();
    let summary = stack.passing_nightly(&[]);
    assert_eq!(replica_names(&summary), ["decode-0", "decode-0-1", "prefill-0"]);
    assert_eq!(["prefill", "decode"].map(|role| counted(&summary, role, "requests")), [96, 96]);
    assert!(summary["replicas"].as_array().unwrap().iter().all(|replica| replica["requests"] != 0));
}

#[test]
fn a_group_that_crashes_or_is_refused_fails_early_with_its_cause() {
    let (_controller, mut stack) = multinode();
    stack.spec["gateway"]["className"] = "none".into();
    stack.spec["modelservice"]["deployTimeout"] = 300.into();
    stack.spec["decode"]["replicas"] = 1.into();
    // The leader waits for its worker, which dies while it loads.
    let dying = r#"[ "$LWS_WORKER_INDEX" != 0 ] || exec sleep 3600; sleep 5; echo "torch.OutOfMemoryError: CUDA out of memory"; exit 1"#;
    stack.spec["decode"]["vllm"]["customPreprocessCommand"] = dying.into();
    stack.nightly(&[]).exits(1).says("CUDA out of memory").says("before its group was replaced");

    stack.spec["decode"]["vllm"]["customPreprocessCommand"] = "".into();
    stack.spec["extraObjects"] = json!([{
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": { "name": "gpus" },
        "spec": { "hard": { "requests.nvidia.com/gpu": 1 } },
    }]);
    stack.nightly(&[]).exits(1).says("its pods are refused").says("exceeded quota");
}

#[test]
fn a_second_standup_returns_only_once_every_group_has_changed() {
    let (_controller, mut stack) = multinode();
    stack.spec["gateway"]["className"] = "none".into();
    for version in ["first", "second"] {
        stack.spec["decode"]["extraEnvVars"] = json!([{ "name": "VERSION", "value": version }]);
        stack.namespace.sandbox.write("stack.yaml", stack.spec.to_string());
        stack.namespace.run(&["standup", "--spec", "stack.yaml"]).succeeds();
        let pods = stack.namespace.get("pods")["items"].take();
        let has_changed = |pod: &Value| {
            pod["spec"]["containers"][0]["env"]
                .as_array()
                .unwrap()
                .contains(&stack.spec["decode"]["extraEnvVars"][0])
                && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        assert_eq!(pods.as_array().unwrap().iter().map(has_changed).collect::<Vec<_>>(), [true; 4]);
    }
    stack.namespace.run(&["teardown", "--spec", "stack.yaml"]).succeeds();
    assert_eq!(stack.remains(), [""; 0]);
}

#[test]
fn the_groups_of_a_killed_nightly_expire() {
    let (_controller, stack) = multinode();
    let pause = r#"fn before_smoketest(stack, endpoint) { warn("paused"); sleep(600) }"#;
    stack.namespace.sandbox.write("stdlib/hooks.rhai", pause);
    let mut nightly = stack.start_nightly(&["--set=control.abandonAfter=10"]);
    nightly.until("paused");
    assert_eq!(stack.namespace.run(&["list", "--json"]).succeeds().json()[0]["gpus"], 4);
    let servers =
        stack.remains().into_iter().filter(|name| name.starts_with("pod/") && name.contains("-decode-"));
    assert_eq!(servers.count(), 4);
    // This is a SIGKILL.
    drop(nightly);
    eventually("the stack to go", || stack.remains().is_empty());
}
