//! `llmd load`. Times are only ever held to lower bounds, which a busy machine cannot break.

use std::collections::HashSet;
use std::sync::Barrier;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::load_servers::{DONE, Scripted, TOKEN, load, number, outcomes, records, sim};
use crate::support::{Sandbox, sized};

#[test]
fn both_apis_are_measured_against_the_simulator_and_marked_as_simulated() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 30ms --itl 2ms");
    for api in ["completions", "chat"] {
        let flags = format!(
            "--api {api} --concurrency 3 --requests 7 --input-tokens 40 --output-tokens 6 --out {api}"
        );
        let table =
            load(&sandbox, &url, &flags).succeeds().prints("SIMULATED").prints("PASSED: 7 of 7").stdout;
        assert!(table.lines().all(|line| line.len() <= 100), "{table}");
        let summary = sandbox.read_json(format!("{api}/summary.json"));
        assert_eq!((&summary["format"], &summary["simulated"]), (&json!(1), &json!(true)));
        let stage = &summary["stages"][0];
        assert!(
            number(&stage["ttft_ms"]["min"]) >= 30.0 && number(&stage["e2e_ms"]["min"]) >= 40.0,
            "{stage}"
        );
        assert_eq!(stage["itl_ms"]["count"], 35);
        assert_eq!(
            (&stage["input_tokens"]["mean"], &stage["output_tokens"]["mean"]),
            (&json!(40.0), &json!(6.0))
        );
        assert_eq!(stage["output_tokens_from"], json!(["usage"]));
        assert_eq!(records(&sandbox, api).len(), 7);
    }
    load(&sandbox, &url, "--requests 1 --out chat").exits(2).says("results of another run");
    assert_eq!(records(&sandbox, "chat").len(), 7);
}

#[test]
fn a_wrong_model_or_a_dead_server_fails_before_any_load() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|_, reply| reply.succeed());
    sandbox
        .run(["load", &server.url, "--model", "n", "--out", "out"])
        .exits(1)
        .says("does not serve the model `n`");
    assert!(server.seen.lock().unwrap().is_empty() && !sandbox.path("out").exists());
    let bound = tokio::net::TcpSocket::new_v4().unwrap();
    bound.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    load(&sandbox, &format!("http://{}", bound.local_addr().unwrap()), "").exits(1).says("cannot reach");
}

#[test]
fn broken_replies_fail_in_their_own_classes_and_leave_no_figures() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| match number {
        0 => reply.status(200).send(TOKEN).send("data: {\"error\":\"out of memory\"}\n\n").send(DONE).end(),
        1 => reply.status(200).send(DONE).end(),
        2 => reply.status(200).send(TOKEN).end(),
        3 => reply.status(200).send(TOKEN).hang_up(),
        4 => reply.status(503).send("busy").end(),
        _ => reply.status(200).send("<html>").end(),
    });
    let summary = server.load(&sandbox, "--requests 6 --error-budget 100% --out out --json").exits(1).json();
    assert_eq!(outcomes(&sandbox, "out"), ["stream_error", "empty", "cut", "cut", "http", "malformed"]);
    assert_eq!(
        (&summary["problems"], &summary["simulated"]),
        (&json!(["No request succeeded."]), &json!(false))
    );
    for figure in ["ttft_ms", "tpot_ms", "itl_ms", "e2e_ms", "output_tokens_per_s"] {
        assert_eq!(summary["stages"][0].get(figure), None, "{figure}");
    }
}

#[test]
fn the_error_budget_is_one_percent_unless_set() {
    let sandbox = Sandbox::new();
    for (flags, code) in [("--requests 100", 0), ("--requests 99", 1), ("--requests 20 --error-budget 5%", 0)]
    {
        let server = Scripted::start(
            |number, reply| if number == 3 { reply.status(500).end() } else { reply.succeed() },
        );
        let summary = server.load(&sandbox, &format!("{flags} --json")).exits(code).json();
        assert_eq!((&summary["passed"], &summary["requests"]["failed"]), (&json!(code == 0), &json!(1)));
    }
}

