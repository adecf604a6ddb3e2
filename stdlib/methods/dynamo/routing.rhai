//! Dynamo's KV routing. The frontend learns what each worker has cached from events, which an engine sends only when told to.
import "internal/server/command" as command;
import "internal/serving/replicas" as replicas;
import "methods/dynamo/graph" as graph;

const KV_EVENTS = #"dynamo_component_kv_cache_events_applied{event_type="stored",status="ok"}"#;
const BLOCK_SIZE = "dynamo_frontend_model_kv_cache_block_size";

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

/// A finding for each of the frontends with this `selector` that heard of no cache, and so picked by load alone.
fn deaf_routers(stack, selector, summary) {
    let served = summary.stages.filter(|stage| stage.requests.ok > 0);
    let prompt = served.reduce(|most, stage| max(most, stage.get("input_tokens")?.mean ?? 0.0), 0.0);
    let findings = [];
    for router in replicas::engines(cluster(stack), #{ pods: selector }) {
        let is_deaf = heard_of_no_cache(replicas::page(stack, router), prompt);
        if is_deaf == () {
            warn(`${router.name} gives none of Dynamo's metrics, so nothing shows that it routed by cache`);
        } else if is_deaf {
            findings.push(#{ problem: `The KV router ${router.name} saw no cache event, so it did not route by cache.` });
        }
    }
    findings
}

/// Whether a frontend's page lacks the cache events that prompts of this length cause. () if it is not Dynamo's.
fn heard_of_no_cache(text, prompt_tokens) {
    let block = metric_sum(text, global::BLOCK_SIZE);
    // Only a full block causes an event.
    if block != () { prompt_tokens > block && (metric_sum(text, global::KV_EVENTS) ?? 0.0) == 0.0 }
}
