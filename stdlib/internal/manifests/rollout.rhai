//! Planning, checking and deploying a survey's objects, and finding them again. `releases` are installed before them.
import "endpoints" as endpoints;
import "internal/deploy" as deploy;
import "internal/manifest" as manifest;
import "internal/manifests/boundary" as boundary;
import "internal/manifests/changes" as changes;
import "internal/manifests/hub_token" as hub_token;
import "internal/manifests/servers" as servers;
import "internal/manifests/survey" as survey;
import "internal/manifests/workloads" as workloads;
import "internal/server/checks" as checks;
import "internal/server/devices" as devices;
import "internal/server/token" as token;
import "internal/storage" as storage;

// Where somebody has made the same one, it is used as it is.
const SHAREABLE = ["ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "ResourceClaimTemplate", "Gateway"];
const KNOWN_WORKLOADS = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod"];

fn plan(stack, found, releases) {
    info(survey::sentence(found));
    let planned = hub_token::provided((), stack, found.objects);
    let name = stack.namespace.name;
    let objects = in_order(planned.objects).filter(|object| object.kind != "Namespace" || object.metadata.name != name);
    manifest::in_namespace(name, planned.secrets + releases + objects)
}

/// A kustomize component is a part of other overlays, so it is shown though it may hold no server.
fn plan_of_component(stack, objects) {
    warn("this is a kustomize component, which standup refuses unless it holds a server");
    manifest::in_namespace(stack.namespace.name, objects)
}

fn preflight(stack, found, releases) {
    survey::require_whole(found);
    info(survey::sentence(found));
    let k = cluster(stack);
    let rendered = objects_of(k, releases);
    let provided = hub_token::provided(k, merge(stack, found.identity), found.objects);
    let objects = provided.objects;
    let items = boundary::placed(k, objects + rendered);
    boundary::check(k, stack, items, found);
    require_entrance(k, objects + rendered, found.place);
    refuse_leftovers(k, objects + rendered);

    let accounts = objects.filter(|object| object.kind == "ServiceAccount").map(|object| object.metadata.name);
    for item in items.extract(0, objects.len()).filter(|item| item.target != ()) {
        // A pod is refused while its account is not there.
        if item.object.kind != "Pod" || item.object.spec.get("serviceAccountName") !in accounts {
            checks::once_namespace_exists(|| apply(k, item, true));
        }
    }
    let pods = items.filter(|item| !item.is_outside).reduce(|all, item| {
        all + workloads::templates(item.object).map(|place| #{ spec: #{ template: workloads::at(item.object, place.path) } })
    }, []);
    checks::pod_needs_exist(k, pods, objects + rendered + provided.secrets + secrets_of_operators(objects));
    for server in found.servers.filter(|server| !server.is_worker) {
        check_fit(k, provided.stack, objects, server);
    }
}

/// Returns once every workload is ready, and every Job is done.
fn standup(stack, found, releases) {
    survey::require_whole(found);
    let k = cluster(stack);
    let deadline = now().unix_ms + 1000 * seconds(stack[stack.method].deployTimeout);
    let provided = hub_token::provided(k, stack, found.objects);
    let rendered = objects_of(k, releases);
    // A script may call this with no preflight.
    boundary::check(k, stack, boundary::placed(k, provided.objects + rendered), found);
    refuse_leftovers(k, provided.objects + rendered);

    k.remember("entrance", found.place);
    k.remember("workloads", lasting(provided.objects + rendered));
    k.remember("changes", changes::listed(stack));
    token::provide(k, provided.secrets);
    for release in releases {
        k.helm(release.release, release.chart, release.options);
    }
    let ordered = in_order(provided.objects);
    for moment in ["before", "main", "after"] {
        let items = boundary::placed(k, ordered.filter(|object| moment_of(object) == moment));
        for item in items {
            apply(k, item, false);
            if moment != "main" { wait(k, stack, item, deadline); }
        }
        if moment == "main" {
            parallel((items + boundary::placed(k, rendered)).filter(|item| is_awaited(item)), |item| wait(k, stack, item, deadline));
        }
    }
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let place = k.recall("entrance");
    let selector = `llmd/server=${k.stack_id}`;
    let pods = if place == () { [] } else { k.own(k.list("pods", selector)) };
    pods.retain(|pod| "deletionTimestamp" !in pod.metadata && pod.status.phase in ["Pending", "Running"]);
    if pods.is_empty() {
        deploy::not_up(stack);
    }
    let made = k.recall("changes");
    let asked = changes::listed(stack);
    for key in keys(asked).filter(|key| asked[key] != made.get(key)) {
        fail(`the stack was not stood up with this ${key}`, #{ kind: "input", hint: "run standup with it first, or leave it out" });
    }
    let found = endpoints::find(k, place);
    // A Service that does not select the servers stands before a router.
    if "pods" !in found || k.list("pods", `${found.pods},${selector}`).is_empty() {
        found.routed = true;
    }
    let gpus = pods.reduce(|sum, pod| sum + parse_int(pod.metadata.annotations["llmd/gpus-per-pod"]), 0);
    found + #{ namespace: k.namespace, pods: selector, gpus: gpus }
}

/// The servers, and the other pods that stay, such as a router's.
fn pods(stack) {
    let id = stack_id(stack);
    [#{ role: "model", selector: `llmd/server=${id}` }]
        + ["standalone", "gateway"].map(|mode| #{ role: "epp", selector: `llmd/stack=${id},llm-d-router-${mode}` })
        + [#{ role: "other", selector: `llmd/stack=${id},!llmd/server,!batch.kubernetes.io/job-name` }]
}

private fn objects_of(k, releases) {
    releases.reduce(|all, release| all + helm_template(release.release, release.chart, release.options + #{ namespace: k.namespace }), [])
}

private fn lasting(objects) {
    objects.filter(|object| workloads::is_lasting(object)).map(|object| workloads::name(object))
}

// They would keep their GPUs, and take a share of the load.
private fn refuse_leftovers(k, objects) {
    let kept = lasting(objects);
    let left = (k.recall("workloads") ?? []).filter(|name| name !in kept);
    if !left.is_empty() {
        fail(`the stack is up with ${left.join(" and ")}, which the files no longer have`, #{ kind: "conflict", hint: "tear it down first" });
    }
}

// What pods need comes before them. A chart's hooks keep their place before or after the rest, by their weights.
private fn in_order(objects) {
    let rank = |object| [
        ["before", "main", "after"].index_of(moment_of(object)),
        parse_int(`${workloads::at(object, ["metadata", "annotations", "helm.sh/hook-weight"]) ?? 0}`),
        if object.kind in ["Namespace", "CustomResourceDefinition"] { 0 } else if workloads::templates(object).is_empty() { 1 } else { 2 },
    ];
    let ranked = objects.map(|object, index| rank.call(object) + [index]);
    ranked.sort(|a, b| a.zip(b, |x, y| x - y).find(|difference| difference != 0) ?? 0);
    ranked.map(|key| objects[key[-1]])
}

private fn moment_of(object) {
    let hooks = workloads::hooks(object);
    if "pre-install" in hooks || object.kind in ["Namespace", "CustomResourceDefinition"] { "before" } else if "post-install" in hooks { "after" } else { "main" }
}

private fn apply(k, item, is_trial) {
    let object = item.object;
    let options = #{ server_dry_run: is_trial };
    if object.kind == "CustomResourceDefinition" {
        // It belongs to no stack: deleting it would delete everybody's objects of its kind.
        return if boundary::live(k, item) == () { connect(#{ namespace: k.namespace }).apply(object, options) };
    }
    if object.kind == "PersistentVolumeClaim" && !item.is_outside {
        return if is_trial { checks::claim_is_usable(k, object) } else { storage::provide_claim(k, object) };
    }
    let is_common = item.is_outside || object.kind == "Gateway";
    try {
        k.apply(object, options + #{ share: is_common });
    } catch (error) {
        if error.kind != "conflict" || is_common || object.kind !in global::SHAREABLE {
            throw;
        }
        k.apply(object, options + #{ share: true });
    }
}

private fn is_awaited(item) {
    !item.is_outside && (item.object.kind in ["HTTPRoute", "Job"] || !workloads::templates(item.object).is_empty())
}

private fn wait(k, stack, item, deadline) {
    let object = item.object;
    let target = item.target ?? k.place_of(object).target;
    let limit = #{ timeout: max(1, (deadline - now().unix_ms) / 1000) };
    if !is_awaited(item) {
        return;
    } else if object.kind == "HTTPRoute" {
        k.wait_for(target, |route| (route.get("status")?.get("parents") ?? []).len() > 0, limit);
    } else if !workloads::is_lasting(object) {
        k.wait_done(target, limit);
    } else if object.kind == "LeaderWorkerSet" {
        import "internal/server/group_rollout" as group_rollout;
        group_rollout::wait(stack, object.metadata.name, limit.timeout);
    } else if object.kind in global::KNOWN_WORKLOADS && !is_elected(object) {
        k.wait_ready(target, limit);
    } else {
        wait_for_pods(k, object, target, limit);
    }
}

// Of several endpoint pickers, only the elected leader becomes ready.
private fn is_elected(object) {
    (object.spec.get("replicas") ?? 1) > 1 && "--ha-enable-leader-election" in json_text(object.spec)
}

// The controller of a custom kind has conditions of its own, so its pods are counted.
private fn wait_for_pods(k, object, target, limit) {
    let templates = workloads::templates(object);
    let selector = manifest::selector(workloads::labels(object, templates[0]));
    k.wait_pods(selector, limit + #{ count: if is_elected(object) { 1 } else { templates.reduce(|sum, place| sum + place.pods, 0) } });
}

private fn require_entrance(k, objects, place) {
    let parts = place.split("/");
    let kind = #{ svc: "Service", service: "Service", gateway: "Gateway", httproute: "HTTPRoute" }[parts[0]];
    let name = parts[1].split(":")[0];
    let is_planned = |object| (object.kind == kind && object.metadata.name == name)
        || (kind == "Gateway" && object.kind == "HTTPRoute" && (object.spec.get("parentRefs") ?? []).some(|parent| parent.name == name));
    if !objects.some(is_planned) && k.find(`${kind.to_lower()}/${name}`) == () {
        fail(`the endpoint ${place} is neither among the objects nor in namespace ${k.namespace}`, #{ kind: "input", hint: "mend manifests.endpoint" });
    }
}

// Such as an ExternalSecret or a Certificate, from which an operator makes one.
private fn secrets_of_operators(objects) {
    let custom = objects.filter(|object| "." in object.apiVersion && workloads::templates(object).is_empty());
    custom.map(|object| #{
        kind: "Secret",
        metadata: #{ name: workloads::at(object, ["spec", "target", "name"]) ?? workloads::at(object, ["spec", "secretName"]) ?? object.metadata.name },
    })
}

private fn check_fit(k, stack, objects, server) {
    import "internal/server/fit" as fit;
    let object = objects[server.index];
    let pod = workloads::at(object, server.path).spec;
    let container = servers::with_variables(objects, pod.containers[server.at]);
    let asked = devices::of_container(container);
    let spans_pods = (workloads::at(object, ["spec", "leaderWorkerTemplate", "size"]) ?? 1) > 1 && "nnodes" !in server.launch.flags;
    let doubt = if server.engine == () {
        "no engine knows its command"
    } else if spans_pods && "data-parallel-size-local" !in server.launch.flags {
        "its command does not say how it spans its pods"
    } else if server.has_devices && !(asked.resource ?? "").ends_with("/gpu") {
        "llmd has no model of its accelerator"
    };
    let labels = pod.get("nodeSelector") ?? #{};
    fit::check(k, stack, #{
        name: server.name,
        doubt: doubt,
        role: stack.standalone + #{ mountModelVolume: false },
        pod: pod + #{ containers: [container] },
        pods: server.pods,
        machine: #{ gpus: asked.count, resource: asked.resource, rules: pod, labels: keys(labels).map(|key| #{ key: key, values: [labels[key]] }) },
    });
}
