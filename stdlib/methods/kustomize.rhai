//! The kustomize method: one of llm-d's guides, which is the router's chart and an overlay of model servers.
//! Its settings are llm-d-benchmark's. No line of a guide's README is run.
import "internal/manifests/changes" as changes;
import "internal/manifests/files" as files;
import "internal/manifests/rollout" as rollout;
import "internal/manifests/survey" as survey;
import "methods/kustomize/guide" as guide;
import "methods/kustomize/overlay" as overlay;
import "methods/kustomize/router" as router;

fn settings() {
    #{
        enabled: false,
        guideName: "",                  // a folder under guides/
        repoPath: "",                   // a checkout of llm-d; by default repoRef of repoUrl is fetched
        repoUrl: "https://github.com/llm-d/llm-d.git",
        repoRef: "main",
        acceleratorBackend: "gpu/vllm", // a folder under the guide's modelserver/
        guideVariableOverrides: #{},    // such as INFRA_PROVIDER, which choose among the overlays there
        patches: [],
        overlayPath: "",
        routerValues: "",               // a file in the guide's router/; by default the one that goes with the overlay
        routerChartVersion: "",         // by default that of guides/env.sh
        extraHelmValues: [],
        extraHelmSets: #{},
        gaieVersion: "",                // of the CRDs that preflight suggests
        monitoring: false,
        servers: [],
        allowOutside: [],
        deployTimeout: "15m",
        given: [],
    }
}

fn identify(stack) {
    surveyed(stack, guide::find(stack, !is_dry_run())).identity
}

/// Needs helm only to render a local chart.
fn plan(stack) {
    let chosen = guide::find(stack, false);
    if files::is_component(chosen.overlay) {
        return rollout::plan_of_component(stack, overlay::objects(stack, chosen));
    }
    let found = surveyed(stack, chosen);
    let releases = router::releases(stack, chosen, found.servers);
    rollout::plan(stack, found, releases + router::rendered_if_local(stack, releases))
}

fn preflight(stack) {
    let made = for_cluster(stack);
    rollout::preflight(stack, made.survey, made.releases);
}

fn standup(stack) {
    let made = for_cluster(stack);
    rollout::standup(stack, made.survey, made.releases);
}

fn standup_seconds(stack) {
    seconds(stack.kustomize.deployTimeout)
}

fn endpoint(stack) {
    rollout::endpoint(stack)
}

fn pods(stack) {
    let name = router::release_name(stack);
    let pickers = ["standalone", "gateway"].map(|mode| #{ role: "epp", selector: `llm-d-router-${mode}=${name}-epp` });
    rollout::pods(stack) + if router::gateway_class(stack) == "none" { [] } else { pickers }
}

fn unread_sections() {
    ["model", "standalone", "ome", "dynamo"]
}

private fn surveyed(stack, chosen) {
    changes::refuse_ineffective(stack, router::KEYS);
    survey::of(stack, overlay::objects(stack, chosen) + router::gateway(stack, chosen), router::entrance(stack))
}

private fn for_cluster(stack) {
    let k = cluster(stack);
    let chosen = guide::find(stack, true);
    router::require(k, stack, chosen);
    if stack.kustomize.monitoring && !k.serves("podmonitors.monitoring.coreos.com") {
        once("no Prometheus operator", || warn("the cluster has no Prometheus operator, so kustomize.monitoring makes no PodMonitor"));
        stack.kustomize.monitoring = false;
    }
    let found = surveyed(stack, chosen);
    #{ survey: found, releases: router::releases(stack, chosen, found.servers) }
}
