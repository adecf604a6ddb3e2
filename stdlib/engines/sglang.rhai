//! SGLang, as its own server or as Dynamo's worker. The names of its metrics are in sglang/metrics.yaml.
import "containers" as containers;
import "internal/server/command" as command;
import "internal/server/flags" as flags;
import "internal/server/python_log" as python_log;

// Its parser also takes any unambiguous start of a name, and `--tp` is usual.
const NAMES = #{
    source: ["model-path", "model"],
    tp: ["tensor-parallel-size", "tp", "tp-size"],
    pp: ["pipeline-parallel-size", "pp", "pp-size"],
    dp: ["data-parallel-size", "dp", "dp-size"],
    revision: ["revision"],
};
const BACKENDS = #{ NixlConnector: "nixl", MooncakeConnector: "mooncake" };
const FATAL = ["hit an exception", "Initialization failed", "Received sigquit from a child", "SIGQUIT received"];

fn container(stack, role) {
    let common = stack.vllmCommon;
    let vllm = role.vllm;
    flags::refuse_vllms(stack, role);
    containers::start(stack, role, #{
        script: script(stack, role),
        kv_arguments: transfer(stack, role) + events(stack, role),
        variables: #{
            SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN: if common.flags.allowLongMaxModelLen { 1 },
            SGLANG_CACHE_DIR: if vllm.cacheRoot != `${common.containerHome}/vllm` { vllm.cacheRoot },
            // Otherwise each of llmd's probes would have the model generate a token, beside the load.
            SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION: 0,
            SGLANG_TIMEOUT_KEEP_ALIVE: vllm.httpTimeoutKeepAlive,
            UCX_TLS: common.ucxTls,
            UCX_SOCKADDR_TLS_PRIORITY: common.ucxSockaddrTlsPriority,
        },
        env: [#{ name: "POD_IP", valueFrom: #{ fieldRef: #{ fieldPath: "status.podIP" } } }],
    })
}

fn spell(given) {
    let words = [];
    for written in keys(given) {
        let name = written.split("_").join("-");
        words += flags::words(values(global::NAMES).find(|names| name in names)?.get(0) ?? name, given[written]);
    }
    words
}

