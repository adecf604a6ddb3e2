//! Kinds of data, traces, warm-up and exact lengths.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::load_servers::{DONE, Reply, Scripted, bodies, load, prompts, records, sim};
use crate::support::Sandbox;
use crate::support::hub::{self, MockHub};

fn words(text: &str) -> usize {
    text.split_whitespace().count()
}

fn start(text: &str) -> String {
    text.split_whitespace().take(4).collect::<Vec<_>>().join(" ")
}

fn column(sandbox: &Sandbox, dir: &str, key: &str) -> Vec<u64> {
    let mut records = records(sandbox, dir);
    records.sort_by_key(|record| record["index"].as_u64());
    records.iter().map(|record| record[key].as_u64().unwrap()).collect()
}

fn say(number: usize, reply: &mut Reply) {
    let event = json!({ "choices": [{ "text": format!(" \"reply{number}\"\n") }] });
    reply.status(200).send(&format!("data: {event}\n\n")).send(DONE).end();
}

fn profile(sandbox: &Sandbox, streams: u64, requests: u64, rest: &str) {
    let stage = format!("{{ concurrency_level: {streams}, num_requests: {requests} }}");
    sandbox.write("w.yaml", format!("load: {{ type: concurrent, base_seed: 7, stages: [{stage}] }}\n{rest}"));
}

fn conversations(settings: &str) -> String {
    let lengths = "shared_system_prompt_len: 20, input_tokens_per_turn: 5, output_tokens_per_turn: 1";
    format!("data: {{ type: conversation_replay, conversation_replay: {{ {lengths}, {settings} }} }}")
}

/// Runs `w.yaml` as two shards, without the file that it was packed from.
pub fn run_packed(sandbox: &Sandbox, url: &str, source: Option<&str>) {
    sandbox
        .eval(&format!(r#"pack_load("p", "{url}", #{{ model: "m", workload: "w.yaml", pods: 2 }})"#))
        .succeeds();
    if let Some(source) = source {
        std::fs::remove_file(sandbox.path(source)).unwrap();
    }
    for shard in ["0", "1"] {
        sandbox.run(["load", "--packed", "p", "--out", shard, "--shard", shard]).succeeds();
    }
}

#[test]
fn a_seed_in_a_profile_fixes_the_lengths_and_not_the_words() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let lengths = "input_distribution: { type: uniform, min: 10, max: 900 }, output_distribution: 1";
    profile(&sandbox, 1, 4, &format!("data: {{ type: synthetic, {lengths} }}"));
    server.load(&sandbox, "-w w.yaml").succeeds();
    server.load(&sandbox, "-w w.yaml").succeeds();
    let lengths: Vec<usize> = prompts(&server).iter().map(|text| words(text)).collect();
    assert_eq!(lengths[..4], lengths[4..]);
    assert_eq!(prompts(&server).iter().map(|text| start(text)).collect::<HashSet<_>>().len(), 8);
}

#[test]
fn a_warm_up_is_unrecorded_and_shares_no_prefix_with_the_stages() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    profile(&sandbox, 1, 2, "data: { type: shared_prefix, shared_prefix: { num_groups: 1 } }");
    sandbox.write("w.yaml", sandbox.read("w.yaml").replace("base_seed: 7", "warmup: 3"));
    server.load(&sandbox, "-w w.yaml --out out").succeeds();
    let starts: Vec<String> = prompts(&server).iter().map(|text| start(text)).collect();
    assert_eq!((starts.len(), records(&sandbox, "out").len()), (5, 2));
    assert!(starts[3] == starts[4] && !starts[..3].contains(&starts[3]));
}

#[test]
fn extra_fields_and_headers_are_sent_but_cannot_change_what_is_measured() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let flags = r#"--requests 1 --warmup 1 --header X-Team:a:b --extra-body {"top_k":3,"ignore_eos":false}"#;
    server.load(&sandbox, flags).succeeds();
    let body = &bodies(&server)[1];
    assert_eq!((&body["top_k"], &body["ignore_eos"]), (&json!(3), &json!(false)));
    assert!(server.seen.lock().unwrap()[1].head.contains("x-team: a:b"));
    server.load(&sandbox, r#"--extra-body {"stream":false}"#).exits(2).says("cannot set `stream`");
    server.load(&sandbox, "--extra-body [1]").exits(2).says("must be a JSON object");
    server.load(&sandbox, "--header blue").exits(2).says("has no colon");
}

