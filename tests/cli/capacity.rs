//! `llmd capacity` on made-up models. The expected sizes are worked out by hand.

use serde_json::{Value, json};

use crate::support::hub::safetensors;
use crate::support::{Outcome, Sandbox, large_model_config};

const GIB: f64 = (1u64 << 30) as f64;

/// 8.03 billion weights, and 131,072 bytes of cache for each token.
fn dense(changes: Value) -> Value {
    let mut config = json!({
        "model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": null, "vocab_size": 128256,
        "max_position_embeddings": 131072,
    });
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    config
}

fn run(sandbox: &Sandbox, config: &Value, flags: &str) -> Outcome {
    sandbox.write("model/config.json", config.to_string());
    sandbox.run(format!("capacity model {flags}").split_whitespace())
}

fn on_h100(config: &Value, flags: &str) -> Value {
    let usual = "--json --gpu H100 --vllm-version 0.19.0 --gpu-memory-utilization 0.95 --max-model-len 8192";
    run(&Sandbox::new(), config, &format!("{usual} {flags}")).json()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, within: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= within, "{found} is not near {expected}");
}

#[test]
fn each_kind_of_attention_has_its_cost_per_token() {
    let latent =
        json!({"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128});
    let scheme = json!({"quantization_config": {"quant_method": "fp8", "kv_cache_scheme": {"num_bits": 8}}});
    for (changes, flags, bytes) in [
        (json!({}), "", 131072),
        (json!({"num_key_value_heads": null}), "", 524288),
        (json!({"head_dim": 256}), "--tp 2", 131072),
        (json!({}), "--tp 16", 16384),
        (json!({}), "--kv-cache-dtype fp8_e5m2", 65536),
        (json!({"torch_dtype": "float32"}), "", 131072),
        (json!({}), "--dtype float32", 262144),
        (json!({"quantization_config": {"quant_method": "awq", "bits": 4}}), "", 131072),
        (scheme, "", 65536),
        (latent.clone(), "", 36864),
        (latent, "--tp 4", 36864),
    ] {
        assert_eq!(on_h100(&dense(changes.clone()), flags)["kv_bytes_per_token"], bytes, "{changes} {flags}");
    }
}

#[test]
fn weights_follow_quantisation_tying_and_nesting() {
    let packed = |scheme: Value| dense(json!({ "quantization_config": scheme }));
    let group = json!({"g": {"weights": {"num_bits": 8, "type": "int"}}});
    for (config, flags, gib) in [
        (dense(json!({})), "", 14.99),
        (json!({"model_type": "other", "text_config": dense(json!({}))}), "", 14.99),
        (dense(json!({"tie_word_embeddings": true})), "", 14.01),
        (dense(json!({})), "--quantization fp8", 8.49),
        (
            packed(
                json!({"quant_method": "compressed-tensors", "config_groups": group, "ignore": ["lm_head"]}),
            ),
            "",
            8.49,
        ),
        (
            packed(json!({"quant_method": "fp8", "modules_to_not_convert": ["model.layers.*.self_attn"]})),
            "",
            9.74,
        ),
        (packed(json!({"quant_method": "gptq", "bits": 4, "group_size": 128})), "-q gptq_marlin", 5.37),
    ] {
        assert_near(&on_h100(&config, flags)["weights_gib"], gib, 0.015);
    }
}

#[test]
fn headers_beat_the_config_and_hold_no_draft_layer_or_second_embedding() {
    let sandbox = Sandbox::new();
    // A row of four-byte elements is 1 GiB.
    const ROW: u64 = 1 << 28;
    let header = safetensors(&[
        ("model.embed_tokens.weight", "F32", &[2, ROW]),
        ("lm_head.weight", "F32", &[2, ROW]),
        ("model.layers.0.mlp.up_proj.qweight", "I32", &[4, ROW]),
        ("model.layers.0.mlp.gate.weight", "BF16", &[2, ROW]),
        ("model.layers.32.mlp.up_proj.qweight", "I32", &[4, ROW]),
        ("mtp.fc.weight", "BF16", &[4, ROW]),
    ]);
    sandbox.write("model/model.safetensors", header);
    let report =
        run(&sandbox, &dense(json!({"tie_word_embeddings": true})), "--json --gpu H100 --tp 2").json();
    assert_eq!(report["weights_from"], "safetensors");
    assert_near(&report["weights_gib"], 0.5 + 2.0 + 1.0 + 0.03, 0.005);
}

#[test]
fn a_linear_attention_hybrid_holds_the_requests_that_vllm_logged() {
    let config = json!({
        "model_type": "qwen3_next", "hidden_size": 2048, "num_hidden_layers": 48, "num_attention_heads": 16,
        "num_key_value_heads": 2, "head_dim": 256, "vocab_size": 151936, "max_position_embeddings": 262144,
        "partial_rotary_factor": 0.25, "num_experts": 512, "moe_intermediate_size": 512,
        "shared_expert_intermediate_size": 512, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
        "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
    });
    let pool = (44.59 * GIB) as u64;
    let flags = format!("--json --gpu H200 --tp 2 --vllm-version 0.19 --kv-cache-memory-bytes {pool}");
    let report = run(&Sandbox::new(), &config, &flags).json();
    assert_near(&report["max_concurrency"], 14.77, 0.015);
    assert_near(&report["weights_gib"], 74.28, 0.1);
}

#[test]
fn windows_save_memory_unless_a_connector_turns_them_off() {
    let config = dense(json!({"sliding_window": 1024, "sliding_window_pattern": 4}));
    let requests =
        |flags: &str| on_h100(&config, &format!("--max-model-len 128K {flags}"))["max_concurrency"].clone();
    // 29,751 blocks of all layers. A request takes 8,192 in a quarter of them, and 577 in the rest.
    assert_near(&requests(""), 29751.0 * 4.0 / (8192.0 + 3.0 * 577.0), 0.03);
    assert_near(&requests("--kv-transfer-config {}"), 29751.0 / 8192.0, 0.02);
}

#[test]
fn each_reason_for_a_no_is_named() {
    let blocks = json!({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}});
    let stretched =
        |kind: &str| json!({"max_position_embeddings": 2048, "rope_scaling": {"type": kind, "factor": 2}});
    for (changes, flags, reason) in [
        (json!({}), "--tp 2 --pp 2 --gpus 2", "needs 4 in each pod, which asks for 2"),
        (json!({}), "--tp 3", "32 attention heads"),
        (json!({"num_attention_heads": 40, "num_key_value_heads": 10}), "--tp 4", "10 KV heads"),
        (blocks.clone(), "--tp 32", "FP8 blocks of 128"),
        (blocks, "-q awq", "the checkpoint is `fp8`"),
        (json!({}), "--enable-expert-parallel", "needs a model with experts"),
        (stretched("linear"), "", "limit of 4096"),
        (stretched("llama3"), "", "limit of 2048"),
        (json!({}), "--gpu-memory-utilization 1", "free when vLLM starts"),
        (json!({"model_type": "gemma2"}), "--dtype half", "refuses float16"),
        (json!({"num_hidden_layers": 200}), "", "more than the budget"),
    ] {
        let report = on_h100(&dense(changes), flags);
        assert_eq!(report["verdict"], "no", "{flags}");
        assert!(report["checks"].to_string().contains(reason), "{report:#}");
    }
    assert_eq!(on_h100(&dense(stretched("linear")), "--allow-long-max-model-len")["verdict"], "fits");
}

#[test]
fn a_no_exits_1_and_every_suggestion_fits_when_tried() {
    let (sandbox, config) = (Sandbox::new(), dense(json!({})));
    let asked = "--gpu L4 --max-model-len 64K --vllm-version 0.19";
    let refused = run(&sandbox, &config, asked).exits(1).prints("Verdict: no").prints("Would fit: TP 2");
    let flags: Vec<_> =
        refused.stdout.lines().filter_map(|line| line.split_once("(--")?.1.split_once(')')).collect();
    assert_eq!(flags.len(), 2, "{}", refused.stdout);
    for (flag, _) in flags.into_iter().chain([("tp 2", "")]) {
        run(&sandbox, &config, &format!("{asked} --{flag}")).succeeds().prints("Outside what was measured");
    }
}

#[test]
fn with_no_gpu_each_known_one_is_listed_with_its_least_parallelism() {
    let report = run(&Sandbox::new(), &large_model_config(), "--json --max-model-len 8192").succeeds().json();
    let tp = |gpu: &str| {
        report["needs"].as_array().unwrap().iter().find(|need| need["gpu"] == gpu).unwrap()["tp"].clone()
    };
    assert_eq!(["L4", "L40S", "B200"].map(tp), [8, 4, 1]);
}

#[test]
fn what_cannot_be_counted_is_unknown_and_what_is_malformed_is_an_error() {
    for (config, flags) in [
        (json!({"model_type": "t5", "is_encoder_decoder": true}), ""),
        (json!({"model_type": "new"}), ""),
        (dense(json!({"layer_types": vec!["other"; 32]})), ""),
        (dense(json!({"quantization_config": {"quant_method": "new"}})), ""),
        (dense(json!({})), "--kv-cache-dtype new"),
    ] {
        assert_eq!(on_h100(&config, flags)["verdict"], "unknown", "{config}");
    }
    let sandbox = Sandbox::new();
    for key in ["hidden_size", "num_hidden_layers", "num_attention_heads", "vocab_size", "intermediate_size"]
    {
        for value in [json!(0), json!(-1), json!("many"), json!(1.5), json!(1e30), json!(null)] {
            run(&sandbox, &dense(json!({ key: value })), "--gpu H100").exits(2).says(key);
        }
    }
    run(&sandbox, &dense(json!({})), "--gpu A100").exits(2).says("A100-40GB");
    sandbox.run(["capacity", "org/uncached", "--gpu", "H100"]).succeeds().prints("Verdict: unknown");
}

#[test]
fn scripts_get_the_same_answer() {
    let sandbox = Sandbox::new();
    let report = run(&sandbox, &dense(json!({})), "--json --gpu H100 --tp 2 --enforce-eager").json();
    let call = r#"capacity("model", #{ gpu: "H100", tp: 2, enforce_eager: true })"#;
    assert_eq!(sandbox.eval(&format!("{call}.kv_tokens")).succeeds().json(), report["kv_tokens"]);
    sandbox.eval(&format!("capacity_table({call})")).prints("[######");
    sandbox.eval(r#"capacity("model", #{ tp: 0 })"#).exits(2).says("--tp");
}
