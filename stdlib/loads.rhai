//! Load that goes on in the cluster without the process that started it, so that a later one can take it up.
import "evidence" as evidence;
import "job" as job;
import "job/manifest" as manifest;
import "job/pods" as pods;
import "ome/benchmark" as benchmark;
import "results" as results;
import "stacks" as stacks;

/// The load that was started and not yet collected, or ().
/// It has `started`, a census of its `servers`, the `stack` as it was then, and the `holders` of its results.
fn pending(stack) {
    let load = job::pending(stack) ?? benchmark::pending(stack);
    let restarts = if load != () { cluster(stack).recall("restarts") };
    if restarts != () {
        load.servers.restarts = restarts;
    }
    if load != () && "id" in stack {
        load.stack.id = stack.id;
    }
    load
}

/// Whether a pending load is known to be still under way.
fn is_running(load) {
    is_job(load) && job::is_running(load.stack, load)
}

/// Waits for a pending load to end, and leaves it in the cluster.
fn wait(load) {
    if is_job(load) { job::wait(load.stack, ()) } else { benchmark::wait(load.stack) }
}

/// Waits for a pending load, and leaves what it measured in `dir` however it ends.
fn finish(stack, load, dir) {
    if is_job(load) { job::finish(stack, dir) } else { benchmark::finish(stack, dir) }
}

/// Stops a pending load, and saves it in a results folder of its own. Throws only if results remain in the cluster.
fn salvage(stack, load) {
    info(`collecting the load that was started at ${load.started}`);
    let dir = results_folder(stack, #{ separate: true });
    try {
        scope(|| {
            results::record(load.stack, dir, load.started);
            evidence::gather(load.stack, dir, load.servers + #{ late: true }, || {
                if is_job(load) { job::collect(stack, dir) } else { benchmark::collect(stack, dir) }
            });
            results::judge(results::summary(dir), dir);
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
    let load = manifest::place(stack).recall("load");
    if load?.detached == true && job::is_running(stack, load) {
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
        return if "frontend-load" in facts || "benchmark-claim" in facts { "started" };
    }
    let k = connect(#{ namespace: listed.namespace });
    try {
        return if facts.load.pods.some(|name| pods::is_running(k, name)) { "running" } else { "uncollected" };
    } catch {
        return "started";
    }
}

private fn is_job(load) {
    "pods" in load
}
