//! Empties the servers' prefix caches, and proves that it did.
import "openai" as openai;
import "serving/replicas" as replicas;
import "stacks" as stacks;

// A server refuses while it still runs a request.
const PATIENCE = "10s";
// Those of SGLang and of Dynamo's workers.
const OTHER_CALLS = ["/flush_cache", "/engine/flush_cache"];
// Enough to fill a block of the largest size that is usual.
const PROBE_WORDS = 160;

fn reset(stack, endpoint) {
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
    let problem = `the cache of ${server.name} was not reset`;
    // Dynamo, and vLLM before it said `success`, answer the same whether or not they did it.
    if (metrics(stack, server).get("running") ?? 0.0) > 0.0 {
        fail(`${problem}: it still runs requests`, #{ kind: "conflict", verdict: true });
    }
    let post = |path| openai::request(stack, server, path, #{ method: "POST", json: #{} });
    let reply = post.call("/reset_prefix_cache?reset_external=true");
    if reply.status < 300 {
        // Only some releases of vLLM have these.
        post.call("/reset_mm_cache");
        post.call("/reset_encoder_cache");
    }
    for path in global::OTHER_CALLS {
        if reply.status in [404, 405, 501] {
            reply = post.call(path);
        }
    }

    let said = if type_of(reply.json) == "map" { reply.json } else { #{} };
    if reply.status in [404, 405, 501] {
        fail(`${problem}: it has no call for that (HTTP ${reply.status})`, #{
            hint: "vLLM needs VLLM_SERVER_DEV_MODE=1, which llmd sets when it deploys for an experiment with reset_caches",
            verdict: true,
        });
    } else if reply.status >= 300 || said.get("success") == false || said.get("status") == "error" {
        fail(`${problem}: it answered HTTP ${reply.status} ${reply.body.sub_string(0, 200)}`, #{ kind: "conflict", verdict: true });
    }
}

// How much of the prompt the server had cached, or () if it does not tell.
private fn cached_tokens(stack, server, probe) {
    let hits = || metrics(stack, server).get("prefix_hits");
    let before = hits.call();
    let reply = openai::request(stack, server, "/v1/completions", #{ method: "POST", json: probe, timeout: "2m" });
    if reply.status >= 300 || type_of(reply.json) != "map" {
        return;
    }
    let told = reply.json.get("usage")?.get("prompt_tokens_details")?.get("cached_tokens");
    // Others' requests move a shared server's counter too.
    if told != () || before == () || stack.harness.sharedServer { told } else { ((hits.call() ?? before) - before).to_int() }
}

private fn metrics(stack, server) {
    parse_metrics(openai::request(stack, server, "/metrics", #{}).body)
}