#[test]
fn a_role_event_is_not_a_token() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|_, reply| {
        let role = "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\n";
        let text = "data: {\"choices\":[{\"delta\":{\"content\":\"hello there\"}}]}\n\n";
        let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":2}}\n\n";
        reply.status(200).send(role).pause(200).send(text).pause(sized(50, 300)).send(usage).send(DONE).end();
    });
    let summary = server.load(&sandbox, "--api chat --requests 1 --json").succeeds().json();
    let stage = &summary["stages"][0];
    assert!(number(&stage["ttft_ms"]["mean"]) >= 199.0, "{stage}");
    assert_eq!(
        (&stage["e2e_ms"], stage.get("itl_ms"), stage.get("tpot_ms")),
        (&stage["ttft_ms"], None, None)
    );
}

#[test]
fn each_time_limit_has_its_own_class() {
    let sandbox = Sandbox::new();
    let silent = Scripted::start(|_, reply| reply.status(200).send(": ping\n\n").fall_silent());
    let stalled = Scripted::start(|_, reply| reply.status(200).send(TOKEN).fall_silent());
    for (server, limit, class) in [
        (&silent, "first_token_timeout", "first_token_timeout"),
        (&stalled, "stall_timeout", "stall"),
        (&stalled, "request_timeout", "total_timeout"),
    ] {
        let load_section = json!({ limit: "100ms", "stages": [{ "rate": 1, "duration": 1 }] });
        let profile =
            json!({ "load": load_section, "data": { "input_distribution": 4, "output_distribution": 4 } });
        sandbox.write("w.yaml", profile.to_string());
        server.load(&sandbox, &format!("--workload w.yaml --out {class}")).exits(1);
        assert_eq!(outcomes(&sandbox, class), [class]);
    }
}

#[test]
fn time_behind_a_cap_shows_in_the_latency_from_the_schedule() {
    let sandbox = Sandbox::new();
    let (rate, service_ms, requests) = sized((100.0, 100.0, 5.0), (10.0, 500.0, 20.0));
    let (_sim, url) = sim(&sandbox, &format!("--ttft {service_ms}ms"));
    let flags = format!("--rate {rate} --requests {requests} --max-in-flight 1 --output-tokens 1 --json");
    let stage = &load(&sandbox, &url, &flags).succeeds().json()["stages"][0];
    let last_waited_ms = requests * service_ms - (requests - 1.0) * 1e3 / rate;
    assert!(number(&stage["ttft_from_scheduled_ms"]["max"]) >= last_waited_ms, "{stage}");
    assert!(number(&stage["requests_per_s"]) <= 1e3 / service_ms && stage["load"]["rate"] == rate, "{stage}");
}

#[test]
fn a_connection_that_the_server_closed_while_idle_is_no_failure() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|_, reply| {
        reply.succeed();
        reply.hang_up();
    });
    server.load(&sandbox, "--rate 20 --requests 4").succeeds().prints("4 of 4");
    assert_eq!(server.seen.lock().unwrap().len(), 4);
}

#[test]
fn a_server_that_closes_after_each_reply_without_a_word_is_asked_again() {
    let server = Scripted::start(|_, reply| {
        reply.succeed();
        reply.pause(50).hang_up();
    });
    server.load(&Sandbox::new(), "--requests 3").succeeds().prints("3 of 3");
    assert_eq!(server.seen.lock().unwrap().len(), 3);
}

#[test]
fn a_client_that_fell_far_behind_fails_the_run() {
    static STREAMING: Barrier = Barrier::new(2);
    let server = Scripted::start(|_, reply| {
        reply.status(200).send(TOKEN);
        STREAMING.wait();
        STREAMING.wait();
        reply.pause(200).send(TOKEN).send(DONE).end();
        STREAMING.wait();
    });
    let sandbox = Sandbox::new();
    let running =
        sandbox.start(["load", &server.url, "--model", "m", "--requests", "1", "--output-tokens", "2"]);
    STREAMING.wait();
    running.signal(Signal::SIGSTOP);
    STREAMING.wait();
    STREAMING.wait();
    running.signal(Signal::SIGCONT);
    running.finish().exits(1).says("so the figures are the client's").says("harness.resources");
}

