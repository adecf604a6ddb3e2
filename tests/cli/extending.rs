//! What a team adds without a compiler: harnesses, engines, a method's settings, and a shared library.

use serde_json::json;

use crate::support::{SHORT_WORKLOAD, Sandbox};

const NIGHTLY: &str = "scripts/nightly.rhai";
const CURL: [&str; 5] = [NIGHTLY, "-l", "curl", "-w", "curl.yaml"];

fn with_example(example: &str, module: &str, most_lines: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let text = sandbox.run(["eject", "--print", &format!("scripts/examples/{example}")]).succeeds().stdout;
    assert!(text.lines().count() <= most_lines, "{example} has grown past {most_lines} lines");
    sandbox.write(&format!("stdlib/{module}.rhai"), text);
    sandbox
}

fn with_curl() -> Sandbox {
    let sandbox = with_example("custom_harness", "harnesses/curl", 40);
    sandbox.write("curl.yaml", "{ requests: 5, max_tokens: 7 }");
    sandbox
}

fn with_stateful() -> Sandbox {
    with_example("cluster_method", "methods/stateful", 40)
}

fn plan(sandbox: &Sandbox, settings: &str) -> crate::support::Outcome {
    sandbox.run(["plan", "--spec", "cicd/gke", "--set", settings])
}

#[test]
fn the_worked_harness_is_audited_and_its_own_figure_is_in_the_table_the_csv_and_the_report() {
    let sandbox = with_curl();
    let night = sandbox.run(CURL).succeeds();
    let stage = sandbox.read_json("llmd-results/latest/summary.json")["stages"][0].take();
    assert_eq!((&stage["requests"]["ok"], &stage["output_tokens"]["mean"]), (&json!(5), &json!(7.0)));
    let size = |number| sandbox.read(format!("llmd-results/latest/curl/reply-{number}.json")).len();
    assert_eq!(stage["largest_reply_bytes"], (1..=5).map(size).max().unwrap());
    assert!(stage["requests_per_s"].as_f64().unwrap() > 0.0 && stage.get("ttft_ms").is_none(), "{stage:#}");

    let file = |name| sandbox.read(format!("llmd-results/latest/{name}"));
    for shown in [night.stdout + &night.stderr, file("summary.csv"), file("report.html")] {
        assert!(shown.contains("largest_reply_bytes"), "{shown}");
    }
}

#[test]
fn llmd_judges_a_harness_of_the_teams_own() {
    let sandbox = with_curl();
    sandbox.run([&CURL[..], &["--slo", "e2e_ms.p50 < 0.001"]].concat()).exits(1).says("e2e_ms.p50");
    sandbox.run([&CURL[..], &["--slo", "ttft_ms.p50 < 9999"]].concat()).exits(1).says("ttft_ms.p50");
    sandbox.write("curl.yaml", "{ requests: 5, max_tokens: 99999999 }");
    sandbox.run(CURL).exits(1).says("HTTP 400");
}

#[test]
fn what_a_harness_reads_wrongly_fails_the_run_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("curl.yaml", "{ a: 1 }");
    for (read, cause) in [
        ("[]", "no stage"),
        ("[#{ ok: 3, latency: 5.0 }]", "latency"),
        ("[#{ e2e_ms: 5.0 }]", "needs `ok`"),
        ("#{ records: [#{ ttft_ms: 5.0 }] }", "record 1 has neither"),
        ("[#{ ok: 3, own: #{ e2e_ms: 1 } }]", "own.e2e_ms"),
        ("[#{ ok: 3, ttft_ms: 9.0, e2e_ms: 5.0 }]", "cannot be true"),
        ("[#{ ok: 3, duration_s: 1.0, e2e_ms: 5000.0 }]", "it lasted 1 s where its replies took 5.000 s"),
        ("[#{ ok: 30, concurrency: 2, duration_s: 1.0, e2e_ms: 400.0 }]", "its replies took 6.000 s"),
        ("[#{ ok: 3, duration_s: 1100.0 }]", "longer than the tool ran"),
        ("#{ records: [#{ e2e_ms: 5.0, ttft_ms: 1.0 / 0.0 }] }", "ttft_ms: inf is no measurement"),
        ("[#{ ok: 3, e2e_ms: 5.0 }]", "counted 0 requests where the client counted 3, so something"),
    ] {
        let harness =
            format!(r#"fn tool(stack, setting) {{ #{{ command: ["true"] }} }} fn read(folder) {{ {read} }}"#);
        sandbox.write("stdlib/harnesses/curl.rhai", harness);
        sandbox.run(CURL).exits(1).says(cause);
    }
}

