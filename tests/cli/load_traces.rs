//! Traces with shared prefixes, agent sessions, and the account of the cache.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::load_servers::{Scripted, load, number, prompts, records, sim};
use crate::load_workloads::run_packed;
use crate::support::hub::MockHub;
use crate::support::{Sandbox, conformance_dir};

fn row(at_ms: u64, input: u64, ids: &[u64]) -> String {
    format!("{}\n", json!({ "timestamp": at_ms, "input_length": input, "output_length": 1, "hash_ids": ids }))
}

/// Six prompts of two blocks, three times over.
fn rounds() -> String {
    (0..18).map(|number| row(number * 20, 1024, &[number % 6 * 2, number % 6 * 2 + 1])).collect()
}

fn account(summary: &Value) -> [f64; 3] {
    ["possible", "with_this_pool", "measured"]
        .map(|key| (number(&summary["stages"][0]["prefix_cache"][key]) * 100.0).round())
}

fn request(t: f64, ids: &[u64], think_time: f64) -> Value {
    json!({ "t": t, "type": "n", "in": ids.len() * 64, "out": 1, "hash_ids": ids, "api_time": 1, "think_time": think_time })
}

fn session(requests: Value) -> String {
    json!({ "block_size": 64, "hash_id_scope": "local", "requests": requests }).to_string()
}

#[test]
fn equal_blocks_are_equal_words_across_pods_and_other_blocks_are_not() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(|_, reply| reply.succeed()));
    let turn = |input, ids| json!({ "chat_id": 1, "parent_chat_id": -1, "timestamp": 0.0, "input_length": input, "output_length": 1, "hash_ids": ids });
    sandbox.write(
        "t.jsonl",
        json!([turn(32, [7, 8].as_slice()), turn(40, &[7, 8, 9]), turn(33, &[5, 8, 6])]).to_string(),
    );
    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: t.jsonl } }");
    run_packed(&sandbox, &server.url, Some("t.jsonl"));
    let mut sent: Vec<Vec<String>> =
        prompts(&server).iter().map(|text| text.split_whitespace().map(String::from).collect()).collect();
    sent.sort_by_key(Vec::len);
    assert_eq!(sent.iter().map(Vec::len).collect::<Vec<_>>(), [32, 33, 40]);
    assert_eq!((&sent[0][..], &sent[0][16..]), (&sent[2][..32], &sent[1][16..32]));
    assert_ne!(sent[0][..16], sent[1][..16]);
}

#[test]
fn the_account_tells_a_small_cache_from_poor_routing() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", rounds());
    for (tokens, expected, finding) in
        [(100_000, [67.0; 3], "about all that"), (4096, [67.0, 0.0, 0.0], "more cache would gain")]
    {
        let (_sim, url) = sim(&sandbox, &format!("--ttft 0 --cache-tokens {tokens}"));
        load(&sandbox, &url, &format!("--trace t.jsonl --out {tokens}"))
            .succeeds()
            .prints(finding)
            .prints("cached tokens");
        assert_eq!(account(&sandbox.read_json(format!("{tokens}/summary.json"))), expected);
    }

    // In turn, a prompt comes back to its replica only in the third round.
    let sims = [(); 4].map(|()| sim(&sandbox, "--ttft 0"));
    let replicas = sims
        .each_ref()
        .map(|(_, url)| json!({ "name": url, "address": url[7..], "metrics": format!("{url}/metrics") }));
    let workload = json!({ "load": { "type": "trace_replay", "trace": { "file": "t.jsonl" } } });
    sandbox.write(
        "o.json",
        json!({ "model": "m", "workload": workload, "replicas": replicas, "dir": "four" }).to_string(),
    );
    sandbox.eval(&format!(r#"load("{}", read_json("o.json")).passed"#, sims[0].1)).succeeds();
    assert_eq!(account(&sandbox.read_json("four/summary.json")), [67.0, 67.0, 33.0]);
    sandbox.run(["report", "four"]).succeeds();
    assert!(
        sandbox
            .read("four/report.html")
            .contains("better routing would gain more than more cache, 33.3 points against 0.0")
    );
}

#[test]
fn made_up_prefixes_and_conversations_are_accounted_for_from_stage_to_stage() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    for (kind, settings) in [
        ("shared_prefix", "num_groups: 2, num_prompts_per_group: 9, system_prompt_len: 100, output_len: 2"),
        (
            "conversation_replay",
            "num_conversations: 2, shared_system_prompt_len: 100, input_tokens_per_turn: 40, output_tokens_per_turn: 40",
        ),
    ] {
        let stage = "{ concurrency_level: 1, num_requests: 10 }";
        let data = format!("data: {{ type: {kind}, {kind}: {{ {settings} }} }}");
        sandbox.write(
            "w.yaml",
            format!("load: {{ type: concurrent, interval: 0, stages: [{stage}, {stage}] }}\n{data}"),
        );
        for stage in load(&sandbox, &url, "-w w.yaml --json").succeeds().json()["stages"].as_array().unwrap()
        {
            let account = &stage["prefix_cache"];
            assert!(
                number(&account["measured"]) > 0.4 && account["possible"] == account["measured"],
                "{kind}: {account}"
            );
        }
    }
}

#[test]
fn a_hit_saves_the_simulator_time() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --prefill-per-token 400us");
    sandbox.write("t.jsonl", row(0, 1024, &[1, 2]) + &row(600, 1024, &[1, 2]));
    load(&sandbox, &url, "--trace t.jsonl --out r").succeeds();
    let times: Vec<_> = records(&sandbox, "r").iter().map(|record| number(&record["ttft_us"])).collect();
    assert!(times[0] > 409_000.0 && times[1] < times[0] / 2.0, "{times:?}");
}

