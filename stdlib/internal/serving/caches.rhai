//! Empties the servers' prefix caches, and proves that it did.
import "internal/serving/census" as census;
import "internal/serving/replicas" as replicas;
import "openai" as openai;
import "stacks" as stacks;

// A server refuses while it still runs a request.
const PATIENCE = "10s";
// Enough to fill a block of the largest size that is usual.
const PROBE_WORDS = 160;

fn reset(stack, given) {
    let endpoint = if stacks::on_cluster(stack) { census::located(cluster(stack), given) } else { given };
    let whole = endpoint + #{ name: endpoint.url };
    let engines = if stacks::on_cluster(stack) { replicas::engines(cluster(stack), endpoint) } else { [] };
    let servers = if engines.is_empty() { [whole] } else { engines };
    // Dynamo's workers take prompts only from their frontend. What a prefill server hands over also counts as cached.
    let is_worth_asking = endpoint.get("routed") == true && !engines.is_empty() && engines.all(|engine| engine.role != "prefill");
    let probes = (servers + if is_worth_asking { [whole] } else { [] }).map(|server| {
        let prompt = random_id();
        prompt.pad(prompt.len() + 2 * global::PROBE_WORDS, " a");
        #{ server: server, body: #{ model: endpoint.model, prompt: prompt, max_tokens: 1 } }
    });

    for probe in probes {
        cached_tokens(stack, probe.server, probe.body);
    }
    parallel(servers, |server| retry(|| empty(stack, server), #{ timeout: global::PATIENCE, kinds: ["conflict", "unreachable"] }));
    for probe in probes {
        let left = cached_tokens(stack, probe.server, probe.body) ?? 0;
        if left > 0 {
            fail(`the cache of ${probe.server.name} was not reset: it still held ${left} tokens of a trial prompt`, #{ verdict: true });
        }
    }
}

private fn empty(stack, server) {
    import stacks::engine(stack) as engine;
    // Some servers answer the same whether or not they did it.
    if (replicas::metrics(stack, server).get("running") ?? 0.0) > 0.0 {
        fail(`the cache of ${server.name} was not reset: it still runs requests`, #{ kind: "conflict", verdict: true });
    }
    engine::reset_caches(stack, server);
}

// How much of the prompt the server had cached, or () if it does not tell.
private fn cached_tokens(stack, server, probe) {
    let hits = || replicas::metrics(stack, server).get("prefix_hits");
    let before = hits.call();
    let reply = openai::request(stack, server, "/v1/completions", #{ method: "POST", json: probe, timeout: "2m" });
    if reply.status >= 300 || type_of(reply.json) != "map" {
        return;
    }
    let told = reply.json.get("usage")?.get("prompt_tokens_details")?.get("cached_tokens");
    // Others' requests move a shared server's counter too.
    if told != () || before == () || stack.harness.sharedServer { told } else { ((hits.call() ?? before) - before).to_int() }
}
