//! The way in, by gateway class: a plain Service, the router's own proxy, or a Gateway and an HTTPRoute.
import "methods/modelservice/charts" as charts;
import "methods/modelservice/headless" as headless;
import "methods/modelservice/router" as router;
import "methods/modelservice/workloads" as workloads;

const GKE_CLASS = "gke-l7-regional-external-managed";

fn has_gateway(stack) {
    stack.gateway.className !in ["none", "epponly"]
}

/// Stacks that share a Gateway each add a route to it, so that one can go without touching the others.
fn is_common(stack) {
    has_gateway(stack) && stack.httpRoute.mode == "shared"
}

/// The name of the GatewayClass.
fn class_name(stack) {
    if stack.gateway.className == "gke" { global::GKE_CLASS } else { stack.gateway.className }
}

fn name(stack) {
    `${if is_common(stack) { stack.httpRoute.name } else { stack_id(stack) }}-gateway`
}

/// Where requests go, as `endpoints::find` takes it.
fn entrance(stack) {
    switch stack.gateway.className {
        "none" => direct_entrance(stack),
        "epponly" => `svc/${router::proxy(stack)}:${router::http_port(stack)}`,
        _ => `gateway/${name(stack)}`,
    }
}

/// The plain Service that class `none` has in place of a router.
fn direct_entrance(stack) {
    `svc/${stack_id(stack)}-direct:http`
}

/// What a client puts before /v1.
fn base_path(stack) {
    if !is_common(stack) {
        return "";
    }
    let prefix = without_slash(prefix(stack));
    let rewritten = without_slash(stack.httpRoute.rewriteTo);
    if rewritten !in ["", "/v1"] || !prefix.ends_with(rewritten) {
        fail(`no request under ${prefix} would reach the server's /v1`, #{
            kind: "input",
            hint: "set httpRoute.rewriteTo to /, or to /v1 with a pathPrefix that ends in /v1",
        });
    }
    prefix.sub_string(0, prefix.len() - rewritten.len())
}

/// The release of the llm-d-infra chart, which makes the Gateway.
fn release(stack) {
    let wanted = stack.gateway;
    let class = class_name(stack);
    let is_tunable = class in ["istio", "agentgateway"];
    let values = #{ gateway: #{
        fullnameOverride: name(stack),
        gatewayClassName: class,
        gatewayParameters: #{ enabled: is_tunable, logLevel: wanted.logLevel, resources: wanted.resources },
        service: wanted.service,
        listeners: [#{ name: "default", port: wanted.listenerPort, protocol: "HTTP", allowedRoutes: #{ namespaces: #{ from: "Same" } } }],
    } };
    values.gateway.provider = if is_tunable || class == global::GKE_CLASS { class } else { "" };
    charts::release(stack, name(stack), "infra", "llmDInfra", values) + #{ share: is_common(stack) }
}

/// The objects that no chart makes.
fn objects(stack, servers) {
    if has_route(stack) { [route(stack)] } else if stack.gateway.className == "none" { [direct(stack, servers)] } else { [] }
}

/// Returns once the Gateway is programmed and has taken the route.
fn wait(k, stack) {
    let limit = #{ timeout: stack.gateway.deployTimeout };
    let pods = #{ pods: `gateway.networking.k8s.io/gateway-name=${name(stack)}` };
    k.wait_for(`gateways.gateway.networking.k8s.io/${name(stack)}`, "Programmed", limit + pods);
    if has_route(stack) {
        k.wait_for(`httproutes.gateway.networking.k8s.io/${k.stack_id}`, |route| is_attached(route), limit);
    }
}

private fn has_route(stack) {
    has_gateway(stack) && stack.httpRoute.enabled
}

private fn is_attached(route) {
    let parents = route.get("status")?.get("parents") ?? [];
    let conditions = parents.reduce(|all, parent| all + parent.conditions, []);
    let held = conditions.filter(|condition| condition.status == "True").map(|condition| condition.type);
    "Accepted" in held && "ResolvedRefs" in held
}

private fn direct(stack, servers) {
    let port = stack.routing.servicePort;
    #{
        apiVersion: "v1",
        kind: "Service",
        metadata: #{ name: `${stack_id(stack)}-direct` },
        spec: #{ selector: workloads::selector(stack) + headless::leaders(stack, servers), ports: [#{ name: "http", port: port, targetPort: port }] },
    }
}

private fn route(stack) {
    let id = stack_id(stack);
    let wanted = stack.httpRoute;
    let pool = #{ group: "inference.networking.k8s.io", kind: "InferencePool", name: id, port: stack.routing.servicePort };
    let rule = #{ backendRefs: [pool], matches: [#{ path: #{ type: "PathPrefix", value: "/" } }] };
    if is_common(stack) {
        rule.matches[0].path.value = prefix(stack);
        let path = #{ type: "ReplacePrefixMatch", replacePrefixMatch: wanted.rewriteTo };
        rule.filters = [#{ type: "URLRewrite", urlRewrite: #{ path: path } }];
    }
    // On GKE the time-out is a backend policy, which the router chart makes.
    if stack.gateway.className != "gke" {
        rule.timeouts = #{ request: wanted.requestTimeout, backendRequest: wanted.backendRequestTimeout };
    }
    #{
        apiVersion: "gateway.networking.k8s.io/v1",
        kind: "HTTPRoute",
        metadata: #{ name: id },
        spec: #{ parentRefs: [#{ name: name(stack) }], rules: [rule] },
    }
}

private fn prefix(stack) {
    let prefix = stack.httpRoute.pathPrefix;
    prefix.replace("{stack.name}", stack.name);
    prefix
}

private fn without_slash(path) {
    if path.ends_with("/") { path.sub_string(0, path.len() - 1) } else { path }
}
