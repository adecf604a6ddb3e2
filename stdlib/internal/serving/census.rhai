//! The servers behind an endpoint: which they are, and whether they lasted through a load.
import "endpoints" as endpoints;
import "internal/server/checks" as checks;
import "internal/serving/deployment" as deployment;
import "internal/serving/groups" as groups;
import "internal/serving/pods" as pods;
import "internal/serving/pool" as pool;

/// The endpoint with its servers as `pods`, where its Service or the picker behind that tells which they are.
fn located(k, endpoint) {
    let found = with_pods(k, endpoint);
    let picked = pool::servers(k, found);
    if picked == () { found } else { found + #{ pods: picked, routed: true } }
}

private fn with_pods(k, endpoint) {
    if "pods" in endpoint || "pod" in endpoint {
        return endpoint;
    }
    let place = endpoint.get("via")?.target ?? endpoint.url;
    let found = checks::if_allowed("the serving pods", || endpoints::find(pods::place(k, endpoint), place)) ?? #{};
    if "pods" in found || "pod" in found { found.filter(|key| key in ["pods", "pod", "via"]) + endpoint } else { endpoint }
}

/// The ready `pods` as they are now, for `restarts` to compare with, and as `engines`, what really serves in each
/// role: replicas, image, arguments, GPUs and parallelism.
fn take(stack, endpoint) {
    let present = pods::all(cluster(stack), endpoint).filter(|pod| pods::ready_since(pod) != ());
    #{
        endpoint: endpoint.filter(|key| key in ["url", "address", "pods", "pod", "namespace", "via", "routed", "kv_router", "own"]),
        pods: present.map(|pod| #{ name: pod.metadata.name, uid: pod.metadata.uid, stops: stops(pod) }),
        engines: deployment::engines(stack, present.map(|pod| groups::without_leader_address(pod))),
    }
}

/// The pods of a census that have restarted or gone since, and those that have `joined` them, each with the time if
/// that is known.
fn restarts(k, census) {
    let present = pods::selected(k, census.endpoint);
    let uids = census.pods.map(|pod| pod.uid);
    let newcomers = present.filter(|pod| pod.metadata.uid !in uids && pod.status.phase in ["Pending", "Running"]);
    // A replacement is made as soon as a pod is deleted.
    let arrivals = newcomers.map(|pod| pod.metadata.creationTimestamp);
    arrivals.sort();

    let found = [];
    let gone = 0;
    for before in census.pods {
        let pod = present.find(|pod| pod.metadata.uid == before.uid);
        if pod == () || "deletionTimestamp" in pod.metadata {
            found.push(#{ pod: before.name, at: arrivals.get(0) });
            gone += 1;
        } else if stops(pod) > before.stops {
            found.push(#{ pod: before.name, at: if stops(pod) == before.stops + 1 { last_stop(pod) } });
        }
    }
    let joiners = newcomers.filter(|pod| pods::ready_since(pod) != ()).extract(gone);
    found + joiners.map(|pod| #{ pod: pod.metadata.name, at: pods::ready_since(pod), joined: true })
}

/// Throws if the endpoint's selector matches no pod, since nothing could then be audited.
fn require_pods(k, endpoint) {
    if "pods" in endpoint && checks::if_allowed("the serving pods", || pods::place(k, endpoint).list("pods", endpoint.pods).len()) == 0 {
        fail(`no pod has the labels ${endpoint.pods}, which the method gives as its servers'`, #{
            hint: if k.changes() == () { "mend `pods` in what the method's endpoint returns" } else { "the stand-in runs no pods; send load with the method local" },
        });
    }
}

/// Waits for the pods that are still starting, without which the load would measure a part of the stack.
fn await_all(k, endpoint, timeout) {
    let living = pods::all(k, endpoint).filter(|pod| pod.status.phase in ["Pending", "Running"] && "deletionTimestamp" !in pod.metadata);
    if "pods" in endpoint && living.some(|pod| pods::ready_since(pod) == ()) {
        pods::place(k, endpoint).wait_pods(endpoint.pods, #{ count: living.len(), timeout: timeout });
    }
}

// A container that has stopped is not counted as restarted until it runs again.
private fn stops(pod) {
    lasting(pod).reduce(|sum, status| sum + status.restartCount + if "running" in status.state { 0 } else { 1 }, 0)
}

// The statuses of the containers, and of the init containers that run beside them, as llm-d's routing proxy does.
private fn lasting(pod) {
    let sidecars = (pod.spec.get("initContainers") ?? []).filter(|container| container.get("restartPolicy") == "Always");
    let names = sidecars.map(|container| container.name);
    (pod.status.get("initContainerStatuses") ?? []).filter(|status| status.name in names) + (pod.status.get("containerStatuses") ?? [])
}

private fn last_stop(pod) {
    let endings = lasting(pod).map(|status| status.state.get("terminated") ?? status.get("lastState")?.get("terminated"));
    let times = endings.map(|ending| ending?.get("finishedAt")).filter(|time| time != ());
    times.sort();
    times.get(-1)
}
