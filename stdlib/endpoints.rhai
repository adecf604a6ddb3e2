//! Finding where a model is served. An endpoint has:
//!   url            what a pod in the cluster calls
//!   via            the `namespace` and `target` through which this machine gets there; absent, it calls `url`
//!   host, address  the URL's host and the IP behind it, where DNS may not know
//!   pods           a selector for the pods behind it, if that is known; or `pod`, the name of the only one
//!   namespace      where those pods are, if that may differ from the namespace of `via`
//!   own            true if only those of `pods` that the stack made may serve
//!   routed         true if a proxy at `url` picks the pod for each request
//!   hint           what to do if this machine cannot reach `url`
//!   gpus           how many serve it, if that is known
import "internal/gateway" as gateway;
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/serving/pods" as pods;

const USUAL_PORTS = [8000, 80, 8080, 443];

/// Returns the endpoint that `place` names: a URL, svc/NAME[:PORT], pod/NAME[:PORT], gateway/NAME[/PATH],
/// httproute/NAME[/PATH], or part of a Service's or pod's name.
fn find(k, place) {
    if "://" in place {
        return of_url(place);
    }
    let parts = place.split("/");
    if parts.len() == 1 && ":" !in place {
        return by_name(k, place);
    }
    let name_and_port = (parts.get(1) ?? "").split(":");
    let name = name_and_port[0];
    let port = name_and_port.get(1);
    let path = if parts.len() > 2 { `/${parts.extract(2).join("/")}` };
    switch parts[0] {
        "svc" | "service" if path == () => of_service(k.get(`service/${name}`), port),
        "po" | "pod" if path == () => of_pod(k.get(`pod/${name}`), port),
        "gateway" => through(k, gateway::by_gateway(k, name, path)),
        "httproute" => through(k, gateway::by_route(k, name, path)),
        _ => fail(`${place} names no endpoint`, #{
            kind: "input",
            hint: "write a URL such as http://localhost:8000, or svc/NAME, pod/NAME, gateway/NAME or httproute/NAME",
        }),
    }
}

/// Returns the endpoint of a Service object. `wanted` is a port's name or number, or () for the likely one.
fn of_service(service, wanted) {
    let name = service.metadata.name;
    let namespace = service.metadata.namespace;
    let port = pick_port(`svc/${name}`, service.spec.get("ports") ?? [], wanted);
    pods_of(service) + #{
        url: `${scheme(port)}://${name}.${namespace}.svc:${dialled_port(service, port)}`,
        via: #{ namespace: namespace, target: `svc/${name}:${port.port}` },
    }
}

