//! One judge: figures that cannot be true fail, whoever measured them, and all that reports a run agrees.

use serde_json::{Value, json};

use crate::load_servers::{load, sim};
use crate::support::odd::{Quirk, odd};
use crate::support::{Outcome, SHORT_WORKLOAD, Sandbox};

const HOOKS: &str = r#"
fn after_run(stack, results) { append_text("after_run", "called") }
fn after_result(stack, result) { append_text("after_result", json_text(result) + "\n") }
"#;

fn with_hooks() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox.write("stdlib/hooks.rhai", HOOKS);
    sandbox
}

fn nightly(sandbox: &Sandbox, flags: &[&str]) -> Outcome {
    for file in ["after_run", "after_result"] {
        sandbox.write(file, "");
    }
    sandbox.run([&["scripts/nightly.rhai", "-w", "short.yaml"], flags].concat())
}

/// Holds the terminal, the stored files and the hooks to the exit code. Returns what `after_result` got.
#[track_caller]
fn agreed_verdict(sandbox: &Sandbox, outcome: &Outcome) -> Value {
    let passed = outcome.code == Some(0);
    let said = format!("{}{}", outcome.stdout, outcome.stderr);
    let verdicts = ["PASSED", "FAILED"].map(|word| said.matches(word).count());
    assert_eq!(verdicts, [usize::from(passed), usize::from(!passed)], "{said}");
    assert!(!said.contains("called from") && !said.contains(".;"), "{said}");

    let status = if passed { "passed" } else { "failed" };
    assert_eq!(sandbox.read_json("llmd-results/latest/run.json")["status"], status);
    let summary = sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!([&summary["passed"], &summary["stages"][0]["passed"]], [passed; 2]);
    assert!(sandbox.read("llmd-results/latest/summary.csv").contains(&format!(",1,{status},{status},")));
    assert_eq!(sandbox.read("after_run") == "called", passed);
    // A second call would make it two documents.
    let result = sandbox.read_json("after_result");
    assert_eq!((&result["passed"], &result["problems"]), (&json!(passed), &summary["problems"]));
    result
}

#[test]
fn a_pass_a_missed_slo_and_a_regression_are_each_one_verdict() {
    let sandbox = with_hooks();
    agreed_verdict(&sandbox, &nightly(&sandbox, &[]).succeeds().prints("Audited"));

    let slower = "baseline.path=llmd-results/latest,vllmCommon.extraFlags.ttft=600ms";
    let result = agreed_verdict(&sandbox, &nightly(&sandbox, &["--set", slower]).exits(1));
    assert!(result["problems"].to_string().contains("ttft_ms"), "{result}");

    agreed_verdict(
        &sandbox,
        &nightly(&sandbox, &["--slo", "ttft_ms.p99 < 1"]).exits(1).says("missed ttft_ms"),
    );
}

