//! The modelservice method: llm-d's charts, with a router before decode and prefill servers.
import "endpoints" as endpoints;
import "internal/deploy" as deploy;
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/server/extras" as extras;
import "internal/server/group_rollout" as group_rollout;
import "internal/server/revision" as revision;
import "methods/modelservice/charts" as charts;
import "methods/modelservice/disaggregation" as disaggregation;
import "methods/modelservice/gateway" as gateway;
import "methods/modelservice/headless" as headless;
import "methods/modelservice/prerequisites" as prerequisites;
import "methods/modelservice/roles" as roles;
import "methods/modelservice/router" as router;
import "methods/modelservice/workloads" as workloads;

fn settle(stack) {
    roles::settle(stack)
}

fn roles(stack) {
    roles::checked(stack)
}

/// Needs helm only to render a local chart.
fn plan(stack, servers) {
    let planned = stack.extraObjects + gateway::objects(stack, servers);
    for release in releases(stack, servers) {
        planned.push(release);
        if charts::is_local(release.chart) && helm_version() != () {
            planned += charts::render(release, stack.namespace.name);
        }
    }
    planned
}

fn prerequisites(stack) {
    disaggregation::require_sidecar(stack);
    prerequisites::check(cluster(stack), stack);
}

fn preflight(stack, servers) {
    let k = cluster(stack);
    let rendered = releases(router::fit_to(k, stack), servers).reduce(|all, release| all + charts::render(release, k.namespace), []);
    deploy::check_needs(stack, servers, rendered, stack.extraObjects + rendered);
    checks::server_accepts(k, gateway::objects(stack, servers));
    // The fields of one that is already up are helm's, so even a dry run would conflict.
    let controllers = rendered.filter(|object| object.kind in ["Deployment", "LeaderWorkerSet"]);
    checks::server_accepts(unbound(k), controllers.filter(|object| k.find(`${object.kind.to_lower()}/${object.metadata.name}`) == ()));
}

/// The download may mount these.
fn prepare(stack) {
    cluster(stack).apply(stack.extraObjects, #{ share: true });
}

/// Returns once every server is ready and the way in is open.
fn standup(stack, servers) {
    let k = cluster(stack);
    let stack = router::fit_to(k, stack);
    for release in releases(stack, servers) {
        k.helm(release.release, release.chart, release.options + #{ share: release.get("share") ?? false });
    }
    k.apply(gateway::objects(stack, servers));

    // The router comes first: it starts in seconds, and should not fail after the weights have loaded.
    if stack.gateway.className != "none" {
        wait_for_picker(k, stack);
    }
    if gateway::has_gateway(stack) {
        gateway::wait(k, stack);
    } else if stack.gateway.className == "epponly" && router::proxy(stack) != router::picker(stack) {
        k.wait_ready(`deployment/${router::proxy(stack)}`, #{ timeout: stack.gateway.deployTimeout });
    }
    for server in servers {
        let role = server.role;
        let scraped = workloads::selector(stack) + headless::leaders(stack, [server]) + #{ "llm-d.ai/role": role.name };
        extras::monitor(k, stack, role, `${k.stack_id}-${role.name}`, scraped);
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
        deploy::not_up(stack);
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
        #{ role: "gateway", selector: `llm-d-router-proxy=${stack_id(stack)}-proxy` },
        #{ role: "gateway", selector: `gateway.networking.k8s.io/gateway-name=${front}-gateway` },
    ]
}

fn scaled_workload(stack) {
    let kind = if stack.multinode.enabled { #{ apiVersion: "leaderworkerset.x-k8s.io/v1", kind: "LeaderWorkerSet" } };
    (kind ?? #{ apiVersion: "apps/v1", kind: "Deployment" }) + #{ name: `${stack_id(stack)}-decode` }
}

fn unread_sections() {
    ["standalone", "ome", "dynamo"]
}

private fn releases(stack, servers) {
    let facts = manifest::compact(#{
        "llmd/model": stack.model.name,
        "llmd/entrance": gateway::entrance(stack),
        "llmd/path": gateway::base_path(stack),
        "llmd/release": stack.release,
    });
    // A shared Gateway may be refused, which should come before a GPU is taken.
    let releases = if gateway::has_gateway(stack) { [gateway::release(stack)] } else { [] };
    if stack.gateway.className != "none" { releases.push(router::release(stack, servers)); }
    // Teardown goes backwards, so the GPUs do not wait for the router to drain.
    releases.push(workloads::release(stack, servers, facts));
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
    k.wait_pods(manifest::selector(picker.spec.selector.matchLabels), limit + #{ count: 1 })
}

private fn wait_for_role(k, stack, role) {
    let name = `${k.stack_id}-${role.name}`;
    if stack.multinode.enabled {
        return group_rollout::wait(stack, name, role.deployTimeout);
    }
    // The chart has no value for this, and the default would end the rollout after ten minutes.
    unbound(k).patch(`deployment/${name}`, #{ spec: #{ progressDeadlineSeconds: role.deployTimeout } });
    k.wait_ready(`deployment/${name}`, #{ timeout: role.deployTimeout })
}

private fn workload(k, role) {
    let name = `${k.stack_id}-${role}`;
    k.find(`deployment/${name}`) ?? if k.serves(group_rollout::KIND) {
        checks::if_allowed("LeaderWorkerSets", || k.find(`${group_rollout::KIND}/${name}`))
    }
}

private fn gpus(workload) {
    let pods = workload.spec.replicas * (workload.spec.get("leaderWorkerTemplate")?.size ?? 1);
    pods * parse_int(workload.metadata.annotations["llmd/gpus-per-pod"])
}
