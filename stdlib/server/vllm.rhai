//! How the server starts: its command line and the variables that custom commands rely on.
//! `role` is the section of the spec that describes the server, such as `stack.standalone`.
import "manifest" as manifest;
import "server/command" as command;
import "server/kv" as kv;
import "server/token" as token;
import "storage" as storage;

// What a command or a profile gets if it asks for one of these keys of `model`, and the spec leaves it to the server.
export const FALLBACKS = #{ maxModelLen: 16384, blockSize: 64, gpuMemoryUtilization: 0.95 };

/// Refuses the keys that the chosen way of starting the server would drop, since the results would record them.
fn check(stack, role) {
    let vllm = role.vllm;
    let first = preprocess(stack, role);
    if vllm.modelCommand == "imageDefault" {
        let dropped = #{
            customCommand: vllm.customCommand,
            additionalFlags: vllm.additionalFlags,
            preprocessScript: if first != "/bin/true" { first },
        };
        refuse_dropped(dropped, "modelCommand: imageDefault", "the image's entry point takes only `args`");
    } else if vllm.customCommand != "" {
        let hint = "write the flags into the command, or set vllmCommon.extraFlags, which are added to any command";
        refuse_dropped(#{ additionalFlags: vllm.additionalFlags, args: vllm.args }, "a customCommand", hint);
    } else {
        refuse_dropped(#{ args: vllm.args }, "llmd's own command", "use additionalFlags, or set modelCommand to imageDefault");
    }
}

private fn refuse_dropped(settings, way, hint) {
    for key in keys(manifest::compact(settings)) {
        fail(`${key} would have no effect beside ${way}`, #{ kind: "input", hint: hint });
    }
}

/// The container's `command` and `args`.
fn start(stack, role) {
    let vllm = role.vllm;
    let transfer = kv::arguments(stack, role) + extra_flags(stack);
    if vllm.modelCommand == "imageDefault" {
        return manifest::compact(#{ args: vllm.args + transfer });
    }
    let script = if vllm.customCommand == "" { serve(stack, role) } else { vllm.customCommand };
    script.trim();
    for word in transfer {
        script += ` ${shell_quote(word)}`;
    }
    let first = preprocess(stack, role);
    if first != "" {
        // In braces rather than a subshell, since it may export variables.
        script = "{\n" + first + "\n} || exit\n" + script;
    }
    let shell = [stack.vllmCommon.shell, "-c"];
    if stack.vllmCommon.shell == "auto" {
        shell = ["/bin/sh", "-c", #"exec "$(command -v bash || echo /bin/sh)" -c "$1""#, "sh"];
    }
    #{ command: shell, args: [script] }
}

/// `vllmCommon.extraFlags` as arguments. They come last, so they win.
fn extra_flags(stack) {
    let extra = stack.vllmCommon.extraFlags;
    let words = [];
    for name in keys(extra) {
        let value = extra[name];
        words += switch type_of(value) {
            "bool" => [if value { `--${name}` } else { `--no-${name}` }],
            "map" => [`--${name}`, json_text(value)],
            "array" => [`--${name}`] + value.map(|item| `${item}`),
            _ => [`--${name}`, `${value}`],
        };
    }
    words
}

/// The container's `env`. The spec's own entries come last and win.
fn variables(stack, role) {
    let model = stack.model;
    let common = stack.vllmCommon;
    for key in ["name", "huggingfaceId", "path"] {
        command::require_plain(`model.${key}`, model[key]);
    }
    let path = storage::model_folder(stack, role);
    let source = if storage::caches_model(stack, role) { `${role.modelMountPath}/${path}` } else { model.huggingfaceId };
    let entries = manifest::variables(#{
        MODEL_NAME: model.name,
        MODEL_PATH: path,
        MODEL_SOURCE: source,
        HOME: common.containerHome,
        // PyTorch looks the user up, and an arbitrary UID has no entry in /etc/passwd.
        USER: "llm-d",
        HF_HOME: common.hfHome,
        UCX_TLS: common.ucxTls,
        UCX_SOCKADDR_TLS_PRIORITY: common.ucxSockaddrTlsPriority,
        VLLM_ACCELERATOR_MEM_UTIL: amount(stack, role, "gpuMemoryUtilization", "VLLM_ACCELERATOR_MEM_UTIL"),
        VLLM_ALLOW_LONG_MAX_MODEL_LEN: if common.flags.allowLongMaxModelLen { 1 },
        VLLM_BLOCK_SIZE: amount(stack, role, "blockSize", "VLLM_BLOCK_SIZE"),
        VLLM_CACHE_ROOT: role.vllm.cacheRoot,
        VLLM_HTTP_TIMEOUT_KEEP_ALIVE: role.vllm.httpTimeoutKeepAlive,
        VLLM_INFERENCE_PORT: role.vllm.port,
        VLLM_LOAD_FORMAT: role.vllm.loadFormat,
        VLLM_LOGGING_LEVEL: role.vllm.loggingLevel,
        VLLM_MAX_MODEL_LEN: amount(stack, role, "maxModelLen", "VLLM_MAX_MODEL_LEN"),
        VLLM_MAX_NUM_BATCHED_TOKENS: model.maxNumBatchedTokens,
        VLLM_MAX_NUM_SEQ: model.maxNumSeq ?? 256,
        VLLM_METRICS_PORT: role.vllm.port,
        VLLM_NIXL_SIDE_CHANNEL_PORT: common.nixlSideChannelPort,
        VLLM_SERVER_DEV_MODE: if common.flags.serverDevMode { 1 },
        VLLM_TENSOR_PARALLELISM: role.parallelism.tensor,
        VLLM_WORKER_MULTIPROC_METHOD: role.vllm.workerMultiprocMethod,
    });
    entries += [
        from_pod("POD_IP", "status.podIP"),
        from_pod("VLLM_NIXL_SIDE_CHANNEL_HOST", "status.podIP"),
        from_pod("LLMDBENCH_POD_NS", "metadata.namespace"),
    ];
    manifest::overridden(entries + token::variables(stack), role.extraEnvVars)
}

// An empty variable would leave its flag without a value.
private fn amount(stack, role, key, variable) {
    if stack.model[key] > 0 {
        return stack.model[key];
    }
    let text = json_text([role, stack.vllmCommon]);
    if !["$", "${", "$("].some(|start| `${start}${variable}` in text) || role.extraEnvVars.some(|entry| entry.name == variable) {
        return;
    }
    if key == "gpuMemoryUtilization" && (role.accelerator.count ?? role.parallelism.tensor) == 0 {
        fail(`the command uses $${variable}, and the server has no accelerator`, #{
            kind: "input",
            hint: "take the flag out, or set model.gpuMemoryUtilization to the share of the node's memory that vLLM may use",
        });
    }
    global::FALLBACKS[key]
}

private fn serve(stack, role) {
    let model = stack.model;
    let vllm = role.vllm;
    let wanted = stack.vllmCommon.flags;
    // A method whose engine is not started by `vllm serve` gives the first words in `launch`.
    let lines = role.get("launch") ?? [
        #"exec vllm serve "$MODEL_SOURCE""#,
        #"--served-model-name "$MODEL_NAME""#,
        `--host ${shell_quote(stack.vllmCommon.host)}`,
        `--port ${vllm.port}`,
    ];
    let amounts = #{
        "block-size": model.blockSize,
        "gpu-memory-utilization": model.gpuMemoryUtilization,
        "max-model-len": model.maxModelLen,
        "max-num-batched-tokens": model.maxNumBatchedTokens ?? 0,
        "max-num-seqs": model.maxNumSeq ?? 0,
        "tensor-parallel-size": role.parallelism.tensor,
    };
    for flag in amounts.keys() {
        if amounts[flag] > 0 { lines.push(`--${flag} ${amounts[flag]}`); }
    }
    if vllm.loadFormat != "auto" { lines.push(`--load-format ${shell_quote(vllm.loadFormat)}`); }
    if vllm.modelLoaderExtraConfig != "{}" {
        lines.push(`--model-loader-extra-config ${shell_quote(vllm.modelLoaderExtraConfig)}`);
    }
    if wanted.enforceEager { lines.push("--enforce-eager"); }
    if wanted.disableLogRequests { lines.push("--no-enable-log-requests"); }
    if wanted.disableUvicornAccessLog { lines.push("--disable-uvicorn-access-log"); }
    lines += toggle("enable-prefix-caching", if wanted.noPrefixCaching { false } else { vllm.enablePrefixCaching });
    lines += toggle("enable-chunked-prefill", wanted.enableChunkedPrefill);
    (lines + vllm.additionalFlags).join(" \\\n  ")
}

/// A setting that is not given is left to vLLM.
private fn toggle(flag, on) {
    if on == () { [] } else if on { [`--${flag}`] } else { [`--no-${flag}`] }
}

/// Whether llmd writes the command, so that flags can be added to it.
fn is_generated(role) {
    role.vllm.modelCommand == "custom" && role.vllm.customCommand == ""
}

/// The shell text that runs before the server, or "".
fn preprocess(stack, role) {
    let script = role.vllm.customPreprocessCommand;
    if script == "" { stack.vllmCommon.preprocessScript } else { script }
}

private fn from_pod(name, field) {
    #{ name: name, valueFrom: #{ fieldRef: #{ fieldPath: field } } }
}