#[test]
fn flags_add_to_a_workload_and_a_key_in_a_header_is_never_shown() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let api = "api: { headers: { X-Team: red, X-Kept: a }, extra_body: { top_k: 1, top_p: 1 } }";
    profile(&sandbox, 1, 1, &format!("{api}\ndata: {{ input_distribution: 4, output_distribution: 1 }}"));
    server.load(&sandbox, r#"-w w.yaml --warmup 2 --header x-team:blue --extra-body {"top_k":3}"#).succeeds();
    let fields: Vec<Value> =
        bodies(&server).iter().map(|body| json!([body["top_k"], body["top_p"]])).collect();
    assert_eq!(fields, vec![json!([3, 1]); 3]);
    let head = server.seen.lock().unwrap()[2].head.clone();
    assert!(head.contains("x-team: blue") && head.contains("x-kept: a") && !head.contains(": red"), "{head}");

    let server = Scripted::start(|_, reply| reply.status(401).send("wrong key sk-canary").end());
    server.load(&sandbox, "-w w.yaml --header X-Api-Key:sk-canary --out out").exits(1);
    assert_eq!(records(&sandbox, "out")[0]["error"], "401 Unauthorized: wrong key ********");
}

#[test]
fn the_chat_template_is_learnt_and_counted_in_the_length() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| {
        let usage = json!({ "prompt_tokens": if number == 0 { 30 } else { 100 } });
        let event = json!({ "choices": [{ "delta": { "content": "a" } }], "usage": usage });
        reply.status(200).send(&format!("data: {event}\n\n")).send(DONE).end();
    });
    server.load(&sandbox, "--api chat --requests 1 --input-tokens 100").succeeds();
    let sent: Vec<usize> =
        bodies(&server).iter().map(|body| words(body["messages"][0]["content"].as_str().unwrap())).collect();
    assert_eq!(sent[1] + (30 - sent[0]), 100);
}

#[test]
fn turns_carry_the_real_replies_and_go_on_past_a_failure() {
    let sandbox = Sandbox::new();
    let server = Scripted::start(|number, reply| match number {
        1 => reply.status(200).send("data: {\"choices\":[{\"text\":\" broken\"}]}\n\n").hang_up(),
        _ => say(number, reply),
    });
    let settings = "num_conversations: 1, turns_per_conversation: 4, tool_call_latency_sec: 0.05";
    profile(&sandbox, 3, 5, &conversations(settings));
    server.load(&sandbox, "-w w.yaml --error-budget 20% --out out").succeeds();
    let sent = prompts(&server);
    assert_eq!(sent.iter().map(|text| words(text)).collect::<Vec<_>>(), [25, 31, 31, 37, 25]);
    assert!(sent[2].starts_with(&format!("{} \"reply0\"\n", sent[0])) && !sent[2].contains("broken"));
    assert!(sent[3].starts_with(&format!("{} \"reply2\"\n", sent[2])));
    let times = column(&sandbox, "out", "sent_us");
    assert!(times[1] - times[0] >= 50_000, "{times:?}");
}

#[test]
fn chat_turns_have_exact_lengths_and_stay_inside_the_context() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    for (context, lengths) in [(245, [25, 32, 39, 39, 39]), (20, [19; 5])] {
        let data = conversations(&format!("num_conversations: 1, max_model_len: {context}"));
        profile(&sandbox, 1, 5, &format!("api: {{ type: chat }}\n{data}"));
        load(&sandbox, &url, &format!("-w w.yaml --out {context}")).succeeds();
        for key in ["asked_input_tokens", "input_tokens"] {
            assert_eq!(column(&sandbox, &context.to_string(), key), lengths, "{key}");
        }
    }
}

#[test]
fn each_conversation_stays_in_one_shard() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let shape = "num_groups: 2, num_prompts_per_group: 2, enable_multi_turn_chat: true";
    profile(&sandbox, 4, 8, &format!("data: {{ type: shared_prefix, shared_prefix: {{ {shape} }} }}"));
    run_packed(&sandbox, &server.url, None);
    let (first, second): (Vec<_>, Vec<_>) = prompts(&server).into_iter().partition(|text| words(text) == 150);
    assert_eq!((first.iter().collect::<HashSet<_>>().len(), second.len()), (4, 4));
    assert!(first.iter().all(|opening| second.iter().any(|text| text.starts_with(opening))));
}

