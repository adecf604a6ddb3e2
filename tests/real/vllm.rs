//! vLLM on the CPU.

use std::net::TcpListener;
use std::path::Path;

use serde_json::json;

use crate::hub;
use crate::namespace::Namespace;
use crate::server::{MODEL, Server, beside, total};
use crate::support::SHORT_WORKLOAD;

#[test]
fn the_nightly_runs_vllm_in_a_pod_and_finds_every_request_in_its_counters() {
    hub::serve("198.19.0.1:8390", Path::new("/opt/vllm/model"));
    let namespace = Namespace::new();
    let spec = beside("vllm-pod.yaml");
    let outcome = namespace.run(&["scripts/nightly.rhai", "--spec", spec.to_str().unwrap()]);
    println!("{}", outcome.succeeds().prints("PASSED: 12 of 12").stdout);

    let summary = namespace.sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!((&summary["audit"]["status"], &summary["simulated"]), (&json!("audited"), &json!(false)));
    for stage in summary["stages"].as_array().unwrap() {
        let counted = &stage["replicas"][0];
        assert_eq!(counted["requests"], stage["requests"]["total"]);
        for side in ["input_tokens", "output_tokens"] {
            assert_eq!(counted[side].as_f64(), Some(total(&stage[side])), "{side}");
        }
    }
    let deployment = namespace.sandbox.read_json("llmd-results/latest/deployment.json");
    assert_eq!(deployment["revision"]["commit"], hub::COMMIT);
    assert!(deployment["engines"][0]["version"].as_str().unwrap().starts_with("0.32"), "{deployment:#}");
    assert!(namespace.contents().iter().all(|name| !name.starts_with("pod/")));
}

#[test]
fn the_figures_are_those_of_vllms_histograms_and_a_reset_empties_its_cache() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let url = format!("http://127.0.0.1:{port}");
    let server = Server::start("vllm", &["serve", &port], &url);
    let shape = "--tokenizer /opt/vllm/model --concurrency 2 --input-tokens 64 --output-tokens 24";
    server.measure(&url, &format!("{shape} --requests 2 --api chat"));
    let (summary, gain) = server.measure(&url, &format!("{shape} --requests 12"));
    let stage = &summary["stages"][0];
    assert_eq!(summary["audit"]["status"], "audited");
    assert_eq!(gain.of("vllm:request_success_total"), 12.0);
    assert_eq!(gain.of("vllm:prompt_tokens_total"), total(&stage["input_tokens"]));
    assert_eq!(gain.of("vllm:generation_tokens_total"), total(&stage["output_tokens"]));
    gain.assert_mean(&stage["ttft_ms"], "vllm:time_to_first_token_seconds", 15.0);
    gain.assert_mean(&stage["e2e_ms"], "vllm:e2e_request_latency_seconds", 15.0);
    gain.assert_mean(&stage["tpot_ms"], "vllm:request_time_per_output_token_seconds", 0.0);

    let ask =
        format!(r#"json_text(ask("{url}", "Name three colours.", #{{ max_tokens: 16, ignore_eos: true }}))"#);
    let answer = server.llmd(&["eval", &ask]).succeeds().json();
    println!("{answer}");
    assert!(answer["output_tokens"] == 16 && answer["ttft_ms"].as_f64() < answer["e2e_ms"].as_f64());
    let top = server.llmd(&["eval", "-U", &url, "top()"]).succeeds().stdout;
    println!("{top}");
    assert_eq!(top.matches('%').count(), 2);

    server.sandbox.write("short.yaml", SHORT_WORKLOAD);
    server.sandbox.write("cold.yaml", "reset_caches: true\ntreatments: [{ name: cold }]");
    server.llmd(&["run", "-U", &url, "-m", MODEL, "-w", "short.yaml", "-e", "cold.yaml"]).succeeds();
    assert!(server.sandbox.read("server.log").contains("Successfully reset prefix cache"));
}
