//! Saves the state of what served a run: pods.txt, pods.yaml, logs/ROLE-POD-CONTAINER.log and picker.json.
import "endpoints" as endpoints;
import "internal/picker" as picker;
import "internal/server/token" as token;
import "internal/serving/pool" as pool;
import "stacks" as stacks;

// A gateway, or a server named with -U, may be far older than this run, so only its last lines are kept.
const SHARED_LOG_LINES = 20000;

/// From now until `save`, writes the logs of the stack's own pods under `dir` as they come.
fn follow(stack, dir) {
    import stacks::method(stack) as method;
    if method::on_cluster() && stacks::is_deployed_by_llmd(stack) {
        try {
            token::learn(cluster(stack), stack);
            cluster(stack).keep_logs(method::pods(stack).filter(|group| group.role != "gateway"), `${dir}/logs`);
        } catch (error) {
            warn(`could not follow the servers' logs: ${error.message}`);
        }
    }
}

/// Returns the stack's own pods, and those that served as the server named with -U.
/// What cannot be saved is a warning: it takes nothing from the results.
fn save(stack, dir) {
    import stacks::method(stack) as method;
    if !method::on_cluster() {
        method::save_logs(stack, `${dir}/logs`);
        return [];
    }

    let k = cluster(stack);
    token::learn(k, stack);
    k.keep_logs([], "");
    let groups = [#{ role: "load", selector: `llmd/stack=${k.stack_id},llmd/role=load` }] + method::pods(stack);
    groups += #{ role: "setup", selector: `llmd/stack=${k.stack_id}` };
    let pods = save_groups(k, if stacks::is_deployed_by_llmd(stack) { groups } else { groups + behind(k, stack.endpointUrl) }, dir);
    write_text(`${dir}/pods.txt`, pod_table(pods) + "\n");
    write_text(`${dir}/pods.yaml`, to_yaml(pods));
    summarise_picker(dir, pods);
    pods
}

/// The statuses of a pod's init containers and containers.
fn containers(pod) {
    (pod.status.get("initContainerStatuses") ?? []) + (pod.status.get("containerStatuses") ?? [])
}

fn pod_table(pods) {
    table(["pod", "phase", "ready", "restarts", "node"], pods.map(|pod| {
        let statuses = pod.status.get("containerStatuses") ?? [];
        [
            pod.metadata.name,
            pod.status.phase,
            `${statuses.filter(|status| status.ready).len()}/${pod.spec.containers.len()}`,
            containers(pod).reduce(|sum, status| sum + status.restartCount, 0),
            pod.spec.get("nodeName") ?? "",
        ]
    }))
}

// The groups of pods behind a place and in front of those, if they are known and in this namespace.
private fn behind(k, place) {
    let groups = [];
    try {
        let endpoint = endpoints::find(k, place);
        if "pod" in endpoint {
            groups.push(#{ role: "model", selector: "", fields: `metadata.name=${endpoint.pod}` });
        } else if "pods" in endpoint && (endpoint.get("namespace") ?? endpoint.via.namespace) == k.namespace {
            groups.push(#{ role: if pool::selects_picker(endpoint.pods) { "epp" } else { "model" }, selector: endpoint.pods });
            let picked = pool::servers(k, endpoint);
            if picked != () {
                groups.push(#{ role: "model", selector: picked });
            }
        }
        let proxy = if "routed" in endpoint && endpoint.get("via")?.namespace == k.namespace { endpoints::find(k, endpoint.via.target) };
        if proxy?.get("pods") != () {
            groups.push(#{ role: "gateway", selector: proxy.pods });
        }
    } catch (error) {
        warn(`could not find the pods behind ${place}: ${error.message}`);
    }
    groups.map(|group| group + #{ is_named: true })
}

private fn summarise_picker(dir, pods) {
    try {
        let logs = picker::logs(dir, pods);
        if !logs.is_empty() {
            picker::report(dir, logs, pods);
        }
    } catch (error) {
        warn(`could not summarise the endpoint picker's log: ${error.message}`);
    }
}

// A pod that several selectors match is saved once, under the first one's role.
private fn save_groups(k, groups, dir) {
    let pods = [];
    for group in groups {
        try {
            let selected = k.list("pods", group.selector, #{ fields: group.get("fields") });
            selected.retain(|pod| !is_collected_load(pod));
            let tail = if "is_named" in group || group.role == "gateway" { global::SHARED_LOG_LINES };
            for pod in if "is_named" in group { selected } else { k.own(selected) } {
                if pods.all(|saved| saved.metadata.uid != pod.metadata.uid) {
                    pods.push(pod);
                    // People write tokens straight into their pods, and results get shared.
                    secrets_in(pod.spec);
                    save_logs(k, pod, `${dir}/logs/${group.role}-${pod.metadata.name}`, tail);
                }
            }
        } catch (error) {
            warn(`could not save the ${group.role} pods: ${error.message}`);
            if error.get("kind") == "unreachable" {
                break;
            }
        }
    }
    pods
}

private fn is_collected_load(pod) {
    "deletionTimestamp" in pod.metadata && pod.metadata.get("labels")?.get("llmd/role") == "load"
}

private fn save_logs(k, pod, prefix, tail) {
    for status in containers(pod) {
        let container = k.pod(pod.metadata.name, #{ container: status.name });
        try {
            if "waiting" !in status.state && !path_exists(`${prefix}-${status.name}.log`) {
                container.save_logs(`${prefix}-${status.name}.log`, #{ tail: tail });
            }
            // The kubelet keeps the log of one ended container only.
            let earlier = `${prefix}-${status.name}.previous.log`;
            if "terminated" !in status.state && "terminated" in (status.get("lastState") ?? #{}) && !path_exists(earlier) {
                container.save_logs(earlier, #{ tail: tail, previous: true });
            }
        } catch (error) {
            warn(`could not save the log of ${pod.metadata.name}: ${error.message}`);
        }
    }
}
