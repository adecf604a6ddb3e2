//! Other projects' load generators: their result files, and running them on this machine.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::odd::{KEY, Quirk, odd};
use crate::support::{Sandbox, conformance_dir};

/// Code that summarises a copy of the folder `native` in `dir`, as a run whose tool ended well does.
pub fn summarise(tool: &str, dir: &str, options: &str) -> String {
    format!(
        r#"{{
            import "harnesses/{tool}" as harness;
            import "internal/tool" as tool;
            let options = {options};
            let stack = spec().stacks[0];
            stack.harness += #{{ name: "{tool}", slos: options.get("slos") ?? [], errorBudget: options.get("error_budget") ?? 0.01 }};
            remove_path("{dir}");
            run_command(["sh", "-c", "mkdir -p native {dir} && cp -r native left"]);
            write_text("left/.llmd/exit-code", "0");
            write_json("left/.llmd/facts.json", options);
            tool::summarise(stack, "left", "{dir}", |folder| harness::read(folder));
            read_json("{dir}/summary.json")
        }}"#
    )
}

fn read(sandbox: &Sandbox, tool: &str, options: &str) -> Value {
    sandbox.eval(&format!("summary_table({})", summarise(tool, "out", options))).succeeds();
    sandbox.read_json("out/summary.json")
}

/// The summary of a file that the tool really wrote.
fn sample(tool: &str, source: &str, name: &str) -> Value {
    let sandbox = Sandbox::new();
    let content = fs::read(conformance_dir().join("harness-results").join(source)).unwrap();
    sandbox.write(&format!("native/{name}"), content);
    let summary = read(&sandbox, tool, "#{ gpus: 2 }");
    assert_eq!((&summary["passed"], &summary["harness"]), (&json!(true), &json!(tool)), "{summary:#}");
    summary
}

