//! Classes, shapes, the user's own requests, and threads.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::load_servers::{DONE, Scripted, TOKEN, bodies, load, number, records, sim};
use crate::load_workloads::run_packed;
use crate::support::server::serve;
use crate::support::{Sandbox, conformance_dir};

const CLASSES: &str = "
load: { type: concurrent, stages: [{ concurrency_level: 2, num_requests: 20 }] }
data: { input_distribution: 9, output_distribution: 1 }
classes:
  - { name: chat, share: 3, headers: { x-team: a }, slos: ['ttft_ms.p50 < 150'] }
  - { name: batch, share: 1, model: adapter, data: { input_distribution: 30, output_distribution: 1 }, slos: ['ttft_ms.p50 < 150'] }
";

/// The seconds at which the requests were due.
fn schedule(sandbox: &Sandbox, dir: &str) -> Vec<f64> {
    let mut times: Vec<_> =
        records(sandbox, dir).iter().map(|record| number(&record["scheduled_us"]) / 1e6).collect();
    times.sort_by(f64::total_cmp);
    times.iter().map(|time| time - times[0]).collect()
}

#[test]
fn each_class_has_its_share_data_model_headers_and_verdict() {
    let sandbox = Sandbox::new();
    let url =
        serve(|request, reply| match (request.body["model"].as_str(), request.head.contains("x-team: a")) {
            (None, _) => reply.whole(200, json!({ "data": [{ "id": "m" }, { "id": "adapter" }] })),
            (Some("m"), true) => reply.succeed(),
            (Some("adapter"), false) => reply.pause(200).succeed(),
            _ => reply.whole(400, "mixed up"),
        });
    sandbox.write("w.yaml", CLASSES);
    run_packed(&sandbox, &url, None);
    sandbox.eval(r#"merge_load(["0", "1"], "all").passed"#).succeeds();
    let summary = sandbox.read_json("all/summary.json");
    let figures = |class: &Value| {
        json!([class["name"], class["requests"]["ok"], class["asked_input_tokens"]["mean"], class["passed"]])
    };
    let classes: Vec<_> = summary["stages"][0]["classes"].as_array().unwrap().iter().map(figures).collect();
    assert_eq!(classes, [json!(["chat", 15, 9.0, true]), json!(["batch", 5, 30.0, false])]);
    assert!(
        summary["problems"][0]
            .as_str()
            .unwrap()
            .starts_with("Stage 1: the class batch missed ttft_ms.p50 < 150")
    );

    for (old, new, code, said) in [
        ("model: adapter", "model: lost", 1, "does not serve the model `lost`"),
        ("name: batch", "name: chat", 2, "two classes are called `chat`"),
        ("share: 1", "share: 0", 2, "less than 0.01%"),
        ("share: 3", "share: 300", 1, "the class batch had no request that succeeded, of 0"),
        ("x-team: a", "x-team: b", 1, "the class chat had no request that succeeded"),
    ] {
        sandbox.write("w.yaml", CLASSES.replace(old, new));
        load(&sandbox, &url, "-w w.yaml --error-budget 1").exits(code).says(said);
    }
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn the_published_priority_mix_profile_runs_under_its_harness_name() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(|_, reply| reply.succeed()));
    let published = conformance_dir().join("llm-d-benchmark/profiles/priority-mix/priority_mix.yaml.in");
    sandbox.write("workload/profiles/priority-mix/priority_mix.yaml.in", std::fs::read(published).unwrap());
    let shorter = "load.duration_seconds=1,load.rate_per_second=10";
    sandbox
        .run([
            "run",
            "-U",
            &server.url,
            "-m",
            "m",
            "-l",
            "priority-mix",
            "-w",
            "priority_mix.yaml",
            "-o",
            shorter,
        ])
        .succeeds()
        .prints("critical");
    let seen = server.seen.lock().unwrap();
    let of = |class: &str| {
        seen.iter()
            .filter(|own| {
                own.head.contains(&format!("objective: app-{class}"))
                    && own.head.contains(&format!("fairness-id: tenant-{class}"))
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(["critical", "normal", "batch"].map(|class| of(class).len()), [2, 6, 2]);
    assert_eq!(
        of("critical")[1].body["messages"][0]["content"].as_str().unwrap().matches("Request 1. ").count(),
        150
    );
}

#[test]
fn a_rate_follows_a_ramp_bursts_or_a_series() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(|_, reply| reply.succeed()));
    for (name, stage, by_quarter) in [
        ("ramp", "rate: 0, end_rate: 64", [2, 6, 10, 14]),
        ("burst", "rate: 8, burst: { rate: 80, every: 0.5, duration: 0.25 }", [2, 20, 2, 20]),
        ("series", "rates: [40, 0, 8, 20]", [10, 0, 2, 5]),
    ] {
        sandbox.write("w.yaml", format!("load: {{ stages: [{{ duration: 1, {stage} }}] }}\ndata: {{ input_distribution: 9, output_distribution: 1 }}"));
        server.load(&sandbox, &format!("-w w.yaml --out {name}")).succeeds().prints("/s varying");
        let times = schedule(&sandbox, name);
        assert_eq!(
            [0, 1, 2, 3]
                .map(|quarter| times.iter().filter(|time| (**time * 4.0 + 1e-4) as u32 == quarter).count()),
            by_quarter,
            "{name}"
        );
    }
    let quiet_end =
        "load: { interval: 0, stages: [{ duration: 1, rates: [4, 0] }, { rate: 1, num_requests: 1 }] }";
    sandbox
        .write("w.yaml", format!("{quiet_end}\ndata: {{ input_distribution: 9, output_distribution: 1 }}"));
    server.load(&sandbox, "-w w.yaml --out quiet").succeeds();
    assert!(schedule(&sandbox, "quiet")[2] >= 1.0);
    sandbox.write("w.yaml", "load: { stages: [{ duration: 1, rates: [0] }] }");
    server.load(&sandbox, "-w w.yaml").exits(2).says("the stage has no request");
}

#[test]
fn own_requests_are_sent_as_they_are() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(|_, reply| reply.succeed()));
    let image = json!([{ "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } }]);
    let chat = json!({ "messages": [{ "role": "user", "content": image }], "tools": [{ "type": "function" }], "temperature": 0.7 });
    let text = json!({ "model": "m", "prompt": "é \"b\"", "max_tokens": 5, "stream": false });
    sandbox.write("b.jsonl", format!("\u{feff}{chat}\r\n\r\n{}", json!({ "custom_id": "1", "body": text })));
    load(&sandbox, &server.url, "--bodies b.jsonl").succeeds().prints("PASSED: 2 of 2");
    let streamed = |mut body: Value| {
        (body["model"], body["stream"], body["stream_options"]) =
            (json!("m"), json!(true), json!({ "include_usage": true }));
        body
    };
    assert_eq!(bodies(&server), [streamed(chat), streamed(text)]);
    assert_eq!(
        server.seen.lock().unwrap().iter().map(|seen| &seen.path[3..]).collect::<Vec<_>>(),
        ["/chat/completions", "/completions"]
    );
    load(&sandbox, &server.url, "--bodies b.jsonl --requests 3").succeeds().prints("2 own requests repeat");

    let workload = r#"#{ load: #{ stages: [#{ rate: 9, num_requests: 1 }] }, data: #{ type: "requests", bodies: [#{ prompt: "mine" }] } }"#;
    sandbox
        .eval(&format!(r#"load("{}", #{{ model: "m", workload: {workload} }}).passed"#, server.url))
        .succeeds()
        .prints("true");
    assert_eq!(bodies(&server)[5]["prompt"], "mine");
    load(&sandbox, &server.url, "--bodies b.jsonl --warmup 1").succeeds().prints("2 own requests repeat");
    sandbox.write("b.jsonl", r#"{"prompt": "a", "max_tokens": 400, "ignore_eos": true}"#);
    load(&sandbox, &server.url, "--bodies b.jsonl").exits(1).says("far short of the 400.0");
    for (line, code, said) in [
        (r#"{"text": "a"}"#, 2, "line 2: a request needs either"),
        (r#"{"prompt": "a", "n": 2}"#, 2, "asks for several"),
        (r#"{"prompt": "a", "model": "gpt"}"#, 1, "does not serve the model `gpt`"),
    ] {
        sandbox.write("b.jsonl", format!("{{\"prompt\": \"a\"}}\n{line}"));
        load(&sandbox, &server.url, "--bodies b.jsonl").exits(code).says(said);
    }
}

#[test]
fn threads_send_the_same_requests_as_one_and_keep_those_in_flight_when_interrupted() {
    let sandbox = Sandbox::new();
    let sent = [1, 3].map(|threads| {
        let server = Scripted::start(|_, reply| reply.status(200).pause(20).send(TOKEN).send(DONE).end());
        let summary = server
            .load(&sandbox, &format!("--concurrency 6 --requests 30 --seed 5 --threads {threads} --json"))
            .succeeds()
            .json();
        assert_eq!([&summary["requests"]["ok"], &summary["stages"][0]["client"]["threads"]], [30, threads]);
        bodies(&server).iter().map(Value::to_string).collect::<BTreeSet<_>>()
    });
    assert!(sent[0].len() == 30 && sent[0] == sent[1]);

    let (_sim, url) = sim(&sandbox, "--itl 10s");
    let mut running =
        sandbox.start(["load", &url, "-m", "m", "--concurrency", "6", "--threads", "3", "--out", "r"]);
    running.until("6 open");
    running.signal(Signal::SIGINT);
    running.finish().exits(130);
    assert_eq!(sandbox.read_json("r/summary.json")["requests"]["cancelled"], 6);
    load(&sandbox, &url, "--threads 0").exits(2).says("from 1 to");
}
