//! The servers behind an endpoint, as a load and its audit need to know them.
import "internal/serving/pods" as pods;
import "openai" as openai;
import "stacks" as stacks;

/// The options `replicas` and `routed` of `load` and `judge_run`.
fn options(k, endpoint) {
    let present = pods::all(k, endpoint);
    let found = list(present, if !present.is_empty() { balanced_port(k, endpoint) }, endpoint);
    #{ replicas: found, routed: found.all(|replica| replica.address == ()) }
}

/// Calls `tell` with the replicas each time that they differ from those `known`. It never returns by itself.
fn follow(k, endpoint, known, tell) {
    let port = balanced_port(k, endpoint);
    let latest = json_text(known);
    pods::place(k, endpoint).watch("pods", endpoint.pods, |present| {
        let now = json_text(list(pods::without_strangers(k, endpoint, present), port, endpoint));
        if now != latest {
            tell.call(now);
            latest = now;
        }
    });
}

/// Each ready pod's engine as an endpoint of its own, behind any sidecar, with the pod's `name` and `role`.
fn engines(k, endpoint) {
    let namespace = pods::place(k, endpoint).namespace;
    options(k, endpoint).replicas.filter(|replica| replica.metrics != ()).map(|replica| {
        let url = parse_url(replica.metrics);
        let via = #{ namespace: namespace, target: `pod/${replica.name.split(":")[0]}:${url.port}` };
        #{ name: replica.name, role: replica.role, url: `http://${url.authority}`, via: via }
    })
}

/// The replicas in one pod, of which there are none unless it is ready.
fn in_pod(pod) {
    list([pod], (), #{})
}

/// A server's Prometheus page, or "" if it gives none.
fn page(stack, server) {
    page_at(stack, server, "/metrics")
}

/// What llmd follows on that page.
fn metrics(stack, server) {
    import stacks::engine(stack) as engine;
    let names = engine::metrics();
    let read = |path| parse_metrics(page_at(stack, server, path), #{ metric_names: names });
    let own = if "path" in names { read.call(names.path) } else { #{} };
    // Dynamo's workers have the usual page, whatever their engine.
    if own.is_empty() { read.call("/metrics") } else { own }
}

private fn page_at(stack, server, path) {
    try {
        return openai::request(stack, server, path, #{ timeout: "5s" }).body;
    } catch {
        return "";
    }
}

// The `selector` and `targetPort` of the Service that would pick a pod for each connection, or () if a router picks.
private fn balanced_port(k, endpoint) {
    let service = if endpoint.get("routed") != true { pods::service(k, endpoint) };
    if service == () || "selector" !in service.spec {
        return;
    }
    let wanted = endpoint.via.target.split(":").get(1);
    let port = service.spec.ports.find(|port| wanted in [(), `${port.port}`, port.get("name")]);
    if port != () { #{ selector: service.spec.selector, targetPort: port.targetPort } }
}

private fn list(present, balanced, endpoint) {
    let ready = present.filter(|pod| pods::ready_since(pod) != ());
    ready.sort(|a, b| if a.metadata.name < b.metadata.name { -1 } else { 1 });
    // Beside a decoder, OME's engine is the one that prefills.
    let prefills = if ready.some(|pod| pods::role(pod) == "decoder") { "engine" } else { "prefill" };
    ready.reduce(|all, pod| {
        let ports = pods::ports_of(pod);
        let serving = serving_port(pod, ports, balanced);
        let named = if "pod" in endpoint { parse_url(endpoint.url).port };
        let listening = pods::engine_ports(pod) ?? [ports.find(|port| port.get("name") == "metrics")?.port ?? serving ?? named ?? ports.get(0)?.port];
        let is_alone = listening.len() == 1;
        all + listening.map(|port| #{
            name: if is_alone { pod.metadata.name } else { `${pod.metadata.name}:${port}` },
            role: if pods::role(pod) == prefills { "prefill" } else if pods::role(pod) in ["decode", "decoder"] { "decode" },
            metrics: if port != () { `http://${pods::authority(pod.status.podIP, port)}/metrics` },
            address: if serving != () && !is_meshed(pod) { pods::authority(pod.status.podIP, serving) },
        })
    }, [])
}

// A mesh may refuse a caller that names the pod, and picks one for each request to the Service.
private fn is_meshed(pod) {
    (pod.spec.containers + (pod.spec.get("initContainers") ?? [])).some(|container| container.name in ["istio-proxy", "linkerd-proxy"])
}

private fn serving_port(pod, ports, balanced) {
    if balanced == () || keys(balanced.selector).some(|key| pods::labels(pod).get(key) != balanced.selector[key]) {
        return;
    }
    let target = balanced.targetPort;
    if type_of(target) == "string" { ports.find(|port| port.get("name") == target)?.port } else { target }
}
