//! `llmd sim`, as any HTTP client sees it.

use nix::sys::signal::Signal;
use reqwest::{Client, Response};
use serde_json::{Value, json};

use crate::load_servers::{load, sim};
use crate::support::Sandbox;

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

async fn post(url: &str, path: &str, body: Value) -> Response {
    client().post(format!("{url}{path}")).json(&body).send().await.unwrap()
}

async fn metric(url: &str, name: &str) -> f64 {
    let text = client().get(format!("{url}/metrics")).send().await.unwrap().text().await.unwrap();
    let line = text.lines().find(|line| line.starts_with(&format!("vllm:{name}{{"))).unwrap();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn it_answers_whole_replies_and_accounts_for_its_prefix_cache() {
    let sandbox = Sandbox::new();
    let (sim, url) = sim(&sandbox, "--ttft 0 --itl 0 --max-model-len 64");
    assert_eq!(client().get(format!("{url}/health")).send().await.unwrap().status(), 200);
    let chat = json!({ "model": "m", "messages": [{ "role": "user", "content": "word ".repeat(40) }], "max_tokens": 2 });
    for cached in [0, 32, 0] {
        let reply: Value = post(&url, "/v1/chat/completions", chat.clone()).await.json().await.unwrap();
        assert_eq!(reply["choices"][0]["message"]["content"], " token token");
        assert_eq!(reply["usage"]["prompt_tokens_details"]["cached_tokens"], cached);
        if cached > 0 {
            post(&url, "/reset_prefix_cache", json!({})).await;
        }
    }
    assert_eq!(metric(&url, "prefix_cache_hits_total").await, 32.0);
    assert_eq!(metric(&url, "generation_tokens_total").await, 6.0);
    for (body, status) in [
        (json!({ "model": "m", "prompt": [1, 2, 3], "max_tokens": 61 }), 200),
        (json!({ "model": "m", "prompt": [1, 2, 3], "max_tokens": 62 }), 400),
        (json!({ "model": "m" }), 400),
        (json!({ "model": "other", "prompt": "hi" }), 404),
    ] {
        assert_eq!(post(&url, "/v1/completions", body).await.status(), status);
    }
    sim.signal(Signal::SIGTERM);
    sim.finish().exits(143);
}

#[tokio::test]
async fn it_takes_either_half_of_a_request_that_the_routing_sidecar_splits() {
    let sandbox = Sandbox::new();
    let [(_prefill, prefill), (_decode, decode)] = [(); 2].map(|()| sim(&sandbox, "--ttft 0 --itl 0"));
    let ask = |transfer: &Value| json!({ "prompt": "word ".repeat(40), "max_tokens": 1, "kv_transfer_params": transfer });
    let first = json!({ "do_remote_decode": true, "do_remote_prefill": false, "remote_host": null });
    let reply: Value = post(&prefill, "/v1/completions", ask(&first)).await.json().await.unwrap();
    // The second time, decode has two blocks already. Null is what the sidecar passes on if prefill gave nothing.
    for (transfer, total) in
        [(&reply["kv_transfer_params"], 40.0), (&reply["kv_transfer_params"], 48.0), (&Value::Null, 48.0)]
    {
        assert_eq!(post(&decode, "/v1/completions", ask(transfer)).await.status(), 200);
        assert_eq!(metric(&decode, "prompt_tokens_by_source_total").await, total);
    }
    assert_eq!(metric(&prefill, "prompt_tokens_by_source_total").await, 0.0);
    let page = client().get(format!("{decode}/metrics")).send().await.unwrap().text().await.unwrap();
    assert!(page.contains(r#"block_size="16",num_gpu_blocks="250000"} 1.0"#), "{page}");
}

#[tokio::test]
async fn it_queues_then_refuses_and_frees_the_place_of_a_client_that_left() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 0 --itl 1h --max-batch 1 --max-queue 1");
    let ask = || post(&url, "/v1/completions", json!({ "prompt": "hi", "stream": true }));
    let mut running = ask().await;
    running.chunk().await.unwrap();
    let mut queued = ask().await;
    assert_eq!(ask().await.status(), 429);
    assert_eq!(
        [metric(&url, "num_requests_running").await, metric(&url, "num_requests_waiting").await],
        [1.0, 1.0]
    );
    drop(running);
    assert!(queued.chunk().await.unwrap().unwrap().starts_with(b"data: "));
    assert_eq!(metric(&url, "num_requests_waiting").await, 0.0);
}

#[test]
fn its_batch_limits_throughput() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, "--ttft 20ms --itl 10ms --max-batch 2");
    let summary =
        load(&sandbox, &url, "--concurrency 8 --requests 16 --output-tokens 4 --json").succeeds().json();
    assert!(summary["stages"][0]["requests_per_s"].as_f64().unwrap() <= 2.0 / 0.05, "{summary}");
}
