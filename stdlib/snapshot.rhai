//! Saves the state of what served a run: pods.txt, pods.yaml, logs/ROLE-POD-CONTAINER.log and picker.json.
import "endpoints" as endpoints;
import "modelservice/picker" as picker;
import "server/token" as token;
import "stacks" as stacks;

// Routers may be shared with other stacks and far older than this run, so only their last lines are kept.
const ROUTERS = [
    #{ role: "epp", selector: "llm-d-router-gateway" },
    #{ role: "epp", selector: "llm-d-router-standalone" },
    #{ role: "epp", selector: "inferencepool" },
    #{ role: "gateway", selector: "gateway.networking.k8s.io/gateway-name" },
];
const SHARED_LOG_LINES = 20000;
const ANY_MODEL = #{ role: "model", selector: "llm-d.ai/inferenceServing=true" };
const SECRET_ENDINGS = ["_TOKEN", "API_KEY", "PASSWORD", "SECRET_ACCESS_KEY"];

/// Returns the stack's own pods, and those behind a server named with -U.
/// What cannot be saved is a warning: it takes nothing from the results.
fn save(stack, dir) {
    import stacks::method(stack) as method;
    if !method::on_cluster() {
        method::save_logs(stack, `${dir}/logs`);
        return [];
    }

    let k = cluster(stack);
    token::learn(k, stack);
    let groups = [#{ role: "load", selector: `llmd/stack=${k.stack_id},llmd/role=load` }] + method::pods(stack);
    groups += #{ role: "setup", selector: `llmd/stack=${k.stack_id}` };

    let own = save_groups(k, groups, [], dir, ());
    let all = own + save_groups(k, global::ROUTERS, own, dir, global::SHARED_LOG_LINES);
    let place = flags().endpoint_url ?? stack.get("place");
    if place != () {
        let named = save_groups(k, behind(k, place), all, dir, global::SHARED_LOG_LINES);
        own += named;
        // Behind a router, any of the namespace's servers may have served.
        all += if named.is_empty() { save_groups(k, [global::ANY_MODEL], all, dir, global::SHARED_LOG_LINES) } else { named };
    }
    write_text(`${dir}/pods.txt`, pod_table(all) + "\n");
    write_text(`${dir}/pods.yaml`, to_yaml(all));
    summarise_picker(dir, own, all);
    own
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

// The group of pods behind a place, if they are known and in this namespace.
private fn behind(k, place) {
    try {
        let endpoint = endpoints::find(k, place);
        if "pod" in endpoint {
            return [#{ role: "model", selector: "", fields: `metadata.name=${endpoint.pod}` }];
        }
        if "pods" in endpoint && (endpoint.get("namespace") ?? endpoint.via.namespace) == k.namespace {
            return [#{ role: "model", selector: endpoint.pods }];
        }
    } catch (error) {
        warn(`could not find the pods behind ${place}: ${error.message}`);
    }
    []
}

// Other routers in the namespace serve other stacks, unless this one has none of its own.
private fn summarise_picker(dir, own, all) {
    try {
        for pods in [own, all] {
            let logs = picker::logs(dir, pods);
            if !logs.is_empty() {
                return picker::report(dir, logs, pods);
            }
        }
    } catch (error) {
        warn(`could not summarise the endpoint picker's log: ${error.message}`);
    }
}

// A pod that several selectors match is saved once, under the first one's role.
private fn save_groups(k, groups, saved, dir, tail) {
    let names = saved.map(|pod| pod.metadata.name);
    let pods = [];
    for group in groups {
        try {
            for pod in k.list("pods", group.selector, #{ fields: group.get("fields") }) {
                if pod.metadata.name !in names {
                    names += pod.metadata.name;
                    pods.push(pod);
                    mask_plain_secrets(pod);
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

/// People write tokens straight into their pods, and results get shared.
fn mask_plain_secrets(pod) {
    for container in (pod.spec.get("initContainers") ?? []) + pod.spec.containers {
        for variable in container.get("env") ?? [] {
            if "value" in variable && global::SECRET_ENDINGS.some(|ending| variable.name.ends_with(ending)) {
                secret(variable.value);
            }
        }
    }
}

private fn save_logs(k, pod, prefix, tail) {
    for status in containers(pod) {
        let container = k.pod(pod.metadata.name, #{ container: status.name });
        try {
            if "waiting" !in status.state {
                container.save_logs(`${prefix}-${status.name}.log`, #{ tail: tail });
            }
            // The kubelet keeps the log of one ended container only.
            if "terminated" !in status.state && "terminated" in (status.get("lastState") ?? #{}) {
                container.save_logs(`${prefix}-${status.name}.previous.log`, #{ tail: tail, previous: true });
            }
        } catch (error) {
            warn(`could not save the log of ${pod.metadata.name}: ${error.message}`);
        }
    }
}
