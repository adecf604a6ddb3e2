//! The dynamo method: a DynamoGraphDeployment from the spec, from the user's file, or from Dynamo's profiler.
import "internal/deploy" as deploy;
import "internal/server/checks" as checks;
import "internal/server/revision" as revision;
import "internal/server/token" as token;
import "internal/storage" as storage;
import "methods/dynamo/graph" as graph;
import "methods/dynamo/operator" as operator;
import "methods/dynamo/parts" as parts;
import "methods/dynamo/request" as request;
import "methods/dynamo/rollout" as rollout;
import "methods/dynamo/routing" as routing;

/// A worker has no HTTP server of vLLM's, and refuses that server's flags.
fn settle(stack) {
    stack.vllmCommon.flags.disableUvicornAccessLog = false;
    stack
}

/// llmd cannot tell what a file or a profiler will deploy.
fn roles(stack) {
    if source(stack) == "spec" { parts::roles(stack, routing::reads_events(parts::frontend_container(stack))) } else { [] }
}

fn plan(stack, servers) {
    let version = operator::assumed_version(stack);
    switch source(stack) {
        "request" => request::secrets(stack) + [request::write(stack, version, "llmd-request", true)],
        "file" => request::secrets(stack) + graph::from_file(stack),
        _ => [generate(stack, version, servers)],
    }
}

fn prerequisites(stack) {
    served_version(stack);
    operator::check(cluster(stack), stack);
}

fn preflight(stack, servers) {
    let k = cluster(stack);
    switch source(stack) {
        "request" => {
            request::check_token(k, token::adopt(k, stack));
            require_accepted(k, request::write(stack, served_version(stack), "llmd-request", true));
        }
        "file" => check_objects(stack, servers, request::secrets(token::adopt(k, stack)) + graph::from_file(stack)),
        _ => check_objects(stack, servers, [generate(stack, served_version(stack), servers)]),
    }
}

/// Returns once every pod is ready and the frontend lists the model.
fn standup(stack, servers) {
    let k = cluster(stack);
    if source(stack) != "spec" {
        token::provide(k, request::secrets(token::adopt(k, stack)));
    }
    let name = switch source(stack) {
        "request" => deploy_requested(k, stack),
        "file" => start(k, provide_file(k, stack)),
        _ => start(k, generate(stack, served_version(stack), servers)),
    };
    k.remember("model", model_among(stack, rollout::wait(k, stack, name)));
}

fn standup_seconds(stack) {
    let profiling = if stack.dynamo.request.enabled { stack.dynamo.request.timeout } else { 0 };
    stack.dynamo.deployTimeout + profiling + if stack.storage.modelPvc.enabled { stack.storage.downloadTimeout } else { 0 }
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let name = k.recall("graph");
    let object = if name != () { k.find(`${graph::KIND}/${name}`) };
    if object == () || "deletionTimestamp" in object.metadata || k.recall("model") == () {
        deploy::not_up(stack);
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

fn findings(stack, endpoint, summary) {
    if "kv_router" in endpoint { routing::deaf_routers(stack, endpoint.kv_router, summary) } else { [] }
}

fn unread_sections() {
    ["standalone", "router", "ome"]
}

private fn source(stack) {
    let has_file = stack.dynamo.manifest != "";
    if has_file && stack.dynamo.request.enabled {
        fail("dynamo.manifest and dynamo.request.enabled each say what to deploy", #{ kind: "input", hint: "set only one" });
    }
    if has_file { "file" } else if stack.dynamo.request.enabled { "request" } else { "spec" }
}

private fn served_version(stack) {
    operator::version(cluster(stack), stack, if source(stack) == "request" { request::PLURAL } else { graph::PLURAL })
}

private fn generate(stack, version, servers) {
    graph::write(stack, version, parts::backend(stack), [parts::frontend(stack, deploy::reader(stack, servers))] + servers.map(|server| parts::worker(server)))
}

// `objects` end with the deployment.
private fn check_objects(stack, servers, objects) {
    let workloads = graph::parts(objects[-1]).map(|part| {
        part.pod.containers = part.pod.containers.map(|container| #{ image: "" } + container);
        #{ spec: #{ template: #{ spec: part.pod } } }
    });
    deploy::check_needs(stack, servers, workloads, objects);
    require_accepted(cluster(stack), objects[-1]);
}

// A newer operator reads Dynamo's version from each image's tag, and an older one does not know the field.
private fn require_accepted(k, object) {
    try {
        checks::server_accepts(k, object);
    } catch (error) {
        if "runtimeVersionOverride" in error.message {
            error.hint = if "runtimeVersionOverride" in json_text(object) {
                "leave dynamo.runtimeVersion out if this operator does not know the field"
            } else {
                "an image's tag is no version, so set dynamo.runtimeVersion to the version of Dynamo in it, as in 1.6.1"
            };
        }
        throw error;
    }
}

// Makes all that the file holds but for its deployment, which it returns.
private fn provide_file(k, stack) {
    let objects = graph::from_file(stack);
    let deployment = objects.pop();
    for other in objects {
        if other.kind == "PersistentVolumeClaim" { storage::provide_claim(k, other); } else { k.apply(other, #{ share: true }); }
    }
    deployment
}

private fn start(k, object) {
    vacate(k, object.metadata.name);
    rollout::start(k, object);
    k.remember("graph", object.metadata.name);
    object.metadata.name
}

private fn deploy_requested(k, stack) {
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
    if served.len() > 1 || source(stack) == "spec" || "model.name" in (spec().flagged.get(stack.name) ?? []) {
        fail(`the frontend serves ${served.join(", ")}, not ${stack.model.name}`, #{
            hint: "make model.name and the worker's --served-model-name agree",
        });
    }
    served[0]
}
