//! From a Gateway or an HTTPRoute to one entrance, as routes.rhai describes it, with the `pods` behind it and the proxy before it.
import "internal/gateway/conditions" as conditions;
import "internal/gateway/routes" as routes;

const GATEWAYS = "gateways.gateway.networking.k8s.io";
const ROUTES = "httproutes.gateway.networking.k8s.io";
const NAME_LABEL = "gateway.networking.k8s.io/gateway-name";

/// The Gateway is in this namespace, or is one that a route here is attached to. `path` may be ().
fn by_gateway(k, name, path) {
    let here = k.list(global::ROUTES);
    let parents = here.reduce(|all, route| all + routes::parents(route), []);
    let gateway = k.find(`${global::GATEWAYS}/${name}`)
        ?? gateway_of(k, parents.find(|parent| parent.name == name) ?? #{ name: name, namespace: k.namespace });
    let is_attached = |route| routes::parents(route).some(|parent| routes::names(parent, gateway));
    let attached = here.filter(is_attached);
    if attached.is_empty() {
        attached = everywhere(k, global::ROUTES).filter(is_attached);
    }
    if !attached.is_empty() {
        return choose(k, gateway, attached, path);
    }

    // Its routes may be in namespaces that the user cannot read.
    let listener = routes::listeners(gateway).get(0) ?? fail(`gateway/${name} has no HTTP or HTTPS listener`);
    refuse(conditions::of_gateway(gateway) + conditions::of_listener(gateway, listener));
    if conditions::has_no_route(gateway) {
        fail(`no HTTPRoute is attached to gateway/${name}`, #{ hint: "name the Gateway in a route's parentRefs" });
    }
    #{ gateway: gateway, listener: listener, host: listener.get("hostname"), path: path ?? "", backends: [] }
}

fn by_route(k, name, path) {
    let route = k.get(`${global::ROUTES}/${name}`);
    let parent = routes::parents(route).get(0) ?? fail(`httproute/${name} is attached to no Gateway`);
    choose(k, gateway_of(k, parent), [route], path)
}

/// The Service in front of the Gateway's proxy, or () if the user can see none. Some controllers keep it in their own namespace.
fn proxy(k, entrance) {
    let own = entrance.gateway.metadata;
    let addresses = (entrance.gateway.get("status")?.get("addresses") ?? []).map(|address| address.value);
    let is_proxy = |service| {
        let labels = service.metadata.get("labels") ?? #{};
        let owner = ["namespace", "name"].map(|key| labels.get(`gateway.envoyproxy.io/owning-gateway-${key}`));
        owner == [own.namespace, own.name]
            || [service.metadata.namespace, labels.get(global::NAME_LABEL)] == [own.namespace, own.name]
            || addresses_of(service).some(|address| address in addresses)
    };
    // A backend of the Gateway's name would take the requests around it.
    let is_namesake = |service| service.metadata.name == own.name && entrance.backends.all(|backend| backend.name != own.name);
    let beside = unless_forbidden(|| inside(k, own.namespace).list("services")) ?? [];
    beside.find(is_proxy) ?? everywhere(k, "services").find(is_proxy) ?? beside.find(is_namesake)
}

/// The result of `look`, or () if the user lacks the right. Few users have any in a shared Gateway's namespace.
fn unless_forbidden(look) {
    try {
        return look.call();
    } catch (error) {
        if error.get("kind") != "forbidden" {
            throw error;
        }
    }
}

private fn choose(k, gateway, attached, path) {
    refuse(conditions::of_gateway(gateway));
    let all = attached.reduce(|all, route| all + routes::entrances(gateway, route), []);
    let candidates = routes::candidates(all, path).map(|entrance| examined(k, entrance));
    if candidates.is_empty() {
        for route in attached {
            refuse(conditions::of_route(route, routes::parents(route).find(|parent| routes::names(parent, gateway)), true));
        }
        fail(`no route of gateway/${gateway.metadata.name} takes a request for ${path ?? ""}/v1/completions over HTTP or HTTPS`, #{
            detail: choices(all),
            hint: "check the routes' paths, host names and backends against the Gateway's listeners",
        });
    }
    let sound = candidates.filter(|entrance| entrance.faults.is_empty());
    let chosen = sound.get(0) ?? refuse(candidates[0].faults);
    let rivals = routes::rivals(sound, chosen);

    // Asking each for its models would show the API key to other people's servers.
    let others = sound.filter(|entrance| [entrance.host, entrance.path] != [chosen.host, chosen.path]);
    if others.some(|other| rivals.all(|rival| rival.backends != other.backends)) {
        fail(`gateway/${gateway.metadata.name} leads to several servers`, #{ kind: "input", detail: choices(sound), hint: "give one of these to -U" });
    }
    let groups = rivals.reduce(|all, rival| all + rival.groups, []);
    let first = groups[0];
    chosen + #{ path: path ?? chosen.path, pods: if groups.all(|group| group == first) { first } }
}

// Adds the `faults` that the controller found, and the `groups` of pods that its backends select.
private fn examined(k, entrance) {
    let groups = entrance.backends.map(|backend| group_of(k, backend));
    let route = entrance.route;
    // A backend in another namespace also needs a grant there.
    let is_doubtful = route.spec.rules.len() == 1 || groups.some(|group| group?.namespace != route.metadata.namespace);
    let faults = conditions::of_listener(entrance.gateway, entrance.listener) + conditions::of_route(route, entrance.parent, is_doubtful);
    entrance + #{ groups: groups, faults: faults }
}

// The `namespace` and `labels` of a backend's pods, or () if it or its port is not there to be read.
private fn group_of(k, backend) {
    let kind = if backend.group == "" { backend.kind } else { `${backend.kind}.${backend.group}` };
    if backend.kind !in ["Service", "InferencePool"] || !k.serves(kind) {
        return;
    }
    let object = unless_forbidden(|| inside(k, backend.namespace).find(`${kind}/${backend.name}`));
    if object != () && (backend.kind != "Service" || backend.get("port") in (object.spec.get("ports") ?? []).map(|port| port.port)) {
        let selector = object.spec.get("selector") ?? #{};
        #{ namespace: backend.namespace, labels: selector.get("matchLabels") ?? selector }
    }
}

private fn choices(entrances) {
    let lines = entrances.map(|entrance| {
        let own = entrance.route.metadata;
        `httproute/${own.name}${entrance.path}/v1 in namespace ${own.namespace}, to ${entrance.backends.map(|backend| backend.name).join(" and ")}`
    });
    lines.sort();
    lines.dedup();
    lines.join("\n")
}

private fn refuse(faults) {
    if !faults.is_empty() {
        fail(faults.join("; "), #{ hint: "the Gateway's controller says this, and sends no request that way until it is mended" });
    }
}

private fn addresses_of(service) {
    let name = `${service.metadata.name}.${service.metadata.namespace}.svc`;
    let balancers = service.get("status")?.get("loadBalancer")?.get("ingress") ?? [];
    [name, `${name}.cluster.local`] + (service.spec.get("clusterIPs") ?? []) + (service.spec.get("externalIPs") ?? [])
        + balancers.map(|balancer| balancer.get("ip") ?? balancer.get("hostname"))
}

private fn gateway_of(k, parent) {
    inside(k, parent.namespace).get(`${global::GATEWAYS}/${parent.name}`)
}

private fn everywhere(k, kind) {
    unless_forbidden(|| k.list(kind, "", #{ all_namespaces: true })) ?? []
}

private fn inside(k, namespace) {
    if namespace == k.namespace { k } else { connect(#{ namespace: namespace }) }
}
