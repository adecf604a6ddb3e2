//! Dynamo's frontend and KV router, before two of its mock workers.

use serde_json::json;

use crate::server::{MODEL, Server, total};

const URL: &str = "http://127.0.0.1:8200";

#[test]
fn the_figures_are_those_of_the_frontends_histograms_and_the_workers_have_every_request() {
    let server = Server::start("dynamo", &["serve", "kv"], URL);
    let shape = "--tokenizer /opt/dynamo/model --concurrency 4 --input-tokens 256 --output-tokens 32";
    server.measure(URL, &format!("{shape} --duration 10"));
    let (summary, gain) = server.measure(URL, &format!("{shape} --requests 60"));
    let stage = &summary["stages"][0];
    assert_eq!(summary["audit"]["status"], "audited");
    assert_eq!(gain.of("dynamo_frontend_requests_total"), 60.0);
    assert_eq!(gain.of("dynamo_frontend_output_tokens_total"), total(&stage["output_tokens"]));
    // A delayed acknowledgement would add 40 ms.
    gain.assert_mean(&stage["ttft_ms"], "dynamo_frontend_time_to_first_token_seconds", 10.0);
    gain.assert_mean(&stage["e2e_ms"], "dynamo_frontend_request_duration_seconds", 10.0);

    let audited_by = |ports: &[u16]| {
        let replicas: Vec<_> =
            ports.iter().map(|port| json!({ "name": port.to_string(), "metrics": format!("http://127.0.0.1:{port}/metrics") })).collect();
        let options =
            json!({ "model": MODEL, "workload": "sanity_random", "replicas": replicas, "routed": true });
        server.sandbox.write("options.json", options.to_string());
        server
            .llmd(&["eval", &format!(r#"print(json_text(load("{URL}", read_json("options.json"))))"#)])
            .succeeds()
            .json()
    };
    let whole = audited_by(&[8201, 8202]);
    assert!(whole["passed"] == true && whole["audit"]["status"] == "audited", "{whole:#}");
    assert!(audited_by(&[8201])["problems"].to_string().contains("not one of the stack's servers"));

    server.sandbox.write("page", server.curl(&format!("{URL}/metrics")));
    let deaf = server.llmd(&[
        "eval",
        r#"import "methods/dynamo/routing" as routing; routing::heard_of_no_cache(read_text("page"), 256.0)"#,
    ]);
    deaf.succeeds().prints("false");
}