#[test]
fn a_trace_gives_times_and_lengths_in_any_of_its_spellings() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let traces = [
        "{\"timestamp\":1060,\"input_length\":9,\"output_length\":4,\"hash_ids\":[1]}\n\
         {\"timestamp\":1000,\"input_length\":7,\"output_length\":2}",
        "\u{feff}{\"time_s\":0,\"input_tokens\":7,\"output_tokens\":2}\r\n\r\n\
         {\"time_s\":0.06,\"prompt_tokens\":9,\"completion_tokens\":4}\r\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.6805900,7,2\n2023-11-16 18:15:46.7405900,9,4\n",
        "time_ms,prompt,input_len,output_len\r\n0,\"Well, \"\"a\"\"\nb\",7,2\r\n,,,\r\n60,c,9,4\r\n",
        "time_ms\tinput_len\toutput_len\n0\t7\t2\n60\t9\t4\n",
    ];
    for (number, trace) in traces.iter().enumerate() {
        let out = format!("out{number}");
        sandbox.write("t", trace);
        server.load(&sandbox, &format!("--trace t --out {out}")).succeeds();
        let times = column(&sandbox, &out, "scheduled_us");
        assert_eq!(
            (times[1] - times[0], column(&sandbox, &out, "asked_output_tokens")),
            (60_000, vec![2, 4])
        );
    }
    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: t } }\ndata: { trace: { file: t } }");
    run_packed(&sandbox, &server.url, Some("t"));
    assert_eq!(prompts(&server).iter().map(|text| words(text)).collect::<Vec<_>>(), [7, 9].repeat(6));
}

#[test]
fn a_wrong_trace_is_refused_with_its_line() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let good = r#"{"time_s":0,"input_tokens":7,"output_tokens":2}"#;
    for (right, wrong, message) in [
        ("time_s", "timestamp", "has no unit"),
        (":7", ":-7", "`input_tokens` must be a whole number"),
        ("output_tokens", "out", "`output_tokens` is missing"),
        ("}", "", "not a JSON object"),
    ] {
        sandbox.write("t", format!("{good}\n{}", good.replace(right, wrong)));
        server.load(&sandbox, "--trace t").exits(2).says("t, line 2").says(message);
    }
    sandbox.write("t", "time_s;input_len;output_len\n0;7;2\nsoon;7;2");
    server.load(&sandbox, "--trace t").exits(2).says("t, line 3").says("not a time");
    sandbox.write("t", "\n");
    server.load(&sandbox, "--trace t").exits(2).says("has no requests");
    assert!(bodies(&server).is_empty());
}

#[test]
fn a_bare_timestamp_takes_the_unit_that_is_named() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    sandbox.write("t", "timestamp,input_length,output_length\n0,7,2\n60,9,4\n");
    server.load(&sandbox, "--trace t").exits(2).says("--trace-unit");
    server.load(&sandbox, "--trace t --trace-unit ms --out out").succeeds();
    let times = column(&sandbox, "out", "scheduled_us");
    assert_eq!(times[1] - times[0], 60_000);
    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: t, time_unit: days } }");
    server.load(&sandbox, "-w w.yaml").exits(2).says("`load.trace.time_unit` must be");
}

#[test]
fn sharegpt_reads_messages_too_and_refuses_what_it_cannot_read() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let said = |role: &str, content: Value| json!({ "role": role, "content": content });
    let answer = said("assistant", json!("So."));
    let parts = json!([{ "type": "text", "text": "Three?" }]);
    let readable = [
        json!({ "conversations": [{ "from": "human", "value": "One?" }, { "from": "gpt", "value": "So." }] }),
        json!({ "messages": [said("system", json!("Be brief.")), said("user", json!("Two?")), answer] }),
        json!({ "messages": [said("user", parts), said("assistant", Value::Null), said("tool", json!("7")), answer] }),
    ];
    profile(&sandbox, 1, 3, "data: { type: shareGPT, path: d }");
    sandbox.write("d", json!(readable).to_string());
    server.load(&sandbox, "-w w.yaml").succeeds();
    let mut questions: Vec<String> =
        prompts(&server).iter().map(|text| text.rsplit(' ').next().unwrap().into()).collect();
    questions.sort();
    assert_eq!(questions, ["One?", "Three?", "Two?"]);

    for (other, refusal) in [
        (
            json!({ "prompt": "Why?" }),
            "line 2: it has no list under `conversations` or `messages`; its keys are prompt",
        ),
        (json!({ "messages": [{ "speaker": "user", "says": "Why?" }] }), "line 2: message 1 cannot be read"),
        (json!({ "messages": [said("user", json!("Why?"))] }), "2 of the first 3 conversations"),
    ] {
        sandbox.write("d", format!("{}\n{other}\n{other}\n", readable[0]));
        server.load(&sandbox, "-w w.yaml").exits(2).says(refusal);
    }
}

