//! How vLLM starts: its command line, and the variables that it and custom commands rely on.
import "internal/manifest" as manifest;
import "internal/profiles" as profiles;
import "internal/server/command" as command;

/// The shell text that starts the server.
fn script(stack, role) {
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
    lines.join(" \\\n  ")
}

/// The variables with fixed values.
fn variables(stack, role) {
    let model = stack.model;
    let common = stack.vllmCommon;
    #{
        UCX_TLS: common.ucxTls,
        UCX_SOCKADDR_TLS_PRIORITY: common.ucxSockaddrTlsPriority,
        VLLM_ACCELERATOR_MEM_UTIL: amount(stack, role, "gpuMemoryUtilization", "VLLM_ACCELERATOR_MEM_UTIL"),
        VLLM_ALLOW_LONG_MAX_MODEL_LEN: if common.flags.allowLongMaxModelLen { 1 },
        VLLM_BLOCK_SIZE: amount(stack, role, "blockSize", "VLLM_BLOCK_SIZE"),
        VLLM_CACHE_ROOT: role.vllm.cacheRoot,
        VLLM_HTTP_TIMEOUT_KEEP_ALIVE: role.vllm.httpTimeoutKeepAlive,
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
    }
}

/// The `env` entries that the kubelet fills in.
fn pod_variables() {
    [from_pod("POD_IP", "status.podIP"), from_pod("VLLM_NIXL_SIDE_CHANNEL_HOST", "status.podIP"), from_pod("LLMDBENCH_POD_NS", "metadata.namespace")]
}

/// Those on which a container with these flags takes requests, or () if only its pod knows.
fn ports(container, flags) {
    let number = |flag, usual| if flag in flags { manifest::whole_number(flags[flag]) } else { usual };
    let first = number.call("port", 8000);
    let ranks = if "data-parallel-multi-port-external-lb" in flags { number.call("data-parallel-size-local", ()) } else { 1 };
    // Dynamo's workers get their requests from its frontend, and a config file may name any port.
    let is_told = "port" in flags || ("config" !in flags && "dynamo.vllm" !in command::words(container));
    if is_told && first != () && ranks != () {
        let all = [];
        all.pad(ranks, first);
        all.map(|port, rank| port + rank)
    }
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
    profiles::FALLBACKS[key]
}

// A setting that is not given is left to vLLM.
private fn toggle(flag, on) {
    if on == () { [] } else if on { [`--${flag}`] } else { [`--no-${flag}`] }
}

private fn from_pod(name, field) {
    #{ name: name, valueFrom: #{ fieldRef: #{ fieldPath: field } } }
}
