//! `llmd compare` and the baseline gate, on made-up records.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox};

const REQUESTS: u64 = 200;

/// 20 requests a second, of 11 tokens each. `ttft_ms` is given the request's number.
fn write_run(sandbox: &Sandbox, dir: &str, ttft_ms: impl Fn(u64) -> u64, tpot_ms: u64) {
    write_sized_run(sandbox, dir, (REQUESTS, 20), ttft_ms, tpot_ms);
}

/// Also gives the summary the TTFT's percentiles.
fn write_run_with_tail(sandbox: &Sandbox, dir: &str, size: (u64, u64), ttft_ms: impl Fn(u64) -> u64) {
    write_sized_run(sandbox, dir, size, &ttft_ms, 10);
    let mut all: Vec<u64> = (0..size.0).map(ttft_ms).collect();
    all.sort_unstable();
    let [p50, p90, p99] = [50, 90, 99].map(|percent| all[all.len() * percent / 100]);
    let ttft = json!({ "mean": all.iter().sum::<u64>() / size.0, "p50": p50, "p90": p90, "p99": p99 });
    edit(sandbox, &format!("{dir}/summary.json"), "/stages/0/ttft_ms", ttft);
}

fn write_sized_run(
    sandbox: &Sandbox,
    dir: &str,
    (count, rate): (u64, u64),
    ttft_ms: impl Fn(u64) -> u64,
    tpot_ms: u64,
) {
    let records = (0..count).map(|index| {
        let (sent, ttft) = (index * 1_000_000 / rate, ttft_ms(index) * 1000);
        let e2e = ttft + tpot_ms * 10_000;
        let record = json!({
            "stage": 0, "shard": 0, "index": index, "outcome": "ok", "retries": 0, "lag_us": 0,
            "scheduled_us": sent, "sent_us": sent, "ended_us": sent + e2e, "ttft_us": ttft, "e2e_us": e2e,
            "asked_input_tokens": 8, "asked_output_tokens": 11, "output_tokens": 11, "gaps_us": vec![tpot_ms * 1000; 10],
        });
        format!("{record}\n")
    });
    sandbox.write(&format!("{dir}/requests.jsonl"), records.collect::<String>());
    let mean = (0..count).map(&ttft_ms).sum::<u64>() as f64 / count as f64;
    let requests = json!({ "total": count, "ok": count, "failed": 0, "cancelled": 0, "retried": 0 });
    let summary = json!({
        "format": 1, "harness": "llmd", "passed": true, "problems": [], "warnings": [], "flags": [],
        "complete": true, "simulated": false, "url": "", "model": "m", "error_budget": 0.01, "shards": 1,
        "started": "2026-01-01T00:00:00Z", "requests": requests,
        "stages": [{
            "load": { "type": "constant", "rate": rate, "requests": count }, "start_s": 0, "end_s": count / rate,
            "requests": requests, "failures": {}, "output_tokens_from": [], "slos": [], "flags": [],
            "requests_per_s": rate, "error_rate": 0, "ttft_ms": { "mean": mean }, "tpot_ms": { "mean": tpot_ms },
        }],
    });
    sandbox.write(&format!("{dir}/summary.json"), summary.to_string());
}

fn steady(ms: u64) -> impl Fn(u64) -> u64 {
    move |index| ms + index * index % 5
}

/// Holds two equal runs, `a` and `b`.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    write_run(&sandbox, "a", steady(100), 10);
    write_run(&sandbox, "b", steady(100), 10);
    sandbox
}

pub fn edit(sandbox: &Sandbox, file: &str, pointer: &str, value: Value) {
    let mut summary = sandbox.read_json(file);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    summary.pointer_mut(parent).unwrap()[key] = value;
    sandbox.write(file, summary.to_string());
}

