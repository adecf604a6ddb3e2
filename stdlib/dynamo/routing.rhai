//! Dynamo's KV routing. The frontend learns what each worker has cached from events, which vLLM sends only when told to.
import "dynamo/graph" as graph;
import "server/command" as command;
import "server/kv" as kv;

// For a spec that gives the events and NIXL the same port, as a scenario does by default. Only the worker itself listens.
const SPARE_PORT = 20080;

/// Whether a frontend of the deployment routes by its workers' events.
fn needs_events(deployment) {
    let common = deployment.spec.get("envs") ?? deployment.spec.get("env") ?? [];
    let frontends = graph::parts(deployment).filter(|part| part.type == "frontend");
    frontends.some(|part| reads_events(part.main + #{ env: common + (part.main.get("env") ?? []) }))
}

/// The same for a frontend's container. Told to do without events, it guesses from its own choices.
fn reads_events(container) {
    let words = command::words(container);
    let variables = #{};
    for entry in container.get("env") ?? [] {
        variables[entry.name] = entry.get("value");
    }
    let mode = command::value(words, "--router-mode") ?? variables.get("DYN_ROUTER_MODE");
    let switches = words.filter(|word| word in ["--router-kv-events", "--kv-events", "--no-router-kv-events", "--no-kv-events"]);
    let is_on = if switches.is_empty() {
        (variables.get("DYN_ROUTER_USE_KV_EVENTS") ?? "true").to_lower() in ["true", "1", "yes", "on"]
    } else {
        !switches[-1].starts_with("--no-")
    };
    mode == "kv" && is_on
}

/// The stack for a worker behind such a frontend.
fn with_events(stack, role) {
    if !kv::leaves_events_to_llmd(stack, role) {
        return stack;
    }
    let common = stack.vllmCommon;
    let is_cached = common.extraFlags.get("enable-prefix-caching") ?? (!common.flags.noPrefixCaching && role.vllm.enablePrefixCaching != false);
    // Behind prefill workers, a decode worker is picked by its load alone.
    if role.name != "decode" && (is_cached == false || command::has_flag(stack, role, "no-enable-prefix-caching")) {
        fail(`the frontend routes by KV cache, and prefix caching is off in ${role.name}`, #{
            kind: "input",
            hint: "turn prefix caching on, or add --no-router-kv-events to dynamo.frontend.args",
        });
    }
    kv::require_open_end(role, "--kv-events-config");
    stack.vllmCommon.kvEvents.enabled = true;
    if kv::ports_clash(stack, role) {
        stack.vllmCommon.kvEvents.port = global::SPARE_PORT;
    }
    stack
}