#[test]
fn a_request_that_the_server_took_and_dropped_is_a_failure_and_is_not_sent_again() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| match number {
        0 => reply.hang_up(),
        3 => reply.reset(),
        _ => reply.succeed(),
    });
    server.load(&sandbox, "--requests 5 --out out").exits(1);
    assert_eq!(outcomes(&sandbox, "out"), ["cut", "ok", "ok", "cut", "ok"]);
}

#[test]
fn prompts_are_new_in_each_run_unless_its_seed_is_given() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|_, reply| reply.succeed());
    let seed = &server.load(&sandbox, "--requests 5 --json").succeeds().json()["seed"];
    server.load(&sandbox, "--requests 5").succeeds();
    server.load(&sandbox, &format!("--requests 5 --seed {seed}")).succeeds();
    let seen = server.seen.lock().unwrap();
    let starts: Vec<&str> = seen.iter().map(|seen| &seen.body["prompt"].as_str().unwrap()[..40]).collect();
    assert_eq!(starts[..10].iter().collect::<HashSet<_>>().len(), 10);
    assert_eq!(starts[..5], starts[10..]);
}

#[test]
fn the_key_is_sent_and_never_shown() {
    let sandbox = Sandbox::new().env("LLMD_API_KEY", "sk-canary-key");
    let server = Scripted::start(|_, reply| reply.status(400).send("bad key sk-canary-key").end());
    let outcome = server.load(&sandbox, "--requests 1 --out out").exits(1).prints("bad key ********");
    assert!(server.seen.lock().unwrap()[0].head.contains("authorization: bearer sk-canary-key"));
    let files =
        ["setup.json", "summary.json", "requests.jsonl"].map(|file| sandbox.read(format!("out/{file}")));
    assert!(!(files.concat() + &outcome.stderr).contains("canary"));
}

#[test]
fn without_usage_the_tokenizer_counts_and_without_either_events_do() {
    let sandbox = Sandbox::new();
    let words = ('a'..='z').map(|letter| format!("▁w{letter}")).chain(["?".to_owned()]);
    let vocabulary: serde_json::Map<String, Value> =
        words.zip(0..).map(|(word, id)| (word, json!(id))).collect();
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "post_processor": null, "decoder": null,
        "normalizer": { "type": "Replace", "pattern": { "Regex": " {2,}" }, "content": " " },
        "pre_tokenizer": { "type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true },
        "model": { "type": "WordLevel", "unk_token": "?", "vocab": vocabulary },
    });
    sandbox.write("model/tokenizer.json", tokenizer.to_string());
    let server = Scripted::start(|_, reply| {
        reply.status(200).send(&TOKEN.replace("the", "wa wb \\u0077c").repeat(2)).send(DONE).end();
    });
    for (flags, source, tokens) in [("--tokenizer model", "tokenizer", 6.0), ("", "events", 2.0)] {
        let summary =
            server.load(&sandbox, &format!("--requests 1 --input-tokens 9 --json {flags}")).succeeds().json();
        let stage = &summary["stages"][0];
        assert_eq!(
            (&stage["output_tokens_from"], &stage["output_tokens"]["mean"]),
            (&json!([source]), &json!(tokens))
        );
    }
    let seen = server.seen.lock().unwrap();
    assert_eq!(seen[0].body["prompt"].as_str().unwrap().matches(" w").count(), 9);
}

#[test]
fn a_signal_leaves_partial_results_that_never_pass() {
    let sandbox = Sandbox::new();
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let server =
            Scripted::start(|number, reply| if number < 2 { reply.succeed() } else { reply.fall_silent() });
        let mut running =
            sandbox.start(["load", &server.url, "--model", "m", "--no-ignore-eos", "--out", signal.as_str()]);
        running.until("2 ok");
        assert_eq!(outcomes(&sandbox, signal.as_str()), ["ok", "ok"]);
        running.signal(signal);
        running.finish().exits(code).prints("FAILED").says("interrupted; the results are partial");
        assert_eq!(outcomes(&sandbox, signal.as_str()), ["ok", "ok", "cancelled"]);
        assert_eq!(sandbox.read_json(format!("{signal}/summary.json"))["passed"], false);
    }
}
