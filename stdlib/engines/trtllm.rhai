//! TensorRT-LLM, as `trtllm-serve` or as Dynamo's worker. The names of its metrics are in trtllm/metrics.yaml.
import "containers" as containers;
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "internal/server/flags" as flags;
import "internal/server/python_log" as python_log;
import "internal/storage" as storage;

const NAMES = #{
    source: ["model", "model-path"],
    tp: ["tensor-parallel-size", "tp-size"],
    pp: ["pipeline-parallel-size", "pp-size"],
    dp: [],
    revision: ["revision", "hf-revision"],
};
// The other flags of trtllm-serve have underscores, and all those of Dynamo's worker have dashes.
const DASHED = ["generation-config", "grpc-protocol", "no-telemetry", "openengine-enable-load-metrics"];
const OF_THE_SPEC = #{
    enable_block_reuse: "vllmCommon.flags.noPrefixCaching",
    max_batch_size: "model.maxNumSeq",
    max_num_tokens: "model.maxNumBatchedTokens",
    max_seq_len: "model.maxModelLen",
    tensor_parallel_size: "parallelism.tensor",
};
// The image's entry point would add these, and a pod's command replaces it.
const LIBRARIES = #"export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/tensorrt/lib:/usr/local/cuda/lib64:/usr/local/nvidia/lib64""#;
const FATAL = ["Failed to initialize executor", "Executor worker initialization error"];