fn reset_caches(stack, server) {
    import "openai" as openai;
    let post = |path| openai::request(stack, server, path, #{ method: "POST", json: #{} });
    let reply = post.call("/flush_cache");
    if reply.status == 404 {
        reply = post.call("/engine/flush_cache");
    }
    let said = if type_of(reply.json) == "map" { reply.json } else { #{} };
    if reply.status >= 300 || said.get("success") == false || said.get("status") == "error" {
        fail(`the cache of ${server.name} was not reset: it answered HTTP ${reply.status} ${reply.body.sub_string(0, 200)}`, #{
            // It refuses while it runs a request.
            kind: if reply.status in [404, 405, 501] { "failed" } else { "conflict" },
            verdict: true,
        });
    }
}

fn cause(log) {
    python_log::cause(log, global::FATAL, ["EOFError", "Please see the error messages above", "scheduler died during initialization"])
}

fn has_given_up(log) {
    global::FATAL.some(|phrase| phrase in log)
}

fn start_steps(log) {
    let summary = log.split("Engine startup timings (s):").extract(1).get(-1)?.split("\n", 2)?.get(0) ?? "";
    let graphs = python_log::numbers_after(summary.split("cuda_graph={").get(1)?.split("}")?.get(0) ?? "", "=");
    // Older releases have no summary, but a line for each step.
    let timed = |key, line| if summary == "" { python_log::numbers_after(log, line) } else { python_log::numbers_after(summary, key) };
    python_log::steps([
        ["Load the weights", timed.call("load_weight=", "Load weight end. elapsed=")],
        ["Allocate the KV cache", python_log::numbers_after(summary, "kv_cache_allocation=")],
        ["Capture CUDA graphs", if graphs.is_empty() {
            python_log::numbers_after(log, "Capture cuda graph end. Time elapsed: ")
        } else {
            [graphs.reduce(|sum, own| sum + own, 0.0)]
        }],
    ])
}

fn signature() {
    #{ command: #"(\bsglang\.launch_server|\bsglang\s+serve|\bdynamo\.sglang)(?:[\s;]|$)"# }
}

fn read_command(container) {
    let found = server_command(container, signature());
    if found == () {
        return flags::unrecognised();
    }
    // The file of --config may name a port.
    let has_usual_port = "config" !in found.flags && !flags::is_dynamo_worker(container);
    flags::read(found, global::NAMES, #{ source: found.operand, port: if has_usual_port { "30000" } })
}

fn lacks_kv(stack, role, part) {
    let runs_it = command::is_generated(role) || read_command(command::as_written(role)).is_recognised;
    runs_it && !command::has_flag(stack, role, if part == "connector" { "disaggregation-mode" } else { "kv-events-config" })
}

fn with_kv(stack, role, part) {
    if !lacks_kv(stack, role, part) {
        return stack;
    }
    if part == "events" && role.name != "decode" && (flags::is_uncached(stack, role) || command::has_flag(stack, role, "disable-radix-cache")) {
        fail(`the router picks by KV cache, and prefix caching is off in ${role.name}`, #{ kind: "input", hint: "turn prefix caching on" });
    }
    stack.vllmCommon[if part == "connector" { "kvTransfer" } else { "kvEvents" }].enabled = true;
    stack
}

private fn script(stack, role) {
    let model = stack.model;
    let vllm = role.vllm;
    let wanted = stack.vllmCommon.flags;
    let is_worker = flags::is_worker(role);
    let is_eager = wanted.enforceEager;
    // Release 1.0 has a flag for each phase in place of this one.
    let has_one_graph_flag = `${role.image.tag}`.starts_with("v0.");
    let is_chunked = wanted.enableChunkedPrefill != false;
    let first = role.get("launch") ?? [#"exec python3 -m sglang.launch_server --model-path "$MODEL_SOURCE""#, #"--served-model-name "$MODEL_NAME""#];
    let lines = flags::lines(#{
        "chunked-prefill-size": if is_chunked { model.maxNumBatchedTokens } else { -1 },
        "context-length": model.maxModelLen,
        "disable-cuda-graph": is_eager && has_one_graph_flag,
        "disable-decode-cuda-graph": is_eager && !has_one_graph_flag,
        "disable-prefill-cuda-graph": is_eager && !has_one_graph_flag,
        "disable-radix-cache": flags::is_uncached(stack, role),
        "enable-metrics": true,
        // Dynamo's worker offers no call that it is not told to.
        "engine-route": if is_worker && wanted.serverDevMode { "flush_cache:tm" },
        // A decode worker calls the prefill worker there.
        host: if "launch" !in role || (is_worker && role.name != "worker") { stack.vllmCommon.host },
        "load-format": if vllm.loadFormat != "auto" { vllm.loadFormat },
        "log-level": if vllm.loggingLevel != "INFO" { vllm.loggingLevel.to_lower() },
        "log-level-http": if wanted.disableUvicornAccessLog { "warning" },
        "max-prefill-tokens": if !is_chunked { model.maxNumBatchedTokens },
        "max-running-requests": model.maxNumSeq,
        "mem-fraction-static": model.gpuMemoryUtilization,
        "model-loader-extra-config": if vllm.modelLoaderExtraConfig != "{}" { vllm.modelLoaderExtraConfig },
        "page-size": model.blockSize,
        port: if "launch" !in role { vllm.port },
        "tp-size": role.parallelism.tensor,
    });
    (first + lines).join(" \\\n  ")
}

private fn transfer(stack, role) {
    let settings = stack.vllmCommon.kvTransfer;
    if !settings.enabled {
        return [];
    }
    let backend = global::BACKENDS.get(settings.connector) ?? fail(`SGLang has nothing like vllmCommon.kvTransfer.connector ${settings.connector}`, #{
        kind: "input",
        hint: `name ${keys(global::BACKENDS).join(" or ")}, or give SGLang's own --disaggregation-transfer-backend`,
    });
    let wanted = #{ "disaggregation-transfer-backend": backend };
    if !flags::is_worker(role) || !command::is_generated(role) {
        wanted["disaggregation-mode"] = if role.name in ["decode", "decoder"] { "decode" } else { "prefill" };
    }
    spell(wanted.filter(|name| !command::has_flag(stack, role, name)))
}

private fn events(stack, role) {
    let settings = stack.vllmCommon.kvEvents;
    if settings.enabled { spell(#{ "kv-events-config": flags::event_settings(settings) }) } else { [] }
}
