//! `llmd compare` and the baseline gate, on made-up records.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox};

const REQUESTS: u64 = 200;

/// 20 requests a second, of 11 tokens each. `ttft_ms` is given the request's number.
fn write_run(sandbox: &Sandbox, dir: &str, ttft_ms: impl Fn(u64) -> u64, tpot_ms: u64) {
    let records = (0..REQUESTS).map(|index| {
        let (sent, ttft) = (index * 50_000, ttft_ms(index) * 1000);
        let e2e = ttft + tpot_ms * 10_000;
        let record = json!({
            "stage": 0, "shard": 0, "index": index, "outcome": "ok", "retries": 0, "lag_us": 0,
            "scheduled_us": sent, "sent_us": sent, "ended_us": sent + e2e, "ttft_us": ttft, "e2e_us": e2e,
            "asked_input_tokens": 8, "asked_output_tokens": 11, "output_tokens": 11, "gaps_us": vec![tpot_ms * 1000; 10],
        });
        format!("{record}\n")
    });
    sandbox.write(&format!("{dir}/requests.jsonl"), records.collect::<String>());
    let mean = (0..REQUESTS).map(&ttft_ms).sum::<u64>() as f64 / REQUESTS as f64;
    let requests = json!({ "total": REQUESTS, "ok": REQUESTS, "failed": 0, "cancelled": 0, "retried": 0 });
    let summary = json!({
        "format": 1, "harness": "llmd", "passed": true, "problems": [], "warnings": [], "flags": [],
        "complete": true, "simulated": false, "url": "", "model": "m", "error_budget": 0.01, "shards": 1,
        "started": "2026-01-01T00:00:00Z", "requests": requests,
        "stages": [{
            "load": { "type": "constant", "rate": 20, "requests": REQUESTS }, "start_s": 0, "end_s": 10,
            "requests": requests, "failures": {}, "output_tokens_from": [], "slos": [], "flags": [],
            "requests_per_s": 20, "error_rate": 0, "ttft_ms": { "mean": mean }, "tpot_ms": { "mean": tpot_ms },
        }],
    });
    sandbox.write(&format!("{dir}/summary.json"), summary.to_string());
}

fn steady(ms: u64) -> impl Fn(u64) -> u64 {
    move |index| ms + index * index % 5
}

/// Holds two equal runs, `a` and `b`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    write_run(&sandbox, "a", steady(100), 10);
    write_run(&sandbox, "b", steady(100), 10);
    sandbox
}

fn edit(sandbox: &Sandbox, file: &str, pointer: &str, value: Value) {
    let mut summary = sandbox.read_json(file);
    *summary.pointer_mut(pointer).unwrap() = value;
    sandbox.write(file, summary.to_string());
}

fn compare(sandbox: &Sandbox) -> Outcome {
    sandbox.run(["compare", "a", "b"])
}

