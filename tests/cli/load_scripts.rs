//! Workloads, and load from scripts: in one process, and packed, sharded and merged.

use std::collections::HashSet;
use std::fs;
use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::load_servers::{Scripted, load, records, sim};
use crate::support::{Sandbox, conformance_dir};

const TWO_STAGES: &str = "
load:
  type: concurrent
  interval: 0
  stages: [{ concurrency_level: 3, num_requests: 10 }, { concurrency_level: 4, num_requests: 7 }]
data: { type: random, input_distribution: 20, output_distribution: 2 }
";

fn value(sandbox: &Sandbox, expression: &str) -> Value {
    sandbox.eval(&format!(r#"write_json("value.json", {expression})"#)).succeeds();
    sandbox.read_json("value.json")
}

/// Runs `TWO_STAGES` as the shards `0` and `1`.
fn run_shards(sandbox: &Sandbox, url: &str) {
    sandbox.write("w.yaml", TWO_STAGES);
    sandbox
        .eval(&format!(r#"pack_load("p", "{url}", #{{ model: "m", workload: "w.yaml", pods: 2 }})"#))
        .succeeds();
    let now = jiff::Timestamp::now().as_millisecond().to_string();
    let leader = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let start = |shard| {
        let flags =
            format!("load --packed p --out {shard} --shard {shard} --start-at {now} --leader {leader}");
        sandbox.start(flags.split(' '))
    };
    for shard in ["0", "1"].map(start) {
        shard.finish().succeeds();
    }
}

#[test]
fn a_profile_as_people_save_it_is_found_by_name_and_filled_in() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|_, reply| reply.succeed());
    let profile = "\u{feff}# REPLACE_ENV_LLMDBENCH_IN_A_COMMENT
load: { type: poisson, stages: [{ rate: \"30\", duration: 0.1 }] }
api: { type: chat, streaming: True, headers: { x-team: blue } }
server: { model_name: REPLACE_ENV_LLMDBENCH_DEPLOY_CURRENT_MODEL, base_url: 'http://elsewhere.invalid' }
data: { input_distribution: { min: 5, max: 5 }, output_distribution: { type: fixed, mean: 3 } }";
    sandbox.write("workload/profiles/inference-perf/mine.yaml.in", profile.replace('\n', "\r\n"));
    for name in ["mine", "mine.yaml", "mine.yaml.in"] {
        let profile = value(&sandbox, &format!(r#"workload("{name}", #{{ model: "a: #b" }})"#));
        assert_eq!(profile["server"]["model_name"], "a: #b");
    }
    sandbox.eval(r#"workload("mine")"#).exits(2).says("nothing fills the placeholder");
    sandbox.eval(r#"workload("mien")"#).exits(2).says("did you mean `mine`?");
    let options = r#"#{ model: "m", workload: workload("mine", #{ model: "other" }) }"#;
    assert_eq!(value(&sandbox, &format!(r#"load("{}", {options})"#, server.url))["requests"]["ok"], 3);
    let seen = &server.seen.lock().unwrap()[1];
    assert!(seen.head.starts_with("post /v1/chat/completions") && seen.head.contains("x-team: blue"));
    assert_eq!((&seen.body["model"], &seen.body["max_tokens"]), (&json!("m"), &json!(3)));
}

#[test]
fn the_built_in_workloads_are_valid() {
    let names = r#"["quick", "sanity_random.yaml", "concurrency_ladder"]"#;
    assert_eq!(
        value(&Sandbox::new(), &format!("{names}.map(|name| workload(name).load.stages.len())")),
        json!([2, 1, 5])
    );
}

#[test]
fn a_wrong_profile_is_refused_with_its_key() {
    let sandbox = Sandbox::new();
    for (right, wrong, message) in [
        ("num_requests: 7", "num_request: 7", "did you mean `num_requests`?"),
        ("num_requests: 7", "num_requests: 0", "`load.stages[1].num_requests` must be a whole number from 1"),
        ("type: concurrent", "type: constant", "does not go with `load.type: constant`"),
        ("type: random", "type: mock", "cannot do `data.type: mock`"),
        ("interval: 0", "sweep: { type: linear }", "-l inference-perf"),
        ("input_distribution: 20", "input_distribution: { min: 2000 }", "min 2000 is above max 1024"),
    ] {
        sandbox.write("w.yaml", TWO_STAGES.replace(right, wrong));
        sandbox.eval(r#"workload("w.yaml")"#).exits(2).says(message);
    }
    sandbox.write("w.yaml", TWO_STAGES);
    let pack = r#"pack_load("p", "http://model", #{ model: "m", workload: "w.yaml", pods: 4 })"#;
    sandbox.eval(pack).exits(2).says("stage 1 cannot be divided over 4 pods");
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn published_profiles_are_accepted_or_refused_by_name() {
    let data = conformance_dir();
    let sandbox = Sandbox::new();
    for file in fs::read_dir(data.join("llm-d-benchmark/profiles/inference-perf")).unwrap() {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let beyond = ["otel_trace_replay", "multimodal:"];
        let outcome =
            sandbox.eval(&format!(r#"workload({path:?}, #{{ model: "m", url: "u", max_model_len: 9 }})"#));
        if text.contains("\n  data:") {
            // One is published with a section indented by mistake.
            outcome.exits(2).says("unknown key `tokenizer.data`");
        } else if beyond.iter().any(|feature| text.contains(feature)) {
            outcome.exits(2).says("cannot do").says("-l inference-perf");
        } else {
            outcome.succeeds();
        }
    }
}

#[test]
fn shared_prefixes_hit_the_cache_and_random_prompts_do_not() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    sandbox.write(
        "w.yaml",
        "
load: { type: concurrent, stages: [{ concurrency_level: 1, num_requests: 6 }] }
data: { type: shared_prefix, shared_prefix: { num_groups: 2, num_prompts_per_group: 3, system_prompt_len: 32, output_len: 2 } }",
    );
    for (flags, cached) in [("--workload w.yaml", 4 * 32), ("--requests 6 --output-tokens 2", 0)] {
        let summary = load(&sandbox, &url, &format!("{flags} --json")).succeeds().json();
        assert_eq!(summary["stages"][0]["cached_tokens"], cached);
    }
}

#[test]
fn a_script_gets_a_failed_verdict_and_an_interrupt_leaves_results() {
    let sandbox = Sandbox::new();
    sandbox.write("w.yaml", TWO_STAGES);
    let call = |url: &str, dir: &str| {
        format!(r#"load("{url}", #{{ model: "m", workload: "w.yaml", dir: "{dir}" }})"#)
    };
    let failing = Scripted::start(|_, reply| reply.status(500).end());
    sandbox.run(["eval", &call(&failing.url, "failed"), "--dry-run"]).succeeds().says("would send load");
    assert!(failing.seen.lock().unwrap().is_empty());
    sandbox
        .eval(&format!("print(summary_table({}))", call(&failing.url, "failed")))
        .succeeds()
        .prints("FAILED: Stage 1: 10 of 10 requests failed");

    let stuck =
        Scripted::start(|number, reply| if number == 0 { reply.succeed() } else { reply.fall_silent() });
    let mut running = sandbox.start(["eval", &call(&stuck.url, "stopped")]);
    running.until("1 ok");
    running.signal(Signal::SIGTERM);
    running.finish().exits(143);
    let summary = sandbox.read_json("stopped/summary.json");
    assert_eq!((&summary["passed"], &summary["requests"]["cancelled"]), (&json!(false), &json!(3)));
}

#[test]
fn shards_divide_the_load_and_merge_into_the_percentiles_of_all_requests() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| reply.pause(number as u64).succeed());
    run_shards(&sandbox, &server.url);
    let prompts: HashSet<String> =
        server.seen.lock().unwrap().iter().map(|seen| seen.body["prompt"].to_string()).collect();
    assert_eq!(prompts.len(), 17);
    let summary = value(&sandbox, r#"merge_load(["0", "1"], "all")"#);
    assert_eq!((&summary["problems"], &summary["stages"][0]["requests"]["ok"]), (&json!([]), &json!(10)));
    let second = records(&sandbox, "all").into_iter().filter(|record| record["stage"] == 1);
    let mut ttft_us: Vec<u64> = second.map(|record| record["ttft_us"].as_u64().unwrap()).collect();
    ttft_us.sort_unstable();
    assert_eq!(
        (ttft_us.len(), &summary["stages"][1]["ttft_ms"]["p50"]),
        (7, &json!(ttft_us[3] as f64 / 1e3))
    );
    sandbox.eval(r#"merge_load(["0", "0"], "twice")"#).exits(2).says("shard 0 is given twice");
}

#[test]
fn a_lost_killed_or_truncated_shard_fails_the_verdict_and_the_rest_is_kept() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    run_shards(&sandbox, &url);
    let check = |shards: &str, out: &str, ok: usize, problem: &str| {
        let summary = value(&sandbox, &format!(r#"merge_load({shards}, "{out}")"#));
        assert_eq!((&summary["passed"], &summary["simulated"]), (&json!(false), &json!(true)));
        assert_eq!((&summary["requests"]["ok"], records(&sandbox, out).len()), (&json!(ok), ok));
        assert!(summary["problems"][0].as_str().unwrap().contains(problem), "{}", summary["problems"]);
    };
    check(r#"["0"]"#, "a", 11, "Only 1 of 2 shards");
    check(r#"["0", "absent"]"#, "b", 11, "left no results");
    let lines = sandbox.read("1/requests.jsonl");
    sandbox.write("1/requests.jsonl", &lines[..lines.len() - 20]);
    check(r#"["0", "1"]"#, "c", 16, "5 readable records of its 6");
    fs::remove_file(sandbox.path("1/summary.json")).unwrap();
    check(r#"["0", "1"]"#, "d", 16, "did not finish");
}

#[test]
fn a_shard_exits_0_whatever_its_verdict() {
    let sandbox = Sandbox::new();
    run_shards(&sandbox, &Scripted::start(|_, reply| reply.status(500).end()).url);
    let summary = value(&sandbox, r#"merge_load(["0", "1"], "all")"#);
    assert_eq!((&summary["passed"], &summary["complete"]), (&json!(false), &json!(true)));
}
