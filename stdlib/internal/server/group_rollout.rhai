//! The wait for a LeaderWorkerSet, which fails as early as that for a Deployment does.
import "internal/crashes" as crashes;
import "internal/excerpts" as excerpts;
import "internal/snapshot" as snapshot;

export const KIND = "leaderworkersets.leaderworkerset.x-k8s.io";
const LOG_LINES = 12;

/// Returns once every group is ready and up to date. `timeout` is in seconds.
fn wait(stack, name, timeout) {
    let selector = `leaderworkerset.sigs.k8s.io/name=${name}`;
    let is_over = #{ is_over: true };
    try {
        // Only an error ends the watch.
        alongside(|| { until_ready(cluster(stack), name, selector, timeout); throw is_over; }, || watch_crashes(stack, selector), #{ needed: true });
    } catch (error) {
        if error != is_over {
            throw;
        }
    }
}

private fn until_ready(k, name, selector, timeout) {
    let end = now().unix_ms + 1000 * timeout;
    let left = || #{ timeout: max((end - now().unix_ms + 999) / 1000, 1) };
    let target = `${global::KIND}/${name}`;
    let wanted = k.get(target).spec;
    let size = wanted.leaderWorkerTemplate.size;
    // Only the StatefulSets hear that a pod was refused: one of the leaders, and one of each group's workers.
    k.wait_scheduled(`statefulset/${name}`, left.call());
    let has_early_workers = size > 1 && wanted.get("startupPolicy") != "LeaderReady";
    for group in 0..if has_early_workers { wanted.replicas } else { 0 } {
        try {
            k.wait_scheduled(`statefulset/${name}-${group}`, left.call());
        } catch (error) {
            // It goes when its group is replaced.
            if error.get("kind") != "not_found" {
                throw;
            }
        }
    }
    k.wait_pods(selector, left.call() + #{ count: wanted.replicas * size });
    k.wait_for(target, |set| is_rolled_out(set), left.call() + #{ pods: selector });
}

private fn is_rolled_out(set) {
    let status = set.get("status") ?? #{};
    let is_current = status.get("observedGeneration") in [(), set.metadata.generation];
    is_current && ["replicas", "readyReplicas", "updatedReplicas"].all(|count| (status.get(count) ?? 0) == set.spec.replicas)
}

// When a container restarts, its whole group is replaced, so no pod lasts long enough to look doomed.
// One crash is let pass, since a worker may start before its leader has an address.
private fn watch_crashes(stack, selector) {
    let first = #{};
    cluster(stack).watch("pods", selector, |present| {
        for pod in present {
            let restarted = snapshot::containers(pod).find(|status| status.restartCount > 0);
            if restarted != () {
                let name = pod.metadata.name;
                first[name] = first.get(name) ?? pod.metadata.uid;
                if first[name] != pod.metadata.uid {
                    give_up(stack, pod, restarted);
                }
            }
        }
        true
    });
}

private fn give_up(stack, pod, status) {
    // It is being deleted because it crashed, and its log goes with it.
    pod.metadata.remove("deletionTimestamp");
    let crash = crashes::of_pod(stack, pod, 0);
    let run = status.get("lastState")?.get("terminated") ?? #{};
    let what = `${crash?.where ?? `pod ${pod.metadata.name} crashed`}, as it did before its group was replaced`;
    let lines = if crash?.message == () { excerpts::last_lines(run.get("message") ?? "", global::LOG_LINES) } else { crash.more + [what] };
    fail(crash?.message ?? what, #{ detail: lines.join("\n") });
}
