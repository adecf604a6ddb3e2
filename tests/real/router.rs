//! The nightly through llm-d's endpoint picker, its routing sidecar and Envoy.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::modelservice::{Stack, counted};
use crate::namespace::llmd_image;
use crate::peers;
use crate::server::total;
use crate::support::{conformance_dir, files_under};

/// The share of prompt tokens that were cached, on which the replies and the servers' counters must agree.
fn hit_rate(summary: &Value) -> f64 {
    let stage = &summary["stages"][0];
    let rate = stage["server"]["prefix_cache_hit_rate"].as_f64().unwrap();
    assert!(
        (rate - stage["cached_tokens"].as_f64().unwrap() / total(&stage["input_tokens"])).abs() < 1e-3,
        "{stage:#}"
    );
    rate
}

#[test]
fn shared_prefixes_hit_more_often_through_the_picker_than_in_turn() {
    let mut stack = Stack::new();
    stack.spec["decode"]["replicas"] = 4.into();
    let picked = hit_rate(&stack.passing_nightly(&[]));
    let engines = stack.result("deployment.json")["engines"].take();
    let router = engines.as_array().unwrap().iter().find(|engine| engine["role"] == "epp").unwrap();
    assert_eq!(router["image"], peers::picker().reference());

    let in_turn = hit_rate(&stack.passing_nightly(&["--set=gateway.className=none"]));
    println!("cached: {:.1}% through the picker, {:.1}% in turn", 100.0 * picked, 100.0 * in_turn);
    // Three prompts in four can find their prefix, which is 70.6%. In turn, 30% is to be expected, give or take 3.
    assert!((0.65..0.707).contains(&picked) && (0.15..0.45).contains(&in_turn));
}

#[test]
fn prefill_and_decode_split_and_a_stack_in_which_they_do_not_fails() {
    let mut stack = Stack::new();
    stack.spec["decode"]["replicas"] = 2.into();
    stack.spec["prefill"] = json!({ "enabled": true, "replicas": 2 });
    let summary = stack.passing_nightly(&[]);
    // No server knows of another, so only the sidecar can have called prefill, and have passed its answer on.
    let of = |role| ["requests", "input_tokens", "output_tokens"].map(|what| counted(&summary, role, what));
    assert_eq!([of("prefill"), of("decode")], [[96, 96 * 544, 96], [96, 96 * 544, 96 * 8]]);
    let transferred = counted(&summary, "decode", "transferred_tokens");
    println!("decode received {transferred} of {} prompt tokens from prefill", 96 * 544);
    assert!(transferred >= 24 * 512 + 96 * 32, "what no cache can have held");

    // This config has all that llmd can check beforehand, but splits only far longer prompts.
    let config = "
        apiVersion: llm-d.ai/v1alpha1
        kind: EndpointPickerConfig
        plugins:
          - { type: prefill-filter }
          - { type: decode-filter }
          - { type: prefix-cache-scorer }
          - { type: prefix-based-pd-decider, parameters: { nonCachedTokens: 100000 } }
          - { type: disagg-profile-handler, parameters: { deciders: { prefill: prefix-based-pd-decider } } }
        schedulingProfiles:
          - { name: prefill, plugins: [{ pluginRef: prefill-filter }, { pluginRef: prefix-cache-scorer }] }
          - { name: decode, plugins: [{ pluginRef: decode-filter }, { pluginRef: prefix-cache-scorer }] }";
    stack.spec["router"]["epp"]["pluginsConfigFile"] = "own.yaml".into();
    stack.spec["router"]["epp"]["pluginsCustomConfig"]["own.yaml"] = config.into();
    stack.nightly(&[]).exits(1).says("The prefill pods did no prefill");
    assert_eq!(stack.result("summary.json")["requests"]["ok"], 96);
}

