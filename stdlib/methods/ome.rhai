//! The ome method: an InferenceService, whose pods OME's operator makes.
import "endpoints" as endpoints;
import "manifest" as manifest;
import "ome/catalog" as catalog;
import "ome/operator" as operator;
import "ome/readiness" as readiness;
import "ome/service" as service;
import "server/checks" as checks;
import "server/fit" as fit;
import "server/revision" as revision;
import "server/token" as token;
import "server/vllm" as vllm;
import "storage" as storage;

fn on_cluster() {
    true
}

/// Needs no cluster, so a model or runtime that the spec names is taken to be the cluster's.
fn plan(stack) {
    let servers = service::servers(stack, ());
    vllm::check(stack, servers[0].role);
    let model = catalog::own_model(stack, stack.namespace.name, servers[0].machine);
    let runtime = catalog::own_runtime(stack, model);
    let objects = token::secrets(stack) + storage::claims(stack, servers[0].role);
    if stack.ome.baseModel == "" { objects.push(model); } else { model = catalog::named("ClusterBaseModel", stack.ome.baseModel); }
    if stack.ome.runtime == "" { objects.push(runtime); } else { runtime = catalog::named("ClusterServingRuntime", stack.ome.runtime); }
    manifest::in_namespace(stack.namespace.name, objects + [service::manifest(stack, servers, model, runtime)])
}

/// Throws if standup could not succeed. Creates nothing.
fn preflight(stack) {
    let k = cluster(stack);
    operator::require(k, ["inferenceservices", "basemodels", "servingruntimes"]);
    let stack = token::for_pods(k, stack);
    let servers = service::servers(stack, k);
    let model = catalog::existing_model(k, stack) ?? catalog::own_model(stack, k.namespace, servers[0].machine);
    let runtime = catalog::existing_runtime(k, stack) ?? catalog::own_runtime(stack, model);

    for server in servers {
        vllm::check(stack, server.role);
        fit::check(k, stack, server);
    }
    let claims = storage::claims(stack, servers[0].role);
    for claim in claims {
        checks::claim_is_usable(k, claim);
    }
    let workloads = servers.map(|server| #{ spec: #{ template: #{ spec: server.pod } } });
    checks::pod_needs_exist(k, workloads, claims + token::secrets(stack));
    let object = service::manifest(stack, servers, model, runtime);
    if stack.ome.baseModel == "" {
        // OME's webhook refuses an InferenceService whose model is not there yet.
        object.spec.remove("model");
    }
    checks::server_accepts(k, [object]);
}

/// Returns once every replica of every component is ready.
fn standup(stack) {
    let k = cluster(stack);
    let stack = token::for_pods(k, stack);
    let servers = service::servers(stack, k);
    let model = catalog::existing_model(k, stack);
    let runtime = catalog::existing_runtime(k, stack);

    // An update would need a second set of GPUs, and the status would speak of the old pods meanwhile.
    k.delete(service::target(stack));
    token::provide(k, token::secrets(stack));
    storage::provide_claims(k, stack, servers[0].role);
    model = readiness::of_model(k, stack, model ?? catalog::provide_model(k, stack, servers[0].machine));
    runtime = runtime ?? k.apply(catalog::own_runtime(stack, model));
    readiness::of_service(k, stack, k.apply(service::manifest(stack, servers, model, runtime)));
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let found = if k.serves("inferenceservices.ome.io") { k.find(service::target(stack)) };
    let url = found?.get("status")?.get("url");
    if url == () || "deletionTimestamp" in found.metadata {
        fail(`stack ${stack.name} is not up in namespace ${k.namespace}`, #{
            kind: "not_found",
            hint: "run `llmd standup` with the same --spec, -p and -t, or give a server's address with -U",
        });
    }
    // With an ingress, the URL names no Service.
    let front = `svc/${k.stack_id}-${if "router" in found.spec { "router" } else { "engine" }}`;
    let facts = found.metadata.annotations;
    let routing = if "router" in found.spec { #{ routed: true } } else { #{} };
    routing + revision::of_workload(found) + #{
        url: url,
        via: endpoints::find(k, url).get("via") ?? endpoints::find(k, front).via,
        model: facts["llmd/model"],
        gpus: parse_int(facts["llmd/gpus"]),
        pods: `${service::selector(stack)},component in (engine,decoder)`,
    }
}

/// The pods whose logs a run saves.
fn pods(stack) {
    ["engine", "decoder", "router"].map(|role| #{ role: role, selector: `${service::selector(stack)},component=${role}` })
}
