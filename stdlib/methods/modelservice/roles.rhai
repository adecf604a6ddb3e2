//! Decode and prefill, as roles.
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "internal/server/revision" as revision;
import "methods/modelservice/disaggregation" as disaggregation;
import "methods/modelservice/router_config" as router_config;
import "methods/modelservice/variants" as variants;
import "stacks" as stacks;

/// The stack, with what follows from its gateway class and uriProtocol filled in.
fn settle(stack) {
    if stack.modelservice.uriProtocol != "auto" {
        stack.storage.modelPvc.enabled = stack.modelservice.uriProtocol == "pvc";
    }
    if stack.gateway.className == "none" {
        stack.routing.proxy.enabled = false;
    } else if stack.vllmCommon.kvEvents.serviceName == "" && router_config::event_reader(stack)?.pod_port == () {
        stack.vllmCommon.kvEvents.serviceName = `${stack_id(stack)}-epp`;
    }
    stack
}

/// The roles that have pods, decode first. Refuses settings that would have no effect.
fn checked(stack) {
    let names = ["decode", "prefill"].filter(|name| stack[name].enabled && stack[name].replicas > 0);
    if "decode" !in names {
        fail("the stack has no decode server", #{ kind: "input", hint: "set decode.enabled, and decode.replicas to 1 or more" });
    }
    let active = names.map(|name| role(stack, name));
    revision::require_alike(stack, active);
    disaggregation::check(stack);
    check_events(stack, active);
    active.map(|one| disaggregation::with_connector(stack, one))
}

// Without events the router would find nothing cached, and the run would still be called cache-aware.
private fn check_events(stack, roles) {
    let reader = router_config::event_reader(stack);
    if reader == () || stack.gateway.className == "none" {
        return;
    }
    import stacks::engine(stack) as engine;
    let events = stack.vllmCommon.kvEvents;
    let is_heard = events.enabled && reader.pod_port in [(), events.port];
    if !is_heard && roles.all(|one| engine::lacks_kv(stack, one, "events")) {
        fail(`the router's ${reader.type} would get no KV events from the servers`, #{
            kind: "input",
            hint: `set vllmCommon.kvEvents.enabled, with port ${reader.pod_port ?? events.port}`,
        });
    }
}

private fn role(stack, name) {
    import stacks::engine(stack) as engine;
    let role = stack[name];
    let split = role.parallelism;
    let workers = if stack.multinode.enabled { max(split.workers, 1) } else { 1 };
    let is_generated = command::is_generated(role);
    if workers > 1 && is_generated {
        fail(`${name} spans ${workers} pods, and llmd's own command would start a separate server in each`, #{
            kind: "input",
            hint: `write ${name}.vllm.customCommand, with $LWS_LEADER_ADDRESS and $LWS_WORKER_INDEX`,
        });
    }
    let ranks = max(split.data, split.dataLocal);
    if is_generated && ranks > 1 {
        role.vllm.additionalFlags = [engine::spell(#{ "data-parallel-size": ranks }).join(" ")] + role.vllm.additionalFlags;
        split.dataLocal = ranks;
    }
    if role.vllm.modelCommand == "imageDefault" {
        role.vllm += #{ args: role.vllm.args + role.vllm.additionalFlags, additionalFlags: [] };
    }
    let limit = role.resources.limits.get(role.accelerator.resource);
    role.accelerator.count = if limit != () { parse_int(`${limit}`) } else { role.accelerator.count ?? split.tensor * max(split.dataLocal, 1) };

    let routing = stack.routing;
    role.vllm.port = if name == "decode" && routing.proxy.enabled { routing.proxy.targetPort } else { routing.servicePort };
    role += #{
        name: name,
        pods: role.replicas * workers,
        deployTimeout: stack.modelservice.deployTimeout,
        modelMountPath: stack.modelArtifacts.mountPath,
        needs_gauges: stack.gateway.className != "none",
    };
    role = variants::apply(stack, role);
    role.extraEnvVars = variables(stack, role) + role.extraEnvVars;
    with_metrics_port(with_hub_cache(stack, role))
}

// Custom commands rely on these.
private fn variables(stack, role) {
    let values = #{
        VLLM_INFERENCE_PORT: stack.routing.servicePort,
        VLLM_MAX_NUM_BATCHED_TOKENS: stack.model.maxNumBatchedTokens ?? 256,
        TP_SIZE: max(role.parallelism.tensor, 1),
        DP_SIZE: max(role.parallelism.data, 1),
        DP_SIZE_LOCAL: max(role.parallelism.dataLocal, 1),
    };
    values[`VLLM_IS_${role.name.to_upper()}`] = 1;
    manifest::variables(values)
}

// With no claim, each pod keeps what it fetches in a volume of its own.
private fn with_hub_cache(stack, role) {
    let mounts = stack.vllmCommon.volumeMounts + role.additionalVolumeMounts;
    let place = role.modelMountPath;
    if !stack.storage.modelPvc.enabled && role.mountModelVolume && !mounts.some(|mount| mount.get("mountPath") == place) {
        role.additionalVolumes += #{ name: "llmd-model", emptyDir: #{ sizeLimit: stack.model.size } };
        role.additionalVolumeMounts += #{ name: "llmd-model", mountPath: place };
        role.extraEnvVars.insert(0, #{ name: "HF_HOME", value: place });
    }
    role
}

// Whatever ports the spec lists, `metrics` must be the one that the server listens on.
private fn with_metrics_port(role) {
    let port = role.vllm.port;
    let written = if role.ports.is_empty() { role.extraContainerConfig.get("ports") ?? [] } else { role.ports };
    let others = written.filter(|own| own.get("name") != "metrics" && own.get("containerPort") != port);
    role.extraContainerConfig.ports = [#{ name: "metrics", containerPort: port }] + others;
    role
}
