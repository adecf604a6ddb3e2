//! The audit of a load against the servers' own counters, and llmd's division of it over replicas.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::load_servers::{load, sim};
use crate::support::odd::{Quirk, odd};
use crate::support::server::serve;
use crate::support::{Running, Sandbox};

const QUICK: &str = "--ttft 5ms --itl 1ms";

fn replica(name: &str, url: &str) -> Value {
    json!({ "name": name, "metrics": format!("{url}/metrics") })
}

fn addressed(name: &str, url: &str) -> Value {
    json!({ "name": name, "metrics": format!("{url}/metrics"), "address": url.trim_start_matches("http://") })
}

/// 40 requests, over 4 streams unless `options` has a `load`.
fn summary(sandbox: &Sandbox, url: &str, mut options: Value) -> Value {
    let streams = json!({ "type": "concurrent", "stages": [{ "concurrency_level": 4, "num_requests": 40 }] });
    let load = options.as_object_mut().unwrap().remove("load").unwrap_or(streams);
    options["workload"] =
        json!({ "load": load, "data": { "input_distribution": 64, "output_distribution": 8 } });
    options["model"] = json!("m");
    sandbox.write("options.json", options.to_string());
    sandbox.eval(&format!(r#"print(json_text(load("{url}", read_json("options.json"))))"#)).succeeds().json()
}

fn shares(summary: &Value) -> Vec<u64> {
    summary["stages"][0]["replicas"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["requests"].as_u64().unwrap())
        .collect()
}

#[track_caller]
fn assert_fails(summary: &Value, cause: &str) {
    assert!(summary["passed"] == false && summary["problems"].to_string().contains(cause), "{summary:#}");
}

#[track_caller]
fn assert_passes(summary: &Value, audit: &str) {
    assert!(summary["passed"] == true && summary["audit"]["status"] == audit, "{summary:#}");
}

#[test]
fn llmd_spreads_requests_evenly_whatever_the_url_leads_to() {
    let sandbox = Sandbox::new();
    let [(_a, a), (_b, b)] = [QUICK; 2].map(|flags| sim(&sandbox, flags));
    let replicas = [addressed("a", &a), addressed("b", &b)];
    let arrivals = json!({ "type": "constant", "stages": [{ "rate": 100, "num_requests": 40 }] });
    let by_rate = summary(&sandbox, &a, json!({ "replicas": replicas, "load": arrivals }));
    assert_eq!(shares(&by_rate), [20, 20]);
    let by_streams = summary(&sandbox, &a, json!({ "replicas": replicas }));
    assert_passes(&by_streams, "audited");
    assert!(shares(&by_streams).iter().all(|share| *share >= 12), "{by_streams:#}");

    let [c, d] = [Quirk::Plain; 2].map(odd);
    let uncounted = summary(
        &sandbox,
        &c,
        json!({ "replicas": [addressed("c", &c), addressed("d", &d)], "load": arrivals }),
    );
    assert_passes(&uncounted, "unaudited");
    assert_eq!(shares(&uncounted), [20, 20]);
}

#[test]
fn a_replica_that_was_left_out_or_a_stranger_that_answered_fails_by_name() {
    let sandbox = Sandbox::new();
    let [(_a, a), (_b, b)] = [QUICK; 2].map(|flags| sim(&sandbox, flags));
    for routed in [false, true] {
        let options = json!({ "replicas": [replica("a", &a), replica("b", &b)], "routed": routed });
        assert_fails(&summary(&sandbox, &a, options), "left out: b served 0 of 40");
    }
    assert_fails(
        &summary(&sandbox, &a, json!({ "replicas": [replica("b", &b)] })),
        "not one of the stack's servers",
    );

    // One stream needs one replica, and a router that knows where the cache is keeps to it.
    let one = json!({ "type": "concurrent", "stages": [{ "concurrency_level": 1, "num_requests": 20 }] });
    let options = json!({ "replicas": [replica("a", &a), replica("b", &b)], "routed": true, "load": one });
    assert_passes(&summary(&sandbox, &a, options), "audited");
}

fn others(sandbox: &Sandbox, url: &str, flags: &str) -> Running {
    let command = format!("load {url} -m m --duration 600 --shared-server {flags}");
    let mut running = sandbox.start(command.split(' '));
    running.until("stage 1 of 1");
    running
}

#[test]
fn others_traffic_fails_the_run_unless_it_is_a_probes_or_declared() {
    let sandbox = Sandbox::new();
    let (_sim, url) = sim(&sandbox, QUICK);
    let ours = "--rate 10 --duration 2 --output-tokens 8";
    let probes = others(&sandbox, &url, "--rate 1 --input-tokens 2 --output-tokens 1");
    load(&sandbox, &url, ours).succeeds().prints("Audited");
    drop(probes);

    let _colleague = others(&sandbox, &url, "--rate 10 --output-tokens 32");
    load(&sandbox, &url, ours).exits(1).says("traffic from elsewhere").says(&url);
    load(&sandbox, &url, &format!("{ours} --shared-server")).succeeds().prints("traffic from elsewhere");
}

#[test]
fn prefill_is_counted_once_and_must_have_happened() {
    let sandbox = Sandbox::new();
    let (_prefill, prefill) = sim(&sandbox, QUICK);
    let [(_split, split), (_alone, alone)] =
        [format!("{QUICK} --prefill-at {prefill}"), QUICK.into()].map(|flags| sim(&sandbox, &flags));
    let run = |decode: &str| {
        let mut replicas = [replica("decode", decode), replica("prefill", &prefill)];
        replicas[1]["role"] = json!("prefill");
        summary(&sandbox, decode, json!({ "replicas": replicas, "routed": true }))
    };
    let disaggregated = run(&split);
    assert_passes(&disaggregated, "audited");
    assert_eq!(shares(&disaggregated), [40, 40]);
    assert_fails(&run(&alone), "The prefill pods did no prefill");
}

#[test]
fn one_replicas_page_is_not_shown_as_the_whole_stacks() {
    let (sandbox, flags) = (Sandbox::new(), "--concurrency 4 --requests 20 --output-tokens 4 --json");
    let (_sim, url) = sim(&sandbox, QUICK);
    let (_router, router) = sim(&sandbox, &format!("--forward-to {url}"));
    // Two servers take turns to answer, and one of them has been busy before.
    let reads = AtomicUsize::new(0);
    let alternating = serve(move |_, reply| {
        reply.whole(
            200,
            format!("vllm:request_success_total {}\n", [0, 5000][reads.fetch_add(1, SeqCst) % 2]),
        );
    });
    for (flags, reason) in
        [(flags.into(), "not all of the stack"), (format!("{flags} --metrics {alternating}"), "several")]
    {
        let summary = load(&sandbox, &router, &flags).succeeds().json();
        assert!(summary["audit"]["reason"].as_str().unwrap().contains(reason), "{summary:#}");
        assert_eq!(summary["stages"][0]["server"], Value::Null);
    }
}

#[test]
fn tensor_parallel_ranks_are_one_server() {
    let summary =
        load(&Sandbox::new(), &odd(Quirk::Ranks), "--concurrency 2 --duration 2.5 --json").succeeds().json();
    assert_eq!(summary["stages"][0]["server"]["running"]["max"], 2.0);
}

#[test]
fn real_servers_pages_give_their_counts() {
    let sandbox = Sandbox::new();
    let read = |name: &str, code: &str| {
        let page = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/support/metrics/{name}.txt"));
        sandbox.write("page", fs::read(page).unwrap());
        sandbox.eval(&format!(r#"let page = read_text("page"); print(json_text({code}))"#)).succeeds().json()
    };
    let counts = r#"["requests", "input_tokens", "output_tokens"].map(|name| parse_metrics(page)[name])"#;
    assert_eq!(read("vllm-0.32", counts), json!([298.0, 14201.0, 2128.0]));
    assert_eq!(read("dynamo-1.6.1-vllm-worker", counts), json!([16.0, 1236.0, 158.0]));
    assert_eq!(read("dynamo-1.6.1-frontend-kv", counts), json!([65.0, 133159.0, 1025.0]));

    let is_deaf = |page: &str, prompt: f64| {
        read(
            "dynamo-1.6.1-frontend-kv",
            &format!(
                r#"{{ import "methods/dynamo/routing" as a; {page}; a::heard_of_no_cache(page, {prompt:?}) }}"#
            ),
        )
    };
    let no_events = r#"page.replace("events_applied", "other")"#;
    assert_eq!(
        [is_deaf("", 256.0), is_deaf(no_events, 256.0), is_deaf(no_events, 8.0)],
        [false, true, false]
    );
}
