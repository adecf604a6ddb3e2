//! The commands that llmd writes, before the argument parsers of SGLang and of Dynamo's workers.

use std::process::Command;

use serde_json::{Value, json};

use crate::commands::started;
use crate::server::beside;
use crate::support::{Outcome, Sandbox};

/// Every key that becomes a flag for all three engines.
const SETTINGS: &str = "
model: { name: org/model, maxModelLen: 4096, blockSize: 32, gpuMemoryUtilization: 0.8, maxNumSeq: 64, maxNumBatchedTokens: 2048 }
common: { parallelism: { tensor: 2 } }
vllmCommon: { loadFormat: dummy, flags: { enforceEager: true } }
";
const SPLIT: &str = "prefill.enabled=true,prefill.replicas=1,dynamo.frontend.args=[--router-mode,kv]";

/// What that release of SGLang, and Dynamo beside it, make of each command.
pub fn parse(release: &str, commands: &[Vec<String>]) -> Vec<Value> {
    let sandbox = Sandbox::new();
    let file = sandbox.write("commands.json", json!(commands).to_string());
    let output = Command::new(beside("parsers")).args(["parse", release]).arg(file).output().unwrap();
    let parsed: Vec<Value> = serde_json::from_value(Outcome::from(output).succeeds().json()).unwrap();
    for (command, settings) in commands.iter().zip(&parsed) {
        assert!(settings["refused"].is_null(), "{command:?}: {}", settings["refused"]);
    }
    parsed
}

#[track_caller]
fn assert_has(settings: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&settings[key], value, "{key}");
    }
}

fn as_sglang_calls_them() -> Value {
    json!({
        "model_path": "org/model", "served_model_name": "org/model", "context_length": 4096, "page_size": 32,
        "mem_fraction_static": 0.8, "max_running_requests": 64, "chunked_prefill_size": 2048, "tp_size": 2,
        "load_format": "dummy", "enable_metrics": true,
    })
}

#[test]
fn each_release_of_sglang_takes_the_specs_keys() {
    for release in ["0.5.5.post3", "0.5.21", "1.0.1"] {
        let of = |method, set: &str| {
            started(SETTINGS, method, &format!("engine=sglang,images.vllmOpenai.tag=v{release},{set}"))
        };
        let rest = "vllmCommon.flags={noPrefixCaching: true, enableChunkedPrefill: false, disableUvicornAccessLog: true},\
                    standalone.vllm.loggingLevel=DEBUG,vllmCommon.extraFlags={tp_size: 4, data-parallel-size: 2, revision: v2}";
        let split = "ome.decoder.replicas=1,ome.router.minReplicas=1,vllmCommon.kvEvents.enabled=true";
        let parsed =
            parse(release, &[of("standalone", "name=a"), of("standalone", rest), of("ome", split)].concat());

        assert_has(&parsed[0], as_sglang_calls_them());
        assert_has(&parsed[0], json!({ "host": "0.0.0.0", "port": 8000, "disable_radix_cache": false }));
        let is_eager = |key: &str| parsed[0][key] == true;
        let by_phase = is_eager("disable_decode_cuda_graph") && is_eager("disable_prefill_cuda_graph");
        assert!(by_phase || is_eager("disable_cuda_graph"), "{release}");
        let changed = json!({
            "disable_radix_cache": true, "chunked_prefill_size": -1, "max_prefill_tokens": 2048, "log_level": "debug",
            "log_level_http": "warning", "tp_size": 4, "dp_size": 2, "revision": "v2",
        });
        assert_has(&parsed[1], changed);
        for (settings, mode) in parsed[2..].iter().zip(["decode", "prefill"]) {
            let wanted = json!({ "disaggregation_mode": mode, "disaggregation_transfer_backend": "nixl", "port": 8080 });
            assert_has(settings, wanted);
            assert!(settings["kv_events_config"].as_str().unwrap().contains("tcp://*:5557"));
        }
    }
}

#[test]
fn dynamos_workers_take_the_specs_keys() {
    let of = |engine| started(SETTINGS, "dynamo", &format!("engine={engine},{SPLIT}"));
    let whole = started(
        SETTINGS,
        "dynamo",
        "engine=sglang,vllmCommon.flags.serverDevMode=true,decode.parallelism.data=2",
    );
    let parsed = parse("0.5.21", &[of("sglang"), of("trtllm"), of("vllm"), whole].concat());

    for (index, mode) in ["decode", "prefill"].into_iter().enumerate() {
        let [sglang, trtllm, vllm] = [0, 2, 4].map(|first| &parsed[first + index]);
        for settings in [sglang, trtllm, vllm] {
            assert!(settings["disaggregation_mode"].as_str().unwrap().to_lowercase().ends_with(mode));
        }
        assert_has(sglang, as_sglang_calls_them());
        assert_has(
            sglang,
            json!({ "disaggregation_transfer_backend": "nixl", "disable_decode_cuda_graph": true }),
        );
        assert!(sglang["kv_events_config"].as_str().unwrap().contains("zmq"));

        let flags = json!({
            "model": "org/model", "max_seq_len": 4096, "kv_block_size": 32, "max_batch_size": 64, "max_num_tokens": 2048,
            "tensor_parallel_size": 2, "use_kv_events": true,
        });
        assert_has(trtllm, flags);
        let options = json!({
            "cache_transceiver_config": { "backend": "NIXL" }, "cuda_graph_config": null, "load_format": "dummy",
            "kv_cache_config": { "free_gpu_memory_fraction": 0.8, "tokens_per_block": 32 },
        });
        assert_eq!(trtllm["override_engine_args"].as_str().unwrap().parse::<Value>().unwrap(), options);

        assert_has(
            vllm,
            json!({ "max_model_len": 4096, "block_size": 32, "tensor_parallel_size": 2, "enforce_eager": true }),
        );
        assert!(vllm["kv_transfer_config"].to_string().contains("NixlConnector"));
    }
    assert_has(&parsed[6], json!({ "dp_size": 2, "disaggregation_mode": "null" }));
}
