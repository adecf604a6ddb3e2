//! The account of the cache, speculation and canaries, on real servers.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::server::{MODEL, Server, total};
use crate::support::server::serve;

/// Six chats of five turns, each a block longer than the last, that all begin with one block.
fn write_trace(server: &Server, block: u64, gap_ms: u64) {
    let row = |number: u64| {
        let (chat, turn) = (number * 5 % 6, number / 6);
        let ids: Vec<_> = [0].into_iter().chain((1..=turn + 1).map(|own| 100 * chat + own)).collect();
        json!({ "timestamp": number * gap_ms, "input_length": ids.len() as u64 * block, "output_length": 4, "hash_ids": ids })
    };
    server.sandbox.write("t.jsonl", Value::from_iter((0..30).map(row)).to_string());
}

fn rates(stage: &Value) -> [f64; 3] {
    println!("{}", stage["prefix_cache"]);
    ["possible", "with_this_pool", "measured"]
        .map(|key| stage["prefix_cache"][key].as_f64().unwrap_or(f64::NAN))
}

fn vllm(flags: &[&str]) -> (Server, String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let url = format!("http://127.0.0.1:{port}");
    (Server::start("vllm", &[&["serve", &port], flags].concat(), &url), url)
}

#[test]
fn the_account_foretells_vllms_hits_and_its_speculation_is_read() {
    let ngram = r#"{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}"#;
    let (server, url) =
        vllm(&["--num-gpu-blocks-override", "25", "--block-size", "128", "--speculative-config", ngram]);
    write_trace(&server, 128, 1500);
    for api in ["completions", "chat"] {
        let (summary, gain) =
            server.measure(&url, &format!("--tokenizer /opt/vllm/model --trace t.jsonl --api {api}"));
        let stage = &summary["stages"][0];
        let [possible, with_this_pool, measured] = rates(stage);
        assert_eq!(total(&stage["input_tokens"]), total(&stage["asked_input_tokens"]));
        assert!(
            (measured - gain.of("vllm:prefix_cache_hits_total") / total(&stage["input_tokens"])).abs() < 1e-3
        );
        // vLLM keeps one block back, and gives a begun block all its room.
        assert!(possible > with_this_pool + 0.04 && (measured - with_this_pool).abs() < 0.15);
    }

    let echo =
        json!({ "prompt": "one two three four five six. ".repeat(8), "max_tokens": 40, "temperature": 0 });
    server.sandbox.write("b.jsonl", echo.to_string());
    let (summary, gain) = server.measure(&url, "--tokenizer none --bodies b.jsonl");
    let [accepted, drafted] =
        ["accepted", "draft"].map(|kind| gain.of(&format!("vllm:spec_decode_num_{kind}_tokens_total")));
    let speculation = &summary["stages"][0]["server"]["speculation"];
    println!("{speculation}");
    assert!(
        accepted > 10.0
            && (speculation["acceptance_rate"].as_f64().unwrap() - accepted / drafted).abs() < 1e-3
    );
}

#[test]
fn dynamos_kv_router_gets_the_hits_that_the_trace_allows_and_turns_do_not() {
    let url = "http://127.0.0.1:8200";
    let [routed, in_turn] = ["kv", "random"].map(|mode| {
        let server = Server::start("dynamo", &["serve", mode], url);
        server.measure(url, "--tokenizer none --duration 8");
        write_trace(&server, 512, 200);
        let (summary, gain) = server.measure(url, "--tokenizer /opt/dynamo/model --trace t.jsonl");
        let [possible, _, measured] = rates(&summary["stages"][0]);
        let counted = gain.of("dynamo_frontend_cached_tokens_sum")
            / gain.of("dynamo_frontend_input_sequence_tokens_sum");
        assert!((measured - counted).abs() < 0.01, "{counted}");
        possible - measured
    });
    assert!(routed.abs() < 0.02 && in_turn > 0.05);
}

#[test]
fn canaries_find_swapped_and_garbled_replies_and_pass_vllms_own() {
    const FAULTS: [&str; 8] = ["", "swap", "", "garble", "", "swap", "", "garble"];
    const REQUESTS: usize = 25;
    let (server, url) = vllm(&[]);
    // The requests of the load so far, the replies so far, and the last of those.
    let state = Mutex::new((0, 0, String::new()));
    let proxy = serve(move |request, reply| {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", &format!("{url}{}", request.path)]);
        if !request.body.is_null() {
            curl.args(["--json", &request.body.to_string()]);
            state.lock().unwrap().0 += usize::from(request.body["ignore_eos"] == true);
        }
        let mut said = String::from_utf8(curl.output().unwrap().stdout).unwrap();
        if !request.body.is_null() {
            let (loaded, replies, last) = &mut *state.lock().unwrap();
            *replies += 1;
            let before = std::mem::replace(last, said.clone());
            match loaded.checked_sub(1).map(|number| FAULTS[number / REQUESTS]).filter(|_| *replies % 4 == 0)
            {
                Some("swap") => said = before,
                Some("garble") => said = said.replace(r#""text":" "#, r#""text":"q"#),
                _ => {}
            }
        }
        reply.whole(200, said);
    });
    let stages = vec![json!({ "rate": 1, "num_requests": REQUESTS }); FAULTS.len()];
    let data = json!({ "input_distribution": 32, "output_distribution": 16 });
    server
        .sandbox
        .write("w.yaml", json!({ "load": { "stages": stages }, "data": data, "canaries": true }).to_string());
    let summary = server
        .llmd(&["load", &proxy, "-m", MODEL, "-w", "w.yaml", "--tokenizer", "/opt/vllm/model", "--json"])
        .exits(1)
        .json();
    let alarms = summary["stages"].as_array().unwrap().iter().zip(FAULTS).map(|(stage, fault)| {
        let canaries = &stage["canaries"];
        println!(
            "{fault:6}: idle {} of 48, under load {} of {}",
            canaries["idle_right"], canaries["right"], canaries["answered"]
        );
        stage["problems"].to_string().contains("wrong under load")
    });
    assert_eq!(alarms.collect::<Vec<_>>(), FAULTS.map(|fault| !fault.is_empty()));
}
