//! Takes the servers' word on a load, and puts it before the judge. docs/verdict.md has the rules.
import "openai" as openai;
import "serving" as serving;
import "serving/replicas" as replicas;
import "stacks" as stacks;

const KV_EVENTS = #"dynamo_component_kv_cache_events_applied{event_type="stored",status="ok"}"#;
const BLOCK_SIZE = "dynamo_frontend_model_kv_cache_block_size";

/// What `judge` needs from before the load. llmd's own load reads the servers itself, around each stage.
fn open(stack, endpoint) {
    let known = if stacks::on_cluster(stack) { replicas::options(cluster(stack), endpoint) } else { #{ replicas: [], routed: false } };
    known + #{ at: now().unix_ms, before: if stack.harness.name != "llmd" { counters(stack, endpoint) } }
}

/// Gives the summary in `dir` its verdict. `servers` is the census from before the load.
fn judge(stack, dir, servers) {
    let harness = stack.harness;
    let options = #{
        error_budget: harness.errorBudget,
        slos: harness.slos,
        slos_only_report: harness.slosOnlyReport,
        shared_server: harness.sharedServer,
        gpus: servers.get("gpus"),
    };
    let opened = servers.get("audit");
    if opened?.before != () && read_json(`${dir}/summary.json`).get("audit")?.status != "audited" {
        options += #{ replicas: opened.replicas, routed: opened.routed };
        options.counters = #{
            before: opened.before,
            after: counters(stack, servers.endpoint),
            seconds: (now().unix_ms - opened.at) / 1000.0,
            late: servers.get("late") ?? false,
        };
    }
    let summary = judge_run(dir, options);

    if !servers.pods.is_empty() {
        let changes = servers.get("restarts") ?? serving::restarts(cluster(stack), servers);
        if servers.get("late") == true && summary.audit.status == "audited" {
            // Each server was read after the last stage, so one that has gone without a trace went later.
            changes.retain(|change| change.at != ());
        }
        note_restarts(dir, changes.filter(|change| "joined" !in change || !harness.sharedServer));
        note_findings(dir, idle_routers(stack, servers.endpoint, summary));
    }
}

/// Whether a Dynamo frontend's page lacks the cache events that prompts of this length cause. () if it is not Dynamo's.
fn heard_of_no_cache(text, prompt_tokens) {
    let block = metric_sum(text, global::BLOCK_SIZE);
    // Only a full block causes an event.
    if block != () { prompt_tokens > block && (metric_sum(text, global::KV_EVENTS) ?? 0.0) == 0.0 }
}

// By server. One that gives no page is left out, and the judge says what follows from that.
private fn counters(stack, endpoint) {
    let engines = if stacks::on_cluster(stack) { replicas::engines(cluster(stack), endpoint) } else { [] };
    let servers = if engines.is_empty() { [endpoint + #{ name: endpoint.url }] } else { engines };
    let found = #{};
    for (text, index) in parallel(servers, |server| page(stack, server)) {
        found[servers[index].name] = parse_metrics(text);
    }
    found.filter(|name| !this.is_empty())
}

private fn page(stack, server) {
    try {
        return openai::request(stack, server, "/metrics", #{ timeout: "5s" }).body;
    } catch {
        return "";
    }
}

// A KV router that hears of no cache picks by load alone.
private fn idle_routers(stack, endpoint, summary) {
    let served = summary.stages.filter(|stage| stage.requests.ok > 0);
    let prompt = served.reduce(|most, stage| max(most, stage.get("input_tokens")?.mean ?? 0.0), 0.0);
    let findings = [];
    for router in if "kv_router" in endpoint { replicas::engines(cluster(stack), #{ pods: endpoint.kv_router }) } else { [] } {
        let is_deaf = heard_of_no_cache(page(stack, router), prompt);
        if is_deaf == () {
            warn(`${router.name} gives none of Dynamo's metrics, so nothing shows that it routed by cache`);
        } else if is_deaf {
            findings.push(#{ problem: `The KV router ${router.name} saw no cache event, so it did not route by cache.` });
        }
    }
    findings
}
