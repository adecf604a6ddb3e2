//! The ome method: an InferenceService, whose pods OME's operator makes.
import "endpoints" as endpoints;
import "internal/deploy" as deploy;
import "internal/ome_operator" as ome_operator;
import "internal/server/checks" as checks;
import "internal/server/revision" as revision;
import "methods/ome/catalog" as catalog;
import "methods/ome/readiness" as readiness;
import "methods/ome/service" as service;

fn roles(stack) {
    service::roles(stack)
}

/// With no cluster to ask, a model or runtime that the spec names is taken to be the cluster's.
fn plan(stack, servers) {
    let model = catalog::own_model(stack, stack.namespace.name, servers[0].machine);
    let runtime = catalog::own_runtime(stack, model);
    let objects = [];
    if stack.ome.baseModel == "" { objects.push(model); } else { model = catalog::named("ClusterBaseModel", stack.ome.baseModel); }
    if stack.ome.runtime == "" { objects.push(runtime); } else { runtime = catalog::named("ClusterServingRuntime", stack.ome.runtime); }
    objects + [service::manifest(stack, servers, model, runtime)]
}

fn prerequisites(stack) {
    ome_operator::require(cluster(stack), ["inferenceservices", "basemodels", "servingruntimes"]);
}

fn preflight(stack, servers) {
    let k = cluster(stack);
    let model = catalog::existing_model(k, stack) ?? catalog::own_model(stack, k.namespace, servers[0].machine);
    let runtime = catalog::existing_runtime(k, stack) ?? catalog::own_runtime(stack, model);
    deploy::check_needs(stack, servers, servers.map(|server| #{ spec: #{ template: #{ spec: server.pod } } }), []);
    let object = service::manifest(stack, servers, model, runtime);
    if stack.ome.baseModel == "" {
        // OME's webhook refuses an InferenceService whose model is not there yet.
        object.spec.remove("model");
    }
    checks::server_accepts(k, [object]);
}

/// Returns once every replica of every component is ready.
fn standup(stack, servers) {
    let k = cluster(stack);
    let model = catalog::existing_model(k, stack);
    let runtime = catalog::existing_runtime(k, stack);

    // An update would need a second set of GPUs, and the status would speak of the old pods meanwhile.
    k.delete(service::target(stack));
    model = readiness::of_model(k, stack, model ?? catalog::provide_model(k, stack, servers[0].machine));
    runtime = runtime ?? k.apply(catalog::own_runtime(stack, model));
    readiness::of_service(k, stack, k.apply(service::manifest(stack, servers, model, runtime)));
}

fn standup_seconds(stack) {
    stack.ome.deployTimeout + stack.storage.downloadTimeout
}

/// Where the stack serves and what, read from the cluster so that any process gets the same answer.
fn endpoint(stack) {
    let k = cluster(stack);
    let found = if k.serves("inferenceservices.ome.io") { k.find(service::target(stack)) };
    let url = found?.get("status")?.get("url");
    if url == () || "deletionTimestamp" in found.metadata {
        deploy::not_up(stack);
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

fn unread_sections() {
    ["decode", "prefill", "router", "dynamo"]
}