#[test]
fn sharegpt_is_filtered_tagged_and_packed() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let chat = |question: &str| json!({ "conversations": [{ "from": "human", "value": question }, { "from": "gpt", "value": "twelve bytes" }] });
    let all = [chat(&"long ".repeat(99)), json!({ "conversations": [] }), chat("Why \"é\"?")];
    let data = "type: shareGPT, input_distribution: { min: 1, max: 50 }";
    profile(&sandbox, 2, 2, &format!("data: {{ {data}, path: d }}"));
    sandbox.write("d", format!("{}\n{{\"conv", all[0]));
    server.load(&sandbox, "-w w.yaml").exits(2).says("d, conversation 2");
    sandbox.write("d", all[0].to_string());
    server.load(&sandbox, "-w w.yaml").exits(2).says("none of the 1 conversations");
    sandbox.write("d", format!("\u{feff}{:#}", json!(all)));
    server.load(&sandbox, "-w w.yaml").succeeds();
    sandbox.write("d", all.map(|chat| chat.to_string()).join("\r\n"));
    run_packed(&sandbox, &server.url, Some("d"));
    assert!(prompts(&server).iter().all(|text| text.ends_with(" Why \"é\"?")));
    assert!(bodies(&server).iter().all(|body| body["max_tokens"] == 3));
    assert_eq!(prompts(&server).iter().map(|text| start(text)).collect::<HashSet<_>>().len(), 4);
}

#[test]
fn with_no_path_the_start_of_sharegpt_comes_from_the_hub_once() {
    let (hub, server) = (MockHub::start(), Scripted::start(say));
    let sandbox = hub.sandbox();
    profile(&sandbox, 2, 2, "data: { type: shareGPT }");
    server.load(&sandbox, "-w w.yaml").exits(1).says("cannot fetch ShareGPT").says("`data.path`");
    let (id, file) =
        ("datasets/anon8231489123/ShareGPT_Vicuna_unfiltered", "ShareGPT_V3_unfiltered_cleaned_split.json");
    hub.put(id, file, "<html>Sign in</html>");
    server.load(&sandbox, "-w w.yaml").exits(1).says("not a JSON array");

    let question = json!({ "from": "human", "value": "Why?" }).to_string();
    let chat = json!({ "conversations": [question, { "from": "gpt", "value": "So." }] });
    hub.put(id, file, format!("[{chat}, {{\"conversations\": [{{\"fr")).take_requests();
    server.load(&sandbox, "-w w.yaml").succeeds();
    run_packed(&sandbox, &server.url, None);
    assert_eq!(prompts(&server).iter().filter(|text| text.ends_with(" Why?")).count(), 4);
    assert_eq!(
        hub.take_requests().iter().map(|request| request.length).collect::<Vec<_>>(),
        [Some(64 << 20)]
    );
}

#[test]
fn a_profiles_hub_token_is_used_and_is_not_packed() {
    let hub = MockHub::start();
    hub.put("org/model", "config.json", "{}").gate("org/model");
    let sandbox = hub.sandbox();
    let tokenizer = format!("tokenizer: {{ token: {} }}", hub::APPROVED_TOKEN);
    let data = "data: { input_distribution: 4, output_distribution: 1 }";
    profile(&sandbox, 1, 1, &format!("{tokenizer}\n{data}\nserver: {{ model_name: org/model }}"));
    let packing = sandbox.eval(r#"pack_load("p", "http://model", #{ workload: "w.yaml" })"#);
    packing.succeeds().says("org/model has no tokenizer.json");
    assert!(!sandbox.read("p/plan.json").contains(hub::APPROVED_TOKEN));
}

#[test]
fn a_missing_trace_is_found_before_standup_and_a_named_data_set_stands_for_sharegpt() {
    let sandbox = Sandbox::new();
    sandbox.write("w.yaml", "load: { type: trace_replay, trace: { file: gone.csv } }");
    sandbox.run(["plan", "--spec", "cicd/kind", "-w", "w.yaml"]).exits(2).says("cannot read gone.csv");
    profile(&sandbox, 2, 2, "data: { type: shareGPT }");
    sandbox.write("d", r#"{"conversations":[{"from":"human","value":"Why?"},{"value":"So."}]}"#);
    let plan = ["plan", "--spec", "cicd/kind", "-w", "w.yaml", "-x", "d"];
    sandbox.run(plan).succeeds();
    sandbox.run([&plan[..], &["-j", "3"]].concat()).exits(2).says("cannot be divided over 3 pods");
}

#[test]
fn conversations_have_the_same_lengths_in_each_run() {
    let (sandbox, server) = (Sandbox::new(), Scripted::start(say));
    let data = conversations("dynamic_system_prompt_len: { type: uniform }");
    sandbox.write("w.yaml", format!("load: {{ stages: [{{ rate: 100, num_requests: 4 }}] }}\n{data}"));
    let lengths = ["a", "b"].map(|dir| {
        server.load(&sandbox, &format!("-w w.yaml --out {dir}")).succeeds();
        column(&sandbox, dir, "asked_input_tokens")
    });
    assert_eq!(lengths[0], lengths[1]);
}
