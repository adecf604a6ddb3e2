//! Situations in which load generators are known to report wrong figures.

use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::load_servers::{DONE, Scripted, TOKEN, load, number, outcomes, records, sim};
use crate::support::{Outcome, Sandbox, binary, sized};

fn delta(json: &str) -> String {
    format!("data: {{\"choices\":[{{\"delta\":{json}}}]}}\n\n")
}

fn write_workload(sandbox: &Sandbox, load: Value, output_tokens: u32) {
    let data = json!({ "input_distribution": 4, "output_distribution": output_tokens });
    sandbox.write("w.yaml", json!({ "load": load, "data": data }).to_string());
}

#[test]
fn the_first_token_may_be_reasoning_or_a_tool_call_and_the_answer_is_timed_apart() {
    let thinking_ms = sized(100, 2000);
    let server = Scripted::start(move |number, reply| {
        let (first, last) = [
            (r#"{"reasoning":"hm"}"#, r#"{"content":"yes"}"#),
            (r#"{"reasoning_content":"hm"}"#, r#"{"content":"yes"}"#),
            (r#"{"reasoning":"hm"}"#, r#"{"reasoning":"hm"}"#),
            (r#"{"tool_calls":[{"index":0}]}"#, "{}"),
        ][number.saturating_sub(1)]; // the first request only measures the chat template
        reply.status(200).send(&delta(first)).pause(thinking_ms).send(&delta(last)).send(DONE).end();
    });
    let sandbox = Sandbox::new();
    server.load(&sandbox, "--api chat --requests 4 --out out").succeeds();
    let records = records(&sandbox, "out");
    for record in &records[..2] {
        assert!(number(&record["first_answer_us"]) >= thinking_ms as f64 * 1e3, "{record}");
        let thought = number(&record["first_answer_us"]) - number(&record["ttft_us"]);
        assert!((thought - number(&record["gaps_us"][0])).abs() <= 1.0, "{record}");
    }
    assert!(records[2]["ttft_us"].is_u64() && records[2]["first_answer_us"].is_null());
    assert_eq!(number(&records[3]["ttft_us"]), number(&records[3]["first_answer_us"]));
}

#[test]
fn an_event_of_four_tokens_is_one_gap_and_four_tokens() {
    let server = Scripted::start(|number, reply| {
        reply.status(200);
        for _ in 0..25 {
            reply.pause(sized(4, 40)).send(&TOKEN.replace(" the", " a b c d"));
        }
        if number == 0 {
            reply.send("data: {\"choices\":[],\"usage\":{\"completion_tokens\":100}}\n\n");
        }
        reply.send(DONE).end();
    });
    let sandbox = Sandbox::new();
    for (source, tokens) in [("usage", 100.0), ("events", 25.0)] {
        let stage = &server.load(&sandbox, "--requests 1 --json").succeeds().json()["stages"][0];
        assert_eq!((&stage["output_tokens_from"], &stage["itl_ms"]["count"]), (&json!([source]), &json!(24)));
        assert_eq!(stage["output_tokens"]["mean"], tokens);
        let [gap, per_token] = ["itl_ms", "tpot_ms"].map(|figure| number(&stage[figure]["mean"]));
        assert!((gap * 24.0 - per_token * (tokens - 1.0)).abs() < 0.5, "{stage}");
    }
}

#[test]
fn no_hidden_cap_holds_streams_back_and_too_few_descriptors_are_raised_or_refused() {
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    let streams = sized(300, 1000);
    let (_, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, hard, hard).unwrap();
    // No reply ends until all are open.
    let server = Scripted::start(move |_, reply| {
        reply.status(200).send(TOKEN);
        OPEN.fetch_add(1, SeqCst);
        while OPEN.load(SeqCst) < streams {
            reply.pause(50);
        }
        reply.send(DONE).end();
    });
    let under = |limit: &str| -> Outcome {
        let flags = format!(
            "load {} --model m --concurrency {streams} --requests {streams} --output-tokens 1",
            server.url
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {limit} 256 && exec \"$0\" {flags}")]).arg(binary());
        shell.env_clear().output().unwrap().into()
    };
    under("-n").exits(2).says("limit of 256 open files");
    under("-Sn").succeeds().prints(&format!("{streams} of {streams}"));
}

#[test]
fn a_client_with_a_fifth_of_a_core_is_flagged() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 50ms --itl 10ms");
    let streams = sized(20, 1000);
    let flags =
        format!("load {url} --model m --concurrency {streams} --requests {streams} --output-tokens 50");
    let running = sandbox.start(flags.split(' ').chain(["--out", "out"]));
    // As a CPU quota does it: 20 ms in every 100.
    for _ in 0..600 {
        for (signal, milliseconds) in [(Signal::SIGSTOP, 80), (Signal::SIGCONT, 20)] {
            running.signal(signal);
            thread::sleep(Duration::from_millis(milliseconds));
        }
        if sandbox.path("out/summary.json").exists() {
            break;
        }
    }
    running.finish().succeeds().prints("Stage 1: the client ran");
}

#[test]
fn requests_that_outlast_their_stage_are_finished_and_do_not_lower_the_steady_rate() {
    let sandbox = Sandbox::new();
    let (stage_s, reply_ms) = sized((3, 1000), (30, 20_000));
    let (_sim, url) = sim(&sandbox, &format!("--ttft {0}ms --itl {0}ms", reply_ms / 20));
    let flags = format!("--rate 10 --duration {stage_s}s --output-tokens 20 --json");
    let stage = &load(&sandbox, &url, &flags).succeeds().json()["stages"][0];
    assert_eq!(
        (&stage["requests"]["ok"], &stage["requests"]["cancelled"]),
        (&json!(stage_s * 10), &json!(0))
    );
    let [whole, steady] =
        ["output_tokens_per_s", "steady_output_tokens_per_s"].map(|key| number(&stage[key]));
    assert!(whole < 160.0 && steady > whole, "{stage}");
}

#[test]
fn a_connection_that_the_server_dropped_between_requests_is_not_used() {
    let keep_alive_ms = sized(50, 5000);
    let server = Scripted::start(move |_, reply| {
        reply.succeed();
        reply.pause(keep_alive_ms).hang_up();
    });
    let sandbox = Sandbox::new();
    server.load(&sandbox, &format!("--rate {} --requests 3 --out out", sized(2.0, 1.0 / 6.0))).succeeds();
    assert_eq!(outcomes(&sandbox, "out"), ["ok"; 3]);
    assert_eq!(server.seen.lock().unwrap().len(), 3);
}

#[test]
fn a_long_healthy_stream_outlives_the_limits_on_silence() {
    let (tokens, gap_ms) = sized((50, 50), (400, 1000));
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, &format!("--itl {gap_ms}ms"));
    // At full size the limits are the defaults.
    let mut section = sized(json!({ "first_token_timeout": 2, "stall_timeout": 2 }), json!({}));
    section["stages"] = json!([{ "rate": 1, "duration": 1 }]);
    write_workload(&sandbox, section, tokens);
    let stage = &load(&sandbox, &url, "--workload w.yaml --json").succeeds().json()["stages"][0];
    assert!(number(&stage["e2e_ms"]["min"]) >= f64::from((tokens - 1) * gap_ms), "{stage}");
}

