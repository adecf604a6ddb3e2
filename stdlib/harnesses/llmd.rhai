//! llmd's own load generator: in a Job beside a server on a cluster, in this process otherwise.
import "load_job" as job;
import "stacks" as stacks;

// Time for every pod to be told the start, and to build its prompts.
const START_MARGIN_MS = 3000;
const MARGIN_PER_POD_MS = 300;

fn check(stack) {
    options(stack, #{ url: "http://not-deployed.invalid", model: stack.model.name });
}

fn plan(stack) {
    if stacks::on_cluster(stack) { [job::manifest(stack, "kubernetes")] } else { [] }
}

/// Leaves summary.json and requests.jsonl in `dir`, whatever happens, and returns the summary.
fn run(stack, endpoint, dir) {
    if !stacks::on_cluster(stack) {
        info(`sending load from this machine to ${endpoint.url}`);
        return load(endpoint.url, options(stack, endpoint) + #{ dir: dir });
    }

    let k = cluster(stack);
    let pods = scope(|| {
        on_failure(|error| k.delete(`job/${job::name(stack)}`));
        start(k, stack, endpoint, dir)
    });
    scope(|| {
        on_failure(|error| collect(k, stack, pods, dir));
        watch(k, stack, pods);
    });
    collect(k, stack, pods, dir)
}

private fn options(stack, endpoint) {
    let fillings = #{ model: endpoint.model, url: endpoint.url, max_model_len: stack.model.maxModelLen };
    #{ model: endpoint.model, workload: workload(stack.harness.profile, fillings), error_budget: stack.harness.errorBudget }
}

private fn start(k, stack, endpoint, dir) {
    let packed = `${dir}/packed`;
    defer(|| remove_path(packed));
    pack_load(packed, endpoint.url, options(stack, endpoint) + #{ pods: stack.harness.loadParallelism });

    let pods = job::create(k, stack);
    let programs = pods.map(|name| {
        let pod = k.pod(name, #{ container: "keep" });
        pod.copy_to(packed, `${job::WORK}/packed`);
        pod.carry_llmd(`${job::WORK}/program`)
    });

    let arguments = ["load", "--packed", `${job::WORK}/packed`, "--out", job::RESULTS];
    if pods.len() > 1 {
        arguments += ["--start-at", common_start(k, pods)];
    }
    for (pod, index) in pods {
        job::start(k, pod, programs[index] + arguments + ["--shard", index]);
    }
    info(`sending load from job/${job::name(stack)} to ${endpoint.url}`);
    pods
}

// By the cluster's clock, which this machine's need not agree with.
private fn common_start(k, pods) {
    let now = parse_int(k.pod(pods[0], #{ container: "keep" }).exec(["date", "+%s"]).stdout.split("\n")[0]);
    now * 1000 + global::START_MARGIN_MS + pods.len() * global::MARGIN_PER_POD_MS
}

private fn watch(k, stack, pods) {
    let timeout = stack.harness.waitTimeout;
    k.pod(pods[0], #{ container: "load" }).follow_logs(|line| status(line), #{ timeout: timeout });
    for pod in pods {
        let code = job::wait(k, pod, timeout);
        if code != 0 {
            fail(`the load in pod ${pod} exited with code ${code}`, #{ detail: k.pod(pod, #{ container: "load" }).logs(#{ tail: 20 }) });
        }
    }
}

// The Job goes only once every pod's results are safe here.
private fn collect(k, stack, pods, dir) {
    let shards = [];
    let complete = true;
    for (pod, index) in pods {
        shards.push(`${dir}/shards/${index}`);
        try {
            job::stop(k, pod);
            job::fetch(k, pod, shards[index]);
            k.pod(pod, #{ container: "load" }).save_logs(`${dir}/logs/load-${pod}-load.log`);
        } catch (error) {
            warn(`could not collect pod ${pod}: ${error.message}`);
            complete = false;
        }
    }
    let summary = merge_load(shards, dir);
    remove_path(`${dir}/shards`);
    if complete {
        k.delete(`job/${job::name(stack)}`);
    }
    summary
}