fn container(stack, role) {
    let common = stack.vllmCommon;
    let vllm = role.vllm;
    flags::refuse_vllms(stack, role);
    flags::refuse_ineffective(stack, #{
        "vllm.cacheRoot": vllm.cacheRoot != `${common.containerHome}/vllm`,
        "vllm.httpTimeoutKeepAlive": vllm.httpTimeoutKeepAlive != 120,
        "vllm.modelLoaderExtraConfig": vllm.modelLoaderExtraConfig != "{}",
        "vllmCommon.flags.allowLongMaxModelLen": common.flags.allowLongMaxModelLen,
        "vllmCommon.flags.disableUvicornAccessLog": common.flags.disableUvicornAccessLog,
        "vllmCommon.flags.serverDevMode, and so an experiment's reset_caches,": common.flags.serverDevMode,
        "vllmCommon.kvEvents": common.kvEvents.enabled && !flags::is_worker(role),
        "vllmCommon.kvTransfer.connector": common.kvTransfer.connector != "NixlConnector",
    });
    let is_extra = "hf-revision" in common.extraFlags || "hf_revision" in common.extraFlags;
    if is_extra || (command::is_generated(role) && command::has_flag(stack, role, "hf-revision")) {
        fail("llmd would not see --hf_revision when it downloads or records the weights", #{ kind: "input", hint: "set vllmCommon.extraFlags.revision" });
    }
    let is_merged = command::is_generated(role) && type_of(common.extraFlags.get("config")) == "map";
    let own = if is_merged { stack.vllmCommon.extraFlags.remove("config") } else { #{} };
    for option in keys(global::OF_THE_SPEC).filter(|option| option in own || option in (own.get("kv_cache_config") ?? #{})) {
        fail(`llmd must know of ${option}, so it cannot be under vllmCommon.extraFlags.config`, #{ kind: "input", hint: `set ${global::OF_THE_SPEC[option]}` });
    }
    containers::start(stack, role, #{
        script: if command::is_generated(role) { script(stack, role, merge(from_spec(stack, role), own)) } else { "" },
        kv_arguments: if common.kvEvents.enabled { ["--publish-kv-events"] } else { [] },
        variables: #{ UCX_TLS: common.ucxTls, UCX_SOCKADDR_TLS_PRIORITY: common.ucxSockaddrTlsPriority },
    })
}

fn spell(given) {
    spell_for(#{}, given)
}

fn spell_for(container, given) {
    let is_worker = flags::is_dynamo_worker(container);
    let words = [];
    for written in keys(given) {
        let value = given[written];
        let dashed = if "." in written { written } else { written.split("_").join("-") };
        let name = values(global::NAMES).find(|names| dashed in names)?.get(0) ?? dashed;
        refuse_inexpressible(name, value);
        if is_worker && name in ["config", "extra-llm-api-options"] {
            name = "extra-engine-args";
        }
        if name == "data-parallel-size" {
            continue;
        } else if value == false && (is_worker || name == "telemetry") && "." !in name {
            words.push(`--no-${name}`);
        } else {
            let name = if is_worker || name in global::DASHED { name } else { name.split("-").join("_") };
            // A flag takes one value, and is repeated for more.
            for one in if type_of(value) == "array" { value } else { [value] } {
                words += flags::words(name, if "." in name { `${one}` } else { one });
            }
        }
    }
    words
}

fn metrics() {
    // Its /metrics is JSON.
    #{ path: "/prometheus/metrics" }
}

fn reset_caches(stack, server) {
    fail(`the cache of ${server.name} was not reset: TensorRT-LLM has no call for that`, #{
        hint: "turn prefix caching off, or give each point a stack of its own",
        verdict: true,
    });
}

fn cause(log) {
    python_log::cause(log, global::FATAL, ["Executor worker returned error", "Executor worker died"])
}

fn has_given_up(log) {
    global::FATAL.some(|phrase| phrase in log)
}

fn start_steps(log) {
    python_log::steps([["Load the weights", python_log::numbers_after(log, "Model init total -- ")]])
}

// With no `serve`, what follows must be a model or a flag, and no other verb, such as `disaggregated` for the router.
fn signature() {
    #{ command: #"\btrtllm-serve\s+serve\b|\bdynamo\.trtllm\b|(\btrtllm-serve)\s+(?:[^dem\s]|\S*/)"# }
}

fn read_command(container) {
    let found = server_command(container, signature());
    if found == () {
        return flags::unrecognised();
    }
    let is_worker = flags::is_dynamo_worker(container);
    let read = flags::read(found, global::NAMES, #{ source: found.operand ?? found.strays.get(0), port: if !is_worker { "8000" } });
    // trtllm-serve calls a folder by its last part.
    if !is_worker && read.model?.starts_with("/") == true && read.model == read.source {
        read.model = read.model.split("/").filter(|part| part != "").get(-1);
    }
    read
}

fn lacks_kv(stack, role, part) {
    let runs_it = command::is_generated(role) || read_command(command::as_written(role)).is_recognised;
    runs_it && (part == "connector" || !["publish-kv-events", "publish-events-and-metrics"].some(|flag| command::has_flag(stack, role, flag)))
}

fn with_kv(stack, role, part) {
    if !lacks_kv(stack, role, part) {
        return stack;
    }
    if !flags::is_worker(role) {
        fail(`the router of the method ${stack.method} cannot split a request between two of TensorRT-LLM's servers`, #{
            kind: "input",
            hint: "use the method dynamo, or one kind of server",
        });
    }
    if part == "events" && role.name != "decode" && flags::is_uncached(stack, role) {
        fail(`the frontend routes by KV cache, and prefix caching is off in ${role.name}`, #{ kind: "input", hint: "turn prefix caching on" });
    }
    stack.vllmCommon[if part == "connector" { "kvTransfer" } else { "kvEvents" }].enabled = true;
    stack
}

private fn refuse_inexpressible(name, value) {
    if name == "data-parallel-size" && `${value}` != "1" {
        fail(`TensorRT-LLM runs one copy of the model in a server, and cannot run ${value}`, #{
            kind: "input",
            hint: "raise the replicas, or set its enable_attention_dp, which divides the tensor-parallel ranks",
        });
    }
    if name in ["config", "extra-llm-api-options"] && type_of(value) == "map" {
        fail(`--${name} takes a file, and llmd writes one only for its own command`, #{ kind: "input", hint: "give the file's path in the pod" });
    }
}

// What the engine takes only from a file of options.
private fn from_spec(stack, role) {
    let model = stack.model;
    let common = stack.vllmCommon;
    let cache = #{
        enable_block_reuse: if flags::is_uncached(stack, role) { false } else { role.vllm.enablePrefixCaching },
        free_gpu_memory_fraction: if model.gpuMemoryUtilization > 0 { model.gpuMemoryUtilization },
        tokens_per_block: if model.blockSize > 0 { model.blockSize },
    };
    let options = manifest::compact(#{
        cache_transceiver_config: if common.kvTransfer.enabled { #{ backend: "NIXL" } },
        enable_chunked_prefill: common.flags.enableChunkedPrefill,
        kv_cache_config: manifest::compact(cache),
        load_format: if role.vllm.loadFormat != "auto" { role.vllm.loadFormat },
    });
    if common.flags.enforceEager { options + #{ cuda_graph_config: () } } else { options }
}

private fn script(stack, role, options) {
    let model = stack.model;
    let level = if role.vllm.loggingLevel != "INFO" { role.vllm.loggingLevel };
    let amounts = #{
        "max-batch-size": model.maxNumSeq,
        "max-num-tokens": model.maxNumBatchedTokens,
        "max-seq-len": model.maxModelLen,
    };
    if flags::is_worker(role) {
        flags::refuse_ineffective(stack, #{
            "vllm.loggingLevel": level != (),
            "--revision, for a Dynamo worker with no model claim,": command::has_flag(stack, role, "revision") && !storage::caches_model(stack, role),
        });
        refuse_second_source(stack, role, options, ["override-engine-args"]);
        amounts += #{ "kv-block-size": model.blockSize, "tensor-parallel-size": role.parallelism.tensor };
        amounts["override-engine-args"] = if !options.is_empty() { options };
        return (role.launch + flags::lines(amounts)).join(" \\\n  ");
    }
    let own = #{ log_level: level?.to_lower(), tensor_parallel_size: role.parallelism.tensor };
    for name in keys(amounts) {
        own[name.split("-").join("_")] = amounts[name];
    }
    if "launch" in role {
        for name in keys(options) {
            fail(`llmd cannot set ${name} in a command that it does not write`, #{ kind: "input", hint: "set it in that command's file of options" });
        }
        return (role.launch + flags::lines(own)).join(" ");
    }
    // The gauges slow each step down, so they are on only for a router that reads them.
    options = if role.get("needs_gauges") == true { #{ enable_iter_perf_stats: true } + options } else { options };
    refuse_second_source(stack, role, options, ["config", "extra-llm-api-options"]);
    own += #{ host: stack.vllmCommon.host, port: role.vllm.port };
    // The audit needs the counters.
    let file = json_text(#{ return_perf_metrics: true } + options);
    let first = [#"exec trtllm-serve serve "$MODEL_SOURCE""#, #"--served_model_name "$MODEL_NAME""#, #"--extra_llm_api_options "$options""#];
    let writing = `options=$(mktemp) && printf %s ${shell_quote(file)} >"$options" || exit`;
    [global::LIBRARIES, writing, (first + flags::lines(own)).join(" \\\n  ")].join("\n")
}

// The spec's flag would replace all of llmd's options.
private fn refuse_second_source(stack, role, options, names) {
    for name in names.filter(|name| !options.is_empty() && command::has_flag(stack, role, name)) {
        fail(`--${name} would replace what the spec sets of ${keys(options).join(", ")}`, #{
            kind: "input",
            hint: "write your options as a map in vllmCommon.extraFlags.config, which llmd merges with those",
        });
    }
}
