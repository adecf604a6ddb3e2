//! llmd's own load generator: in a Job beside a server on a cluster, in this process otherwise.
import "internal/job/manifest" as job;
import "internal/profiles" as profiles;
import "openai" as openai;
import "stacks" as stacks;

// Time for every pod to be told the start, and to build its prompts.
const START_MARGIN_MS = 3000;
const MARGIN_PER_POD_MS = 300;
const LEADER_PORT = 7420;

// A fault found here costs no standup. The tokenizer waits, since its token may be in the cluster.
fn check(stack) {
    profiles::offline(stack);
    let endpoint = profiles::offline_endpoint(stack);
    let pods = if stacks::on_cluster(stack) { stack.harness.loadParallelism } else { 1 };
    check_load(endpoint.url, options(stack, endpoint) + #{ tokenizer: "none", pods: pods });
}

/// What every request carries, so that the smoke test gets in where the load does.
fn headers(stack) {
    let profile = profiles::offline(stack);
    let key = profile.get("server")?.get("api_key") ?? "";
    let headers = profile.get("api")?.get("headers") ?? #{};
    if key == "" { headers } else { #{ Authorization: secret(`Bearer ${key}`) } + headers }
}

// The packed plan names its keys by these variables, which reach the pods through a Secret.
fn job_needs(stack) {
    let secrets = secrets_in(options(stack, profiles::offline_endpoint(stack)).workload + #{ tokenizer: () });
    #{ carries_llmd: true, env: keys(secrets).map(|name| #{ name: name, value: secrets[name] }) }
}

fn run(stack, endpoint, dir) {
    info(`sending load from this machine to ${endpoint.url}`);
    let urls = stack.monitoring.dcgm.filter(|url| url != "auto");
    load(endpoint.url, options(stack, endpoint) + #{ dir: dir, dcgm: if !urls.is_empty() { #{ urls: urls } } });
}

fn pack(stack, endpoint, folder) {
    import "internal/server/token" as token;
    import "internal/serving/census" as census;
    import "internal/serving/dcgm" as dcgm;
    import "internal/serving/replicas" as replicas;
    let k = cluster(stack);
    let located = census::located(k, endpoint);
    let more = replicas::options(k, located) + #{ dcgm: dcgm::exporters(k, stack, located), pods: stack.harness.loadParallelism, sealed: true };
    pack_load(folder, endpoint.url, options(token::adopt(k, stack), endpoint) + more);
}

fn commands(stack, pods) {
    let programs = pods.map(|pod| pod.carry_llmd(job::PROGRAM));
    let arguments = ["load", "--packed", job::INPUT, "--out", job::RESULTS];
    if pods.len() > 1 {
        import "internal/serving/pods" as pods;
        let address = job::place(stack).get(`pod/${pods[0].name}`).status.podIP;
        arguments += ["--start-at", common_start(pods), "--leader", pods::authority(address, global::LEADER_PORT)];
    }
    programs.map(|program, index| program + arguments + ["--shard", index])
}

fn summarise(stack, shards, dir) {
    merge_load(shards, dir);
    remove_path(`${dir}/shards`);
}

private fn options(stack, endpoint) {
    import stacks::engine(stack) as engine;
    let harness = stack.harness;
    let profile = profiles::of(stack, endpoint);
    // A model may be served under another name than the Hub's.
    let named = profile.get("tokenizer")?.get("pretrained_model_name_or_path") ?? endpoint.model;
    if named == stack.model.name {
        profile.tokenizer = (profile.get("tokenizer") ?? #{}) + #{ pretrained_model_name_or_path: stack.model.huggingfaceId };
    }
    if harness.dataset != "" && "data" in profile {
        profile.data = with_dataset(profile.data, harness.dataset);
    }
    if harness.canaries && type_of(profile.get("canaries")) != "map" {
        profile.canaries = true;
    }
    let key = openai::api_key();
    if key != () {
        profile = merge(profile, #{ server: #{ api_key: key } });
    }
    // With events, the load alone cannot tell which failures count. The audit judges it afterwards.
    let is_drill = !stack.events.is_empty();
    #{
        model: endpoint.model,
        seed: harness.seed,
        workload: profile,
        tokenizer: if harness.tokenizer != "auto" { harness.tokenizer },
        token: stack.huggingface.token,
        error_budget: if is_drill { 1.0 } else { harness.errorBudget },
        slos: harness.slos,
        slos_only_report: harness.slosOnlyReport || is_drill,
        shared_server: harness.sharedServer,
        stop_early: harness.stopEarly && !is_drill,
        threads: harness.threads,
        context: if stack.model.maxModelLen > 0 && stacks::is_deployed_by_llmd(stack) { stack.model.maxModelLen },
        series: stack.monitoring.timeSeriesMetrics,
        gpus: endpoint.get("gpus"),
        gpu_hour: stack.cost.gpuHour,
        metric_names: engine::metrics(),
    }
}

// It stands in for what would come from the Hub.
private fn with_dataset(data, path) {
    let sessions = data.get("weka_trace_replay");
    if data.get("type") == "shareGPT" {
        data.path = data.get("path") ?? path;
    } else if sessions != () && (sessions.get("trace_directory") ?? sessions.get("trace_files")) == () {
        data.weka_trace_replay.trace_files = [path];
    }
    data
}

// By the cluster's clock, which this machine's need not agree with.
private fn common_start(pods) {
    let now = parse_int(retry(|| pods[0].exec(["date", "+%s"])).stdout.split("\n")[0]);
    now * 1000 + global::START_MARGIN_MS + pods.len() * global::MARGIN_PER_POD_MS
}
