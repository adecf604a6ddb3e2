//! How the server starts: its command line and the variables that custom commands rely on.
//! `role` is the section of the spec that describes the server, such as `stack.standalone`.
import "manifest" as manifest;
import "server/token" as token;
import "storage" as storage;

/// Names the keys that the chosen way of starting the server leaves without effect.
fn check(stack, role) {
    let vllm = role.vllm;
    let unused = [];
    if vllm.modelCommand == "imageDefault" {
        unused = manifest::compact(#{
            customCommand: vllm.customCommand,
            additionalFlags: vllm.additionalFlags,
            preprocessScript: preprocess(stack, role),
        }).keys();
    } else {
        if !vllm.args.is_empty() { unused.push("args"); }
        if vllm.customCommand != "" && !vllm.additionalFlags.is_empty() { unused.push("additionalFlags"); }
    }
    for key in unused {
        warn(`${key} is unused: imageDefault takes only args, and a customCommand takes no flags or args`);
    }
}

/// The container's `command` and `args`.
fn start(stack, role) {
    let vllm = role.vllm;
    let transfer = kv_transfer(stack.vllmCommon.kvTransfer) + kv_events(stack.vllmCommon.kvEvents) + extra_flags(stack);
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
        require_plain(`model.${key}`, model[key]);
    }
    let source = if storage::caches_model(stack, role) { `${role.modelMountPath}/${model.path}` } else { model.huggingfaceId };
    let entries = manifest::variables(#{
        MODEL_NAME: model.name,
        MODEL_PATH: model.path,
        MODEL_SOURCE: source,
        HOME: common.containerHome,
        // PyTorch looks the user up, and an arbitrary UID has no entry in /etc/passwd.
        USER: "llm-d",
        HF_HOME: common.hfHome,
        UCX_TLS: common.ucxTls,
        UCX_SOCKADDR_TLS_PRIORITY: common.ucxSockaddrTlsPriority,
        VLLM_ACCELERATOR_MEM_UTIL: model.gpuMemoryUtilization,
        VLLM_ALLOW_LONG_MAX_MODEL_LEN: common.flags.allowLongMaxModelLen,
        VLLM_BLOCK_SIZE: model.blockSize,
        VLLM_CACHE_ROOT: role.vllm.cacheRoot,
        VLLM_HTTP_TIMEOUT_KEEP_ALIVE: role.vllm.httpTimeoutKeepAlive,
        VLLM_INFERENCE_PORT: role.vllm.port,
        VLLM_LOAD_FORMAT: role.vllm.loadFormat,
        VLLM_LOGGING_LEVEL: role.vllm.loggingLevel,
        VLLM_MAX_MODEL_LEN: model.maxModelLen,
        VLLM_MAX_NUM_BATCHED_TOKENS: model.maxNumBatchedTokens,
        VLLM_MAX_NUM_SEQ: model.maxNumSeq ?? 256,
        VLLM_METRICS_PORT: role.vllm.port,
        VLLM_NIXL_SIDE_CHANNEL_PORT: common.nixlSideChannelPort,
        VLLM_SERVER_DEV_MODE: common.flags.serverDevMode,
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

private fn kv_transfer(transfer) {
    if !transfer.enabled {
        return [];
    }
    let config = #{ kv_connector: transfer.connector, kv_role: transfer.role, kv_connector_extra_config: transfer.extraConfig };
    ["--kv-transfer-config", json_text(manifest::compact(config))]
}

/// With no listener in `serviceName`, the server binds the port itself. The kubelet fills in the topic.
private fn kv_events(events) {
    if !events.enabled {
        return [];
    }
    ["--kv-events-config", json_text(#{
        enable_kv_cache_events: true,
        publisher: events.publisher,
        endpoint: `tcp://${if events.serviceName == "" { "*" } else { events.serviceName }}:${events.port}`,
        topic: `${events.topicPrefix}@$(POD_IP):$(VLLM_INFERENCE_PORT)@$(MODEL_NAME)`,
    })]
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

/// Custom commands use these values unquoted, so they may hold nothing that a shell acts on.
private fn require_plain(key, text) {
    let plain = text != "" && !text.starts_with("-") && !text.contains("..");
    for character in text.to_lower() {
        plain = plain && "abcdefghijklmnopqrstuvwxyz0123456789._-/:@+".contains(character);
    }
    if !plain {
        fail(`${key} cannot be ${json_text(text)}`, #{
            kind: "input",
            hint: "use letters, digits and . _ - / : @ +, with no `..` and no leading dash",
        });
    }
}
