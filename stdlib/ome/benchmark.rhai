//! A BenchmarkJob's life. Its status holds no results: they are files on a claim.
import "ome/benchmark_job" as job;
import "ome/operator" as operator;
import "ome/workload" as workload;
import "profiles" as profiles;
import "server/checks" as checks;
import "server/token" as token;
import "stacks" as stacks;
import "tools" as tools;

/// Sends the load, and leaves what it measured in `dir` however it ends.
fn run(stack, endpoint, dir) {
    let k = cluster(stack);
    operator::require(k, ["benchmarkjobs"]);
    stacks::advise("teardown", stack);
    let stack = token::adopt(k, stack);
    // Load from a process that was killed would spoil this one's.
    discard(k, stack);

    // A folder of its own keeps an earlier run's files from being read.
    let id = random_id();
    let trial = #{ load: workload::checked(profiles::of(stack, endpoint)), folder: `llmd-${id}`, started: now().text };
    trial.claim = provide_claim(k, stack, id);
    trial.simulated = tools::is_simulated(stack, endpoint);
    scope(|| {
        on_success(|| collect(k, stack, endpoint, trial, dir, []));
        on_failure(|error| collect(k, stack, endpoint, trial, dir, ["The BenchmarkJob did not complete."]));
        k.apply(job::objects(stack, endpoint, trial + #{ tokenizer: provide_tokenizer(k, stack, endpoint, trial) }));
        info(`sending load from ${target(stack)} to ${endpoint.url}`);
        wait(k, stack);
    });
}

private fn target(stack) {
    `benchmarkjobs.ome.io/${job::name(stack)}`
}

private fn selector(stack) {
    `benchmark=${job::name(stack)}`
}

// Without its claim, a BenchmarkJob stays Pending and says nothing.
private fn provide_claim(k, stack, id) {
    let given = stack.ome.benchmark.claim;
    if given != "" {
        return k.get(`persistentvolumeclaim/${given}`).metadata.name;
    }
    let claim = job::claim(stack, `${job::name(stack)}-${id}`);
    checks::claim_is_usable(k, claim);
    // Kept, so that a teardown cannot take results that were never copied.
    k.apply(claim, #{ keep: true }).metadata.name
}

// The pod has the run's folder at the root of its file system.
private fn provide_tokenizer(k, stack, endpoint, trial) {
    let folder = tools::tokenizer_folder(stack);
    if folder == () {
        let chosen = stack.harness.tokenizer;
        let setting = #{ model: endpoint.model, tokenizer: if chosen !in ["auto", "none"] { chosen } };
        return tools::tokenizer(stack, setting, trial.load.tokenizer);
    }
    // A claim that is not ours keeps the group that its files have.
    let group = if stack.ome.benchmark.claim == "" && k.platform != "openshift" { 65532 };
    let options = #{ cluster: k, image: stack.ome.benchmark.accessImage, group: group };
    with_volume(trial.claim, |pod| tools::copy_tokenizer(folder, pod, `/data/${trial.folder}/tokenizer`), options);
    `/${trial.folder}/tokenizer`
}

private fn wait(k, stack) {
    operator::wait_for_answer(k, stack, target(stack), ["", "Pending"], "the log of OME's operator, as it has made no Job");
    let timeout = stack.harness.waitTimeout;
    let ended = ();
    try {
        let options = #{ pods: selector(stack), timeout: timeout, must_exist: true };
        ended = k.wait_for(target(stack), |object| operator::state(object) in ["Completed", "Failed"], options);
    } catch (error) {
        if error.get("kind") == "timeout" {
            fail(`the load did not end within ${timeout} s`, #{ kind: "timeout", detail: last_words(k, stack), hint: "raise harness.waitTimeout" });
        }
        throw error;
    }
    if ended.status.state == "Failed" {
        fail(`${target(stack)} failed: ${ended.status.get("failureMessage") ?? "no reason given"}`, #{ detail: last_words(k, stack) });
    }
}

private fn last_words(k, stack) {
    started_pods(k, stack).map(|name| k.pod(name).logs(#{ tail: 20 })).join("")
}

private fn started_pods(k, stack) {
    k.list("pods", selector(stack)).filter(|pod| pod.status.phase != "Pending").map(|pod| pod.metadata.name)
}

private fn collect(k, stack, endpoint, trial, dir, faults) {
    let folder = `${dir}/genai-bench`;
    let pods = started_pods(k, stack);
    // A job that was deleted from outside has no pod left, but may have written files.
    let may_have_files = k.get(`persistentvolumeclaim/${trial.claim}`).status.phase == "Bound";
    scope(|| {
        defer(|| {
            if may_have_files {
                copy_results(k, stack, trial, folder);
                summarise(k, stack, endpoint, trial, dir, faults);
            }
            if stack.ome.benchmark.claim == "" {
                k.delete(`persistentvolumeclaim/${trial.claim}`);
            }
        });
        defer(|| discard(k, stack));
        for name in pods {
            k.pod(name).save_logs(`${dir}/logs/load-${name}.log`);
        }
    });
}

private fn copy_results(k, stack, trial, folder) {
    let remote = `/data/${trial.folder}/${job::RESULTS}`;
    scope(|| {
        on_failure(|error| warn(`the results stay on claim ${trial.claim}, in ${trial.folder}`));
        with_volume(trial.claim, |pod| {
            // Only absence is passed over: a folder that may not be read fails the copy.
            if "No such file" !in pod.exec(["ls", remote], #{ check: false }).stderr {
                pod.copy_from(remote, folder);
            }
        }, #{ cluster: k, image: stack.ome.benchmark.accessImage });
    });
}

private fn summarise(k, stack, endpoint, trial, dir, faults) {
    let harness = stack.harness;
    read_results("genai-bench", `${dir}/genai-bench`, dir, #{
        model: endpoint.model,
        url: endpoint.url,
        gpus: endpoint.get("gpus"),
        started: trial.started,
        simulated: trial.simulated,
        stages: workload::stages(trial.load),
        faults: faults,
        error_budget: harness.errorBudget,
        slos: harness.slos,
        slos_only_report: harness.slosOnlyReport,
    });
}

// Deleting only its Job would start the benchmark again.
private fn discard(k, stack) {
    for kind in ["benchmarkjobs.ome.io", "secret", "configmap"] {
        k.delete(`${kind}/${job::name(stack)}`);
    }
}