#[test]
fn the_last_hook_hears_of_a_run_that_never_began_and_cannot_change_a_result() {
    let sandbox = with_hooks();
    nightly(&sandbox, &["--set", "vllmCommon.extraFlags.no-such-flag=true"]).exits(1);
    let result = sandbox.read_json("after_result");
    assert_eq!((&result["passed"], &result["summary"]), (&json!(false), &Value::Null));
    nightly(&sandbox, &["--set", "baseline.path=nowhere"]).exits(2);
    assert_eq!(sandbox.read_json("after_result")["problems"], json!(["the baseline nowhere does not exist"]));

    sandbox.write("stdlib/hooks.rhai", r#"fn after_result(stack, result) { fail("chat is down") }"#);
    nightly(&sandbox, &[]).succeeds().prints("PASSED").says("chat is down");
}

/// It sends `sent` requests, and claims 8 that passed.
fn own_harness(sandbox: &Sandbox, sent: u32, change: &str) {
    let harness = r#"
        fn check(stack) {}
        fn headers(stack) { #{} }
        fn in_job(stack) { false }
        fn run(stack, endpoint, dir) {
            let workload = read_yaml("short.yaml");
            workload.load.stages[0].num_requests = SENT;
            let summary = load(endpoint.url, #{ model: endpoint.model, workload: workload, metrics: [] });
            summary.stages[0].requests += #{ total: 8, ok: 8 };
            summary += #{ harness: "mine", passed: true, accuracy: 0.5 };
            CHANGE;
            write_json(`${dir}/summary.json`, summary);
        }"#;
    sandbox.write(
        "stdlib/harnesses/mine.rhai",
        harness.replace("SENT", &sent.to_string()).replace("CHANGE", change),
    );
}

#[test]
fn a_teams_own_harness_is_judged_and_audited_whatever_it_says_of_itself() {
    let sandbox = with_hooks();
    own_harness(&sandbox, 8, "");
    let summary = agreed_verdict(&sandbox, &nightly(&sandbox, &["-l", "mine"]).succeeds())["summary"].take();
    assert_eq!((&summary["accuracy"], &summary["audit"]["status"]), (&json!(0.5), &json!("audited")));
    agreed_verdict(&sandbox, &nightly(&sandbox, &["-l", "mine", "--slo", "ttft_ms.p99 < 1"]).exits(1));

    for (sent, change, cause) in [
        (8, "summary.stages[0].requests += #{ ok: 6, failed: 2 }", "over the error budget"),
        (8, "summary.stages[0].requests.total = 9", "are not its 9 requests"),
        (8, "summary.stages[0].output_tokens.mean = 40.0", "cannot be true"),
        (8, "summary.stages[0].requests += #{ ok: 5, cancelled: 3 }", "3 of its requests were cancelled"),
        (8, "summary.requests.failed = 3", "3 failed requests, and its stages only 0"),
        (8, "summary.stages[0].ttft_ms.p99 = 0.5", "ttft_ms are out of order"),
        (8, "summary.stages[0].output_tokens_per_s *= 100.0", "where its counts give"),
        (8, "summary.passed = false", "says that the run did not pass"),
        (40, "", "traffic from elsewhere"),
    ] {
        own_harness(&sandbox, sent, change);
        agreed_verdict(&sandbox, &nightly(&sandbox, &["-l", "mine"]).exits(1).says(cause));
    }
}

#[test]
fn token_counts_that_cannot_be_true_fail_the_run() {
    let (sandbox, flags) = (Sandbox::new(), "--requests 4 --concurrency 4 --output-tokens 20");
    load(&sandbox, &odd(Quirk::Plain), flags).succeeds().prints("Unaudited");
    load(&sandbox, &odd(Quirk::UsageX10), flags).exits(1).says("cannot be true");
    load(&sandbox, &odd(Quirk::OneToken), flags)
        .exits(1)
        .says("far short of the 20.0 that ignore_eos asked for");
}

#[test]
fn the_error_budget_holds_for_each_stage() {
    let sandbox = Sandbox::new();
    let stages = [16, 1536].map(|requests| json!({ "concurrency_level": 128, "num_requests": requests }));
    let profile = json!({
        "load": { "type": "concurrent", "interval": 0, "stages": stages },
        "data": { "input_distribution": 8, "output_distribution": 2 },
    });
    sandbox.write("two.yaml", profile.to_string());
    let outcome = load(&sandbox, &odd(Quirk::First15Fail), "-w two.yaml --json");
    let summary = outcome.exits(1).says("Stage 1: 15 of 16 requests failed").json();
    assert!(summary["stages"][0]["passed"] == false && summary["stages"][1]["requests"]["ok"] == 1536);
}

#[test]
fn a_late_client_meets_no_slo_that_its_lag_may_have_decided() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 1ms --itl 0");
    load(&sandbox, &url, "--requests 4 --out run").succeeds();
    let measured = sandbox.read_json("run/summary.json");
    let judge = |lag_ms: f64, slo: &str| {
        let mut summary = measured.clone();
        summary["stages"][0]["client_lag_ms"] = json!({ "mean": 5.0, "p99": lag_ms });
        summary["stages"][0]["ttft_ms"] = json!({ "mean": 80.0, "p99": 90.0 });
        sandbox.write("run/summary.json", summary.to_string());
        sandbox
            .eval(&format!(r#"json_text(judge_run("run", #{{ slos: ["{slo}"] }}).problems)"#))
            .succeeds()
            .stdout
    };
    assert!(judge(60.0, "ttft_ms.p99 < 100").contains("harness.resources"));
    assert!(
        !judge(60.0, "ttft_ms.p99 < 500").contains("Stage")
            && !judge(2.0, "ttft_ms.p99 < 100").contains("Stage")
    );
}

fn reset(sandbox: &Sandbox, url: &str) -> Outcome {
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox.write("cold.yaml", "reset_caches: true\ntreatments: [{ name: cold }]");
    sandbox.run(["run", "-t", "local", "-U", url, "-m", "m", "-w", "short.yaml", "-e", "cold.yaml"])
}

#[test]
fn a_point_is_cold_only_if_the_cache_was_emptied() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 1ms --itl 0");
    reset(&sandbox, &url).succeeds();
    reset(&sandbox, &odd(Quirk::Plain)).exits(1).says("was not reset: it has no call for that");
    reset(&sandbox, &odd(Quirk::ResetBusy)).exits(1).says(r#"{"success":false}"#);
    // A router that resets only itself.
    let (_router, router) = sim(&sandbox, &format!("--forward-to {url}"));
    reset(&sandbox, &router).exits(1).says("tokens of a trial prompt");
}
