//! Canaries, against a server that knows their answers and gives some to the wrong request.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::load_servers::{DONE, load, sim};
use crate::support::Sandbox;
use crate::support::server::serve;

/// Once a load has begun, it gets every so manyth canary wrong.
fn erring(every: u64) -> String {
    let (loaded, canaries, tokens) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    serve(move |request, reply| {
        let Some(prompt) = request.body["prompt"].as_str() else {
            return reply.whole(200, format!("vllm:generation_tokens_total {}\n", tokens.load(Relaxed)));
        };
        let answer = prompt.split_once(": ").and_then(|(_, rest)| rest.split('.').next());
        loaded.fetch_add(answer.is_none().into(), Relaxed);
        let is_wrong =
            answer.is_some() && loaded.load(Relaxed) > 0 && canaries.fetch_add(1, Relaxed) % every == 0;
        let text = if is_wrong {
            "apple pie".into()
        } else {
            format!("Well, {}!", answer.unwrap_or("no").to_uppercase())
        };
        tokens.fetch_add(4, Relaxed);
        let event = json!({ "choices": [{ "text": text }], "usage": { "prompt_tokens": 128, "completion_tokens": 4 } });
        reply
            .pause(if answer.is_some() { 0 } else { 40 })
            .status(200)
            .send(&format!("data: {event}\n\n"))
            .send(DONE)
            .end();
    })
}

#[test]
fn a_clear_fall_fails_the_run_and_other_wording_or_one_slip_does_not() {
    let sandbox = Sandbox::new();
    let flags = "--canaries --concurrency 2 --requests 60 --output-tokens 4";
    load(&sandbox, &erring(1000), flags)
        .succeeds()
        .prints("48 of 48 canaries were right when idle, and 47 of 48 under load")
        .prints("Audited: the servers' own counters have every request")
        .prints("PASSED: 60 of 60");
    load(&sandbox, &erring(6), flags)
        .exits(1)
        .says("8 of 48 canaries that were right when idle were wrong under load, as in `apple pie`");
}

#[test]
fn a_server_that_streams_nonsense_fails_before_the_load_unless_the_questions_suit_it() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 0");
    let run = |more: &[&str]| {
        sandbox.run(
            [&["run", "-U", &url, "-m", "m", "-w", "light", "--set", "harness.canaries=true"], more].concat(),
        )
    };
    run(&[]).exits(1).says("the idle servers got most canaries wrong");
    sandbox.write(
        "w.yaml",
        "
        load: { stages: [{ rate: 20, duration: 1 }] }
        data: { input_distribution: 9, output_distribution: 1 }
        canaries: { count: 12, questions: [{ prompt: Say token., answer: token }] }",
    );
    load(&sandbox, &url, "-w w.yaml")
        .succeeds()
        .prints("1 of 1 canaries were right when idle, and 12 of 12")
        .prints("Audited: the servers' own counters have");
}
