//! Where the load goes in, among the objects. An entrance has its `place`, as -U would name it, and the `servers` behind it.
import "endpoints" as endpoints;
import "internal/manifests/workloads" as workloads;

const HTTP_PORTS = [80, 443, 8000, 8080];

/// The one that is `wanted`, or for `auto` the only one. Where the objects have none, it has a `service` of llmd's own.
fn choose(stack, objects, servers, wanted) {
    if wanted != "auto" {
        return named(stack, objects, servers, wanted);
    }
    let listed = objects.filter(|object| object.kind in ["Service", "HTTPRoute"] && "spec" in object);
    let found = listed.map(|object| candidate(objects, servers, object)).filter(|one| one != ());
    // A StatefulSet's pods also have a headless Service, for their names.
    if found.some(|one| one.kind == "balanced") {
        found.retain(|one| one.kind != "headless");
    }
    // Only a pool, or the right to list pods, shows that other pods are a router and no web page.
    let may_route = objects.some(|object| object.kind in ["InferencePool", "Role", "ClusterRole"]);
    if found.len() > 1 || (found.get(0)?.kind == "other" && !may_route) {
        let places = found.map(|one| one.place) + if found.len() == 1 { ["the servers directly"] } else { [] };
        fail(`the load could go to ${places.join(" or ")}`, #{
            kind: "input",
            hint: `name one in manifests.endpoint, as in ${places[0]}, or write own for a plain Service of llmd's`,
        });
    }
    found.get(0) ?? own(stack, objects, servers)
}

/// A Service of llmd's own before the servers.
fn own(stack, objects, servers) {
    let first = servers.find(|server| !server.is_worker);
    let port = first?.launch?.ports?.get(0) ?? declared(objects, first).get(0)?.containerPort;
    let lacking = if port == () {
        "the servers, whose port is not known"
    } else if servers.some(|server| server.role != "decode") {
        "prefill and decode"
    } else if servers.some(|server| !server.is_worker && server.launch.ports !in [(), [port]]) {
        "servers on several ports"
    };
    if lacking != () {
        fail(`nothing among the objects takes requests for ${lacking}`, #{
            kind: "input",
            hint: "add a Service or a router to the files, or name one in manifests.endpoint",
        });
    }
    let id = stack_id(stack);
    let selector = #{ "llmd/server": id };
    if objects[first.index].kind == "LeaderWorkerSet" {
        selector["leaderworkerset.sigs.k8s.io/worker-index"] = "0";
    }
    let body = #{ selector: selector, ports: [#{ name: "http", port: 80, targetPort: port }] };
    #{ place: `svc/${id}:80`, servers: servers, service: #{ apiVersion: "v1", kind: "Service", metadata: #{ name: id }, spec: body } }
}

private fn named(stack, objects, servers, wanted) {
    let parts = wanted.split("/");
    if parts.len() < 2 || parts[0] !in ["svc", "service", "gateway", "httproute"] {
        fail(`manifests.endpoint cannot be ${wanted}`, #{ kind: "input", hint: "write auto, own, svc/NAME[:PORT], gateway/NAME or httproute/NAME" });
    }
    let name = parts[1].split(":");
    let service = if parts[0].starts_with("s") { objects.find(|object| object.kind == "Service" && object.metadata.name == name[0]) };
    if service == () {
        return #{ place: wanted, servers: servers };
    }
    let behind = selected(servers, service);
    let port = port_of(service, name.get(1) ?? serving_port(objects, behind, service));
    #{ place: `svc/${name[0]}:${port}`, servers: if behind.is_empty() { servers } else { with_partners(servers, behind) } }
}

private fn candidate(objects, servers, object) {
    if object.kind == "HTTPRoute" {
        return #{ place: workloads::name(object), servers: servers, kind: "route" };
    }
    let behind = selected(servers, object);
    let port = serving_port(objects, behind, object);
    let is_router = behind.is_empty() && objects.some(|other| !servers.some(|server| server.name == workloads::name(other))
        && workloads::templates(other).some(|place| workloads::is_selected(workloads::labels(other, place), object.spec.get("selector"))));
    if port == () || !(is_router || behind.some(|server| server.role == "decode")) {
        return;
    }
    #{
        place: `svc/${object.metadata.name}:${port}`,
        servers: if is_router { servers } else { with_partners(servers, behind) },
        kind: if is_router { "other" } else if object.spec.get("clusterIP") == "None" { "headless" } else { "balanced" },
    }
}

// LeaderWorkerSet's controller adds labels of its own, by which a Service finds the leaders.
private fn selected(servers, service) {
    let selector = service.spec.get("selector") ?? #{};
    servers.filter(|server| {
        let added = selector.filter(|key| key.starts_with("leaderworkerset.") && server.name.starts_with("leaderworkerset/"));
        workloads::is_selected(server.labels + added + #{ "leaderworkerset.sigs.k8s.io/name": server.name.split("/")[1] }, selector)
    })
}

// Workers and prefill servers get their work from those behind the Service.
private fn with_partners(servers, behind) {
    servers.filter(|server| server.role != "decode" || behind.some(|other| other.index == server.index))
}

// The number of the Service's port that is likely to take requests, or ().
private fn serving_port(objects, behind, service) {
    let ports = service.spec.get("ports") ?? [];
    let leads_to_engine = |port| behind.some(|server| {
        let target = port.get("targetPort") ?? port.port;
        let number = declared(objects, server).find(|listed| listed.get("name") == target)?.containerPort ?? target;
        server.launch.ports == () || number in server.launch.ports
    });
    let found = ports.find(|port| port.get("name") in ["http", "https"]) ?? ports.find(|port| port.port in global::HTTP_PORTS) ?? ports.find(leads_to_engine);
    found?.port
}

// Throws as the endpoint would, but before anything is made.
private fn port_of(service, wanted) {
    service.spec.remove("clusterIP");
    endpoints::of_service(merge(service, #{ metadata: #{ namespace: "planned" } }), wanted).via.target.split(":")[1]
}

private fn declared(objects, server) {
    if server == () { [] } else { workloads::at(objects[server.index], server.path).spec.containers[server.at].get("ports") ?? [] }
}
