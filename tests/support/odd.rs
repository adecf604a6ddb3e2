//! A server of the model `m` that departs from the usual in one way, as some real server does.
//!
//! Unless its quirk says otherwise, the first token takes 100 ms and each further one 10 ms.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::server::{Reply, Seen, serve};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    /// It has no metrics, and no way to reset its cache.
    Plain,
    /// The last three quarters of the tokens have no text.
    SilentTail,
    /// Three quarters are reasoning, which `completion_tokens` leaves out.
    ReasoningApart,
    /// Three quarters are reasoning, which is counted and never sent.
    ReasoningHidden,
    /// Three quarters are reasoning, sent as a list in `delta.content`.
    ThinkingList,
    /// Usage claims ten times the tokens.
    UsageX10,
    /// Every reply stops after one token, whatever `ignore_eos` says.
    OneToken,
    /// No reply ends, and tokens come without a pause.
    Endless,
    /// Nagle's algorithm is on, and the first token takes 10 ms.
    Nagle,
    /// `/metrics` repeats a gauge of 2 running requests for eight tensor-parallel ranks.
    Ranks,
    /// There is no `/v1/completions`.
    ChatOnly,
    /// The model is listed as `m:latest`.
    LatestTag,
    /// Every request needs [`KEY`] as its bearer token.
    NeedsKey,
    /// `/reset_prefix_cache` answers 200 with `{"success": false}`.
    ResetBusy,
    /// After 850 requests, the first token takes ten times as long.
    LateSlowdown,
    /// The first 15 requests get a 503.
    First15Fail,
}

pub const KEY: &str = "sk-odd-0123456789";

/// Returns its URL. It serves until the tests end.
pub fn odd(quirk: Quirk) -> String {
    let served = AtomicUsize::new(0);
    serve(move |request, reply| match (request.path.as_str(), quirk) {
        (_, Quirk::NeedsKey) if !request.head.contains(&format!("authorization: bearer {KEY}\r\n")) => {
            reply.whole(401, "{}");
        }
        ("/v1/models", _) => {
            let id = if quirk == Quirk::LatestTag { "m:latest" } else { "m" };
            reply.whole(200, json!({ "data": [{ "id": id }] }));
        }
        ("/metrics", Quirk::Ranks) => {
            let gauge = |rank| format!("sglang:num_running_reqs{{tp_rank=\"{rank}\",pp_rank=\"0\"}} 2.0\n");
            reply.whole(200, (0..8).map(gauge).collect::<String>());
        }
        (path, Quirk::ResetBusy) if path.starts_with("/reset_prefix_cache") => {
            reply.whole(200, json!({ "success": false }));
        }
        ("/v1/completions", Quirk::ChatOnly) => reply.whole(404, "{}"),
        ("/v1/completions" | "/v1/chat/completions", _) => {
            complete(quirk, served.fetch_add(1, SeqCst), &request, reply);
        }
        _ => reply.whole(404, "{}"),
    })
}

fn complete(quirk: Quirk, number: usize, request: &Seen, reply: &mut Reply) {
    if quirk == Quirk::First15Fail && number < 15 {
        return reply.whole(503, "{}");
    }
    let messages = request.body["messages"].as_array();
    let prompt = messages.map_or(&request.body["prompt"], |all| &all[all.len() - 1]["content"]);
    let tokens = if quirk == Quirk::OneToken { 1 } else { request.body["max_tokens"].as_u64().unwrap() };
    let usage = usage(quirk, prompt.as_str().unwrap().split_whitespace().count() as u64, tokens);
    if request.body["stream"] != true {
        let choice = json!({ "text": " a", "message": { "content": " a" } });
        return reply.whole(200, json!({ "choices": [choice], "usage": usage }));
    }
    let event = |delta: Value, finish_reason: Option<&str>| {
        let mut choice =
            if messages.is_some() { json!({ "delta": delta }) } else { json!({ "text": delta["content"] }) };
        choice["finish_reason"] = json!(finish_reason);
        format!("data: {}\n\n", json!({ "choices": [choice] }))
    };
    if quirk == Quirk::Nagle {
        reply.with_nagle();
    }
    reply.status(200);
    while quirk == Quirk::Endless && reply.is_open() {
        reply.send(&event(json!({ "content": " a" }), None));
    }
    let first = Instant::now()
        + Duration::from_millis(match quirk {
            Quirk::Nagle => 10,
            Quirk::LateSlowdown if number >= 850 => 1000,
            _ => 100,
        });
    for index in 0..tokens {
        thread::sleep((first + Duration::from_millis(10 * index)).saturating_duration_since(Instant::now()));
        if let Some(delta) = delta(quirk, index, tokens) {
            reply.send(&event(delta, (index + 1 == tokens).then_some("length")));
        }
    }
    reply.send(&format!("data: {}\n\ndata: [DONE]\n\n", json!({ "choices": [], "usage": usage }))).end();
}

fn three_quarters(tokens: u64) -> u64 {
    tokens * 3 / 4
}

fn delta(quirk: Quirk, index: u64, tokens: u64) -> Option<Value> {
    let is_thought = index < three_quarters(tokens);
    Some(match quirk {
        Quirk::SilentTail if index >= tokens - three_quarters(tokens) => json!({ "content": "" }),
        Quirk::ReasoningApart if is_thought => json!({ "reasoning_content": " hm" }),
        Quirk::ReasoningHidden if is_thought => return None,
        Quirk::ThinkingList if is_thought => {
            json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": " hm" }] }] })
        }
        _ => json!({ "content": " a" }),
    })
}

fn usage(quirk: Quirk, prompt: u64, tokens: u64) -> Value {
    let claimed = if quirk == Quirk::UsageX10 { 10 * tokens } else { tokens };
    let mut usage =
        json!({ "prompt_tokens": prompt, "completion_tokens": claimed, "total_tokens": prompt + claimed });
    if matches!(quirk, Quirk::ReasoningApart | Quirk::ReasoningHidden) {
        usage["completion_tokens_details"] = json!({ "reasoning_tokens": three_quarters(tokens) });
    }
    if quirk == Quirk::ReasoningApart {
        usage["completion_tokens"] = json!(tokens - three_quarters(tokens));
    }
    usage
}
