//! A guide's router: the release of its chart, and the Gateway before it if the spec asks for one.
import "internal/manifest" as manifest;
import "internal/manifests/changes" as changes;
import "internal/manifests/files" as files;
import "internal/manifests/workloads" as workloads;
import "methods/kustomize/guide" as guide;

// Those of a spec that change the router.
export const KEYS = ["gateway.className", "router"];
const GKE_RECIPE = "gke-l7-regional-external-managed";
const POOL_RELEASES = "https://github.com/kubernetes-sigs/gateway-api-inference-extension/releases/download";

fn gateway_class(stack) {
    if changes::is_given(stack, "gateway.className") { stack.gateway.className } else { "epponly" }
}

/// Of the release, as in the guides.
fn release_name(stack) {
    stack.kustomize.guideName.split("/").filter(|step| step != "").get(-1) ?? ""
}

fn entrance(stack) {
    switch gateway_class(stack) {
        "none" => "own",
        "epponly" => `svc/${release_name(stack)}-epp:80`,
        _ => `httproute/${release_name(stack)}`,
    }
}

/// The objects of the guides' recipe for the Gateway, if there is to be one.
fn gateway(stack, chosen) {
    let class = gateway_class(stack);
    if class in ["none", "epponly"] {
        return [];
    }
    let recipes = `${chosen.guides}/recipes/gateway`;
    let folder = `${recipes}/${if class == "gke" { global::GKE_RECIPE } else { class }}`;
    if files::kustomization(folder) == () {
        let known = list_folder(recipes).filter(|name| name != "base" && files::kustomization(`${recipes}/${name}`) != ());
        fail(`the guides have no recipe for the gateway class ${class}`, #{ kind: "input", hint: `choose from: epponly, none, gke, ${known.join(", ")}` });
    }
    files::objects(folder)
}

/// The router's, or none.
fn releases(stack, chosen, servers) {
    let settings = stack.kustomize;
    if gateway_class(stack) == "none" {
        for key in ["routerValues", "extraHelmValues", "extraHelmSets"].filter(|key| !settings[key].is_empty()) {
            fail(`kustomize.${key} would change nothing, since the gateway class none has no router`, #{ kind: "input" });
        }
        return [];
    }
    let is_alone = gateway_class(stack) == "epponly";
    let given = settings.guideVariableOverrides;
    let chart = if is_alone { given.get("ROUTER_STANDALONE_CHART") ?? stack.charts.routerStandalone } else { given.get("ROUTER_GATEWAY_CHART") ?? stack.charts.routerGateway };
    let options = #{ values: with_pool_of_own(stack, servers, chart_values(stack, chosen, servers)) };
    if "://" in chart {
        let pinned = if changes::is_given(stack, "chartVersions.llmDRouter") { stack.chartVersions.llmDRouter };
        let usual = given.get("ROUTER_CHART_VERSION") ?? pinned ?? chosen.variables.get("ROUTER_CHART_VERSION") ?? stack.chartVersions.llmDRouter;
        options.version = if settings.routerChartVersion != "" { settings.routerChartVersion } else { `${usual}` };
    }
    [#{ release: release_name(stack), chart: chart, options: options }]
}

fn rendered_if_local(stack, releases) {
    let local = releases.filter(|release| "://" !in release.chart && helm_version() != ());
    local.reduce(|all, release| all + helm_template(release.release, release.chart, release.options + #{ namespace: stack.namespace.name }), [])
}

/// Throws if the cluster lacks the kind that the chart needs.
fn require(k, stack, chosen) {
    if gateway_class(stack) != "none" && !k.serves("inferencepools.inference.networking.k8s.io") {
        let named = stack.kustomize.gaieVersion;
        let version = if named != "" { named } else { chosen.variables.get("GAIE_VERSION") ?? stack.chartVersions.inferencePool };
        fail("the guide's router needs the InferencePool CRD", #{
            kind: "not_found",
            hint: `an administrator can install it: kubectl apply --server-side -f ${global::POOL_RELEASES}/${version}/v1-manifests.yaml`,
        });
    }
}

private fn chart_values(stack, chosen, servers) {
    let settings = stack.kustomize;
    let recipes = `${chosen.guides}/recipes/router`;
    let paths = [`${recipes}/base.values.yaml`];
    if settings.monitoring { paths.push(`${recipes}/features/monitoring.values.yaml`); }
    let values = (paths + [`${chosen.folder}/router/${own_values(settings, chosen)}`]).reduce(|all, path| merge(all, files::values(path)), #{});

    // A guide may borrow another's servers, which have that one's labels.
    let wanted = workloads::at(values, ["router", "modelServers", "matchLabels"]) ?? #{};
    let guides = servers.map(|server| server.labels.get("llm-d.ai/guide"));
    values = workloads::changed(values, ["router", "modelServers"], #{ matchLabels: () });
    values.router.modelServers.matchLabels = wanted.filter(|key| key != "llm-d.ai/guide" || this in guides);

    // For the record of what ran, which would otherwise have the pod's first container, the proxy.
    values = workloads::changed(values, ["router", "epp", "podAnnotations"], #{ "llmd/engine-container": "epp" });

    let class = gateway_class(stack);
    if class != "epponly" {
        let provider = if class.starts_with("gke") { "gke" } else if class == "istio" { "istio" } else { "none" };
        values = merge(values, merge(files::values(`${recipes}/features/httproute-flags.yaml`), #{ provider: #{ name: provider } }));
    }
    if changes::is_given(stack, "monitoring.metricsScrapeEnabled") && stack.monitoring.metricsScrapeEnabled {
        values = workloads::changed(values, ["router", "epp", "flags"], #{ v: 4 });
    }
    for path in settings.extraHelmValues {
        values = merge(values, files::values(files::locate(stack, "extraHelmValues", `${path}`)));
    }
    for key in stack.kustomize.given.keys.filter(|key| key.starts_with("router.")) {
        values = merge(values, nested(key, given_value(stack, key)));
    }
    merge(values, as_helm_sets(settings.extraHelmSets))
}

// A step of the overlay's path, such as trtllm, may have a file of its own.
private fn own_values(settings, chosen) {
    let names = list_folder(`${chosen.folder}/router`).filter(|name| name.ends_with(".yaml"));
    if settings.routerValues != "" || names.is_empty() {
        return names.find(|name| name == settings.routerValues) ?? fail(`the guide has no router/${settings.routerValues}`, #{
            kind: "input",
            hint: `set kustomize.routerValues to one of: ${names.join(", ")}`,
        });
    }
    names.sort(|a, b| a.len() - b.len());
    names.find(|name| chosen.steps.some(|step| `-${step}-` in `-${name.split(".values.")[0]}-`)) ?? guide::first_named(chosen, names) ?? names[0]
}

// The pool takes no pod of anybody else's, whatever its labels.
private fn with_pool_of_own(stack, servers, values) {
    let wanted = values.router.modelServers.matchLabels.filter(|key| this != () && !key.starts_with("leaderworkerset."));
    if !wanted.is_empty() && !servers.some(|server| workloads::is_selected(server.labels, wanted)) {
        fail(`the router would look for pods with the labels ${json_text(wanted)}, which no server has`, #{
            kind: "input",
            hint: "mend router.modelServers.matchLabels, or choose other values with kustomize.routerValues",
        });
    }
    values.router.modelServers.matchLabels["llmd/server"] = stack_id(stack);
    values
}

// A map's own key may hold dots, as a label's does.
private fn given_value(section, key) {
    let name = keys(section).find(|name| key == name) ?? keys(section).find(|name| key.starts_with(`${name}.`));
    if name == key { section[name] } else { given_value(section[name], key.sub_string(name.len() + 1)) }
}

// As `helm --set` reads them: dots lead into maps, and text that spells a number or a boolean is one.
private fn as_helm_sets(sets) {
    keys(sets).reduce(|all, key| {
        let value = sets[key];
        if "[" in key {
            fail(`kustomize.extraHelmSets cannot change one item of a list, as in ${key}`, #{ kind: "input", hint: "give the whole list" });
        }
        let is_whole = manifest::whole_number(value)?.to_string() == value;
        let typed = if type_of(value) == "map" { as_helm_sets(value) } else if is_whole || value in ["true", "false", "null"] { from_json(value) } else { value };
        merge(all, nested(key, typed))
    }, #{})
}

// A backslash keeps a dot in its key.
private fn nested(key, value) {
    key.replace("\\.", "\n");
    workloads::changed(#{}, key.split(".").map(|step| { step.replace("\n", "."); step }), value)
}