/// `None` is a figure that must be absent.
#[track_caller]
fn assert_figures(summary: &Value, expected: &[(&str, Option<f64>)]) {
    for (path, value) in expected {
        let found =
            summary["stages"][0].pointer(path).map(|found| (found.as_f64().unwrap() * 100.0).round() / 100.0);
        assert_eq!(found, *value, "{path}");
    }
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn inference_perf_seconds_become_ms_and_a_tpot_counted_in_events_is_doubted() {
    let name = "stage_0_lifecycle_metrics.json";
    let summary = sample("inference-perf", &format!("inference-perf/{name}"), name);
    assert_figures(
        &summary,
        &[
            ("/ttft_ms/p50", Some(32.92)),
            ("/e2e_ms/max", Some(494.27)),
            ("/duration_s", Some(60.19)),
            ("/load/rate", Some(1.0)),
            ("/output_tokens_per_s_per_gpu", Some(31.08)),
        ],
    );
    assert!(
        summary["warnings"].to_string().contains("3.48 ms per output token, but its other means imply 7.33")
    );
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn guidellm_inter_token_latency_is_time_per_output_token() {
    let summary = sample("guidellm", "guidellm/guidellm_report_v2.json", "results.json");
    assert_figures(
        &summary,
        &[("/tpot_ms/mean", Some(1.15)), ("/itl_ms", None), ("/e2e_ms/mean", Some(19.79))],
    );
    assert_eq!(summary["stages"].as_array().unwrap().len(), 2);
    assert_eq!(summary["harness_version"], "0.8.0.dev18");
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn aiperf_inter_chunk_latency_is_inter_token_latency() {
    let name = "profile_export_aiperf.json";
    let summary = sample("aiperf", &format!("aiperf/{name}"), name);
    let stage = &summary["stages"][0];
    assert_eq!([&stage["tpot_ms"]["mean"], &stage["itl_ms"]["mean"]], [18.199095, 18.19764]);
    assert_figures(&summary, &[("/requests/ok", Some(64.0)), ("/load/concurrency", Some(1.0))]);
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn genai_perf_without_streaming_has_no_ttft_and_its_unanswered_requests_failed() {
    let data = conformance_dir();
    let name = "profile_export_genai_perf.json";
    let sandbox = Sandbox::new();
    let content = fs::read(data.join("harness-results/genai-perf").join(name)).unwrap();
    sandbox.write(&format!("native/model-openai-chat-concurrency10/{name}"), content);
    let summary = read(&sandbox, "genai-perf", "#{}");
    assert_figures(
        &summary,
        &[
            ("/ttft_ms", None),
            ("/e2e_ms/mean", Some(10013.08)),
            ("/load/concurrency", Some(10.0)),
            ("/requests_per_s", Some(0.19)),
        ],
    );
    assert!(summary["problems"].to_string().contains("16 of 20 requests failed"), "{summary:#}");
}

#[test]
fn genai_perf_is_held_to_the_count_asked_for_and_to_one_report() {
    let sandbox = Sandbox::new();
    let problems = || read(&sandbox, "genai-perf", "#{}")["problems"].to_string();
    assert!(problems().contains("no file named *_genai_perf.json"));
    let config = json!({"perf_analyzer": {"measurement": {"mode": "request_count", "num": 10}}});
    let report = json!({"request_count": {"avg": 7.0}, "input_config": config}).to_string();
    sandbox.write("native/a/x_genai_perf.json", &report);
    assert!(problems().contains("3 of 10 requests failed"));
    sandbox.write("native/b/x_genai_perf.json", &report);
    assert!(problems().contains("reports of 2 runs"));
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn what_vllm_was_not_asked_for_is_absent() {
    let source = "vllm-bench-serve/benchmark_2025-05-13_04-37-51.json";
    let summary = sample("vllm-benchmark", source, "results.json");
    assert_figures(
        &summary,
        &[
            ("/itl_ms/p50", Some(11.08)),
            ("/input_tokens/mean", Some(7999.0)),
            ("/ttft_ms/p90", None),
            ("/e2e_ms", None),
        ],
    );
}

#[test]
fn the_error_budget_and_slos_judge_a_tool_and_its_zeros_meet_nothing() {
    let sandbox = Sandbox::new();
    let problems = |completed: u64, ttft: u64, options: &str| {
        let report = json!({"num_prompts": 10, "completed": completed, "duration": 1, "mean_ttft_ms": ttft});
        sandbox.write("native/results.json", report.to_string());
        read(&sandbox, "vllm-benchmark", options)["problems"].to_string()
    };
    assert!(problems(9, 50, "#{}").contains("1 of 10 requests failed"));
    assert_eq!(problems(9, 50, r#"#{ error_budget: "10%", slos: ["ttft_ms.mean < 60"] }"#), "[]");
    assert!(problems(10, 50, r#"#{ slos: ["ttft_ms.mean < 40"] }"#).contains("missed"));
    let none = problems(0, 0, r#"#{ error_budget: 1, slos: ["ttft_ms.mean < 40"] }"#);
    assert!(none.contains("No request succeeded") && none.contains("not measured"), "{none}");
}

#[test]
fn a_missing_or_damaged_stage_fails_the_run_and_earlier_ones_are_kept() {
    let sandbox = Sandbox::new();
    let problems = |options| read(&sandbox, "inference-perf", options)["problems"].to_string();
    assert!(problems("#{}").contains("stage_0_lifecycle_metrics.json"));
    let stage = json!({"load_summary": {}, "successes": {"count": 3}, "failures": {"count": 0}}).to_string();
    sandbox.write("native/stage_0_lifecycle_metrics.json", &stage);
    assert!(problems("#{ stages: 2 }").contains("1 of 2 stages"));
    sandbox.write("native/stage_1_lifecycle_metrics.json", &stage[..20]);
    assert!(problems("#{}").contains("stage_1_lifecycle_metrics.json"));
    assert_eq!(sandbox.read_json("out/summary.json")["requests"]["ok"], 3);
}

/// With a `vllm` that records its arguments, sends two requests, writes whole results and then runs `ending`.
fn with_stand_in(ending: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"#!/bin/sh
printf '%s\n' "$@" > arguments
for word; do case $word in --result-dir=*) out=${{word#*=}};; --base-url=*) url=${{word#*=}};; esac; done
curl -s --noproxy '*' -H 'content-type: application/json' -d '{{"model": "llmd/simulated", "prompt": "a", "max_tokens": 1}}' \
  "$url/v1/completions" "$url/v1/completions" > /dev/null
echo '{{"num_prompts": 2, "completed": 2, "duration": 1}}' > "$out/results.json"
{ending}"#
    );
    fs::set_permissions(sandbox.write("bin/vllm", script), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    sandbox.env("PATH", &path)
}

const NIGHTLY: [&str; 5] = ["scripts/nightly.rhai", "-l", "vllm-benchmark", "-w", "sanity_random"];

#[test]
fn a_profile_reaches_the_tool_as_text() {
    let sandbox = with_stand_in("");
    sandbox.write(
        "odd.yaml",
        r#"{ label: "a b'; $(touch ran)", ignore-eos: none, profile: false, executable: x }"#,
    );
    sandbox.run([&NIGHTLY[..4], &["odd.yaml"]].concat()).succeeds().prints("SIMULATED");
    let arguments = sandbox.read("arguments");
    assert!(arguments.contains("\n--ignore-eos\n--label=a b'; $(touch ran)\n"), "{arguments}");
    assert!(!arguments.contains("--profile") && !arguments.contains("--executable"));
    assert!(!sandbox.path("ran").exists());
    sandbox.run([&NIGHTLY[..], &["-j2"]].concat()).exits(2).says("runs in one pod");
}

#[test]
fn a_tool_gets_its_secrets_and_its_files_keep_none() {
    let tool = r#"cp arguments "$out/"; chmod 400 "$out/arguments"; echo "$HF_TOKEN 20480000" >&2"#;
    let sandbox = with_stand_in(tool).env("HF_TOKEN", "hf_canary_in_a_tool");
    sandbox.write("keyed.yaml", "{ header: key=hf_canary_in_a_tool }");
    sandbox.run([&NIGHTLY[..4], &["keyed.yaml"]].concat()).succeeds();
    assert!(sandbox.read("arguments").contains("--header=key=hf_canary_in_a_tool\n"));
    let kept = |name: &str| sandbox.read(format!("llmd-results/latest/vllm-benchmark/{name}"));
    assert!(kept("arguments").contains("--header=key=********\n"));
    assert_eq!(kept("stderr.log"), "******** 20480000\n");

    sandbox.eval(r#"secret("20480000"); mask_files("llmd-results")"#).succeeds();
    assert_eq!(kept("stderr.log"), "******** 20480000\n");
}

#[test]
fn an_exit_code_fails_the_summary_even_with_whole_results() {
    let sandbox = with_stand_in("echo out of memory >&2; exit 3");
    sandbox.run(NIGHTLY).exits(1).says("vllm ended with code 3").says("out of memory");
    let summary = sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!((&summary["passed"], &summary["requests"]["ok"]), (&json!(false), &json!(2)));
}

#[test]
fn an_interrupt_stops_the_tool_and_keeps_what_it_then_writes() {
    let sandbox = with_stand_in("trap 'echo last words; exit 0' TERM; touch ready; sleep 60 & wait");
    let running = sandbox.start(NIGHTLY);
    let script = r#"while !path_exists("ready") && waited < 3000 { sleep("10ms"); waited += 1 }"#;
    sandbox.eval(&format!("let waited = 0; {script}")).succeeds();
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
    assert_eq!(sandbox.read("llmd-results/latest/vllm-benchmark/stdout.log"), "last words\n");
    assert!(sandbox.read("llmd-results/latest/summary.json").contains("stopped before its end"));
}

#[test]
fn run_command_checks_times_out_and_is_held_by_a_dry_run() {
    let sandbox = Sandbox::new().env("PATH", "/usr/bin:/bin");
    sandbox
        .eval(r#"run_command(["sh", "-c", "echo $A"], #{ env: #{ A: 42 } }).stdout"#)
        .succeeds()
        .prints("42");
    sandbox.eval(r#"run_command(["sh", "-c", "exit 4"])"#).exits(1).says("exited with code 4");
    sandbox.eval(r#"run_command(["sleep", 60], #{ timeout: "50ms" })"#).exits(1).says("did not end within");
    sandbox.eval(r#"run_command(["echo", "kept"], #{ log: "logs/echo.log" })"#).succeeds();
    assert_eq!(sandbox.read("logs/echo.log"), "kept\n");
    sandbox.write("touch.rhai", r#"run_command(["touch", "made"])"#);
    sandbox.run(["touch.rhai", "--dry-run"]).succeeds();
    assert!(!sandbox.path("made").exists());
}

#[test]
fn the_smoke_test_gets_the_key_that_is_forwarded_to_vllms_benchmark() {
    let code = r#"import "harnesses/vllm-benchmark" as tool; tool::headers(spec().stacks[0]).keys()"#;
    let sandbox = Sandbox::new().env("OPENAI_API_KEY", "sk-canary");
    sandbox
        .run(["eval", code, "--set", "harness.forwardEnv=[OPENAI_API_KEY]"])
        .succeeds()
        .prints("Authorization");
    sandbox.eval(code).succeeds().prints("[]");
}

#[test]
fn a_tool_gets_the_servers_root_and_the_api_that_the_url_names() {
    let (sandbox, root) = (with_stand_in(""), odd(Quirk::ChatOnly));
    let run = |path: &str| {
        sandbox.run([&["run", "-U", &format!("{root}{path}"), "-m", "m"], &NIGHTLY[1..]].concat())
    };
    run("/v1/chat/completions").succeeds();
    let arguments = sandbox.read("arguments");
    assert!(arguments.contains(&format!("--backend=openai-chat\n--base-url={root}\n")), "{arguments}");
    assert!(arguments.contains("--endpoint=/v1/chat/completions\n"), "{arguments}");
    run("/v3/completions").exits(2).says("only to paths under /v1");
}

#[test]
fn every_tool_is_given_the_key_in_the_environment() {
    let tool = r#"#!/bin/sh
{ echo "$@" "$OPENAI_API_KEY" "$MODEL_API_KEY"; for word; do case $word in *.yaml) cat "$word";; esac; done; } | tee given
exit 3"#;
    let url = odd(Quirk::NeedsKey);
    for harness in ["aiperf", "genai-bench", "genai-perf", "guidellm", "inference-perf", "vllm-benchmark"] {
        let sandbox = with_stand_in("").env("LLMD_API_KEY", KEY);
        let program = sandbox.write(&format!("bin/{}", harness.trim_end_matches("-benchmark")), tool);
        fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
        sandbox.run(["run", "-U", &url, "-l", harness, "-w", "sanity_random"]).exits(1).says("code 3");
        assert!(sandbox.read("given").contains(KEY), "{harness}");
        let log = sandbox.read(format!("llmd-results/latest/{harness}/stdout.log"));
        assert!(log.contains("********") && !log.contains(KEY), "{log}");
    }
}

#[test]
fn a_result_with_pythons_infinity_is_read() {
    let sandbox = Sandbox::new();
    let figures = r#""burstiness": Infinity, "mean_ttft_ms": 50.0, "p99_ttft_ms": NaN"#;
    sandbox.write(
        "native/results.json",
        format!(r#"{{"num_prompts": 2, "completed": 2, "duration": 1, {figures}}}"#),
    );
    let summary = read(&sandbox, "vllm-benchmark", "#{}");
    assert_eq!(summary["passed"], true);
    assert_figures(&summary, &[("/ttft_ms/mean", Some(50.0)), ("/ttft_ms/p99", None)]);
}