pub fn compare(sandbox: &Sandbox) -> Outcome {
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
fn a_tail_that_is_far_slower_is_a_regression_however_short_the_spell() {
    for (size, usual_ms, slow_ms, spell, figure) in [
        ((1000, 40), 100, 1000, 850..1000, "ttft_ms.p90"),
        ((1000, 40), 100, 1000, 500..515, "ttft_ms.p99"),
        ((1000, 40), 100, 300, 0..40, "ttft_ms.p99"),
        ((1000, 40), 10, 100, 900..950, "ttft_ms.p99"),
        ((200, 20), 100, 1000, 188..200, "ttft_ms.p99"),
    ] {
        let sandbox = Sandbox::new();
        write_run_with_tail(&sandbox, "a", size, steady(usual_ms));
        write_run_with_tail(&sandbox, "b", size, |index| {
            steady(if spell.contains(&index) { slow_ms } else { usual_ms })(index)
        });
        let findings = sandbox.eval(r#"print(json_text(compare("a", "b").findings))"#).succeeds().json();
        let problem = findings[0]["problem"].as_str().unwrap_or_default();
        assert!(
            problem.starts_with("Stage 1 regressed") && problem.contains(figure),
            "{spell:?}: {findings}"
        );
        assert_eq!(findings[0]["stage"], 1);
        sandbox.run(["compare", "b", "a"]).succeeds().prints("improved");
    }
}

#[test]
fn a_hiccup_a_few_stragglers_and_a_tail_that_the_baseline_has_too_are_no_regressions() {
    let sandbox = Sandbox::new();
    let passes = |ttft_ms: &dyn Fn(u64) -> u64| {
        write_run_with_tail(&sandbox, "b", (1000, 100), ttft_ms);
        compare(&sandbox).succeeds();
    };
    write_run_with_tail(&sandbox, "a", (1000, 100), steady(100));
    // All that were sent during a stall of 400 ms go on when it ends.
    passes(&|index| steady(100)(index) + if (500..540).contains(&index) { (540 - index) * 10 } else { 0 });
    passes(&|index| if index % 200 == 0 { 1000 } else { steady(100)(index) });
    write_run_with_tail(&sandbox, "a", (1000, 100), |index| if index < 9 { 900 } else { steady(100)(index) });
    passes(&|index| if index > 985 { 1000 } else { steady(100)(index) });
}

#[test]
fn a_burst_of_errors_is_a_regression() {
    let sandbox = sandbox();
    let records = sandbox.read("b/requests.jsonl").replacen(r#""outcome":"ok""#, r#""outcome":"http""#, 20);
    sandbox.write("b/requests.jsonl", records);
    edit(&sandbox, "b/summary.json", "/stages/0/requests/failed", json!(20));
    edit(&sandbox, "b/summary.json", "/stages/0/error_rate", json!(0.1));
    compare(&sandbox).exits(1).prints("regressed: error_rate +10.00 pt");
}

fn set_lag(sandbox: &Sandbox, dir: &str, flag: &str, mean_ms: Option<f64>) {
    let file = format!("{dir}/summary.json");
    edit(sandbox, &file, "/stages/0/flags", json!([flag]));
    let lag = mean_ms.map(|ms| json!({ "mean": ms, "p50": ms, "p90": ms, "p99": 25 }));
    edit(sandbox, &file, "/stages/0/client_lag_ms", json!(lag));
}

#[test]
fn a_client_that_lagged_decides_no_figure() {
    let sandbox = sandbox();
    for (flag, mean_ms) in [("client_lagged", Some(24.0)), ("client_throttled", None)] {
        set_lag(&sandbox, "b", flag, mean_ms);
        compare(&sandbox)
            .exits(1)
            .prints("lagged enough to hide or to cause a change in ttft_ms.mean")
            .prints("harness.resources");
        sandbox.run(["compare", "b", "a"]).exits(1).prints("the baseline's client lagged");
    }
    set_lag(&sandbox, "b", "client_lagged", Some(0.5));
    compare(&sandbox).succeeds();

    // The server is blamed only for what the lag cannot explain.
    for (ttft_ms, is_the_servers) in [(120, false), (200, true)] {
        write_run(&sandbox, "b", steady(ttft_ms), 10);
        set_lag(&sandbox, "b", "client_lagged", Some(24.0));
        assert_eq!(compare(&sandbox).exits(1).stdout.contains("Stage 1 regressed"), is_the_servers);
    }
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
    sandbox.write("b/run.json", r#"{ "format": 1, "status": "running" }"#);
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
        sandbox.write(file, r#"{ "format": 1, "status": "passed" }"#);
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
    set_lag(&sandbox, &anchor, "client_throttled", None);
    gated().exits(2).says("the client lagged in each run").says("harness.resources");
    // Whatever else this machine was doing.
    edit(&sandbox, &format!("{anchor}/summary.json"), "/stages/0/flags", json!([]));

    nightly("name=local").succeeds();
    set_lag(&sandbox, &latest(), "client_lagged", Some(30.0));
    nightly(&format!("baseline.path={}", latest())).exits(2).says("is no baseline").says("harness.resources");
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

#[test]
fn a_few_hung_requests_less_work_and_a_stutter_each_fail() {
    let sandbox = Sandbox::new();
    write_run_with_tail(&sandbox, "a", (75, 15), steady(50));
    write_run_with_tail(&sandbox, "b", (75, 15), |index| if (30..38).contains(&index) { 5000 } else { 50 });
    compare(&sandbox).exits(1).prints("Stage 1 regressed: ttft_ms.p90");

    let gaps = |p99| json!({ "mean": 10, "count": 3000, "p99": p99 });
    for (figure, before, after, problem) in [
        ("input_tokens", json!({ "mean": 100 }), json!({ "mean": 40 }), "prompts had 40% of the tokens"),
        ("output_tokens", json!({ "mean": 100 }), json!({ "mean": 80 }), "replies had 80% of the tokens"),
        ("itl_ms", gaps(12), gaps(300), "stutters"),
    ] {
        for (run, value) in [("a", before), ("b", after)] {
            write_run(&sandbox, run, steady(100), 10);
            let file = format!("{run}/summary.json");
            edit(&sandbox, &file, "/ignore_eos", json!(true));
            for asked in ["asked_input_tokens", "asked_output_tokens", "e2e_ms"] {
                edit(&sandbox, &file, &format!("/stages/0/{asked}"), json!({ "mean": 100 }));
            }
            edit(&sandbox, &file, &format!("/stages/0/{figure}"), value);
        }
        compare(&sandbox).exits(1).prints(problem);
    }
}
