//! What llmd does for any method that names its servers' roles: hardware, token, fit, claims and weights.
//! A server has its `name`, `role`, `machine` and number of `pods`, and the `metadata` and `pod` spec of their template.
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/server/machine" as machine;
import "internal/server/pod" as pod;
import "internal/server/token" as token;
import "internal/storage" as storage;
import "stacks" as stacks;

const WORKLOADS = ["Deployment", "StatefulSet", "DaemonSet", "Pod"];

/// The servers, with no cluster to ask.
fn assumed(stack, roles) {
    roles.map(|role| server(stack, role, machine::assume(stack, role)))
}

/// The `servers` as this cluster would run them, and the `stack` with the token that they get.
fn placed(stack, roles) {
    if roles.is_empty() {
        return #{ stack: stack, servers: [] };
    }
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    #{ stack: stack, servers: roles.map(|role| server(stack, role, machine::resolve(k, stack, role))) }
}

/// The server that the weights are downloaded for.
fn reader(stack, servers) {
    servers.find(|server| storage::caches_model(stack, server.role)) ?? servers[0]
}

/// A method's objects and releases as `llmd plan` shows them, after what llmd makes for its servers.
fn as_planned(stack, servers, items) {
    manifest::in_namespace(stack.namespace.name, groundwork(stack, servers) + items)
}

/// Throws if the model cannot be read, would not fit, or has no claim to go to.
fn check(stack, servers) {
    if servers.is_empty() {
        return;
    }
    import "internal/server/fit" as fit;
    let k = cluster(stack);
    for server in servers {
        fit::check(k, stack, server);
    }
    for claim in storage::claims(stack, reader(stack, servers).role) {
        checks::claim_is_usable(k, claim);
    }
}

/// Throws unless what the pods of the `workloads` refer to exists, or is among the objects `planned`.
fn check_needs(stack, servers, workloads, planned) {
    let made = groundwork(stack, servers);
    checks::pod_needs_exist(cluster(stack), made + workloads, made + planned);
}

/// The same for a whole plan, which the API server must accept too.
fn check_plan(stack, servers, items) {
    let objects = items.filter(|item| is_object(item));
    check_needs(stack, servers, objects, objects);
    checks::server_accepts(cluster(stack), objects);
}

/// Makes the token's Secret and the claims, and downloads the weights. The stack that it returns says which they are.
fn provide(stack, servers) {
    if !servers.is_empty() {
        let k = cluster(stack);
        let first = reader(stack, servers);
        token::provide(k, token::secrets(stack));
        storage::provide_claims(k, stack, first.role);
        stack.annotations.common += storage::download(k, stack, first.role, first.machine);
    }
    stack
}

/// Applies a plan in order, and returns once its workloads are ready and its Jobs are done.
fn apply_and_wait(stack, items, timeout) {
    let k = cluster(stack);
    let made = [];
    for item in items {
        if is_object(item) {
            made.push(k.apply(item));
        } else if "release" in item {
            k.helm(item.release, item.chart, item.options);
            made += helm_template(item.release, item.chart, item.options + #{ namespace: k.namespace });
        }
    }
    for object in made {
        let target = `${object.kind.to_lower()}/${object.metadata.name}`;
        if object.kind in global::WORKLOADS {
            k.wait_ready(target, #{ timeout: timeout });
        } else if object.kind == "Job" && "helm.sh/hook" !in (object.metadata.get("annotations") ?? #{}) {
            k.wait_done(target, #{ timeout: timeout });
        }
    }
}

/// Throws, for an `endpoint` that does not find what standup makes.
fn not_up(stack) {
    fail(`stack ${stack.name} is not up in namespace ${cluster(stack).namespace}`, #{
        kind: "not_found",
        hint: "run `llmd standup` with the same --spec, -p and -t, or give a server's address with -U",
    });
}

// A namespace is made as it is needed, and may hold more than this stack.
private fn is_object(item) {
    "kind" in item && item.kind != "Namespace"
}

private fn server(stack, role, machine) {
    import stacks::engine(stack) as engine;
    if "name" !in role {
        fail(`each of the roles of the method ${stack.method} needs a name`, #{ kind: "input" });
    }
    for part in role.get("kv") ?? [] {
        stack = engine::with_kv(stack, role, part);
    }
    #{
        name: role.name,
        role: role,
        machine: machine,
        pods: role.get("pods") ?? role.replicas,
        metadata: manifest::pod_metadata(stack, #{ "llmd/server": stack_id(stack), "llm-d.ai/role": role.name }, role.podAnnotations),
        pod: pod::spec_for(stack, role, machine),
    }
}

private fn groundwork(stack, servers) {
    if servers.is_empty() {
        return [];
    }
    let first = reader(stack, servers);
    token::secrets(stack) + storage::claims(stack, first.role) + storage::downloads(stack, first.role, first.machine)
}
