//! The dynamo method: a DynamoGraphDeployment from the spec, from the user's file, or from Dynamo's profiler.
import "dynamo/graph" as graph;
import "dynamo/operator" as operator;
import "dynamo/parts" as parts;
import "dynamo/request" as request;
import "dynamo/rollout" as rollout;
import "dynamo/routing" as routing;
import "dynamo/workspace" as workspace;
import "manifest" as manifest;
import "server/checks" as checks;
import "server/fit" as fit;
import "server/hardware" as hardware;
import "server/revision" as revision;
import "server/token" as token;
import "server/vllm" as vllm;
import "storage" as storage;

fn on_cluster() {
    true
}

/// The objects that standup makes, in order. Needs no cluster.
fn plan(stack) {
    let version = operator::assumed_version(stack);
    let objects = switch source(stack) {
        "request" => workspace::secrets(stack) + [request::write(stack, version, "llmd-request", true)],
        "file" => workspace::secrets(stack) + graph::from_file(stack),
        _ => {
            let placed = parts::roles(stack).map(|role| #{ role: role, machine: hardware::assume(stack, role) });
            placed.for_each(|| vllm::check(stack, this.role));
            groundwork(stack, placed) + [generate(stack, version, placed)]
        }
    };
    manifest::in_namespace(stack.namespace.name, objects)
}

/// Throws if standup could not succeed. Creates nothing.
fn preflight(stack) {
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    let source = source(stack);
    let version = operator::version(k, stack, if source == "request" { request::PLURAL } else { graph::PLURAL });
    operator::check(k, stack);
    switch source {
        "request" => {
            request::check_token(k, stack);
            checks::server_accepts(k, request::write(stack, version, "llmd-request", true));
        }
        "file" => check_objects(k, workspace::secrets(stack), graph::from_file(stack)),
        _ => {
            let placed = place(k, stack);
            for server in placed {
                let role = server.role;
                vllm::check(stack, role);
                let container = parts::worker(stack, role, server.machine).pod.containers[0];
                fit::check(k, stack, server + #{ name: role.name, container: container, pods: role.replicas });
            }
            for claim in storage::claims(stack, reader(stack, placed).role) {
                checks::claim_is_usable(k, claim);
            }
            check_objects(k, groundwork(stack, placed), [generate(stack, version, placed)]);
        }
    }
}

/// Returns once every pod is ready and the frontend lists the model.
fn standup(stack) {
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    let name = if source(stack) == "request" { deploy_requested(k, stack) } else { deploy(k, stack) };
    let served = rollout::wait(k, stack, name);
    k.remember("model", model_among(stack, served));
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let name = k.recall("graph");
    let object = if name != () { k.find(`${graph::KIND}/${name}`) };
    if object == () || "deletionTimestamp" in object.metadata || k.recall("model") == () {
        fail(`stack ${stack.name} is not up in namespace ${k.namespace}`, #{
            kind: "not_found",
            hint: "run `llmd standup` with the same --spec, -p and -t, or give a server's address with -U",
        });
    }
    let pods = graph::selectors(name);
    let kv_router = if routing::needs_events(object) { #{ kv_router: pods.frontend } } else { #{} };
    rollout::frontend(k, object) + kv_router + revision::of_workload(object) + #{
        routed: true,
        model: k.recall("model"),
        gpus: graph::worker_parts(object).reduce(|sum, part| sum + part.pods * part.gpus, 0),
        pods: pods.workers,
        frontend: pods.frontend,
    }
}

/// The pods whose logs a run saves. A pod counts for the first group that it matches.
fn pods(stack) {
    let pods = graph::selectors(cluster(stack).recall("graph") ?? graph::name_for(stack));
    let groups = [#{ role: "frontend", selector: pods.frontend }];
    for role in ["prefill", "decode"] {
        for label in ["nvidia.com/dynamo-sub-component-type", graph::TYPE_LABEL] {
            groups.push(#{ role: role, selector: `${pods.all},${label}=${role}` });
        }
    }
    groups + [#{ role: "worker", selector: pods.workers }, #{ role: "dynamo", selector: pods.all }]
}

private fn source(stack) {
    let has_file = stack.dynamo.manifest != "";
    if has_file && stack.dynamo.request.enabled {
        fail("dynamo.manifest and dynamo.request.enabled each say what to deploy", #{ kind: "input", hint: "set only one" });
    }
    if has_file { "file" } else if stack.dynamo.request.enabled { "request" } else { "spec" }
}

private fn place(k, stack) {
    parts::roles(stack).map(|role| #{ role: role, machine: hardware::resolve(k, stack, role) })
}

/// The worker that the weights are downloaded for.
private fn reader(stack, placed) {
    placed.find(|server| storage::caches_model(stack, server.role)) ?? placed[0]
}

private fn groundwork(stack, placed) {
    let reader = reader(stack, placed);
    token::secrets(stack) + storage::claims(stack, reader.role) + storage::downloads(stack, reader.role, reader.machine)
}

private fn generate(stack, version, placed) {
    let reader = reader(stack, placed);
    let frontend = parts::frontend(stack, reader.role, reader.machine);
    let has_kv_router = routing::reads_events(frontend.pod.containers[0]);
    let workers = placed.map(|server| {
        parts::worker(if has_kv_router { routing::with_events(stack, server.role) } else { stack }, server.role, server.machine)
    });
    graph::write(stack, version, [frontend] + workers)
}

/// `objects` end with the deployment.
private fn check_objects(k, groundwork, objects) {
    let workloads = groundwork;
    for part in graph::parts(objects[-1]) {
        part.pod.containers = part.pod.containers.map(|container| #{ image: "" } + container);
        workloads.push(#{ spec: #{ template: #{ spec: part.pod } } });
    }
    checks::pod_needs_exist(k, workloads, groundwork + objects);
    checks::server_accepts(k, objects[-1]);
}

private fn deploy(k, stack) {
    let object = if source(stack) == "file" {
        let objects = graph::from_file(stack);
        token::provide(k, workspace::secrets(stack));
        for other in objects.extract(0, objects.len() - 1) {
            if other.kind == "PersistentVolumeClaim" { storage::provide_claim(k, other); } else { k.apply(other, #{ share: true }); }
        }
        objects[-1]
    } else {
        let placed = place(k, stack);
        let reader = reader(stack, placed);
        token::provide(k, token::secrets(stack));
        storage::provide_claims(k, stack, reader.role);
        stack.annotations.common += storage::download(k, stack, reader.role, reader.machine);
        generate(stack, operator::version(k, stack, graph::PLURAL), placed)
    };
    vacate(k, object.metadata.name);
    rollout::start(k, object);
    k.remember("graph", object.metadata.name);
    object.metadata.name
}

private fn deploy_requested(k, stack) {
    token::provide(k, workspace::secrets(stack));
    vacate(k, ());
    let submitted = request::profile(k, stack, true, `${results_folder(stack)}/dynamo`);
    let name = request::wait_deployed(k, stack, submitted);
    k.remember("graph", name);
    name
}

// A stack has one deployment, so an earlier one of another name gives up its GPUs.
private fn vacate(k, next) {
    let earlier = k.recall("graph");
    k.remember("model", ());
    request::withdraw(k);
    if earlier !in [(), next] {
        rollout::remove(k, earlier);
        k.remember("graph", ());
    }
}

// A file or the profiler names the model itself, so the spec need not.
private fn model_among(stack, served) {
    if stack.model.name in served {
        return stack.model.name;
    }
    if served.len() > 1 || source(stack) == "spec" || flags().model != () {
        fail(`the frontend serves ${served.join(", ")}, not ${stack.model.name}`, #{
            hint: "make model.name and the worker's --served-model-name agree",
        });
    }
    served[0]
}