#[test]
fn a_methods_settings_are_typed_and_reach_its_plan() {
    let sandbox = with_stateful();
    let planned = plan(&sandbox, "method=stateful,stateful.replicas=3").succeeds();
    planned.prints("kind: StatefulSet").prints("replicas: 3").prints("podManagementPolicy: Parallel");
    plan(&sandbox, "method=stateful,stateful.replicas=many").exits(2).says("stateful.replicas");
    plan(&sandbox, "method=stateful,stateful.replica=3").exits(2).says("did you mean");
}

#[test]
fn an_engine_gives_the_command_under_any_method_with_nothing_of_vllms() {
    let sandbox = with_example("custom_engine", "engines/llamacpp", 80);
    sandbox.write(
        "spec.yaml",
        "{ engine: llamacpp, model: { name: org/model }, vllmCommon: { extraFlags: { seed: 7 } } }",
    );
    for method in ["standalone", "modelservice", "ome"] {
        let planned = sandbox.run(["plan", "--spec", "spec.yaml", "-t", method]).succeeds();
        let planned = planned.prints("exec llama-server").prints("--seed 7");
        assert!(
            !planned.stdout.contains("vllm serve") && !planned.stdout.contains("VLLM_LOGGING"),
            "{}",
            planned.stdout
        );
    }
    plan(&sandbox, "engine=llama").exits(2).says("llamacpp");
}

#[test]
fn the_custom_engine_adds_no_flag() {
    let sandbox = Sandbox::new();
    let spec =
        "{ engine: custom, model: { name: org/model }, standalone: { vllm: { customCommand: serve it } } }";
    sandbox.write("spec.yaml", spec);
    let plan =
        |flags: &[&str]| sandbox.run([&["plan", "--spec", "spec.yaml", "-t", "standalone"], flags].concat());
    plan(&[]).succeeds().prints("- serve it\n");
    plan(&["--set=vllmCommon.extraFlags.seed=1"]).exits(2).says("seed would have no effect");
    plan(&["--set=vllmCommon.kvEvents.enabled=true"]).exits(2).says("kvEvents would have no effect");
    plan(&["--set=standalone.vllm.customCommand="]).exits(2).says("no command of its own");
}

