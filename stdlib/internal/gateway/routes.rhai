//! Which of a Gateway's routes leads to the model. An entrance is one way through a Gateway, and has:
//!   gateway, listener, route, parent   the objects, and the route's reference to the Gateway
//!   host                               the name to ask for, or ()
//!   path                               what a client puts before /v1
//!   precedence                         of entrances with one host and path, the highest gets the requests
//!   is_conditional                     only some requests match, as by a header
//!   is_likely                          the rule looks made for an OpenAI-compatible server
//!   backends                           the rule's references, each with its `namespace`

const APIS = ["/v1/completions", "/v1/chat/completions"];

/// The route's references to Gateways, each with its `namespace`.
fn parents(route) {
    let usual = #{ kind: "Gateway", namespace: route.metadata.namespace };
    (route.spec.get("parentRefs") ?? []).map(|parent| usual + parent).filter(|parent| parent.kind == "Gateway")
}

/// HTTPS comes first.
fn listeners(gateway) {
    let speaking = |protocol| gateway.spec.listeners.filter(|listener| listener.protocol == protocol);
    speaking.call("HTTPS") + speaking.call("HTTP")
}

/// Every entrance that the route opens in the Gateway.
fn entrances(gateway, route) {
    let found = [];
    for parent in parents(route).filter(|parent| names(parent, gateway)) {
        for listener in listeners(gateway).filter(|listener| takes(listener, parent, route)) {
            let common = #{ gateway: gateway, listener: listener, route: route, parent: parent, host: hosts(listener, route)[0] };
            found += ways(route).map(|way| common + way);
        }
    }
    found
}

/// Whether a reference of `parents` is to this Gateway.
fn names(parent, gateway) {
    parent.name == gateway.metadata.name && parent.namespace == gateway.metadata.namespace
}

/// The entrances that a client who puts `path` before /v1 goes through, or with (), those that may lead to a model.
fn candidates(entrances, path) {
    if path != () {
        let above = entrances.filter(|entrance| `${path}/`.starts_with(`${entrance.path}/`));
        return highest(above, |entrance| entrance.path.len());
    }
    highest(entrances, |entrance| {
        if entrance.backends.some(|backend| backend.kind == "InferencePool") { 2 } else if entrance.is_likely { 1 } else { 0 }
    })
}

/// Those among which the Gateway divides the requests that are sent through `chosen`.
fn rivals(entrances, chosen) {
    let alike = entrances.filter(|entrance| [entrance.host, entrance.path] == [chosen.host, chosen.path]);
    let certain = highest(alike.filter(|entrance| !entrance.is_conditional), |entrance| entrance.precedence);
    certain + alike.filter(|entrance| entrance.is_conditional && entrance.precedence >= (certain.get(0)?.precedence ?? 0))
}

private fn highest(entrances, rank) {
    let ranks = entrances.map(|entrance| rank.call(entrance));
    let top = ranks.reduce(|top, rank| max(top, rank), 0);
    entrances.filter(|entrance, index| ranks[index] == top)
}

private fn takes(listener, parent, route) {
    parent.get("sectionName") in [(), listener.name] && parent.get("port") in [(), listener.port] && !hosts(listener, route).is_empty()
}

// The names that both allow, where () is any name.
private fn hosts(listener, route) {
    let own = listener.get("hostname");
    let wanted = route.spec.get("hostnames") ?? [];
    if wanted.is_empty() {
        return [own];
    }
    wanted.map(|host| if own == () || covers(own, host) { host } else if covers(host, own) { own }).filter(|host| host != ())
}

private fn covers(pattern, host) {
    pattern == host || (pattern.starts_with("*.") && host.ends_with(pattern.sub_string(1)))
}

// A rule that only redirects has no backend.
private fn ways(route) {
    let found = [];
    let usual = #{ group: "", kind: "Service", namespace: route.metadata.namespace, weight: 1 };
    for rule in route.spec.get("rules") ?? [] {
        let backends = (rule.get("backendRefs") ?? []).map(|backend| usual + backend).filter(|backend| backend.weight > 0);
        let matches = rule.get("matches") ?? [#{}];
        let rewrite = rule.get("filters")?.find(|filter| filter.type == "URLRewrite")?.urlRewrite?.get("path");
        for condition in matches.filter(|condition| !backends.is_empty() && condition.get("method") in [(), "POST"]) {
            let way = way_of(#{ type: "PathPrefix", value: "/" } + (condition.get("path") ?? #{}), rewrite?.get("replacePrefixMatch"));
            if way != () {
                found.push(way + #{ backends: backends, is_conditional: "headers" in condition || "queryParams" in condition });
            }
        }
    }
    found
}

// () if no request for a completion can match.
private fn way_of(matched, replacement) {
    if matched.type == "RegularExpression" {
        return #{ path: "", precedence: 0, is_likely: false };
    }
    let value = matched.value;
    if value.ends_with("/") {
        value.pop();
    }
    let at = `${value}/`.index_of("/v1/");
    let is_stripped = replacement in ["", "/"];
    let path = if at < 0 || is_stripped { value } else { value.sub_string(0, at) };
    let rest = value.sub_string(path.len());
    let reaches = |api| if matched.type == "Exact" { api == rest } else { `${api}/`.starts_with(`${rest}/`) };
    if global::APIS.some(reaches) {
        #{ path: path, precedence: value.len(), is_likely: path == "" || at >= 0 || is_stripped }
    }
}