#[test]
fn only_a_slowdown_past_the_threshold_fails() {
    let sandbox = sandbox();
    compare(&sandbox).succeeds().prints("PASSED");
    write_run(&sandbox, "b", steady(110), 11);
    let first = compare(&sandbox)
        .exits(1)
        .prints("Stage 1 regressed: ttft_ms.mean +9.8%, ttft_ms.p10 +10.0%, tpot_ms.mean +10.0%");
    assert_eq!(first.stdout, compare(&sandbox).stdout);
    sandbox.run(["compare", "b", "a"]).succeeds().prints("improved");
    sandbox.run(["compare", "a", "b", "--threshold", "15%"]).succeeds();
    sandbox.run(["compare", "a", "b", "--threshold", "15"]).exits(2).says("0.05");
    sandbox.eval(r#"compare("a", "b").passed"#).succeeds().prints("false");
}

#[test]
fn one_stall_is_weaker_evidence_than_as_many_scattered_delays() {
    let sandbox = sandbox();
    write_run(&sandbox, "b", |index| if index < 20 { 300 } else { 102 }, 10);
    compare(&sandbox).succeeds().prints("unclear");
    write_run(&sandbox, "b", |index| if index % 10 == 0 { 300 } else { 102 }, 10);
    compare(&sandbox).exits(1).prints("REGRESSED");
}

#[test]
fn less_throughput_and_more_errors_are_regressions() {
    for (figure, value) in [("requests_per_s", 10.0), ("error_rate", 0.2)] {
        let sandbox = sandbox();
        fs::remove_file(sandbox.path("b/requests.jsonl")).unwrap();
        edit(&sandbox, "b/summary.json", &format!("/stages/0/{figure}"), json!(value));
        compare(&sandbox).exits(1).prints(&format!("regressed: {figure}"));
    }
}

#[test]
fn a_run_that_failed_or_has_nothing_in_common_never_passes() {
    for (pointer, value, reason) in [
        ("/passed", json!(false), "B failed"),
        ("/complete", json!(false), "B is incomplete"),
        ("/stages/0/load/rate", json!(5), "No stage was measured at the same load"),
    ] {
        let sandbox = sandbox();
        edit(&sandbox, "b/summary.json", pointer, value);
        compare(&sandbox).exits(1).prints(reason);
    }
    let sandbox = sandbox();
    sandbox.write("b/run.json", r#"{ "status": "running" }"#);
    compare(&sandbox).exits(1).prints("run.json says running");
}

#[test]
fn a_damaged_folder_is_named() {
    for file in ["b/requests.jsonl", "b/summary.json"] {
        let sandbox = sandbox();
        sandbox.write(file, &sandbox.read(file)[..400]);
        compare(&sandbox).exits(2).says("b is damaged").says(&file[2..]);
    }
}

#[test]
fn another_harness_compares_by_its_summary_and_the_setups_are_told_apart() {
    let sandbox = sandbox();
    fs::remove_file(sandbox.path("b/requests.jsonl")).unwrap();
    edit(&sandbox, "b/summary.json", "/harness", json!("guidellm"));
    edit(&sandbox, "b/summary.json", "/stages/0/load", json!({ "type": "reported", "rate": 20 }));
    sandbox.write("a/spec.yaml", "decode: { replicas: 1, port: 80 }");
    sandbox.write("b/spec.yaml", "decode: { replicas: 2, port: 80 }");
    compare(&sandbox).exits(2).says("run.json is missing");
    for file in ["a/run.json", "b/run.json"] {
        sandbox.write(file, r#"{ "status": "passed" }"#);
    }
    let outcome = compare(&sandbox).succeeds().prints("guidellm").prints("spec.decode.replicas");
    assert!(!outcome.prints("no interval").prints("~ Rough").stdout.contains("decode.port"));
}

#[test]
fn experiments_compare_point_by_point() {
    let sandbox = Sandbox::new();
    let list = |side: &str, names: &[&str]| {
        let points = names.iter().map(|name| json!({ "name": name, "dir": name, "status": "passed" }));
        sandbox.write(
            &format!("{side}/experiment.json"),
            json!({ "format": 1, "points": Value::from_iter(points) }).to_string(),
        );
    };
    for (dir, ms) in [("a/x", 100), ("a/y", 200), ("b/x", 100), ("b/y", 200)] {
        write_run(&sandbox, dir, steady(ms), 10);
    }
    list("a", &["x", "y"]);
    list("b", &["y", "x"]);
    compare(&sandbox).succeeds();
    sandbox.write("b/y/summary.json", "{");
    compare(&sandbox).exits(1).prints("Point y: b/y is damaged").prints("ttft_ms.mean");
    list("b", &["x"]);
    let comparison = sandbox.run(["compare", "a", "b", "--json"]).exits(1).json();
    assert_eq!(comparison["problems"], json!(["Point y: B lacks it."]));
    sandbox.run(["compare", "a", "b/x"]).exits(2).says("single run");

    list("b", &["x", "y"]);
    edit(&sandbox, "b/experiment.json", "/points/1/status", json!("failed"));
    compare(&sandbox).exits(1).prints("its status is failed");
    edit(&sandbox, "a/experiment.json", "/points/1/status", json!("failed"));
    compare(&sandbox).succeeds().prints("It failed in both");
    sandbox.write("b/experiment.json", r#"{ "format": 1, "kind": "search", "points": [] }"#);
    compare(&sandbox).exits(2).says("is a search");
}

#[test]
fn latest_as_a_baseline_stays_the_stacks_last_ungated_run_that_passed() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let nightly = |set: &str| sandbox.run(["scripts/nightly.rhai", "-w", "short.yaml", "--set", set]);
    let gated = || nightly("baseline.path=llmd-results/latest");
    let latest =
        || format!("llmd-results/{}", sandbox.path("llmd-results/latest").read_link().unwrap().display());
    gated().exits(2).says("has no baseline");
    assert!(!sandbox.path("llmd-results").exists());

    nightly("name=local").succeeds();
    let anchor = latest();
    nightly("name=other").succeeds();
    nightly("harness.slos=[ttft_ms.p50 < 0]").exits(1);
    nightly(&format!("baseline.path={}", latest())).exits(2).says("is not a run that passed");

    // A baseline that any run beats, and then one that none can, on any night.
    fs::remove_file(sandbox.path(&anchor).join("requests.jsonl")).unwrap();
    for (ms, code, status) in [(1e6, 0, "passed"), (1e-3, 1, "failed"), (1e-3, 1, "failed")] {
        let file = format!("{anchor}/summary.json");
        let mut summary = sandbox.read_json(&file);
        let stage = summary["stages"][0].as_object_mut().unwrap();
        stage.retain(|key, _| !key.ends_with("_ms") && !key.ends_with("_per_s"));
        stage.insert("ttft_ms".into(), json!({ "mean": ms }));
        sandbox.write(&file, summary.to_string());
        gated().exits(code).prints(&anchor);
        assert_eq!(sandbox.read_json("llmd-results/latest/run.json")["status"], status);
        assert_eq!(sandbox.read_json("llmd-results/latest/comparison.json")["passed"], code == 0);
    }
}