private fn of_pod(pod, wanted) {
    let name = pod.metadata.name;
    let ports = pods::ports_of(pod);
    // A pod need not declare the ports that it listens on.
    if wanted != () && `${wanted}`.to_chars().all(|digit| digit in "0123456789") {
        ports.push(#{ port: parse_int(`${wanted}`) });
    }
    let port = pick_port(`pod/${name}`, ports, wanted);
    let address = pod.status.get("podIP") ?? fail(`pod/${name} has no address yet`, #{ kind: "unreachable" });
    #{
        url: `${scheme(port)}://${pods::authority(address, port.port)}`,
        pod: name,
        via: #{ namespace: pod.metadata.namespace, target: `pod/${name}:${port.port}` },
    }
}

// The one Service whose name holds `part`, or else the one running pod.
private fn by_name(k, part) {
    let service = only("svc", k.list("services"), part);
    if service != () {
        return of_service(service, ());
    }
    let pod = only("pod", k.list("pods").filter(|pod| pod.status.phase == "Running"), part);
    of_pod(pod ?? fail(`no Service or running pod in namespace ${k.namespace} has ${part} in its name`, #{ kind: "not_found" }), ())
}

// This machine cannot resolve NAME.NAMESPACE.svc, but can reach that Service through the API server.
private fn of_url(text) {
    let url = parse_url(text);
    let labels = url.host.split(".");
    if labels.get(2) != "svc" {
        return #{ url: text };
    }
    let service = checks::if_allowed("the Service's pods", || connect(#{ namespace: labels[1] }).find(`service/${labels[0]}`));
    let ports = service?.spec?.get("ports") ?? [];
    let port = ports.find(|port| dialled_port(service, port) == url.port)?.port ?? url.port;
    pods_of(service) + #{ url: text, via: #{ namespace: labels[1], target: `svc/${labels[0]}:${port}` } }
}

// The address is in a Gateway's status; the port, TLS, host name and path are in its listener and route.
private fn through(k, entrance) {
    let name = entrance.gateway.metadata.name;
    let status = entrance.gateway.get("status");
    let proxy = gateway::proxy(k, entrance);
    let given = status?.get("addresses")?.get(0);
    // Without a load balancer the status stays empty, and the Service in front of its proxy still works.
    let address = given?.value ?? proxy?.spec?.clusterIP ?? fail(`gateway/${name} has no address yet`, #{
        kind: "unreachable",
        detail: to_yaml(status?.get("conditions") ?? []),
    });
    let port = if proxy == () { entrance.listener.port } else { port_for(proxy, entrance.listener.port) };

    let host = entrance.host ?? address;
    host.replace("*", "llmd");
    let endpoint = #{ url: `${entrance.listener.protocol.to_lower()}://${pods::authority(host, port)}${entrance.path}`, routed: true };
    let ip = if given?.get("type") == "Hostname" { proxy?.spec?.clusterIP } else { address };
    if host != address && ip != () {
        endpoint += #{ host: host, address: ip };
    }
    let pods = entrance.get("pods");
    if pods != () {
        endpoint += selecting(pods.labels) + #{ namespace: pods.namespace };
    }
    let via = if proxy != () { #{ namespace: proxy.metadata.namespace, target: `svc/${proxy.metadata.name}:${port}` } };
    if via != () && (via.namespace == k.namespace || may_forward(via)) {
        return endpoint + #{ via: via };
    }
    endpoint + #{
        hint: `llmd found no proxy of gateway/${name} that you may port-forward to, so it called ${address} from this machine. `
            + "If only pods can reach that, get the right to list Services and to port-forward where the proxy runs, or run llmd in a pod",
    }
}

// Traefik's listeners have the ports of its pods, to which its Service maps 80 and 443.
private fn port_for(proxy, listening) {
    let ports = proxy.spec.ports;
    let leads_there = |port| gateway::unless_forbidden(|| target_port(proxy, port)) == listening;
    (ports.find(|port| port.port == listening) ?? ports.find(leads_there))?.port ?? listening
}

// Only a refusal by the API server counts: the smoke test waits for a proxy that is not ready.
private fn may_forward(via) {
    try {
        connect(#{ namespace: via.namespace }).http(via.target, "/", #{ method: "OPTIONS", check: false, timeout: "5s" });
    } catch (error) {
        return error.get("kind") != "forbidden";
    }
    true
}

// An endpoint's `pods`, if the Service is there and selects any.
private fn pods_of(service) {
    selecting(service?.spec?.get("selector") ?? #{})
}

private fn selecting(labels) {
    if labels.is_empty() { #{} } else { #{ pods: manifest::selector(labels) } }
}

// A headless Service's name leads straight to the pods, with nothing between to change the port.
private fn dialled_port(service, port) {
    if service.spec.get("clusterIP") != "None" || "pods" !in pods_of(service) {
        return port.port;
    }
    target_port(service, port) ?? fail(`no pod of svc/${service.metadata.name} has a port named ${port.targetPort}`, #{ kind: "unreachable" })
}

// The pods' own number for a port of a Service, or () if none has it.
private fn target_port(service, port) {
    if type_of(port.targetPort) != "string" {
        return port.targetPort;
    }
    let selector = pods_of(service).get("pods");
    let pods = if selector == () { [] } else { connect(#{ namespace: service.metadata.namespace }).list("pods", selector) };
    pods.reduce(|all, pod| all + pods::ports_of(pod), []).find(|own| own.get("name") == port.targetPort)?.port
}

private fn only(kind, objects, part) {
    let matching = objects.filter(|object| part in object.metadata.name);
    let exact = matching.find(|object| object.metadata.name == part);
    if exact == () && matching.len() > 1 {
        let names = matching.map(|object| `${kind}/${object.metadata.name}`);
        fail(`${part} matches ${names.join(", ")}`, #{ kind: "input", hint: "name one of them" });
    }
    exact ?? matching.get(0)
}

private fn pick_port(owner, ports, wanted) {
    let likely = ["http", "https"] + global::USUAL_PORTS + if ports.len() == 1 { [ports[0].port] } else { [] };
    for choice in if wanted == () { likely } else { [wanted] } {
        let port = ports.find(|port| `${choice}` in [`${port.port}`, port.get("name")]);
        if port != () {
            return port;
        }
    }
    fail(`cannot tell which port of ${owner} serves the model; it declares ${ports.map(|port| port.port)}`, #{
        kind: "input",
        hint: `write ${owner}:PORT`,
    })
}

private fn scheme(port) {
    if port.port == 443 || "https" in [port.get("name"), port.get("appProtocol")] { "https" } else { "http" }
}
