//! `llmd capacity` on made-up models. The expected sizes are worked out by hand.

use serde_json::{Value, json};

use crate::support::hub::safetensors;
use crate::support::{Outcome, Sandbox, large_model_config};

const GIB: f64 = (1u64 << 30) as f64;

/// 8.03 billion weights, and 131,072 bytes of cache for each token.
fn dense(changes: Value) -> Value {
    let config = json!({
        "model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": null, "vocab_size": 128256,
        "max_position_embeddings": 131072,
    });
    changed(config, changes)
}

/// As `dense`, with 16 experts of 44 million weights in place of each MLP.
fn sparse(changes: Value) -> Value {
    changed(dense(json!({"num_local_experts": 16, "moe_intermediate_size": 3584})), changes)
}

fn mamba_hybrid() -> Value {
    dense(json!({
        "model_type": "nemotron_h", "num_hidden_layers": null, "layers_block_type": ["mamba", "mlp", "attention"],
        "ssm_state_size": 128, "mamba_num_heads": 120, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4,
    }))
}

fn changed(mut config: Value, changes: Value) -> Value {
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
    let kinds = ["full", "shared"].repeat(16);
    let indexed = json!({"index_head_dim": 128, "index_n_heads": 32, "indexer_types": kinds});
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
        (latent.clone(), "--tp 4", 36864),
        (changed(latent.clone(), json!({"model_type": "minicpm3"})), "", 32 * 32 * 2 * 192 * 2),
        (changed(latent, indexed), "", 36864 + 16 * 132),
        (json!({"v_head_dim": 64}), "", 98304),
        (json!({"num_kv_shared_layers": 8}), "", 98304),
        (json!({"attn_type_list": vec![1; 32]}), "", 131072),
        (json!({"num_key_value_heads": null, "attn_config": {"kv_n_heads": 4}}), "", 65536),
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
fn experts_are_counted_in_the_layers_and_at_the_widths_that_the_config_gives() {
    // In GiB: a layer's experts, its dense MLP, and all the rest with the routers.
    let (experts, mlp, rest) = (1.3125, 0.328125, 4.493);
    let float = |bits: u64, target: &str| json!({"weights": {"num_bits": bits, "type": "float"}, "targets": [target]});
    let groups = json!({"a": float(8, "Linear"), "b": float(4, r"re:.*block_sparse_moe\.experts\.\d+")});
    let listed: Value = (0..16)
        .map(|layer| (format!("model.layers.{layer}.mlp.experts"), json!({"quant_algo": "FP8"})))
        .collect();
    let spared =
        json!({"quant_method": "fp8", "ignore": ["re:.*self_attn", "re:.*feed_forward.shared_expert"]});
    let (kinds, marks) = (["dense", "sparse"].repeat(16), [0, 1].repeat(16));
    for (changes, gib) in [
        (json!({}), 32.0 * experts + rest),
        (json!({"mlp_layer_types": kinds}), 16.0 * (experts + mlp) + rest),
        (json!({"moe_layer_freq": marks}), 16.0 * (experts + mlp) + rest),
        (json!({"enable_moe_block": true}), 32.0 * (experts + mlp) + rest),
        (json!({"moe_latent_size": 1024}), 8.0 * experts + 0.5 + rest),
        (json!({"quantization_config": {"quantized_layers": listed}}), 24.0 * experts + rest),
        (
            json!({"model_type": "mixtral", "quantization_config": {"config_groups": groups}}),
            8.0 * experts + rest - 1.25,
        ),
        (json!({"model_type": "llama4_text", "quantization_config": spared}), 18.0 * experts + rest),
    ] {
        assert_near(&on_h100(&sparse(changes), "")["weights_gib"], gib, 0.015);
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
        ("talker.model.layers.0.mlp.up_proj.weight", "BF16", &[4, ROW]),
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
fn layers_of_two_head_sizes_hold_the_tokens_that_vllm_logged() {
    let kinds = [vec!["sliding_attention"; 5], vec!["full_attention"]].concat().repeat(10);
    let config = dense(json!({
        "num_hidden_layers": 60, "layer_types": kinds, "sliding_window": 1024, "head_dim": 256,
        "num_key_value_heads": 16, "global_head_dim": 512, "num_global_key_value_heads": 4, "attention_k_eq_v": true,
    }));
    let flags = "--max-model-len 32K --vllm-version 0.23 --kv-cache-memory-bytes 28.41G";
    assert_eq!(on_h100(&config, flags)["kv_tokens"], 97541);
}

#[test]
fn a_mamba_hybrid_holds_as_many_states_as_its_prefix_cache_needs() {
    let config = mamba_hybrid();
    // A state of 3,990,528 bytes takes a block of 976 tokens, and a request's attention 9 blocks.
    let pool: u64 = 990 * 976 * 4096;
    for (flags, blocks) in [
        ("", 10.0),
        ("--enable-prefix-caching", 18.0),
        ("--vllm-version 0.28", 11.0),
        ("--vllm-version 0.28 --enable-prefix-caching=false", 10.0),
    ] {
        let report = on_h100(&config, &format!("--kv-cache-memory-bytes {pool} {flags}"));
        assert_eq!(report["max_concurrency"], 990.0 / blocks, "{flags}");
    }
}

#[test]
fn chunked_layers_keep_one_chunk_in_the_releases_that_free_the_rest() {
    let config = dense(json!({"attention_chunk_size": 8192, "no_rope_layer_interval": 4}));
    let requests = |release: &str| {
        let flags = format!("--max-model-len 128K --kv-cache-memory-bytes 44G --vllm-version {release}");
        on_h100(&config, &flags)["max_concurrency"].clone()
    };
    // A quarter of the layers take 4 GiB for a request. The rest take 12, or 1.5 for a chunk and a batch.
    assert_eq!(["0.13", "0.19"].map(requests), [44.0 / 16.0, 44.0 / 5.5]);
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
fn the_connector_decides_whether_windows_save_memory() {
    let config = dense(json!({"sliding_window": 1024, "sliding_window_pattern": 4}));
    let connector = |name: &str| format!(r#"--kv-transfer-config {{"kv_connector":"{name}"}}"#);
    let both = |child: &str| {
        let children = json!({"connectors": [{"kv_connector": "NixlConnector"}, {"kv_connector": child}]});
        format!(
            "--kv-transfer-config {}",
            json!({"kv_connector": "MultiConnector", "kv_connector_extra_config": children})
        )
    };
    let forced = |name: &str| connector(name) + " --disable-hybrid-kv-cache-manager=false";
    for (flags, release, saves) in [
        (connector("NixlConnector"), "0.21", false),
        (connector("NixlConnector"), "0.22", true),
        (connector("NixlConnector"), "0.23", true),
        (connector("NixlConnector") + " --disable-hybrid-kv-cache-manager", "0.26", false),
        (forced("NixlConnector"), "0.19", true),
        (connector("LMCacheConnectorV1"), "0.33", false),
        (connector("MoRIIOConnector"), "0.29", false),
        (connector("MoRIIOConnector"), "0.30", true),
        (connector("MineConnector"), "0.26", false),
        (both("OffloadingConnector"), "0.26", true),
        (both("LMCacheConnectorV1"), "0.26", false),
        ("--kv-events-config {}".into(), "0.19", false),
        ("--kv-events-config {}".into(), "0.20", true),
        ("--kv-offloading-size 8".into(), "0.19", false),
        ("--kv-offloading-size 8".into(), "0.26", true),
    ] {
        // Without the saving, a request takes all 16 GiB.
        let sizes = format!("--max-model-len 128K --kv-cache-memory-bytes 16G --vllm-version {release}");
        let requests = on_h100(&config, &format!("{sizes} {flags}"))["max_concurrency"].as_f64().unwrap();
        assert!(if saves { requests > 2.5 } else { requests == 1.0 }, "{flags} in {release}: {requests}");
    }
    for (flags, verdict) in [
        (connector("NixlConnector"), "fits"),
        (connector("LMCacheConnectorV1"), "no"),
        (connector("MineConnector"), "unknown"),
        (forced("LMCacheConnectorV1"), "no"),
    ] {
        let sizes = "--max-model-len 128K --kv-cache-memory-bytes 10G --vllm-version 0.26";
        assert_eq!(on_h100(&config, &format!("{sizes} {flags}"))["verdict"], verdict, "{flags}");
    }
}

#[test]
fn a_connector_is_read_from_a_command_that_the_pod_completes() {
    let sandbox = Sandbox::new();
    sandbox.write("model/config.json", mamba_hybrid().to_string());
    for (flags, verdict) in [
        (r#"--kv-transfer-config "{\"kv_connector\":\"NixlConnector\",\"engine_id\":\"$POD\"}""#, "fits"),
        (r#"--kv-transfer-config '{"kv_connector": "LMCacheConnectorV1"}' --kv-events-config '{}'"#, "no"),
        ("--kv-transfer-config.kv_connector LMCacheConnectorV1", "no"),
        ("--kv-transfer-config $CONFIG", "unknown"),
        ("--kv-transfer-config $CONFIG --no-disable-hybrid-kv-cache-manager", "fits"),
    ] {
        sandbox
            .write("pod.json", json!({"command": ["sh", "-c", format!("vllm serve m {flags}")]}).to_string());
        let script =
            r#"capacity("model", vllm_launch(read_json("pod.json")).settings + #{ gpu: "H100" }).verdict"#;
        assert_eq!(sandbox.eval(script).succeeds().stdout.trim().trim_matches('"'), verdict, "{flags}");
    }
}

#[test]
fn a_hybrid_with_cuda_graphs_needs_a_block_for_each_sequence() {
    let pool: u64 = 990 * 976 * 4096;
    let report = |flags: &str| on_h100(&mamba_hybrid(), &format!("--kv-cache-memory-bytes {pool} {flags}"));
    let refused = report("--vllm-version 0.26");
    assert_eq!(refused["verdict"], "no");
    assert!(refused["advice"].to_string().contains("--max-num-seqs 512"), "{refused:#}");
    assert_eq!(report("--vllm-version 0.26 --compilation-config {}")["verdict"], "tight");
    for flags in ["--vllm-version 0.26 --max-num-seqs 990", "--vllm-version 0.26 --enforce-eager", ""] {
        assert_eq!(report(flags)["verdict"], "fits", "{flags}");
    }
}

#[test]
fn what_was_measured_on_another_gpu_never_gives_a_no() {
    let small = dense(json!({"num_hidden_layers": 8, "max_position_embeddings": 8192}));
    for (flags, verdict) in [
        ("--gpu-memory 23.56 --tp 4 --pp 2 --gpu-memory-utilization 0.95", "fits"),
        ("--gpu L4 --tp 2 --gpu-memory-utilization 0.96", "fits"),
        ("--gpu L4 --tp 2 --gpu-memory-utilization 0.98", "tight"),
        ("--gpu T4 --gpu-memory-utilization 0.98", "tight"),
        ("--gpu NVIDIA-H100-PCIe --tp 2 --gpu-memory-utilization 0.985", "tight"),
        ("--gpu H100 --tp 2 --gpu-memory-utilization 0.985", "no"),
        ("--gpu L4 --gpu-memory-utilization 1", "no"),
        // It lacks 2.3 GiB, if an L4's interconnect and graphs take the 3 GiB that an H100's do.
        ("--gpu L4 --tp 4 --vllm-version 0.21 --gpu-memory-utilization 0.13", "tight"),
    ] {
        let report = run(&Sandbox::new(), &small, &format!("--json {flags}")).json();
        assert_eq!(report["verdict"], verdict, "{flags}: {report:#}");
    }
}

#[test]
fn mxfp4_is_tight_only_where_little_is_left_outside_the_budget() {
    let config = sparse(json!({"vocab_size": 201088, "quantization_config": {"quant_method": "mxfp4"}}));
    for (flags, verdict) in [
        ("--gpu H200", "fits"),
        ("--gpu H100", "fits"),
        ("--gpu H200 --vllm-version 0.19 --gpu-memory-utilization 0.95", "fits"),
        ("--gpu H100 --vllm-version 0.19 --gpu-memory-utilization 0.95", "tight"),
    ] {
        assert_eq!(
            run(&Sandbox::new(), &config, &format!("--json {flags}")).json()["verdict"],
            verdict,
            "{flags}"
        );
    }
}

#[test]
fn experts_take_memory_for_the_tokens_of_every_data_parallel_rank() {
    let config = json!({
        "model_type": "qwen3_moe", "hidden_size": 6144, "intermediate_size": 8192, "moe_intermediate_size": 2560,
        "num_hidden_layers": 62, "num_attention_heads": 96, "num_key_value_heads": 8, "head_dim": 128,
        "num_experts": 160, "num_experts_per_tok": 8, "vocab_size": 151936, "max_position_embeddings": 262144,
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    });
    let report = |flags: &str| {
        run(&Sandbox::new(), &config, &format!("--json --gpu-memory 139.8 --dp 8 --ep {flags}")).json()
    };
    // vLLM logged these pools, and refused to start with either.
    for (utilization, pool) in [(0.9, 48.66), (0.95, 55.65)] {
        let report = report(&format!("--vllm-version 0.10.1 --gpu-memory-utilization {utilization}"));
        assert_near(&report["kv_gib"], pool, 0.25);
        assert_eq!(report["verdict"], "no");
    }
    // Two buffers of 8 ranks x 8,192 tokens x 8 experts x 6,144 elements are 12 GiB, and one rank's 1.5.
    let peak = |flags| report(flags)["stages"][0]["activation_gib"].as_f64().unwrap();
    assert!(peak("") > 12.0 && peak("--all2all-backend deepep_high_throughput") < 4.0);
}

#[test]
fn a_bare_command_gets_the_defaults_of_its_release() {
    let nixl = r#"--kv-transfer-config {"kv_connector":"NixlConnector"}"#;
    for (config, flags, budget, graphs) in [
        (dense(json!({})), "--vllm-version 0.19", 79.19 * 0.9, 0.0),
        (dense(json!({})), "--vllm-version 0.21", 79.19 * 0.92, 0.9),
        (dense(json!({})), "--vllm-version 0.26", 79.19 * 0.92, 0.0),
        (sparse(json!({})), "--vllm-version 0.26", 79.19 * 0.92, 0.9),
        (dense(json!({})), "", 79.19 * 0.92, 0.3),
        (dense(json!({})), "--vllm-version 0.29", 79.19 * 0.92, 0.3),
        (dense(json!({})), "--vllm-version 0.34", 79.19 - 0.51 - 0.75 * 1.89, 0.3),
        (dense(json!({})), &format!("--vllm-version 0.34 {nixl}"), 79.19 * 0.92, 0.3),
    ] {
        let report = run(&Sandbox::new(), &config, &format!("--json --gpu H100 {flags}")).json();
        assert_eq!(
            (&report["verdict"], &report["max_model_len"]),
            (&json!("fits"), &json!(131072)),
            "{flags}"
        );
        assert_near(&report["stages"][0]["budget_gib"], budget, 0.01);
        assert_eq!(report["stages"][0]["cuda_graph_gib"], graphs, "{flags}");
    }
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
        (blocks.clone(), "-q awq", "the checkpoint is `fp8`"),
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
    let split = |release: &str| on_h100(&sparse(blocks.clone()), &format!("--tp 8 --vllm-version {release}"));
    assert_eq!(["0.26", "0.31"].map(|release| split(release)["verdict"].clone()), ["no", "fits"]);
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
        (dense(json!({"quantization_config": {"quant_method": "fp8", "ignore": ["re:(?!lm_head)"]}})), ""),
        (dense(json!({"quantization_config": {"quantized_layers": {"ffn": {"quant_algo": "FP8"}}}})), ""),
        (dense(json!({"compress_ratios": vec![4; 32]})), ""),
        (dense(json!({"mamba_d_state": 16, "mamba_expand": 2, "mamba_d_conv": 4})), ""),
        (json!({"text_config": {"model_type": "qwen2"}}), ""),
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
    for key in ["tie_word_embeddings", "quantization_config", "rope_scaling", "text_config"] {
        run(&sandbox, &dense(json!({ key: "no" })), "--gpu H100").exits(2).says(key);
    }
    run(&sandbox, &dense(json!({"num_key_value_heads": 64})), "--gpu H100").exits(2).says("64 KV heads");
    run(&sandbox, &dense(json!({})), "--gpu A100").exits(2).says("A100-40GB");
    sandbox.run(["capacity", "org/uncached", "--gpu", "H100"]).succeeds().prints("Verdict: unknown");
}

#[test]
fn a_gpu_that_llmd_does_not_know_is_sized_by_its_nodes_label() {
    let node =
        |mib: u64| format!(r#"#{{ metadata: #{{ labels: #{{ "nvidia.com/gpu.memory": "{mib}" }} }} }}"#);
    let gib = |nodes: String| {
        Sandbox::new()
            .eval(&format!(r#"import "internal/server/gpu_supply" as gpus; gpus::least_gib([{nodes}]) ?? 0"#))
            .json()
    };
    // An H100 has this label, and 79.19 GiB.
    assert_near(&gib(format!("{}, {}", node(143771), node(81559))), 79.19, 0.2);
    assert_eq!(gib(format!("{}, #{{ metadata: #{{}} }}", node(81559))), 0);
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
