//! Working with one pod of the load Job, by its name. Every call is safe to repeat.
import "internal/job/manifest" as job;

/// The names of the Job's pods, in the order of their indexes.
fn names(k, stack) {
    let uid = k.get(job::target(stack)).metadata.uid;
    let is_own = |pod| (pod.metadata.get("ownerReferences") ?? []).some(|owner| owner.uid == uid);
    let pods = k.list("pods", job::selector(stack)).filter(is_own);
    pods.sort(|a, b| index(a) - index(b));
    pods.map(|pod| pod.metadata.name)
}

/// The container that runs the load.
fn load(k, name) {
    k.pod(name, #{ container: "load" })
}

/// The container that files go through, which outlives the load.
fn keep(k, name) {
    k.pod(name, #{ container: "keep" })
}

/// Has the pod run an argument list.
fn start(k, name, command) {
    put(k, name, "/llmd/start", "exec " + command.map(|word| shell_quote(word)).join(" "));
}

/// Writes a small file, so that no reader sees a part of it.
fn put(k, name, path, text) {
    let write = #"printf %s "$2" > "$1.$$" && mv "$1.$$" "$1""#;
    retry(|| keep(k, name).exec(["sh", "-c", write, "sh", path, text]));
}

fn is_running(k, name) {
    let pod = k.find(`pod/${name}`);
    pod != () && !has_ended(pod)
}

fn any_runs(k, names) {
    names.some(|name| is_running(k, name))
}

/// Waits for the pod's command to end. Returns (), or what went wrong.
fn wait(k, name, timeout) {
    try {
        let pod = k.wait_for(`pod/${name}`, |pod| has_ended(pod), #{ timeout: timeout, must_exist: true });
        let ending = state(pod, "load").get("terminated");
        if ending?.exitCode != 0 && "deletionTimestamp" in pod.metadata {
            return `pod ${name} was lost, with its results`;
        } else if ending?.exitCode != 0 {
            return `the load in pod ${name} ended with code ${ending?.exitCode ?? "unknown"} (${ending?.get("reason") ?? "evicted"})`;
        }
    } catch (error) {
        if !is_lost(k, name) {
            throw error;
        }
        return `pod ${name} was lost, with its results`;
    }
}

/// Asks the pod's command to stop, if it still runs, so that it writes what it has.
fn stop(k, name) {
    retry(|| if is_running(k, name) && !has_said_last_words(k, name) {
        // The container may end under the command, so its exit code says nothing.
        try {
            load(k, name).exec(["sh", "-c", "kill 1"], #{ check: false });
        } catch (error) {
            if error.get("kind") == "unreachable" {
                throw error;
            }
        }
        wait(k, name, "30s");
    });
}

/// Whether the pod's files are gone for good.
fn is_lost(k, name) {
    let pod = k.find(`pod/${name}`);
    pod == () || "deletionTimestamp" in pod.metadata || pod.status.phase != "Running" || "running" !in state(pod, "keep")
}

private fn has_said_last_words(k, name) {
    job::LAST_WORDS in load(k, name).logs(#{ tail: 3 }).split("\n")
}

private fn has_ended(pod) {
    pod.status.phase == "Failed" || "terminated" in state(pod, "load")
}

private fn state(pod, container) {
    (pod.status.get("containerStatuses") ?? []).find(|status| status.name == container)?.state ?? #{}
}

private fn index(pod) {
    parse_int(pod.metadata.annotations["batch.kubernetes.io/job-completion-index"])
}
