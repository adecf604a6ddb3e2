//! Finding where a model is served. An endpoint has:
//!   url            what a pod in the cluster calls
//!   via            the `namespace` and `target` through which this machine gets there; absent, it calls `url`
//!   host, address  the URL's host and the IP behind it, where DNS may not know
//!   pods           a selector for the pods behind it, if that is known; or `pod`, the name of the only one
//!   gpus           how many serve it, if that is known
import "server/checks" as checks;

const USUAL_PORTS = [8000, 80, 8080, 443];

/// From a URL, svc/NAME[:PORT], pod/NAME[:PORT], gateway/NAME, or part of a Service's or pod's name.
fn find(k, place) {
    if "://" in place {
        return of_url(place);
    }
    let parts = place.split("/");
    if parts.len() == 1 && ":" !in place {
        return by_name(k, place);
    }
    let name_and_port = parts[-1].split(":");
    let name = name_and_port[0];
    let port = name_and_port.get(1);
    switch parts[0] {
        "svc" | "service" => of_service(k.get(`service/${name}`), port),
        "po" | "pod" => of_pod(k.get(`pod/${name}`), port),
        "gateway" => of_gateway(k, name),
        _ => fail(`${place} names no endpoint`, #{
            kind: "input",
            hint: "write a URL such as http://localhost:8000, or svc/NAME, pod/NAME or gateway/NAME",
        }),
    }
}

/// `wanted` is a port's name or number, or () for the likely one.
fn of_service(service, wanted) {
    let name = service.metadata.name;
    let namespace = service.metadata.namespace;
    let port = pick_port(`svc/${name}`, service.spec.get("ports") ?? [], wanted);
    pods_of(service) + #{
        url: `${scheme(port)}://${name}.${namespace}.svc:${dialled_port(service, port)}`,
        via: #{ namespace: namespace, target: `svc/${name}:${port.port}` },
    }
}

fn of_pod(pod, wanted) {
    let name = pod.metadata.name;
    let ports = ports_of(pod);
    // A pod need not declare the ports that it listens on.
    if wanted != () && `${wanted}`.to_chars().all(|digit| digit in "0123456789") {
        ports.push(#{ port: parse_int(`${wanted}`) });
    }
    let port = pick_port(`pod/${name}`, ports, wanted);
    let address = pod.status.get("podIP") ?? fail(`pod/${name} has no address yet`, #{ kind: "unreachable" });
    #{
        url: `${scheme(port)}://${authority(address, port.port)}`,
        pod: name,
        via: #{ namespace: pod.metadata.namespace, target: `pod/${name}:${port.port}` },
    }
}

/// The address is in a Gateway's status; the port, TLS and host name are in its listeners and route.
fn of_gateway(k, name) {
    let gateway = k.get(`gateways.gateway.networking.k8s.io/${name}`);
    let route = attachment(k, name);
    let listeners = gateway.spec.listeners.filter(|listener| route.section in [(), listener.name] && route.port in [(), listener.port]);
    let listener = listeners.find(|listener| listener.protocol == "HTTPS")
        ?? listeners.find(|listener| listener.protocol == "HTTP")
        ?? fail(`gateway/${name} has no HTTP or HTTPS listener`);

    // Without a load balancer the status stays empty, and the Service in front of its proxy still works.
    let service = k.list("services", `gateway.networking.k8s.io/gateway-name=${name}`).get(0) ?? k.find(`service/${name}`);
    let given = gateway.get("status")?.get("addresses")?.get(0);
    let address = given?.value ?? service?.spec?.clusterIP ?? fail(`gateway/${name} has no address yet`, #{
        kind: "unreachable",
        detail: to_yaml(gateway.get("status")?.get("conditions") ?? []),
    });

    let host = route.host ?? listener.get("hostname") ?? address;
    host.replace("*", "llmd");
    let endpoint = #{ url: `${listener.protocol.to_lower()}://${authority(host, listener.port)}` };
    let ip = if given?.get("type") == "Hostname" { service?.spec?.clusterIP } else { address };
    if host != address && ip != () {
        endpoint += #{ host: host, address: ip };
    }
    if service != () {
        endpoint.via = of_service(service, listener.port).via;
    }
    endpoint
}

/// The one Service whose name holds `part`, or else the one running pod.
fn by_name(k, part) {
    let service = only("svc", k.list("services"), part);
    if service != () {
        return of_service(service, ());
    }
    let pod = only("pod", k.list("pods").filter(|pod| pod.status.phase == "Running"), part);
    of_pod(pod ?? fail(`no Service or running pod in namespace ${k.namespace} has ${part} in its name`, #{ kind: "not_found" }), ())
}

/// The ports that a pod declares, each with its number as `port`.
fn ports_of(pod) {
    let declared = pod.spec.containers.reduce(|all, container| all + (container.get("ports") ?? []), []);
    declared.map(|port| port + #{ port: port.containerPort })
}

/// As a URL writes them.
fn authority(host, port) {
    if ":" in host { `[${host}]:${port}` } else { `${host}:${port}` }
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

// An endpoint's `pods`, if the Service is there and selects any.
private fn pods_of(service) {
    let labels = service?.spec?.get("selector") ?? #{};
    if labels.is_empty() { #{} } else { #{ pods: keys(labels).map(|key| `${key}=${labels[key]}`).join(",") } }
}

// A headless Service's name leads straight to the pods, with nothing between to change the port.
private fn dialled_port(service, port) {
    let selector = pods_of(service).get("pods");
    if service.spec.get("clusterIP") != "None" || selector == () {
        return port.port;
    }
    if type_of(port.targetPort) != "string" {
        return port.targetPort;
    }
    let pods = connect(#{ namespace: service.metadata.namespace }).list("pods", selector);
    let named = pods.reduce(|all, pod| all + ports_of(pod), []).find(|own| own.get("name") == port.targetPort);
    named?.port ?? fail(`no pod of svc/${service.metadata.name} has a port named ${port.targetPort}`, #{ kind: "unreachable" })
}

// What the Gateway's first route asks of a listener and of a request.
private fn attachment(k, gateway) {
    for route in k.list("httproutes.gateway.networking.k8s.io") {
        let parent = (route.spec.get("parentRefs") ?? []).find(|parent| {
            parent.name == gateway && parent.kind == "Gateway" && parent.get("namespace") in [(), k.namespace]
        });
        if parent != () {
            return #{ section: parent.get("sectionName"), port: parent.get("port"), host: route.spec.get("hostnames")?.get(0) };
        }
    }
    #{ section: (), port: (), host: () }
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