#[test]
fn one_stalled_stream_neither_hangs_the_run_nor_costs_the_report() {
    let server = Scripted::start(|number, reply| {
        if number == 199 { reply.status(200).send(TOKEN).fall_silent() } else { reply.succeed() }
    });
    let sandbox = Sandbox::new();
    let mut section = sized(json!({ "stall_timeout": 1 }), json!({}));
    section["type"] = json!("concurrent");
    section["stages"] = json!([{ "concurrency_level": 4, "num_requests": 200 }]);
    write_workload(&sandbox, section, 2);
    server.load(&sandbox, "--workload w.yaml --out out").succeeds();
    let stage = &sandbox.read_json("out/summary.json")["stages"][0];
    assert_eq!((&stage["requests"]["ok"], &stage["failures"]["stall"]["count"]), (&json!(199), &json!(1)));
}

#[test]
fn a_failure_keeps_its_class_and_says_what_the_server_said() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| match number {
        0 => reply.status(500).send("and the body never ends").fall_silent(),
        1 => reply.write("HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n").hang_up(),
        _ => reply.status(200).send(TOKEN).send("event: error\ndata: the worker died\n\n").end(),
    });
    server
        .load(&sandbox, "--requests 3")
        .exits(1)
        .prints("\"http\": 500")
        .prints("\"malformed\": the reply is compressed")
        .prints("\"stream_error\": the worker died");
    assert!(server.seen.lock().unwrap()[0].head.contains("accept-encoding: identity"));
}

#[test]
fn a_server_that_refuses_at_once_is_not_flooded() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(|_, reply| reply.status(503).end()));
    server.load(&sandbox, "--duration 300ms").exits(1);
    assert!(server.seen.lock().unwrap().len() <= 7);
}

#[test]
fn replies_that_a_proxy_held_back_are_warned_of() {
    let server =
        Scripted::start(|_, reply| reply.pause(30).status(200).send(&TOKEN.repeat(20)).send(DONE).end());
    server.load(&Sandbox::new(), "--requests 1").succeeds().prints("most replies came all at once");
}

#[test]
fn some_replies_that_were_held_back_do_not_lower_the_time_per_token() {
    let server = Scripted::start(|number, reply| {
        reply.status(200).pause(30);
        for _ in 0..if number == 0 { 0 } else { 12 } {
            reply.send(TOKEN).pause(20);
        }
        reply.send(&(TOKEN.repeat(if number == 0 { 12 } else { 0 }) + DONE)).end();
    });
    let stage = server.load(&Sandbox::new(), "--requests 3 --json").succeeds().json()["stages"][0].take();
    assert_eq!([&stage["tpot_ms"]["count"], &stage["itl_ms"]["count"]], [2, 22]);
}

#[test]
fn counters_that_are_published_late_are_no_traffic_from_elsewhere() {
    static SERVED: AtomicUsize = AtomicUsize::new(0);
    let url = crate::support::server::serve(|request, reply| match request.path.as_str() {
        "/v1/models" => reply.whole(200, json!({ "data": [{ "id": "m" }] })),
        "/metrics" => {
            reply.whole(200, format!("vllm:request_success_total {}\n", SERVED.load(SeqCst) / 60 * 60))
        }
        _ => {
            SERVED.fetch_add(1, SeqCst);
            reply.succeed();
        }
    });
    let sandbox = Sandbox::new();
    let stages = [30, 30].map(|requests| json!({ "concurrency_level": 2, "num_requests": requests }));
    write_workload(&sandbox, json!({ "type": "concurrent", "interval": 0, "stages": stages }), 2);
    load(&sandbox, &url, "--workload w.yaml").succeeds().prints("Unaudited");
}
