//! The modelservice method: llm-d's charts, with a router before decode and prefill servers.
import "endpoints" as endpoints;
import "manifest" as manifest;
import "modelservice/charts" as charts;
import "modelservice/disaggregation" as disaggregation;
import "modelservice/gateway" as gateway;
import "modelservice/prerequisites" as prerequisites;
import "modelservice/roles" as roles;
import "modelservice/router" as router;
import "modelservice/servers" as servers;
import "server/checks" as checks;
import "server/extras" as extras;
import "server/fit" as fit;
import "server/hardware" as hardware;
import "server/pod" as pod;
import "server/revision" as revision;
import "server/token" as token;
import "storage" as storage;

const GROUPS = "leaderworkersets.leaderworkerset.x-k8s.io";

fn on_cluster() {
    true
}

/// The objects and releases that standup makes. Needs no cluster, and helm only to render a local chart.
fn plan(stack) {
    let stack = roles::settle(stack);
    roles::check(stack);
    let placed = roles::active(stack).map(|role| #{ role: role, machine: hardware::assume(stack, role) });
    let reader = reader(stack, placed);
    let namespace = stack.namespace.name;
    let objects = token::secrets(stack) + storage::claims(stack, reader.role) + storage::downloads(stack, reader.role, reader.machine);

    let planned = manifest::in_namespace(namespace, objects + stack.extraObjects + gateway::objects(stack));
    for release in releases(stack, placed) {
        planned.push(release);
        if charts::is_local(release.chart) && helm_version() != () {
            planned += charts::render(release, namespace).map(|object| manifest::at_home(namespace, object));
        }
    }
    planned
}

/// Throws if standup could not succeed. Creates nothing.
fn preflight(stack) {
    let k = cluster(stack);
    let stack = roles::settle(token::for_pods(k, stack));
    roles::check(stack);
    disaggregation::require_sidecar(stack);
    prerequisites::check(k, stack);
    let stack = router::fit_to(k, stack);
    let placed = place(k, stack);
    for server in placed {
        let role = server.role;
        let container = pod::spec_for(stack, role, server.machine).containers[0];
        fit::check(k, stack, server + #{ name: role.name, container: container, pods: role.pods });
    }

    let reader = reader(stack, placed);
    let claims = storage::claims(stack, reader.role);
    for claim in claims {
        checks::claim_is_usable(k, claim);
    }
    let rendered = releases(stack, placed).reduce(|all, release| all + charts::render(release, k.namespace), []);
    let workloads = storage::downloads(stack, reader.role, reader.machine) + rendered;
    checks::pod_needs_exist(k, workloads, claims + token::secrets(stack) + stack.extraObjects + rendered);
    checks::server_accepts(k, gateway::objects(stack));
    // The fields of one that is already up are helm's, so even a dry run would conflict.
    let controllers = rendered.filter(|object| object.kind in ["Deployment", "LeaderWorkerSet"]);
    checks::server_accepts(unbound(k), controllers.filter(|object| k.find(`${object.kind.to_lower()}/${object.metadata.name}`) == ()));
}

/// Returns once every server is ready and the way in is open.
fn standup(stack) {
    let k = cluster(stack);
    let stack = router::fit_to(k, roles::settle(token::for_pods(k, stack)));
    let placed = place(k, stack);
    let reader = reader(stack, placed);

    token::provide(k, token::secrets(stack));
    k.apply(stack.extraObjects, #{ share: true });
    storage::provide_claims(k, stack, reader.role);
    stack.annotations.common += storage::download(k, stack, reader.role, reader.machine);
    for release in releases(stack, placed) {
        k.helm(release.release, release.chart, release.options + #{ share: release.get("share") ?? false });
    }
    k.apply(gateway::objects(stack));

    // The router comes first: it starts in seconds, and should not fail after the weights have loaded.
    if stack.gateway.className != "none" {
        wait_for_picker(k, stack);
    }
    if gateway::has_gateway(stack) {
        gateway::wait(k, stack);
    }
    for server in placed {
        let role = server.role;
        extras::monitor(k, stack, role, `${k.stack_id}-${role.name}`, servers::selector(stack) + #{ "llm-d.ai/role": role.name });
        wait_for_role(k, stack, role);
    }
    let path = gateway::base_path(stack);
    let via = if stack.openshift.route { endpoints::find(k, gateway::entrance(stack) + path).get("via") };
    // A Route reaches only the Services of its own namespace.
    if via?.namespace == k.namespace {
        extras::expose(k, stack, via.target, path);
    }
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let found = ["decode", "prefill"].map(|role| workload(k, role));
    if found[0] == () || "deletionTimestamp" in found[0].metadata {
        fail(`stack ${stack.name} is not up in namespace ${k.namespace}`, #{
            kind: "not_found",
            hint: "run `llmd standup` with the same --spec, -p and -t, or give a server's address with -U",
        });
    }
    let facts = found[0].metadata.annotations;
    let endpoint = endpoints::find(k, facts["llmd/entrance"] + (facts.get("llmd/path") ?? ""));
    if facts["llmd/entrance"] != gateway::direct_entrance(stack) { endpoint.routed = true; }
    endpoint + revision::of_workload(found[0]) + #{
        namespace: k.namespace,
        model: facts["llmd/model"],
        pods: `llmd/server=${k.stack_id}`,
        gpus: found.filter(|object| object != ()).reduce(|sum, object| sum + gpus(object), 0),
    }
}

/// The pods whose logs a run saves.
fn pods(stack) {
    let front = if gateway::is_common(stack) { stack.httpRoute.name } else { stack_id(stack) };
    [
        #{ role: "model", selector: `llmd/server=${stack_id(stack)}` },
        #{ role: "epp", selector: `llm-d-router-gateway=${router::picker(stack)}` },
        #{ role: "epp", selector: `llm-d-router-standalone=${router::picker(stack)}` },
        #{ role: "gateway", selector: `gateway.networking.k8s.io/gateway-name=${front}-gateway` },
    ]
}

private fn place(k, stack) {
    roles::active(stack).map(|role| #{ role: role, machine: hardware::resolve(k, stack, role) })
}

/// The server that the weights are downloaded for.
private fn reader(stack, placed) {
    placed.find(|server| storage::caches_model(stack, server.role)) ?? placed[0]
}

private fn releases(stack, placed) {
    let facts = manifest::compact(#{
        "llmd/model": stack.model.name,
        "llmd/entrance": gateway::entrance(stack),
        "llmd/path": gateway::base_path(stack),
        "llmd/release": stack.release,
    });
    let releases = [servers::release(stack, placed, facts)];
    if stack.gateway.className != "none" { releases.push(router::release(stack)); }
    // A shared Gateway may be refused, which should come before a GPU is taken.
    if gateway::has_gateway(stack) { releases.insert(0, gateway::release(stack)); }
    releases
}

// What a chart makes is helm's, and a stack's handle would refuse to touch it.
private fn unbound(k) {
    connect(#{ namespace: k.namespace })
}

private fn wait_for_picker(k, stack) {
    let name = router::picker(stack);
    let limit = #{ timeout: stack.gateway.deployTimeout };
    let picker = k.find(`deployment/${name}`) ?? k.get(`statefulset/${name}`);
    if picker.spec.replicas == 1 {
        return k.wait_ready(`${picker.kind.to_lower()}/${name}`, limit);
    }
    // Of several, only the elected leader becomes ready.
    let labels = picker.spec.selector.matchLabels;
    k.wait_pods(keys(labels).map(|key| `${key}=${labels[key]}`).join(","), limit + #{ count: 1 })
}

private fn wait_for_role(k, stack, role) {
    let name = `${k.stack_id}-${role.name}`;
    let limit = #{ timeout: role.deployTimeout };
    if !stack.multinode.enabled {
        // The chart has no value for this, and the default would end the rollout after ten minutes.
        unbound(k).patch(`deployment/${name}`, #{ spec: #{ progressDeadlineSeconds: role.deployTimeout } });
        return k.wait_ready(`deployment/${name}`, limit);
    }
    let pods = `llmd/server=${k.stack_id},llm-d.ai/role=${role.name}`;
    let is_rolled_out = |group| ["readyReplicas", "updatedReplicas"].all(|count| group.get("status")?.get(count) == group.spec.replicas);
    k.wait_for(`${global::GROUPS}/${name}`, is_rolled_out, limit + #{ pods: pods });
    k.wait_pods(pods, limit + #{ count: role.pods })
}

private fn workload(k, role) {
    let name = `${k.stack_id}-${role}`;
    k.find(`deployment/${name}`) ?? if k.serves(global::GROUPS) {
        checks::if_allowed("LeaderWorkerSets", || k.find(`${global::GROUPS}/${name}`))
    }
}

private fn gpus(workload) {
    let pods = workload.spec.replicas * (workload.spec.get("leaderWorkerTemplate")?.size ?? 1);
    pods * parse_int(workload.metadata.annotations["llmd/gpus-per-pod"])
}