#[test]
fn a_trace_is_cut_sped_up_and_fitted_and_says_what_it_lost() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --max-model-len 600");
    sandbox.write("t.jsonl", rounds());
    load(&sandbox, &url, "--trace t.jsonl")
        .exits(2)
        .says("18 of the trace's 18 requests do not fit")
        .says("--max-context 600");
    load(
        &sandbox,
        &url,
        "--trace t.jsonl --max-context 600 --from 100ms --duration 200ms --requests 7 --speed 4 --out r",
    )
    .succeeds()
    .prints("cut to 7 of its 18")
    .prints("7 of the trace's 7 requests were shortened to fit a context of 600, by 2975 tokens");
    let sent = records(&sandbox, "r");
    let times: BTreeSet<_> = sent.iter().map(|record| record["scheduled_us"].as_u64().unwrap()).collect();
    assert!(sent.iter().all(|record| record["input_tokens"] == 599));
    assert!(times.last().unwrap().abs_diff(times.first().unwrap() + 30_000) <= 1, "{times:?}");
    load(&sandbox, &url, "--trace t.jsonl --max-context 600 --duration 250ms")
        .succeeds()
        .prints("52.0/s trace");
    load(&sandbox, &url, "--trace t.jsonl --from 9s").exits(2).says("the last is at 0.3 s");

    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: t.jsonl } }");
    sandbox.write(
        "s.yaml",
        "{ method: standalone, model: { maxModelLen: 1000 }, harness: { profile: w.yaml } }",
    );
    sandbox
        .run(["scripts/nightly.rhai", "--spec", "s.yaml"])
        .exits(2)
        .says("do not fit the server's context of 1000");
    sandbox.write("t.jsonl", row(0, 1024, &[1, 2]) + &row(0, 1024, &[1, 2, 3, 4]));
    load(&sandbox, &url, "--trace t.jsonl")
        .exits(2)
        .says("line 2: no size of block fits")
        .says("--block-size");
}

#[test]
fn a_session_waits_for_its_replies_its_user_and_its_subagents() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 100ms");
    let agent = |id| json!({ "t": 3, "type": "subagent", "requests": [request(0.0, &[id], 0.0), request(1.0, &[id, id + 1], 0.0)] });
    let one =
        session(json!([request(0.0, &[1, 2], 0.0), agent(10), agent(20), request(9.0, &[1, 2, 3], 8.0)]));
    sandbox.write("sessions/a.json", &one);
    sandbox.write("sessions/b.json", &one);
    let summary =
        load(&sandbox, &url, "--trace sessions --speed 10 --concurrency 1 --out r --json").succeeds().json();
    // Of each session's 11 blocks, 4 were sent before, and none by the other session.
    assert_eq!(account(&summary), [36.0; 3]);
    let mut sent = records(&sandbox, "r");
    sent.sort_by_key(|record| record["index"].as_u64());
    let gap =
        |from: usize, to: usize| (number(&sent[to]["scheduled_us"]) - number(&sent[from]["ended_us"])) / 1e3;
    let both_agents = gap(3, 5).min(gap(4, 5));
    for (found, least) in
        [(gap(0, 1), 200.0), (gap(0, 2), 200.0), (gap(1, 3), 0.0), (both_agents, 400.0), (gap(5, 6), 0.0)]
    {
        assert!((least..least + 150.0).contains(&found), "{found} ms for {least}");
    }

    sandbox.write("sessions/b.json", "{\n\"requests\": [\n{\"t\": \"soon\"}]}");
    load(&sandbox, &url, "--trace sessions").exits(2).says("b.json, line 3: invalid type");
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn the_published_weka_profile_runs_on_sessions_from_the_hub() {
    let hub = MockHub::start();
    let sandbox = hub.sandbox();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    let recorded = |name| {
        let text = std::fs::read_to_string(conformance_dir().join(format!("traces/weka/trace_{name}.json")))
            .unwrap();
        serde_json::from_str::<Value>(&text).unwrap().to_string()
    };
    let short = session(json!([request(0.0, &[1], 0.0), request(600.0, &[1, 2], 599.0)]));
    let lines = [recorded("0291"), "{\"requests\": 5}".into(), short, recorded("0057")];
    hub.put("datasets/semianalysisai/cc-traces-weka-with-subagents-051926", "traces.jsonl", lines.join("\n"));
    let profile = conformance_dir().join("llm-d-benchmark/profiles/inference-perf/weka_traces.yaml.in");
    load(&sandbox, &url, &format!("-w {} --max-context 4096", profile.display()))
        .succeeds()
        .prints("PASSED: 128 of 128")
        .prints("The filter left out 2 of 4 sessions")
        .prints("1 of 4 sessions could not be read");
}

#[test]
fn a_search_varies_the_speed_of_a_trace() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 100ms --max-batch 2");
    sandbox.write(
        "t.csv",
        (0..400).fold("time_ms,input_len,output_len\n".to_owned(), |text, at| {
            text + &format!("{},9,1\n", at * 200)
        }),
    );
    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: t.csv } }");
    let search = |set: &str| {
        sandbox.run([
            "search",
            "-U",
            &url,
            "-m",
            "m",
            "-w",
            "w.yaml",
            "--slo",
            "ttft_ms.p90 < 250",
            "--set",
            set,
        ])
    };
    search("search.by=rate").exits(2).says("set search.by to speed");
    let found = search("search.by=speed,search.stageDuration=2,search.tolerance=0.4")
        .succeeds()
        .prints("times the trace's speed (simulated); ");
    let speed: f64 =
        found.stdout.split("250 is ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    // The server carries 20 requests a second, and the trace has 5.
    assert!((2.5..4.2).contains(&speed), "{}", found.stdout);
}
