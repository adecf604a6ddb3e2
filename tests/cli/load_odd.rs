//! Servers that depart from the usual. Times are held to lower bounds, or to each other.

use serde_json::{Value, json};

use crate::load_servers::{Scripted, load, number, records};
use crate::support::odd::{KEY, Quirk, odd};
use crate::support::{SHORT_WORKLOAD, Sandbox, files_under};

fn stage(quirk: Quirk, flags: &str) -> Value {
    load(&Sandbox::new(), &odd(quirk), &format!("{flags} --json")).succeeds().json()["stages"][0].take()
}

#[test]
fn tokens_and_time_cover_the_same_span() {
    for (quirk, api, first_answer_ms, gaps) in [
        (Quirk::SilentTail, "completions", 100.0, 39.0),
        (Quirk::SilentTail, "chat", 100.0, 39.0),
        (Quirk::ReasoningApart, "chat", 400.0, 39.0),
        (Quirk::ThinkingList, "chat", 400.0, 39.0),
        (Quirk::ReasoningHidden, "chat", 400.0, 9.0),
    ] {
        let stage = stage(quirk, &format!("--api {api} --requests 1 --output-tokens 40"));
        let mean = |figure: &str| number(&stage[figure]["mean"]);
        assert_eq!((mean("output_tokens"), number(&stage["itl_ms"]["count"])), (40.0, gaps), "{quirk:?}");
        assert!(mean("e2e_ms") >= 490.0 && mean("first_answer_ms") >= first_answer_ms, "{quirk:?}: {stage}");
        assert!(
            (mean("tpot_ms") * gaps - (mean("e2e_ms") - mean("ttft_ms"))).abs() < 0.1,
            "{quirk:?}: {stage}"
        );
    }
}

#[test]
fn streams_recorded_from_real_servers_have_an_event_for_each_token() {
    for (stream, tokens) in [
        (include_str!("streams/dynamo-chat.sse"), 2),
        (include_str!("streams/vllm-chat.sse"), 3),
        (include_str!("streams/vllm-completion-only-eos.sse"), 3),
    ] {
        let (sandbox, server) =
            (Sandbox::new(), Scripted::start(|_, reply| reply.status(200).send(stream).end()));
        load(&sandbox, &server.url, &format!("--requests 1 --output-tokens {tokens} --out out"));
        let record = &records(&sandbox, "out")[0];
        assert_eq!((&record["outcome"], &record["output_tokens"]), (&json!("ok"), &json!(tokens)));
        assert_eq!(record["gaps_us"].as_array().unwrap().len(), tokens - 1, "{record}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_with_nagles_algorithm_is_not_kept_waiting_for_an_acknowledgement() {
    let sandbox = Sandbox::new();
    load(&sandbox, &odd(Quirk::Nagle), "--requests 30 --output-tokens 2 --out out").succeeds();
    // A delayed acknowledgement takes 40 ms, and holds up every request but a connection's first.
    let times: Vec<f64> = records(&sandbox, "out").iter().map(|record| number(&record["ttft_us"])).collect();
    assert!(times[10..].iter().any(|time| *time < 35e3), "{times:?}");
}

#[test]
fn a_stream_far_past_its_limit_is_cut_and_fails() {
    load(&Sandbox::new(), &odd(Quirk::Endless), "--requests 2 --output-tokens 40")
        .exits(1)
        .prints("\"overrun\": the reply went on far past the 40 tokens");
}

#[test]
fn the_path_in_the_url_chooses_the_api() {
    let (sandbox, root) = (Sandbox::new(), odd(Quirk::ChatOnly));
    let (chat, short) = (format!("{root}/v1/chat/completions"), "--requests 1 --output-tokens 2");
    assert_eq!(load(&sandbox, &chat, &format!("{short} --json")).succeeds().json()["api"], "chat");
    sandbox.write("w.yaml", SHORT_WORKLOAD);
    sandbox.run(["run", "-U", &chat, "-w", "w.yaml"]).succeeds();
    assert_eq!(sandbox.read_json("llmd-results/latest/summary.json")["api"], "chat");
    load(&sandbox, &chat, "--api completions").exits(2).says("--api");
    load(&sandbox, &root, short).exits(1).prints("/v1/chat/completions");
    sandbox.run(["smoketest", "-U", &format!("{root}/v1/completions")]).exits(1).says("404");
}

#[test]
fn a_model_answers_to_its_name_without_the_tag_latest() {
    let (sandbox, url) = (Sandbox::new(), odd(Quirk::LatestTag));
    load(&sandbox, &url, "--requests 1 --output-tokens 2").succeeds();
    sandbox.run(["smoketest", "-U", &url, "-m", "m"]).succeeds();
    sandbox.run(["load", &url, "-m", "m:7b"]).exits(1).says("does not serve");
}

#[test]
fn the_key_in_the_environment_opens_the_server_and_is_stored_nowhere() {
    let (mut sandbox, url) = (Sandbox::new(), odd(Quirk::NeedsKey));
    sandbox.write("w.yaml", format!("{SHORT_WORKLOAD}server: {{ api_key: sk-stale-key }}"));
    sandbox.run(["smoketest", "-U", &url]).exits(1).says("401").says("LLMD_API_KEY");
    sandbox.set_env("LLMD_API_KEY", &format!("{KEY}\n"));
    sandbox.run(["smoketest", "-U", &url]).succeeds();
    sandbox.run(["run", "-U", &url, "-w", "w.yaml"]).succeeds();
    let stored = files_under(&sandbox.path("llmd-results"));
    assert!(stored.iter().any(|file| file.ends_with("summary.json")));
    for file in stored {
        assert!(!sandbox.read(&file).contains(KEY), "{}", file.display());
    }
}
