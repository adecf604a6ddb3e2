//! The life of a load, whichever runner sends it: start, wait, collect, summarise, discard.
//! A load is what its runner's `start` or `pending` returned, with the `runner`'s name and the `stack` as it was at the start.
import "internal/job/manifest" as job;
import "internal/job/pods" as job_pods;
import "internal/timing" as timing;
import "stacks" as stacks;

// A record of format 1 may tell its runner only by that runner's own fact.
const RUNNERS_BY_FACT = #{ "frontend-load": "exec", "benchmark-claim": "benchmark_job" };

/// Sends the load, and leaves what it measured in `dir` however it ends.
fn send(stack, endpoint, dir, how) {
    finish(start(stack, endpoint, how + #{ dir: dir }), dir);
}

/// Returns the load once it is under way. `how` has the `runner`, and may have `dir`, `detached` and a census of the `servers`.
fn start(stack, endpoint, how) {
    import module_path("runners", how.runner) as runner;
    let load = scope(|| {
        on_failure(|error| discard(stack, how.runner));
        if runner::outlives_llmd() && how.runner != "job" {
            cluster(stack).remember("runner", how.runner);
        }
        let started = runner::start(stack, endpoint, how);
        if runner::outlives_llmd() {
            cluster(stack).hold(timing::longest(stack));
        }
        started + #{ runner: how.runner, stack: stack }
    });
    info(`sending load from ${load.sender} to ${endpoint.url}`);
    load
}

/// The load that an earlier process started and did not collect, or ().
fn pending(stack) {
    let name = recorded_runner(stack);
    import module_path("runners", name) as runner;
    let load = runner::pending(stack);
    if load == () {
        return;
    }
    let restarts = cluster(stack).recall("restarts");
    if restarts != () && "servers" in load {
        load.servers.restarts = restarts;
    }
    load + #{ runner: name, stack: as_started(stack, load.get("stack") ?? stack) }
}

/// The objects that a teardown must spare if a pending load's results cannot be copied.
fn holders(stack) {
    import module_path("runners", recorded_runner(stack)) as runner;
    runner::holders(stack)
}

/// Whether the load is known to be still under way.
fn is_running(load) {
    import module_path("runners", load.runner) as runner;
    runner::is_running(load)
}

/// Waits for the load to end, and returns () or the `message` and `detail` of what went wrong. `dir` may be ().
fn wait(load, dir) {
    import module_path("runners", load.runner) as runner;
    let timeout = load.stack.harness.waitTimeout;
    let began = now().unix_ms;
    try {
        return runner::wait(load, dir, timeout);
    } catch (error) {
        // A time-out that comes sooner is of some other wait.
        if error.get("kind") == "timeout" && (now().unix_ms - began) / 1000.0 > seconds(timeout) - 1 {
            fail(`the load did not end within ${timeout} s`, #{ kind: "timeout", hint: "raise harness.waitTimeout" });
        }
        throw error;
    }
}

/// Waits for the load, and leaves what it measured in `dir` however it ends.
fn finish(load, dir) {
    scope(|| {
        defer(|| collect(load, dir));
        let fault = wait(load, dir);
        if fault != () {
            fail(fault.message, #{ detail: fault.get("detail"), hint: `what it left is in ${dir}` });
        }
    });
}

/// Stops a pending load, and saves it in a results folder of its own. Throws only if results remain in the cluster.
fn salvage(stack, load) {
    import "internal/evidence" as evidence;
    import "internal/run_folder" as run_folder;
    let dir = results_folder(stack, #{ separate: true });
    if "servers" !in load {
        // With nothing to judge it by, its files are only kept.
        return collect(load, dir);
    }
    info(`collecting the load that was started at ${load.started}`);
    try {
        scope(|| {
            run_folder::record(load.stack, dir, load.started);
            evidence::gather(load.stack, dir, load.servers + #{ late: true }, || collect(load, dir));
            run_folder::judge(read_json(`${dir}/summary.json`), dir);
        });
    } catch (error) {
        if pending(stack) != () {
            throw error;
        }
        warn(error.message);
    }
}

/// Salvages the load of a process that was killed, which would spoil the next one. Throws if a detached load still runs.
fn make_room(stack) {
    refuse_detached(stack);
    let earlier = pending(stack);
    if earlier != () {
        salvage(stack, earlier);
    }
    if cluster(stack).recall("restarts") != () {
        cluster(stack).remember("restarts", ());
    }
}

/// Throws if a detached load still runs.
fn refuse_detached(stack) {
    let load = job::place(stack).recall("load");
    if load?.detached == true && job_pods::any_runs(job::place(stack), load.pods) {
        fail(`the load that was detached at ${load.started} is still running`, #{
            kind: "conflict",
            hint: `wait for it with llmd fetch, or stop it: ${stacks::command_for("cancel", stack)}`,
        });
    }
}

/// Of a stack as `k.stacks()` gives it: "running", "uncollected", "started" where that cannot be told, or ().
fn state(listed) {
    let facts = listed.facts;
    if "load" !in facts {
        return if runner_in(|fact| facts.get(fact)) != "job" { "started" };
    }
    try {
        return if job_pods::any_runs(connect(#{ namespace: listed.namespace }), facts.load.pods) { "running" } else { "uncollected" };
    } catch {
        return "started";
    }
}

// What the runner made goes only once the results are safe here, or lost.
private fn collect(load, dir) {
    import module_path("runners", load.runner) as runner;
    let folders = runner::collect(load, dir);
    import stacks::harness(load.stack) as harness;
    scope(|| {
        defer(|| discard(load.stack, load.runner));
        if !folders.is_empty() {
            harness::summarise(load.stack, folders, dir);
        }
    });
}

private fn discard(stack, name) {
    import module_path("runners", name) as runner;
    runner::discard(stack);
    if runner::outlives_llmd() {
        if name != "job" {
            cluster(stack).remember("runner", ());
        }
        cluster(stack).hold(());
    }
}

private fn recorded_runner(stack) {
    runner_in(|fact| cluster(stack).recall(fact))
}

private fn runner_in(recall) {
    let own = keys(global::RUNNERS_BY_FACT).find(|fact| recall.call(fact) != ());
    recall.call("runner") ?? global::RUNNERS_BY_FACT.get(own ?? "") ?? "job"
}

// Keys that are newer than the load get their present values, as do those that say how to reach the stack.
// The token was noted only as its mask.
private fn as_started(stack, noted) {
    let started = stack.filter(|key| key != "folder") + noted + stack.filter(|key| key in ["id", "recordOnly", "namespace"]);
    started.harness = stack.harness + noted.harness;
    started.huggingface = stack.huggingface + noted.huggingface + #{ token: stack.huggingface.token };
    started
}
