//! How vLLM shares its KV cache: the connector between prefill and decode, and the events that a router reads.
import "internal/manifest" as manifest;
import "internal/server/command" as command;

// For a spec that gives the events and NIXL the same port, as a scenario does by default. Only the server's own pod listens.
const SPARE_PORT = 20080;

/// The flags that `vllmCommon.kvTransfer` and `vllmCommon.kvEvents` stand for.
fn arguments(stack, role) {
    let common = stack.vllmCommon;
    let has_connector = common.kvTransfer.enabled || command::has_flag(stack, role, "kv-transfer-config");
    if common.kvEvents.enabled && common.kvEvents.serviceName == "" && has_connector && ports_clash(stack, role) {
        fail(`KV events on port ${common.kvEvents.port} would take a port of NIXL's, which start at ${common.nixlSideChannelPort}`, #{
            kind: "input",
            hint: "set vllmCommon.kvEvents.port or vllmCommon.nixlSideChannelPort to another",
        });
    }
    transfer(common.kvTransfer) + events(common.kvEvents)
}

/// Whether the role runs vLLM, and the spec gives it no connector. Decode would then do each prefill again.
fn lacks_connector(stack, role) {
    let has_own = stack.vllmCommon.kvTransfer.enabled || ["kv-transfer-config", "connector"].some(|flag| command::has_flag(stack, role, flag));
    !has_own && runs_vllm(role)
}

/// Whether the role runs vLLM, with no flag of the spec's own for events.
fn lacks_events(stack, role) {
    !command::has_flag(stack, role, "kv-events-config") && runs_vllm(role)
}

/// The stack for a role that is prefill or decode.
fn with_connector(stack, role) {
    if lacks_connector(stack, role) {
        require_open_end(role, "--kv-transfer-config");
        let transfer = stack.vllmCommon.kvTransfer + #{ enabled: true };
        // vLLM 0.33 deprecates kv_both for this connector.
        if transfer.connector == "NixlConnector" && transfer.role == "kv_both" {
            transfer.role = switch role.name {
                "prefill" | "engine" => "kv_producer",
                "decode" | "decoder" => "kv_consumer",
                _ => transfer.role,
            };
        }
        stack.vllmCommon.kvTransfer = transfer;
    }
    stack
}

/// The stack for a role behind a router that reads its cache events.
fn with_events(stack, role) {
    if !lacks_events(stack, role) {
        return stack;
    }
    let common = stack.vllmCommon;
    let is_cached = common.extraFlags.get("enable-prefix-caching") ?? (!common.flags.noPrefixCaching && role.vllm.enablePrefixCaching != false);
    // Behind prefill servers, a decode server is picked by its load alone.
    if role.name != "decode" && (is_cached == false || command::has_flag(stack, role, "no-enable-prefix-caching")) {
        fail(`the frontend routes by KV cache, and prefix caching is off in ${role.name}`, #{
            kind: "input",
            hint: "turn prefix caching on, or have the router do without cache events, as Dynamo's does with --no-router-kv-events",
        });
    }
    require_open_end(role, "--kv-events-config");
    stack.vllmCommon.kvEvents.enabled = true;
    if ports_clash(stack, role) {
        stack.vllmCommon.kvEvents.port = global::SPARE_PORT;
    }
    stack
}

private fn runs_vllm(role) {
    command::is_generated(role) || vllm_launch(command::as_written(role)).is_vllm
}

// Each of the two listens on one port for each data-parallel rank.
private fn ports_clash(stack, role) {
    let ranks = max(role.parallelism.get("data") ?? 1, role.parallelism.get("dataLocal") ?? 1);
    abs(stack.vllmCommon.kvEvents.port - stack.vllmCommon.nixlSideChannelPort) < max(ranks, 1)
}

// llmd adds `flag` at the end of a custom command, where it must reach vLLM.
private fn require_open_end(role, flag) {
    if role.vllm.customCommand == "" {
        return;
    }
    role.vllm.customCommand.trim();
    role.vllm.customCommand += " --kv-transfer-config {}";
    if "kv_transfer_config" !in vllm_launch(command::as_written(role)).settings {
        fail(`llmd cannot add ${flag} to a customCommand that goes on after it starts vLLM`, #{
            kind: "input",
            hint: "write that flag into the command",
        });
    }
}

private fn transfer(settings) {
    if !settings.enabled {
        return [];
    }
    let config = #{ kv_connector: settings.connector, kv_role: settings.role, kv_connector_extra_config: settings.extraConfig };
    ["--kv-transfer-config", json_text(manifest::compact(config))]
}

// With no listener in `serviceName`, the server binds the port itself. The kubelet fills in the topic.
private fn events(settings) {
    if !settings.enabled {
        return [];
    }
    ["--kv-events-config", json_text(#{
        enable_kv_cache_events: true,
        publisher: settings.publisher,
        endpoint: `tcp://${if settings.serviceName == "" { "*" } else { settings.serviceName }}:${settings.port}`,
        topic: `${settings.topicPrefix}@$(POD_IP):$(VLLM_INFERENCE_PORT)@$(MODEL_NAME)`,
    })]
}
