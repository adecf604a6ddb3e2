//! The engines sglang and trtllm, with no GPU. tests/real/parsers.rs has their real parsers.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::commands::{plan, started};
use crate::support::server::serve;
use crate::support::{SHORT_WORKLOAD, Sandbox};

fn ask(engine: &str, call: &str, input: Value) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("input.json", input.to_string());
    let code = format!(
        r#"import "engines/{engine}" as engine; print(json_text(read_json("input.json").map(|it| engine::{call}(it))))"#
    );
    sandbox.eval(&code).succeeds().json()
}

#[test]
fn each_engine_has_its_own_image_unless_the_spec_names_one() {
    let shows = |set, image| drop(plan("{}", "standalone", set).succeeds().prints(image));
    shows("engine=sglang,images.vllmOpenai.tag=auto", "docker.io/lmsysorg/sglang:v1.");
    shows("engine=trtllm,standalone.image.tag=9", "nvcr.io/nvidia/tensorrt-llm/release:9");
    shows("engine=sglang,images.vllmOpenai={repository: mine, tag: a}", r#""mine:a""#);
}

#[test]
fn trtllm_gets_the_specs_keys_as_flags_and_as_a_file_of_options() {
    let spec = "
model: { name: org/model, maxModelLen: 4096, blockSize: 64, gpuMemoryUtilization: 0.8 }
vllmCommon:
  flags: { noPrefixCaching: true }
  extraFlags: { max-batch-size: 8, config: { kv_cache_config: { dtype: fp8 } } }";
    let mut words = started(spec, "standalone", "engine=trtllm,standalone.parallelism.tensor=2").remove(0);
    let options: Value = words.remove(6).parse().unwrap();
    let cache = json!({ "dtype": "fp8", "enable_block_reuse": false, "free_gpu_memory_fraction": 0.8, "tokens_per_block": 64 });
    assert_eq!(options, json!({ "return_perf_metrics": true, "kv_cache_config": cache }));
    let expected = "trtllm-serve serve org/model --served_model_name org/model --extra_llm_api_options --host 0.0.0.0 \
                    --max_seq_len 4096 --port 8000 --tensor_parallel_size 2 --max_batch_size 8";
    assert_eq!(words.join(" "), expected);
}

#[test]
fn what_an_engine_or_its_stack_cannot_do_is_refused_with_the_cause() {
    let split = "ome.decoder.replicas=1,ome.router.minReplicas=1";
    for (method, engine, set, cause) in [
        ("standalone", "sglang", "vllmCommon.extraFlags.disable-radix-cache=false", "no flag that turns"),
        ("standalone", "sglang", "vllmCommon.kvTransfer.enabled=true", "with no prefill server"),
        ("standalone", "trtllm", "vllmCommon.flags.serverDevMode=true", "reset_caches"),
        ("standalone", "trtllm", "vllmCommon.extraFlags.config=/a.yaml,model.blockSize=64", "would replace"),
        ("standalone", "trtllm", "vllmCommon.extraFlags.hf_revision=v2", "extraFlags.revision"),
        ("standalone", "trtllm", "vllmCommon.extraFlags.config.max_batch_size=4", "set model.maxNumSeq"),
        ("modelservice", "trtllm", "vllmCommon.extraFlags.config=/a.yaml", "would replace"),
        ("standalone", "sglang", "standalone.vllm.customCommand=serve,model.maxNumSeq=7", "would not reach"),
        ("standalone", "sglang", "standalone.vllm.customCommand=vllm serve m", "its command starts vllm"),
        ("local", "sglang", "local.command=[trtllm-serve,a/b]", "its command starts trtllm"),
        ("ome", "trtllm", split, "cannot split a request"),
        ("dynamo", "trtllm", "decode.parallelism.data=2", "one copy of the model"),
        ("dynamo", "trtllm", "vllmCommon.extraFlags.revision=v2", "no effect"),
        (
            "dynamo",
            "sglang",
            "dynamo.frontend.args=[--router-mode,kv],vllmCommon.flags.noPrefixCaching=true",
            "is off",
        ),
    ] {
        plan("{}", method, &format!("engine={engine},{set}")).exits(2).says(cause);
    }
}

#[test]
fn a_command_is_read_as_its_engine_would_read_it_and_a_router_is_no_engine() {
    let read = |engine, commands: &[&str]| -> Value {
        let containers = commands.iter().map(|command| json!({ "command": ["sh", "-c", command] })).collect();
        let facts = |it: &Value| json!([it["is_recognised"], it["model"], it["port"], it["settings"]["tp"]]);
        ask(engine, "read_command", containers).as_array().unwrap().iter().map(facts).collect()
    };
    let sglang = [
        "python3 -m sglang.launch_server --model-path a/b --tp 2 --port $PORT",
        "sglang serve /m/b --served-model-name x --tp-size 2 --tensor-parallel-size 4",
        "python3 -m sglang_router.launch_router --port 1",
    ];
    let expected = json!([[true, "a/b", null, "2"], [true, "x", 30000, "4"], [false, null, null, null]]);
    assert_eq!(read("sglang", &sglang), expected);
    let trtllm = [
        "trtllm-serve serve /models/b/ --tp_size=2",
        "trtllm-serve --port 9 meta/b",
        "python3 -m dynamo.trtllm --model-path /models/b",
        "trtllm-serve disaggregated -c /etc/a.yaml",
    ];
    let expected = json!([
        [true, "b", 8000, "2"],
        [true, "meta/b", 9, null],
        [true, "/models/b", null, null],
        [false, null, null, null]
    ]);
    assert_eq!(read("trtllm", &trtllm), expected);
}

#[test]
fn a_log_gives_the_first_error_and_not_its_echoes_or_else_the_steps_of_the_start() {
    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1\n    raise SomeError\n";
    let messages = |engine, logs| -> Vec<Value> {
        ask(engine, "cause", logs).as_array().unwrap().iter().map(|cause| cause["message"].clone()).collect()
    };
    let sglang = json!([
        format!(
            "{trace}ImportError: optional\n[TP0] Scheduler hit an exception: {trace}torch.OutOfMemoryError: full\n{trace}OSError: pipe"
        ),
        format!(
            "{trace}EOFError\n\nDuring handling of the above exception\n{trace}RuntimeError: Rank 0 scheduler died during initialization"
        ),
        "usage: launch_server.py\nlaunch_server.py: error: unrecognized arguments: --a",
        "Load weight begin.",
    ]);
    let expected = json!([
        "torch.OutOfMemoryError: full",
        "RuntimeError: Rank 0 scheduler died during initialization",
        "launch_server.py: error: unrecognized arguments: --a",
        null,
    ]);
    assert_eq!(json!(messages("sglang", sglang)), expected);
    let trtllm = json!([
        format!(
            "{trace}ValueError: too long\n\nThe above exception was the direct cause\n{trace}RuntimeError: Executor worker returned error"
        ),
        "Usage: trtllm-serve serve\n\nError: No such option: --a",
    ]);
    assert_eq!(messages("trtllm", trtllm), ["ValueError: too long", "Error: No such option: --a"]);

    let timings = "Engine startup timings (s): load_weight=1.50, kv_cache_allocation=0.25, scheduler_e2e=9.00, \
                   cuda_graph={prefill=1.00, decode=2.25}, tokenizer_e2e=12.00\n";
    let step = |name, seconds| json!({ "name": name, "seconds": seconds });
    let steps = [
        step("Load the weights", 1.5),
        step("Allocate the KV cache", 0.25),
        step("Capture CUDA graphs", 3.25),
    ];
    assert_eq!(ask("sglang", "start_steps", json!([timings, ""])), json!([steps, []]));
    let ranks = json!(["Model init total -- 3.5s\nModel init total -- 4.5s\n"]);
    assert_eq!(ask("trtllm", "start_steps", ranks), json!([[step("Load the weights", 4.5)]]));
}

/// A server whose page at `path` has `always`, and `counter` from its first request on. Its cache cannot be flushed.
fn counting(path: &'static str, always: &'static str, counter: &'static str) -> String {
    let requests = AtomicUsize::new(0);
    serve(move |seen, reply| match seen.path.as_str() {
        "/v1/models" => reply.whole(200, json!({ "data": [{ "id": "m" }] })),
        "/v1/completions" => {
            requests.fetch_add(1, SeqCst);
            reply.succeed();
        }
        "/flush_cache" => reply.whole(400, "Flush cache failed."),
        asked if asked == path => match requests.load(SeqCst) {
            0 => reply.whole(200, format!("{always} 1\n")),
            count => reply.whole(200, format!("{always} 1\n{counter}{{a=\"b\"}} {count}\n")),
        },
        _ => reply.whole(200, "[]"),
    })
}

#[test]
fn each_engine_is_audited_at_its_own_page_from_its_first_request_and_a_failed_reset_throws() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let sglang = counting("/metrics", "sglang:token_usage", "sglang:num_requests_total");
    let trtllm = counting("/prometheus/metrics", "trtllm_model_config_info", "trtllm_request_success_total");
    let worker = counting("/metrics", "trtllm_model_config_info", "trtllm_request_success_total");
    for (url, engine) in [(&sglang, "vllm"), (&trtllm, "trtllm"), (&worker, "trtllm")] {
        let code = format!(
            r#"import "engines/{engine}" as engine; import "internal/serving/replicas" as replicas;
            let stack = spec().stacks[0] + #{{ engine: "{engine}" }};
            let summary = load("{url}", #{{ model: "m", workload: "short.yaml", tokenizer: "none", metric_names: engine::metrics() }});
            print(json_text([summary.audit.status, replicas::metrics(stack, #{{ url: "{url}" }}).requests]))"#
        );
        assert_eq!(
            sandbox.run(["eval", &code, "--spec", "endpoint"]).succeeds().json(),
            json!(["audited", 8.0])
        );
    }
    for (engine, cause) in [("sglang", "HTTP 400 Flush cache failed"), ("trtllm", "no call for that")] {
        let code = format!(
            r#"import "engines/{engine}" as e; e::reset_caches(spec().stacks[0], #{{ name: "a", url: "{sglang}" }})"#
        );
        sandbox.run(["eval", &code, "--spec", "endpoint"]).exits(1).says(cause);
    }
}

#[test]
fn the_local_method_starts_the_engines_own_command_and_names_why_it_ended() {
    let sandbox = Sandbox::new();
    let program = sandbox.write("bin/python3", "#!/bin/sh\necho \"ValueError: $*\"\necho bye\nexit 1\n");
    std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    let outcome = sandbox.env("PATH", &path).run([
        "standup",
        "--spec",
        "local",
        "--set",
        "engine=sglang,model.maxModelLen=99",
    ]);
    outcome
        .exits(1)
        .says("before it was ready: ValueError: -m sglang.launch_server")
        .says("--context-length 99 --enable-metrics --host 127.0.0.1");
}
