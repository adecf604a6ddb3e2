//! The ome method: an InferenceService, whose pods OME's operator makes.
import "endpoints" as endpoints;
import "internal/deploy" as deploy;
import "internal/ome_operator" as ome_operator;
import "internal/server/checks" as checks;
import "internal/server/revision" as revision;
import "methods/ome/catalog" as catalog;
import "methods/ome/readiness" as readiness;
import "methods/ome/runtime" as named;
import "methods/ome/service" as service;

fn identify(stack) {
    if stack.ome.runtime == "" || is_dry_run() {
        return #{};
    }
    // A stack can be torn down whatever has become of its runtime.
    try {
        return #{ engine: with_runtime(stack).engine };
    } catch {
        return #{};
    }
}

fn settle(stack) {
    if stack.ome.baseModel == "" && stack.ome.modelRoot == "auto" {
        prerequisites(stack);
        stack.ome.modelRoot = catalog::model_root(cluster(stack));
    }
    if stack.ome.runtime == "" { stack } else { with_runtime(stack) }
}

fn roles(stack) {
    service::roles(stack)
}

/// With no cluster to ask, a model or runtime that the spec names is taken to be the cluster's.
fn plan(stack) {
    let runtime = if stack.ome.runtime != "" { catalog::named("ClusterServingRuntime", stack.ome.runtime) };
    if runtime != () {
        info(`standup reads the engine, command, image and size from the runtime ${stack.ome.runtime}; the plan has only what is laid over them`);
        stack = named::settle(stack, runtime);
    }
    let servers = deploy::assumed(stack, roles(stack));
    let own_model = if stack.ome.baseModel == "" { catalog::own_model(stack, stack.namespace.name, servers[0].machine) };
    let own_runtime = if runtime == () { catalog::own_runtime(stack, own_model) };
    let model = if catalog::names_model(stack) { catalog::named("ClusterBaseModel", stack.ome.baseModel) } else { own_model };
    let objects = [own_model, own_runtime, service::manifest(stack, servers, model, runtime ?? own_runtime)];
    deploy::as_planned(stack, servers, objects.filter(|object| object != ()))
}

fn prerequisites(stack) {
    ome_operator::require(cluster(stack), ["inferenceservices", "basemodels", "servingruntimes"]);
}

fn preflight(stack, servers) {
    let k = cluster(stack);
    // OME's webhook refuses an InferenceService whose model is not there yet.
    let model = catalog::existing_model(k, stack);
    let runtime = stack.ome.get("found") ?? catalog::own_runtime(stack, model);
    deploy::check_needs(stack, servers, servers.map(|server| #{ spec: #{ template: #{ spec: server.pod } } }), []);
    checks::server_accepts(k, [service::manifest(stack, servers, model, runtime)]);
}

/// Returns once every replica of every component is ready.
fn standup(stack, servers) {
    let k = cluster(stack);
    let model = catalog::existing_model(k, stack);

    // An update would need a second set of GPUs, and the status would speak of the old pods meanwhile.
    k.delete(service::target(stack));
    if catalog::has_model(stack) {
        model = readiness::of_model(k, stack, model ?? catalog::provide_model(k, stack, servers[0].machine));
    }
    let runtime = stack.ome.get("found") ?? k.apply(catalog::own_runtime(stack, model));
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

private fn with_runtime(stack) {
    prerequisites(stack);
    named::settle(stack, catalog::existing_runtime(cluster(stack), stack))
}
