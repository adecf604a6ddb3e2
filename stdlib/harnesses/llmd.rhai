//! llmd's own load generator: in a Job beside a server on a cluster, in this process otherwise.
import "job/manifest" as job;
import "stacks" as stacks;

// Time for every pod to be told the start, and to build its prompts.
const START_MARGIN_MS = 3000;
const MARGIN_PER_POD_MS = 300;

fn check(stack) {
    offline_options(stack);
}

/// What every request carries, so that the smoke test gets in where the load does.
fn headers(stack) {
    let profile = offline_options(stack).workload;
    let key = profile.get("server")?.get("api_key");
    let headers = profile.get("api")?.get("headers") ?? #{};
    if key == () { headers } else { #{ Authorization: secret(`Bearer ${key}`) } + headers }
}

fn in_job(stack) {
    stacks::on_cluster(stack)
}

fn run(stack, endpoint, dir) {
    info(`sending load from this machine to ${endpoint.url}`);
    load(endpoint.url, options(stack, endpoint) + #{ dir: dir });
}

fn pack(stack, endpoint, folder) {
    pack_load(folder, endpoint.url, options(stack, endpoint) + #{ pods: stack.harness.loadParallelism });
}

fn commands(stack, pods) {
    let programs = pods.map(|pod| pod.carry_llmd(`${job::WORK}/program`));
    let arguments = ["load", "--packed", job::INPUT, "--out", job::RESULTS];
    if pods.len() > 1 {
        arguments += ["--start-at", common_start(pods)];
    }
    programs.map(|program, index| program + arguments + ["--shard", index])
}

fn summarise(stack, shards, dir) {
    merge_load(shards, dir);
    remove_path(`${dir}/shards`);
}

private fn options(stack, endpoint) {
    let fillings = #{ model: endpoint.model, url: endpoint.url, max_model_len: stack.model.maxModelLen };
    #{ model: endpoint.model, workload: workload(stack.harness.profile, fillings), error_budget: stack.harness.errorBudget }
}

private fn offline_options(stack) {
    options(stack, #{ url: "http://not-deployed.invalid", model: stack.model.name })
}

// By the cluster's clock, which this machine's need not agree with.
private fn common_start(pods) {
    let now = parse_int(retry(|| pods[0].exec(["date", "+%s"])).stdout.split("\n")[0]);
    now * 1000 + global::START_MARGIN_MS + pods.len() * global::MARGIN_PER_POD_MS
}
