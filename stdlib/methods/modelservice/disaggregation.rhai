//! What it takes for prefill pods to do the prefill: the router picks one for each request, decode's sidecar
//! calls it, and a connector moves the cache. The charts' defaults have only the sidecar.
import "methods/modelservice/engines" as engines;
import "methods/modelservice/headless" as headless;
import "methods/modelservice/router_config" as router_config;
import "stacks" as stacks;

const OWN_FILE = "llmd-disaggregation.yaml";

/// Refuses a stack whose prefill pods would get no prefill to do.
fn check(stack) {
    if !is_asked(stack) {
        return;
    }
    if stack.gateway.className == "none" {
        refuse("gateway class none has no router", "choose another gateway.className");
    }
    let file = router_config::file(stack);
    let written = router_config::plugins(stack);
    if written == () && file == router_config::CHART_FILE {
        for key in shapers_of_default(stack) {
            refuse(`the router's config for ${key} picks no prefill pod`, "write router.epp.pluginsCustomConfig with a disagg-profile-handler");
        }
    } else if !(written ?? []).some(|plugin| splits(plugin.type)) {
        refuse(`the router's ${file} has no disagg-profile-handler`, "add one, or leave that config out so that llmd writes it");
    }
}

/// For preflight, so that llm-d-benchmark's simulator scenarios, which have none, can still be planned.
fn require_sidecar(stack) {
    // One of the spec's own may stand in for the chart's.
    if is_asked(stack) && !stack.routing.proxy.enabled && stack.decode.initContainers.is_empty() {
        refuse("decode has no routing sidecar", "set routing.proxy.enabled");
    }
}

/// Values of the router chart, unless the spec brings its own config.
fn router_values(stack, servers) {
    if !is_asked(stack) || router_config::plugins(stack) != () {
        return #{};
    }
    let files = #{};
    files[global::OWN_FILE] = to_yaml(config(stack, servers));
    #{ epp: #{ pluginsConfigFile: global::OWN_FILE, pluginsCustomConfig: files } }
}

/// The role, asking its engine for a connector if it needs one.
fn with_connector(stack, role) {
    import stacks::engine(stack) as engine;
    if !is_asked(stack) {
        return role;
    }
    let protocol = stack.routing.connector;
    let usual = if stack.engine == "sglang" { "sglang" } else { "nixlv2" };
    if protocol != usual && stack.engine == "sglang" {
        refuse(`SGLang does not speak routing.connector ${protocol}`, "leave routing.connector out");
    }
    if protocol != usual && engine::lacks_kv(stack, role, "connector") {
        refuse(`${role.name} has no KV connector for routing.connector ${protocol}`, "set vllmCommon.kvTransfer");
    }
    role + #{ kv: ["connector"] }
}

private fn is_asked(stack) {
    stack.prefill.enabled && stack.prefill.replicas > 0
}

private fn splits(plugin) {
    plugin.ends_with("profile-handler") && plugin !in ["single-profile-handler", "data-parallel-profile-handler"]
}

// The chart heeds these only in its own config, which llmd's would replace.
private fn shapers_of_default(stack) {
    let router = stack.router;
    let servers = router.get("modelServers");
    let is_set = #{
        "router.latencyPredictor": router.get("latencyPredictor")?.get("enabled") == true,
        "router.modelServers.type": servers?.get("type") !in [(), engines::server_type(stack)],
        "router.modelServers.protocol": servers?.get("protocol") !in [(), "http"],
        "router.epp.parsers": router.get("epp")?.get("parsers") !in [(), []],
        "router.epp.metricsDataSource": router.get("epp")?.get("metricsDataSource") !in [(), #{}],
    };
    keys(is_set.filter(|key| this))
}

// Every request is split. Within a role, pods are scored as the chart's default scores them.
private fn config(stack, servers) {
    let weights = #{ "queue-scorer": 2, "kv-cache-utilization-scorer": 2, "prefix-cache-scorer": 3 };
    let scorers = keys(weights).map(|name| #{ pluginRef: name, weight: weights[name] });
    let roles = ["prefill", "decode"];
    let decider = "always-disagg-pd-decider";
    let plain = [decider] + roles.map(|role| `${role}-filter`) + keys(weights);
    let written = #{
        apiVersion: "llm-d.ai/v1alpha1",
        kind: "EndpointPickerConfig",
        plugins: plain.map(|name| #{ type: name }) + [#{ type: "disagg-profile-handler", parameters: #{ deciders: #{ prefill: decider } } }],
        schedulingProfiles: roles.map(|role| #{ name: role, plugins: [#{ pluginRef: `${role}-filter` }] + scorers }),
    };
    // The pool cannot leave out the workers of one role and keep those of the other.
    let is_pool_exact = !headless::leaders(stack, servers).is_empty();
    for server in servers.filter(|server| !is_pool_exact && headless::has_workers(stack, server)) {
        written.plugins += #{ type: "label-selector-filter", name: "leaders", parameters: #{ matchLabels: headless::leaders(stack, [server]) } };
        written.schedulingProfiles[roles.index_of(server.name)].plugins.insert(0, #{ pluginRef: "leaders" });
    }
    written
}

private fn refuse(cause, cure) {
    fail(`prefill is on, and no request would be split: ${cause}`, #{ kind: "input", hint: `${cure}, or set prefill.enabled to false` });
}
