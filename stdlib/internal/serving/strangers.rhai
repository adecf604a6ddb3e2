//! Pods that have a stack's labels, and so take its load, but are not the stack's.
import "internal/manifest" as manifest;
import "internal/serving/pods" as pods;

/// Throws if there is one behind the endpoint, or behind its Service.
fn refuse(k, endpoint) {
    let present = pods::selected(k, endpoint);
    let selector = if endpoint.get("routed") != true { pods::service(k, endpoint)?.spec?.get("selector") };
    let behind = if selector != () { manifest::selector(selector) };
    if behind !in [(), endpoint.get("pods")] && !present.is_empty() {
        let names = present.map(|pod| pod.metadata.name);
        present += pods::selected(k, endpoint + #{ pods: behind }).filter(|pod| pod.metadata.name !in names);
    }
    let own = k.own(present).map(|pod| pod.metadata.uid);
    let strange = present.filter(|pod| pods::is_running(pod) && pod.metadata.uid !in own);
    if !strange.is_empty() {
        let names = strange.map(|pod| `pod/${pod.metadata.name}`);
        fail(`a stranger is behind ${endpoint.url}: ${names.join(", ")} has the stack's labels, but is not the stack's`, #{
            kind: "conflict",
            hint: "it would take a share of the load; have its owner change its labels, or give the stack another name",
            verdict: true,
        });
    }
}