#[test]
fn a_shared_library_lies_under_the_repositorys_own_and_finds_its_files() {
    let sandbox = Sandbox::new();
    let shared = ["near", "far"].map(|name| sandbox.path(name).display().to_string()).join(":");
    let sandbox = sandbox.env("LLMD_PATH", &shared);
    sandbox.write(
        "far/team.rhai",
        r#"fn a() { "far" } fn b() { "far" } fn c() { read_text(module_file("c.txt")) }"#,
    );
    sandbox.write("far/c.txt", "beside");
    sandbox.eval("1").exits(2).says("near, which is no folder");
    sandbox.write("near/team.rhai", r#"fn a() { "near" } fn b() { "near" }"#);
    sandbox.write("stdlib/team.rhai", r#"fn a() { "own" }"#);
    let all = r#"import "team" as team; `${team::a()} ${team::b()} ${team::c()}`"#;
    sandbox.eval(all).succeeds().prints("own near beside");

    sandbox.write("base/stdlib/team.rhai", r#"fn a() { "base" }"#);
    sandbox.run(["eval", all, "--base-dir", "base"]).succeeds().prints("base near beside");

    sandbox.write("short.yaml", SHORT_WORKLOAD);
    sandbox.write("far/hooks.rhai", r#"fn after_run(stack, results) { print("the shared hook") }"#);
    sandbox.write("stdlib/hooks.rhai", r#"fn before_run(stack, endpoint) { print("our hook") }"#);
    sandbox.run([NIGHTLY, "-w", "short.yaml"]).succeeds().prints("our hook").prints("the shared hook");
}

#[test]
fn an_override_that_an_upgrade_left_behind_stops_the_run() {
    for (file, text, cause) in [
        ("server/pod", "fn spec_for(stack, role, machine) { #{} }", "now `internal/server/pod`"),
        ("results", "fn publish(stack, dir) {}", "`publish` replaces nothing"),
        ("internal/server/pods", "fn spec_for(stack, role, machine) { #{} }", "did you mean `pod`"),
        ("phases/smoke_test", "fn phase(stack, endpoint) {}", "did you mean stdlib/phases/smoketest.rhai"),
        ("phase/smoketest", "fn phase(stack, endpoint) {}", "did you mean stdlib/phases/smoketest.rhai"),
        ("smoketest", "fn phase(stack, endpoint) {}", "did you mean stdlib/phases/smoketest.rhai"),
        ("method/local", "fn standup(stack) {}", "did you mean stdlib/methods/local.rhai"),
        ("stdlib/hooks", "fn after_run(stack, results) {}", "did you mean stdlib/hooks.rhai"),
        ("methods/local", "fn prepare(stack) {}", "prepare(stack) would never run"),
        ("harnesses/llmd", "fn read(folder) { [] }", "read(folder) would never run"),
        ("hook", "fn after_run(stack, results) {}", "did you mean stdlib/hooks.rhai"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("stdlib/{file}.rhai"), text);
        sandbox.run([NIGHTLY]).exits(2).says(cause);
        assert!(!sandbox.path("llmd-results/latest/summary.json").exists());
    }
}

#[test]
fn a_harness_that_counts_more_than_the_local_server_fails() {
    let sandbox = with_curl();
    let text = sandbox.read("stdlib/harnesses/curl.rhai").replace("fn read(", "fn unused(");
    let read = "fn read(folder) { unused(folder); [#{ ok: 500, cancelled: 400, own: #{ status: 7 } }] }";
    sandbox.write("stdlib/harnesses/curl.rhai", text + read);
    let night = sandbox.run(CURL).exits(1).says("counted 5 requests where the client counted 500");
    night.prints("400 of 900 requests were cancelled");
    let sheet = sandbox.read("llmd-results/latest/summary.csv");
    assert!(sheet.lines().next().unwrap().ends_with(",own.status"), "{sheet}");
}

#[test]
fn a_methods_findings_fail_the_summary_off_a_cluster_too_and_so_does_their_crash() {
    for (body, cause) in
        [(r#"[#{ problem: "Not as asked." }]"#, "Not as asked."), (r#"fail("broken")"#, "broken")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("short.yaml", SHORT_WORKLOAD);
        sandbox.write(
            "stdlib/methods/local.rhai",
            format!("fn findings(stack, endpoint, summary) {{ {body} }}"),
        );
        sandbox.run([NIGHTLY, "-w", "short.yaml"]).exits(1).says(cause);
        let summary = sandbox.read_json("llmd-results/latest/summary.json");
        assert!(summary["passed"] == false && summary["problems"].to_string().contains(cause), "{summary:#}");
    }
}

#[test]
fn an_override_of_plan_that_would_not_be_deployed_is_refused() {
    let planned = |method: &str, parameters: &str| {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("stdlib/methods/{method}.rhai"), format!("fn plan({parameters}) {{ [] }}"));
        plan(&sandbox, &format!("method={method}"))
    };
    planned("standalone", "stack, servers").succeeds();
    planned("standalone", "stack").exits(2).says("write it as plan(stack, servers)");
    planned("ome", "stack, servers").exits(2).says("does not call `plan`");
}

#[test]
fn a_base_dir_whose_modules_would_be_passed_over_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("lib/hooks.rhai", "fn after_run(stack, results) {}");
    sandbox.run([NIGHTLY, "--base-dir=lib"]).exits(2).says("has hooks.rhai but no `stdlib`");
    sandbox.run([NIGHTLY, "--base-dir=nope"]).exits(2).says("is no folder");
}
