//! The pods behind an endpoint: where their metrics are, and whether they lasted through a load.
import "endpoints" as endpoints;
import "server/checks" as checks;

/// Each pod's own page, since a Service would answer for any one of them. () if the pods are not known.
fn metrics_urls(k, endpoint) {
    let urls = [];
    for pod in running(k, endpoint) {
        let ports = pod.spec.containers.reduce(|all, container| all + (container.get("ports") ?? []), []);
        let port = ports.find(|port| port.get("name") == "metrics") ?? ports.get(0);
        if port != () {
            urls.push(`http://${endpoints::authority(pod.status.podIP, port.containerPort)}/metrics`);
        }
    }
    if !urls.is_empty() { urls }
}

/// The pods as they are now, for `restarts` to compare with.
fn census(k, endpoint) {
    let pods = running(k, endpoint).map(|pod| #{ name: pod.metadata.name, uid: pod.metadata.uid, stops: stops(pod) });
    #{ endpoint: endpoint.filter(|key| key in ["pods", "pod", "via"]), pods: pods }
}

/// The pods of a census that have restarted or gone since, each with the time if that is known.
fn restarts(k, census) {
    let present = pods(k, census.endpoint);
    let uids = census.pods.map(|pod| pod.uid);
    // A replacement is made as soon as a pod is deleted.
    let arrivals = present.filter(|pod| pod.metadata.uid !in uids).map(|pod| pod.metadata.creationTimestamp);
    arrivals.sort();

    let found = [];
    for before in census.pods {
        let pod = present.find(|pod| pod.metadata.uid == before.uid);
        if pod == () || "deletionTimestamp" in pod.metadata {
            found.push(#{ pod: before.name, at: arrivals.get(0) });
        } else if stops(pod) > before.stops {
            found.push(#{ pod: before.name, at: if stops(pod) == before.stops + 1 { last_stop(pod) } });
        }
    }
    found
}

private fn pods(k, endpoint) {
    if "pods" !in endpoint && "pod" !in endpoint {
        return [];
    }
    let namespace = endpoint.get("via")?.namespace ?? k.namespace;
    let there = if namespace == k.namespace { k } else { connect(#{ namespace: namespace }) };
    let fields = if "pod" in endpoint { `metadata.name=${endpoint.pod}` };
    checks::if_allowed("the serving pods", || there.list("pods", endpoint.get("pods") ?? "", #{ fields: fields })) ?? []
}

private fn running(k, endpoint) {
    pods(k, endpoint).filter(|pod| pod.status.phase == "Running" && "deletionTimestamp" !in pod.metadata)
}

// A container that has stopped is not counted as restarted until it runs again.
private fn stops(pod) {
    let statuses = pod.status.get("containerStatuses") ?? [];
    statuses.reduce(|sum, status| sum + status.restartCount + if "running" in status.state { 0 } else { 1 }, 0)
}

private fn last_stop(pod) {
    let endings = pod.status.containerStatuses.map(|status| status.state.get("terminated") ?? status.get("lastState")?.get("terminated"));
    let times = endings.map(|ending| ending?.get("finishedAt")).filter(|time| time != ());
    times.sort();
    times.get(-1)
}
