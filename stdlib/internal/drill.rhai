//! The spec's `events`: what they may say, and doing one.
import "internal/serving/pods" as pods;
import "internal/serving/workload" as workload;
import "internal/timing" as timing;

// The keys of each action, besides `at` and `do`.
const ACTIONS = #{ kill: ["pods", "role"], drain: ["pods", "role"], restart: ["role"], scale: ["replicas", "role"] };

/// Throws if an event could not be done as it is written.
fn check(stack) {
    for event in stack.events {
        let action = `${event.get("do")}`;
        refuse(event, stack.harness.name != "llmd", "needs llmd's own load, on whose clock it goes");
        refuse(event, "at" !in event, "needs a time, as in at: 30s");
        let at = seconds(event.at);
        refuse(event, at >= timing::longest_sending(stack), "comes after the load has ended");
        if "::" in action {
            function_named(action);
            continue;
        }
        refuse(event, action !in global::ACTIONS, `must do one of ${keys(global::ACTIONS).join(", ")}, or a function as in drills::flush`);
        workload::require_own(stack, `the event ${action}`);
        let known = ["at", "do"] + global::ACTIONS[action];
        refuse(event, keys(event).some(|key| key !in known), `may have only the keys ${known.join(", ")}`);
        let count = if action == "scale" { event.get("replicas") } else { event.get("pods") ?? 1 };
        refuse(event, type_of(count) != "i64" || count < 1, `needs ${known[2]} to be a whole number above 0`);
    }
}

/// `announce` is called with the names of pods that are meant to go, before they do where that is known.
fn perform(stack, endpoint, event, announce) {
    let action = event["do"];
    if "::" in action {
        let named = function_named(action).call(stack, endpoint, event);
        return announce.call(if type_of(named) == "array" { named } else { [] });
    }
    if action == "scale" {
        workload::resize(stack, endpoint, event.replicas, event.get("role"));
        return announce.call([]);
    }
    let k = cluster(stack);
    let ready = ready_members(stack, endpoint, event);
    let count = if action == "restart" { max(1, ready.len()) } else { event.get("pods") ?? 1 };
    if ready.len() < count {
        fail(`it is for ${count} of the serving pods, and ${ready.len()} are ready`);
    }
    let chosen = ready.extract(0, count);
    announce.call(chosen.reduce(|names, pod| names + with_its_group(pod, ready), []));
    for pod in chosen {
        // With no grace at all, the pod would vanish from the API while it still held its GPUs.
        k.stop_pod(pod.metadata.name, #{ grace: if action == "kill" { 1 } });
        while action == "restart" && !is_replaced(ready_members(stack, endpoint, event), pod, count) {
            sleep("250ms");
        }
    }
}

private fn ready_members(stack, endpoint, event) {
    workload::members(stack, endpoint, event.get("role")).filter(|pod| pods::ready_since(pod) != ())
}

private fn is_replaced(ready, old, count) {
    ready.len() >= count && ready.all(|pod| pod.metadata.uid != old.metadata.uid)
}

// A LeaderWorkerSet makes a whole group anew when one of its pods goes.
private fn with_its_group(pod, present) {
    let group = |one| pods::labels(one).get("leaderworkerset.sigs.k8s.io/group-key") ?? one.metadata.uid;
    present.filter(|other| group.call(other) == group.call(pod)).map(|other| other.metadata.name)
}

private fn refuse(event, is_wrong, fault) {
    if is_wrong {
        fail(`the event ${json_text(event)} ${fault}`, #{ kind: "input" });
    }
}
