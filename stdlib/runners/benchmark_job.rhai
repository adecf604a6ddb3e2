//! Load from genai-bench, through OME's BenchmarkJob. Its status holds no results: they are files on a claim.
//! Its ConfigMap describes the run until they are copied, so any later process can take it up.
import "internal/genai_bench_profile" as genai_bench_profile;
import "internal/job/manifest" as job;
import "internal/launcher" as launcher;
import "internal/ome_operator" as ome_operator;
import "internal/profiles" as profiles;
import "internal/server/checks" as checks;
import "internal/server/token" as token;
import "internal/serving/census" as census;
import "internal/tool" as tool;
import "internal/volumes" as volumes;
import "runners/benchmark_job/objects" as objects;
import "stacks" as stacks;
import "tools" as tools;

fn start(stack, endpoint, how) {
    let k = cluster(stack);
    ome_operator::require(k, ["benchmarkjobs"]);
    let trial = #{
        stack: stack,
        load: genai_bench_profile::for_api(profiles::of(stack, endpoint), server_url(endpoint.url).api),
        endpoint: endpoint.filter(|key| key in ["model", "url", "gpus"]),
        simulated: tool::is_simulated(stack, endpoint),
        servers: census::take(stack, endpoint),
        // A folder of its own keeps an earlier run's files from being read.
        folder: `llmd-${random_id()}`,
    };
    trial.claim = provide_claim(k, stack);
    trial.tokenizer = provide_tokenizer(k, stack, endpoint, trial);
    trial.started = now().text;
    k.remember("benchmark-claim", trial.claim);
    k.apply(objects::all(token::for_load(k, stack, endpoint), trial));
    for holder in [`configmap/${objects::name(stack)}`, `secret/${objects::name(stack)}`, target(stack)] {
        k.exempt(holder);
    }
    trial + #{ sender: target(stack) }
}

fn pending(stack) {
    let k = cluster(stack);
    let found = if k.recall("benchmark-claim") != () { k.find(`configmap/${objects::name(stack)}`) };
    if found != () { from_yaml(found.metadata.annotations[objects::NOTE]) }
}

fn holders(stack) {
    [`persistentvolumeclaim/${cluster(stack).recall("benchmark-claim")}`, `configmap/${objects::name(stack)}`, target(stack)]
}

fn wait(trial, dir, timeout) {
    let stack = trial.stack;
    let k = cluster(stack);
    if k.find(target(stack)) == () {
        return #{ message: `${target(stack)} was stopped before its end` };
    }
    ome_operator::wait_for_answer(k, stack, target(stack), ["", "Pending"], "the log of OME's operator, as it has made no Job");
    // `Running` only means that there is a Job.
    let has_started = |own| ["ready", "succeeded", "failed"].some(|key| (own.get("status")?.get(key) ?? 0) > 0);
    let watch = #{ pods: selector(stack), must_exist: true };
    k.wait_for(`job/${objects::name(stack)}`, has_started, watch + #{ timeout: job::START_DEADLINE_SECONDS });

    let ended = k.wait_for(target(stack), |object| has_ended(object), watch + #{ timeout: timeout }).status;
    if ended.state == "Failed" {
        #{
            message: `${target(stack)} failed: ${ended.get("failureMessage") ?? "no reason given"}`,
            detail: started_pods(k, stack).map(|name| k.pod(name).logs(#{ tail: 20 })).join(""),
        }
    }
}

fn collect(trial, dir) {
    let stack = trial.stack;
    let k = cluster(stack);
    let object = k.find(target(stack)) ?? #{};
    // Reading its Secret has those values masked in the logs, even by a process that was not given them.
    checks::if_allowed("the load's Secret", || k.secret(objects::name(stack)));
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
    if k.find(`persistentvolumeclaim/${trial.claim}`)?.status?.phase != "Bound" {
        return [];
    }
    let folder = tool::native_folder(stack, dir);
    copy_results(k, stack, trial, folder);
    launcher::leave_notes(folder, trial.endpoint + #{
        started: trial.started,
        simulated: trial.simulated,
        stages: genai_bench_profile::stages(trial.load),
        unreported: "unknown",
        faults: if ome_operator::state(object) == "Completed" { [] } else { ["The BenchmarkJob did not complete."] },
    });
    [folder]
}

/// Deleting only its Job would start the benchmark again. A claim of the user's has another name.
fn discard(stack) {
    let k = cluster(stack);
    for kind in ["benchmarkjobs.ome.io", "configmap", "secret", "persistentvolumeclaim"].filter(|kind| k.serves(kind)) {
        k.delete(`${kind}/${objects::name(stack)}`);
    }
    k.remember("benchmark-claim", ());
}

private fn target(stack) {
    `benchmarkjobs.ome.io/${objects::name(stack)}`
}

private fn selector(stack) {
    `benchmark=${objects::name(stack)}`
}

private fn has_ended(object) {
    ome_operator::state(object) in ["Completed", "Failed"]
}

// Without its claim, a BenchmarkJob stays Pending and says nothing.
private fn provide_claim(k, stack) {
    let given = stack.ome.benchmark.claim;
    if given != "" {
        return k.get(`persistentvolumeclaim/${given}`).metadata.name;
    }
    checks::claim_is_usable(k, objects::claim(stack));
    k.apply(objects::claim(stack)).metadata.name
}

// The pod has the run's folder at the root of its file system.
private fn provide_tokenizer(k, stack, endpoint, trial) {
    let folder = tool::tokenizer_folder(stack);
    if folder == () {
        let chosen = stack.harness.tokenizer;
        let setting = #{ model: endpoint.model, tokenizer: if chosen !in ["auto", "none"] { chosen } };
        return tools::tokenizer(stack, setting, trial.load.tokenizer);
    }
    // A claim that is not ours keeps the group that its files have.
    let group = if stack.ome.benchmark.claim == "" && k.platform != "openshift" { 65532 };
    let options = #{ cluster: k, image: stack.ome.benchmark.accessImage, group: group };
    volumes::open(stack, trial.claim, |pod| tool::copy_tokenizer(folder, pod, `/data/${trial.folder}/tokenizer`), options);
    `/${trial.folder}/tokenizer`
}

private fn started_pods(k, stack) {
    k.own(k.list("pods", selector(stack))).filter(|pod| pod.status.phase != "Pending").map(|pod| pod.metadata.name)
}

private fn copy_results(k, stack, trial, folder) {
    let remote = `/data/${trial.folder}/${objects::RESULTS}`;
    scope(|| {
        on_failure(|error| warn(`the results stay on claim ${trial.claim}; get them with: ${stacks::command_for("fetch", stack)}`));
        volumes::open(stack, trial.claim, |pod| {
            // Only absence is passed over: a folder that may not be read fails the copy.
            if "No such file" !in retry(|| pod.exec(["ls", remote], #{ check: false })).stderr {
                pod.copy_from(remote, folder);
            }
        }, #{ cluster: k, image: stack.ome.benchmark.accessImage });
    });
}
