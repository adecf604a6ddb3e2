//! The manifests method: the user's own files, folders, kustomize overlays and charts, as they are.
import "internal/manifests/changes" as changes;
import "internal/manifests/files" as files;
import "internal/manifests/rollout" as rollout;
import "internal/manifests/survey" as survey;
import "methods/manifests/charts" as charts;

fn settings() {
    #{
        paths: [],          // files, folders or kustomize overlays
        charts: [],         // each a `chart`, with any of `release`, `repo`, `version`, `valuesFiles` and `values`
        endpoint: "auto",   // or own, svc/NAME[:PORT], gateway/NAME or httproute/NAME
        servers: [],        // each as KIND/NAME[:CONTAINER]; by default those that llmd finds
        allowOutside: [],   // what may be changed beyond the stack, each as KIND/NAME or KIND
        deployTimeout: "30m",
        given: [],
    }
}

fn identify(stack) {
    surveyed(stack, if !is_dry_run() { cluster(stack) }).identity
}

fn plan(stack) {
    if stack.manifests.charts.is_empty() && !paths(stack).is_empty() && paths(stack).all(|path| files::is_component(path)) {
        return rollout::plan_of_component(stack, objects(stack, ()));
    }
    rollout::plan(stack, surveyed(stack, ()), [])
}

fn preflight(stack) {
    rollout::preflight(stack, surveyed(stack, cluster(stack)), []);
}

fn standup(stack) {
    rollout::standup(stack, surveyed(stack, cluster(stack)), []);
}

fn standup_seconds(stack) {
    seconds(stack.manifests.deployTimeout)
}

fn endpoint(stack) {
    rollout::endpoint(stack)
}

fn pods(stack) {
    rollout::pods(stack)
}

fn unread_sections() {
    ["model", "standalone", "router", "ome", "dynamo"]
}

// `k` is () where no cluster may be asked.
private fn surveyed(stack, k) {
    changes::refuse_ineffective(stack, []);
    survey::of(stack, objects(stack, k), stack.manifests.endpoint)
}

private fn objects(stack, k) {
    if stack.manifests.paths.is_empty() && stack.manifests.charts.is_empty() {
        fail("the method manifests has nothing to deploy", #{ kind: "input", hint: "set manifests.paths or manifests.charts" });
    }
    let found = [];
    for chart in stack.manifests.charts {
        found += charts::objects(stack, k, chart);
    }
    for path in paths(stack) {
        let own = files::objects(path);
        if own.is_empty() && !files::is_component(path) {
            fail(`${path} holds no Kubernetes object`, #{ kind: "input", hint: "take it out of manifests.paths" });
        }
        found += own;
    }
    found
}

private fn paths(stack) {
    let written = stack.manifests.paths;
    written.map(|path| files::locate(stack, "paths", `${path}`))
}
