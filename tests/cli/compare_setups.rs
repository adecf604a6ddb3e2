//! What `llmd compare` makes of two runs that were not set up alike.

use serde_json::{Value, json};

use crate::compare::{compare, edit, sandbox};
use crate::support::{SHORT_WORKLOAD, Sandbox};

fn comparison(sandbox: &Sandbox) -> Value {
    sandbox.run(["compare", "a", "b", "--json"]).json()
}

fn differing_keys(sandbox: &Sandbox) -> Vec<String> {
    let settings = comparison(sandbox)["points"][0]["configuration"].take();
    settings.as_array().unwrap().iter().map(|setting| setting["key"].as_str().unwrap().into()).collect()
}

fn write_specs(sandbox: &Sandbox, specs: [Value; 2]) {
    for (dir, spec) in ["a", "b"].into_iter().zip(specs) {
        sandbox.write(&format!("{dir}/spec.yaml"), spec.to_string());
        sandbox.write(&format!("{dir}/run.json"), r#"{ "format": 1, "status": "passed" }"#);
    }
}

fn lengths(mean: u64, deviation: u64) -> Value {
    json!({ "count": 200, "mean": mean, "p50": mean, "p99": mean + deviation * 7 / 3 })
}

#[test]
fn another_model_or_workload_or_one_simulated_side_fails_in_either_order() {
    for (pointer, value, stage, problem) in [
        ("/model", json!("smaller"), None, "The model is not the baseline's"),
        ("/api", json!("chat"), None, "The workload is not the baseline's: api"),
        ("/simulated", json!(true), None, "is simulated, and"),
        ("/stages/0/load/type", json!("poisson"), Some(1), "load.type"),
        ("/stages/0/load/requests", json!(20), Some(1), "load.requests"),
        ("/stages/0/input_tokens", lengths(800, 200), Some(1), "mean_input_tokens"),
        ("/stages/0/output_tokens", lengths(90, 0), Some(1), "mean_output_tokens"),
    ] {
        let sandbox = sandbox();
        for file in ["a/summary.json", "b/summary.json"] {
            edit(&sandbox, file, "/api", json!("completions"));
            edit(&sandbox, file, "/stages/0/input_tokens", lengths(1000, 200));
            edit(&sandbox, file, "/stages/0/output_tokens", lengths(100, 0));
        }
        edit(&sandbox, "b/summary.json", "/stages/0/input_tokens", lengths(1060, 200));
        compare(&sandbox).succeeds();
        edit(&sandbox, "b/summary.json", pointer, value);
        compare(&sandbox).exits(1).prints(problem);
        assert_eq!(comparison(&sandbox)["findings"][0]["stage"], json!(stage), "{pointer}");
        sandbox.run(["compare", "b", "a"]).exits(1).prints(problem);
    }
}

#[test]
fn other_weights_under_one_name_are_another_model() {
    let sandbox = sandbox();
    write_specs(
        &sandbox,
        ["org/m", "org/m-fp8"].map(|id| json!({ "model": { "name": "m", "huggingfaceId": id } })),
    );
    compare(&sandbox).exits(1).prints(r#"weights is "org/m-fp8" and was "org/m""#);
}

#[test]
fn a_stage_that_only_one_run_has_fails() {
    let sandbox = sandbox();
    std::fs::remove_file(sandbox.path("a/requests.jsonl")).unwrap();
    let stage = sandbox.read_json("a/summary.json")["stages"][0].take();
    edit(&sandbox, "a/summary.json", "/stages", json!([stage, stage]));
    edit(&sandbox, "a/summary.json", "/stages/1/load/rate", json!(80));
    compare(&sandbox).exits(1).prints("The baseline's stage 2").prints("is missing");
    sandbox.run(["compare", "b", "a"]).exits(1).prints("The baseline has no stage at");
}

#[test]
fn prompts_of_one_length_and_another_kind_are_another_workload() {
    let sandbox = Sandbox::new();
    let shared = "data: { type: shared_prefix, shared_prefix: { system_prompt_len: 12, question_len: 4, output_len: 4 } }";
    sandbox.write("a.yaml", SHORT_WORKLOAD);
    sandbox.write("b.yaml", format!("{}{shared}", SHORT_WORKLOAD.split_once("data:").unwrap().0));
    for dir in ["a", "b"] {
        sandbox.run(["scripts/nightly.rhai", "-w", &format!("{dir}.yaml"), "--workspace", dir]).succeeds();
    }
    let outcome = sandbox.run(["compare", "a/latest", "b/latest"]).exits(1);
    outcome.prints(r#"workload.data.type is "shared_prefix" and was "random""#);
}

#[test]
fn differs_lists_what_really_ran_under_a_method_of_ones_own() {
    let sandbox = sandbox();
    let spec = |n: u64| {
        json!({
            "method": "mine", "name": n, "folder": n, "workDir": n, "description": { "text": n }, "extra": { "size": n },
            "ome": { "replicas": n }, "standalone": { "replicas": n }, "harness": { "waitTimeout": n },
        })
    };
    write_specs(&sandbox, [spec(1), spec(2)]);
    let write = |dir: &str, commit: &str, engines: Value| {
        let deployment =
            json!({ "format": 1, "revision": { "asked": "main", "commit": commit }, "engines": engines });
        sandbox.write(&format!("{dir}/deployment.json"), deployment.to_string());
    };
    let engine = json!({
        "role": "decode", "replicas": 1, "version": "0.26", "image": "v:1", "image_digest": "sha256:a", "gpu": "H100",
        "arguments": ["sh", "-c", "vllm serve m --port 80 \\\n --max-num-seqs=64 --seed -1"],
        "env": {}, "settings": { "max_num_seqs": "64" }, "tool": "vllm",
    });
    write("a", "c1", json!([engine]));
    assert_eq!(differing_keys(&sandbox), ["spec.extra.size", "spec.standalone.replicas"]);

    let changed = json!({
        "role": "decode", "replicas": 2, "version": "0.27", "image": "v:1", "image_digest": "sha256:b", "gpu": "H200",
        "arguments": ["sh", "-c", "vllm serve m --max-num-seqs 128 --enforce-eager --seed -1 --port 80"],
        "env": { "FAST": "1" }, "settings": { "max_num_seqs": "128" }, "tool": null,
    });
    write("b", "c2", json!([changed, { "role": "prefill", "replicas": 1, "env": { "X": "1" } }]));
    let of_decode = [
        "arguments.--enforce-eager",
        "arguments.--max-num-seqs",
        "env.FAST",
        "gpu",
        "image_digest",
        "replicas",
        "version",
    ];
    let mut expected = vec!["revision.commit".to_owned()];
    expected.extend(of_decode.map(|key| format!("engines.decode.{key}")));
    expected.extend(["engines.prefill.replicas", "spec.extra.size"].map(String::from));
    assert_eq!(differing_keys(&sandbox), expected);
    compare(&sandbox).succeeds().prints(r#""sha256:b""#).prints(r#""128""#);
}

#[test]
fn differs_leaves_out_other_methods_keys_and_those_that_an_older_llmd_lacked() {
    let sandbox = sandbox();
    let spec = |n: u64| {
        json!({
            "method": "standalone", "standalone": { "replicas": n, "deployTimeout": n }, "namespace": { "name": n },
            "decode": { "replicas": n }, "ome": { "replicas": n }, "local": { "command": [n] },
        })
    };
    let mut newer = spec(2);
    newer["standalone"]["hostIPC"] = false.into();
    write_specs(&sandbox, [spec(1), newer]);
    for (dir, n) in [("a", 1), ("b", 2)] {
        let platform = json!({ "host": { "hostname": n }, "cluster": { "namespace": n, "version": n } });
        sandbox.write(&format!("{dir}/platform.json"), platform.to_string());
    }
    assert_eq!(differing_keys(&sandbox), ["spec.standalone.replicas", "platform.cluster.version"]);
}
