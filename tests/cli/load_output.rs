//! SLOs, the server's metrics, and the tokenizer's way from the Hub.

use serde_json::json;

use crate::load_servers::{DONE, Scripted, TOKEN, load, sim};
use crate::support::Sandbox;
use crate::support::hub::MockHub;

#[test]
fn goodput_counts_the_requests_within_every_slo_and_a_miss_fails_the_run() {
    let server = Scripted::start(|number, reply| match number % 4 {
        0 => reply.status(200).pause(900).send(TOKEN).send(DONE).end(),
        _ => reply.succeed(),
    });
    let (sandbox, flags) =
        (Sandbox::new(), "--requests 4 --json --gpus 2 --slo ttft_ms.p50<800 --slo e2e_ms.max<=800");
    let summary = server.load(&sandbox, flags).exits(1).says("missed e2e_ms.max <= 800").json();
    let stage = &summary["stages"][0];
    assert_eq!((&stage["good_share"], &stage["slos"][0]["met"]), (&json!(0.75), &json!(true)));
    let ratio = |part: &str, whole: &str| {
        (stage[part].as_f64().unwrap() / stage[whole].as_f64().unwrap() * 100.0).round()
    };
    assert_eq!(
        [
            ratio("goodput_per_s", "requests_per_s"),
            ratio("output_tokens_per_s_per_gpu", "output_tokens_per_s")
        ],
        [75.0, 50.0]
    );
    server.load(&sandbox, "--requests 1 --slo e2e_ms.max<800 --slos-only-report").succeeds().prints("missed");
    server.load(&sandbox, "--requests 1 --slo output_tokens_per_s_per_gpu>0").exits(1).says("not measured");
}

#[test]
fn an_slo_that_cannot_be_read_is_refused_before_anything_starts() {
    for slo in ["ttft_ms.p99", "ttft.p99 < 5", "ttft_ms < 5", "ttft_ms.p99 < 5s", "ttft_ms.p99 < NaN"] {
        let set = format!("harness.slos=[{slo}]");
        Sandbox::new().run(["plan", "--set", &set]).exits(2).says(&format!("the SLO `{slo}`"));
    }
}

#[test]
fn the_servers_own_metrics_are_cut_to_each_stage() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--max-batch 2 --ttft 400ms --itl 0");
    let stages =
        json!([{"concurrency_level": 6, "duration": 1.5}, {"concurrency_level": 1, "num_requests": 1}]);
    let prompts = json!({"num_groups": 1, "num_prompts_per_group": 1, "system_prompt_len": 48, "question_len": 16, "output_len": 2});
    let profile = json!({
        "load": {"type": "concurrent", "interval": 0, "stages": stages},
        "data": {"type": "shared_prefix", "shared_prefix": prompts},
    });
    sandbox.write("w.yaml", profile.to_string());
    load(&sandbox, &url, "-w w.yaml --out out").succeeds().prints("queued");
    let stages = sandbox.read_json("out/summary.json")["stages"].clone();
    let (busy, single) = (&stages[0]["server"], &stages[1]["server"]);
    assert_eq!([&busy["running"]["max"], &busy["waiting"]["max"], &busy["preemptions"]], [2.0, 4.0, 0.0]);
    assert_eq!(
        single["prefix_cache_hit_rate"].as_f64(),
        Some(stages[1]["cached_tokens"].as_f64().unwrap() / 64.0)
    );
    assert!(
        stages[0]["client"]["cpu_cores"].as_f64() > Some(0.0)
            && sandbox.read("out/metrics.jsonl").lines().count() >= 5
    );
}

#[test]
fn the_models_tokenizer_comes_from_the_hub_and_only_a_named_one_must_exist() {
    let words = ('a'..='z').map(|letter| format!("▁zz{letter}")).chain(["?".into()]);
    let vocabulary: serde_json::Value = words.zip(0..).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    });
    let (hub, server) = (MockHub::start(), Scripted::start(|_, reply| reply.succeed()));
    hub.put("org/model", "config.json", "{}").put("org/model", "tokenizer.json", tokenizer.to_string());
    let sandbox = hub.sandbox();
    sandbox.write(
        "w.yaml",
        format!(
            "{}tokenizer: {{ pretrained_model_name_or_path: org/model }}",
            crate::support::SHORT_WORKLOAD
        ),
    );
    for flags in ["--requests 1 --tokenizer org/model", "-w w.yaml"] {
        server.load(&sandbox, flags).succeeds();
        assert!(
            server.seen.lock().unwrap().last().unwrap().body["prompt"].as_str().unwrap().starts_with(" zz")
        );
    }
    server.load(&sandbox, "--tokenizer org/other").exits(1).says("no tokenizer");
    sandbox.write("w.yaml", sandbox.read("w.yaml").replace("org/model", "org/other"));
    server.load(&sandbox, "-w w.yaml").succeeds().says("lengths may not be exact");
}
