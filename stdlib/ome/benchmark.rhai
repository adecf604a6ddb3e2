//! A BenchmarkJob's life. Its status holds no results: they are files on a claim.
//! Its ConfigMap describes the run until they are copied, so any later process can take it up, as with `job`.
import "job/manifest" as load_job;
import "ome/benchmark_job" as job;
import "ome/operator" as operator;
import "ome/workload" as workload;
import "profiles" as profiles;
import "server/checks" as checks;
import "server/token" as token;
import "serving" as serving;
import "stacks" as stacks;
import "tools" as tools;

/// As `loads::pending`, with the run's `claim` and `folder` too.
fn pending(stack) {
    let k = cluster(stack);
    let note = `configmap/${job::name(stack)}`;
    let found = if k.recall("benchmark-claim") != () { k.find(note) };
    if found != () {
        let trial = from_yaml(found.metadata.annotations[job::NOTE]);
        trial + #{ holders: [`persistentvolumeclaim/${trial.claim}`, note, target(stack)] }
    }
}

/// Sends the load, and leaves what it measured in `dir` however it ends.
fn run(stack, endpoint, dir) {
    start(stack, endpoint);
    finish(stack, dir);
}

/// Waits for the load to end. Returns what went wrong, as an array.
fn wait(stack) {
    let k = cluster(stack);
    if k.find(target(stack)) == () {
        return [`${target(stack)} was stopped before its end`];
    }
    operator::wait_for_answer(k, stack, target(stack), ["", "Pending"], "the log of OME's operator, as it has made no Job");
    // `Running` only means that there is a Job.
    let has_started = |own| ["ready", "succeeded", "failed"].some(|key| (own.get("status")?.get(key) ?? 0) > 0);
    let watch = #{ pods: selector(stack), must_exist: true };
    k.wait_for(`job/${job::name(stack)}`, has_started, watch + #{ timeout: load_job::START_DEADLINE_SECONDS });

    let timeout = stack.harness.waitTimeout;
    try {
        let ended = k.wait_for(target(stack), |object| has_ended(object), watch + #{ timeout: timeout }).status;
        return if ended.state == "Failed" { [`${target(stack)} failed: ${ended.get("failureMessage") ?? "no reason given"}`] } else { [] };
    } catch (error) {
        if error.get("kind") == "timeout" {
            fail(`the load did not end within ${timeout} s`, #{ kind: "timeout", detail: last_words(k, stack), hint: "raise harness.waitTimeout" });
        }
        throw error;
    }
}

/// Waits for the load, and leaves what it measured in `dir` however it ends.
fn finish(stack, dir) {
    scope(|| {
        defer(|| collect(stack, dir));
        for fault in wait(pending(stack).stack) {
            fail(fault, #{ detail: last_words(cluster(stack), stack) });
        }
    });
}

private fn start(stack, endpoint) {
    let k = cluster(stack);
    operator::require(k, ["benchmarkjobs"]);
    let load = workload::checked(profiles::of(stack, endpoint));
    scope(|| {
        on_failure(|error| discard(k, stack));
        let trial = #{
            stack: stack,
            load: load,
            endpoint: endpoint.filter(|key| key in ["model", "url", "gpus"]),
            simulated: tools::is_simulated(stack, endpoint),
            servers: serving::census(k, endpoint),
            claim: provide_claim(k, stack),
            // A folder of its own keeps an earlier run's files from being read.
            folder: `llmd-${random_id()}`,
        };
        trial.tokenizer = provide_tokenizer(k, stack, endpoint, trial);
        trial.started = now().text;
        k.remember("benchmark-claim", trial.claim);
        k.apply(job::objects(token::for_pods(k, stack), trial));
        for holder in [`configmap/${job::name(stack)}`, `secret/${job::name(stack)}`, target(stack)] {
            k.exempt(holder);
        }
        k.hold(stack.harness.waitTimeout);
    });
    info(`sending load from ${target(stack)} to ${endpoint.url}`);
}

private fn target(stack) {
    `benchmarkjobs.ome.io/${job::name(stack)}`
}

private fn selector(stack) {
    `benchmark=${job::name(stack)}`
}

private fn has_ended(object) {
    operator::state(object) in ["Completed", "Failed"]
}

// Without its claim, a BenchmarkJob stays Pending and says nothing.
private fn provide_claim(k, stack) {
    let given = stack.ome.benchmark.claim;
    if given != "" {
        return k.get(`persistentvolumeclaim/${given}`).metadata.name;
    }
    checks::claim_is_usable(k, job::claim(stack));
    k.apply(job::claim(stack)).metadata.name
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

private fn last_words(k, stack) {
    started_pods(k, stack).map(|name| k.pod(name).logs(#{ tail: 20 })).join("")
}

private fn started_pods(k, stack) {
    k.own(k.list("pods", selector(stack))).filter(|pod| pod.status.phase != "Pending").map(|pod| pod.metadata.name)
}

/// Stops the load and copies it to `dir`. Its objects go only once the results are safe here, or lost.
fn collect(stack, dir) {
    let k = cluster(stack);
    let trial = pending(stack) ?? fail(`configmap/${job::name(stack)} was deleted, and with it where the results are`);
    let object = k.find(target(stack)) ?? #{};
    // Reading its Secret has those values masked in the logs, even by a process that was not given them.
    checks::if_allowed("the load's Secret", || k.secret(job::name(stack)));
    try {
        for name in started_pods(k, stack) {
            k.pod(name).save_logs(`${dir}/logs/load-${name}.log`);
        }
    } catch (error) {
        warn(`could not save the load's log: ${error.message}`);
    }
    if !has_ended(object) {
        k.delete(target(stack));
    }

    // No pod has run on a claim that was never bound.
    if k.find(`persistentvolumeclaim/${trial.claim}`)?.status?.phase == "Bound" {
        copy_results(k, stack, trial, `${dir}/genai-bench`);
        summarise(trial, dir, if operator::state(object) == "Completed" { [] } else { ["The BenchmarkJob did not complete."] });
    }
    discard(k, stack);
}

private fn copy_results(k, stack, trial, folder) {
    let remote = `/data/${trial.folder}/${job::RESULTS}`;
    scope(|| {
        on_failure(|error| warn(`the results stay on claim ${trial.claim}; get them with: ${stacks::command_for("fetch", stack)}`));
        with_volume(trial.claim, |pod| {
            // Only absence is passed over: a folder that may not be read fails the copy.
            if "No such file" !in retry(|| pod.exec(["ls", remote], #{ check: false })).stderr {
                pod.copy_from(remote, folder);
            }
        }, #{ cluster: k, image: stack.ome.benchmark.accessImage });
    });
}

private fn summarise(trial, dir, faults) {
    let harness = trial.stack.harness;
    read_results("genai-bench", `${dir}/genai-bench`, dir, trial.endpoint + #{
        started: trial.started,
        simulated: trial.simulated,
        stages: workload::stages(trial.load),
        unreported: "unknown",
        faults: faults,
        error_budget: harness.errorBudget,
        slos: harness.slos,
        slos_only_report: harness.slosOnlyReport,
    });
}

// Deleting only its Job would start the benchmark again. A claim of the user's has another name.
private fn discard(k, stack) {
    for kind in ["benchmarkjobs.ome.io", "configmap", "secret", "persistentvolumeclaim"] {
        k.delete(`${kind}/${job::name(stack)}`);
    }
    k.remember("benchmark-claim", ());
    k.hold(());
}