#[test]
fn the_pickers_summary_is_that_of_its_log_and_of_the_servers() {
    // At this verbosity, so many requests make the kubelet rotate the log.
    const REQUESTS: usize = 600;
    let mut stack = Stack::new();
    stack.spec["decode"]["replicas"] = 3.into();
    stack.spec["harness"]["overrides"] =
        json!({ "load.warmup": 7, "load.stages": [{ "rate": 20, "num_requests": REQUESTS }] });
    let summary = stack.passing_nightly(&["--monitoring"]);
    let picker = stack.result("picker.json");
    assert_eq!(picker["requests"], REQUESTS);
    for replica in summary["replicas"].as_array().unwrap() {
        assert_eq!(picker["requests_per_pod"][replica["name"].as_str().unwrap()], replica["requests"]);
    }

    let sandbox = &stack.namespace.sandbox;
    let logs = files_under(&sandbox.path("llmd-results/latest/logs"));
    let log = sandbox.read(logs.iter().find(|path| path.to_str().unwrap().ends_with("-epp.log")).unwrap());
    assert!(log.len() > 10 << 20, "{} bytes", log.len());
    let lines: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let saying = |message: &'static str| lines.iter().filter(move |line| line["msg"] == message);
    let handled: Vec<_> = saying("Request handled").collect();
    assert_eq!(handled.len(), 1 + 7 + REQUESTS, "the smoke test, the warm-up and the load");
    let handled = &handled[1 + 7..];

    let pods: Vec<Value> = serde_saphyr::from_str(&sandbox.read("llmd-results/latest/pods.yaml")).unwrap();
    for pod in pods.iter().filter(|pod| pod["metadata"]["labels"]["llm-d.ai/role"] == "decode") {
        let address = format!("{}:8000", pod["status"]["podIP"].as_str().unwrap());
        let picks = handled.iter().filter(|line| line["endpoint"] == address).count();
        assert_eq!(picker["requests_per_pod"][pod["metadata"]["name"].as_str().unwrap()], picks);
    }
    let time = |line: &Value| line["ts"].as_f64().unwrap();
    let began: HashMap<_, _> =
        saying("LLM request assembled").map(|line| (&line["x-request-id"], time(line))).collect();
    let seconds: f64 = handled.iter().map(|line| time(line) - began[&line["x-request-id"]]).sum();
    let mean = picker["schedule_ms"]["mean"].as_f64().unwrap();
    assert!((mean - 1e3 * seconds / REQUESTS as f64).abs() < 0.01, "{mean} ms, and {seconds} s in all");
}

#[test]
fn a_run_that_names_only_the_pickers_service_audits_and_resets_its_pool() {
    let mut stack = Stack::new();
    stack.spec["decode"]["replicas"] = 2.into();
    stack.spec["router"]["epp"]["flags"]["v"] = 4.into();
    let (namespace, sandbox) = (&stack.namespace, &stack.namespace.sandbox);
    sandbox.write("stack.yaml", stack.spec.to_string());
    namespace.run(&["standup", "--spec", "stack.yaml"]).succeeds();

    let service = namespace.kubectl(&["get", "services", "--output=name"]).succeeds().stdout;
    sandbox.write("load.yaml", json!({ "harness": stack.spec["harness"] }).to_string());
    sandbox.write("cold.yaml", "reset_caches: true\ntreatments: [{ name: cold }]");
    let run = ["run", "--spec", "load.yaml", "-m", "org/model", "-U", service.trim()];
    namespace.run(&run).succeeds();
    let (summary, picker) = (stack.result("summary.json"), stack.result("picker.json"));
    assert_eq!(
        (&summary["audit"]["status"], counted(&summary, "decode", "requests")),
        (&json!("audited"), 96)
    );
    for replica in summary["replicas"].as_array().unwrap() {
        assert_eq!(picker["requests_per_pod"][replica["name"].as_str().unwrap()], replica["requests"]);
    }
    namespace.run(&[&run[..], &["-e", "cold.yaml"]].concat()).succeeds();
}

#[test]
fn the_proxy_may_have_pods_of_its_own() {
    let mut stack = Stack::new();
    stack.spec["router"]["proxy"]["mode"] = "service".into();
    assert!(stack.passing_nightly(&[])["url"].as_str().unwrap().contains("-proxy."));
}

#[test]
fn one_of_llm_ds_own_guides_runs_with_its_router() {
    let mut stack = Stack::new();
    let simulator = r#"exec llmd sim --host 0.0.0.0 --port 8000 --model "$3""#;
    let server = json!({
        "name": "modelserver",
        "image": llmd_image(),
        "command": ["sh", "-c", simulator, "sh", "vllm", "serve"],
        "args": ["org/model"],
        "resources": null,
        "startupProbe": { "initialDelaySeconds": 0, "periodSeconds": 1 },
    });
    let pod = json!({ "containers": [server], "terminationGracePeriodSeconds": 1 });
    let patch = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "decode" }, "spec": { "template": { "spec": pod } } });
    let repo = conformance_dir().join("llm-d");
    stack.spec = json!({
        "method": "kustomize",
        "kustomize": { "guideName": "optimized-baseline", "repoPath": repo, "patches": [patch.to_string()] },
        "decode": { "replicas": 4 },
        "charts": { "routerStandalone": stack.spec["charts"]["routerStandalone"] },
        "router": stack.spec["router"],
        "harness": stack.spec["harness"],
    });
    assert!(hit_rate(&stack.passing_nightly(&[])) > 0.6);
    let engines = stack.result("deployment.json")["engines"].take();
    assert!(engines.as_array().unwrap().iter().any(|engine| engine["image"] == peers::picker().reference()));
}
