//! Which of a stack's servers died, and of what, by their own logs.
import "internal/excerpts" as excerpts;
import "internal/snapshot" as snapshot;
import "stacks" as stacks;

// Enough for a traceback from each worker of a node.
const LINES = 5000;

/// Calls `start`. If it fails because a server did, the server's own error leads the one that is thrown.
fn explaining(stack, start) {
    try {
        return start.call();
    } catch (error) {
        let crash = if type_of(error) == "map" && error.get("kind") in ["failed", "timeout", "unreachable"] { behind(stack, error) };
        if crash == () {
            throw;
        }
        throw error + #{ message: crash.message, detail: (crash.more + [error.message]).join("\n") };
    }
}

/// The error of the stack's process on this machine, as `message` and `more` lines, or ().
fn of_process(stack) {
    if local_server(stack.name).facts == () {
        return;
    }
    let server = local_server(stack.name);
    cause(stack, server.log_tail(global::LINES), server.running)
}

/// The same for a pod, with `where` it happened. If its log holds no error, the `message` is () and `more` is the last line.
/// A container that is ready again counts only if it ended after `since`, in Unix seconds.
fn of_pod(stack, pod, since) {
    // A pod that was evicted or deleted was stopped from outside, whatever its server then said.
    if "reason" in pod.status || "deletionTimestamp" in pod.metadata {
        return;
    }
    for status in snapshot::containers(pod) {
        let ended = status.state.get("terminated");
        let run = ended ?? status.get("lastState")?.get("terminated");
        if run != () && status.ready && unix_seconds(run.get("finishedAt") ?? 0) < since {
            run = ();
        }
        if (run == () && "running" !in status.state) || (run?.exitCode == 0 && is_meant_to_end(pod, status.name)) {
            continue;
        }
        let log = log(cluster(stack), pod, status.name, run != () && ended == ());
        let container = `pod ${pod.metadata.name}: container ${"`" + status.name + "`"}`;
        if run != () {
            return of_run(run, cause(stack, log, false), log, container);
        }
        let found = cause(stack, log, true);
        if found != () {
            return found + #{ where: container };
        }
    }
}

// A server that still runs may have survived its errors.
private fn cause(stack, log, is_running) {
    import stacks::engine(stack) as engine;
    let found = if !is_running || engine::has_given_up(log) { engine::cause(log) };
    if type_of(found) == "string" { #{ message: found, more: [] } } else { found }
}

// A server may exit with 0 when a worker dies under it, so the code says little.
private fn of_run(run, cause, log, container) {
    let where = `${container} ended with exit code ${run.exitCode} (${run.get("reason") ?? "no reason given"})`;
    if run.get("reason") == "OOMKilled" {
        let message = "the container went over its memory limit (OOMKilled)";
        #{ message: if cause == () { message } else { `${message}: ${cause.message}` }, more: [], where: where }
    } else {
        (cause ?? #{ message: (), more: excerpts::last_lines(log, 1) }) + #{ where: where }
    }
}

private fn is_meant_to_end(pod, name) {
    pod.spec.restartPolicy != "Always" || (pod.spec.get("initContainers") ?? []).some(|container| container.name == name)
}

// The kubelet may have removed it already.
private fn log(k, pod, container, previous) {
    try {
        return k.pod(pod.metadata.name, #{ container: container }).logs(#{ tail: global::LINES, previous: previous });
    } catch (error) {
        return "";
    }
}

// A failure to explain must not take the place of the error.
private fn behind(stack, error) {
    try {
        if !stacks::on_cluster(stack) {
            return of_process(stack);
        }
        for pod in cluster(stack).list("pods").filter(|pod| [":", " "].some(|end| `pod ${pod.metadata.name}${end}` in error.message)) {
            let crash = of_pod(stack, pod, now().unix_ms / 1000.0);
            if crash?.message != () {
                return crash;
            }
        }
    } catch (unread) {
        warn(`could not read the servers' logs: ${unread.message}`);
    }
}
