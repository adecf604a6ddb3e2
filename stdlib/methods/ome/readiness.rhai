//! Waiting for OME, which reports trouble in three places: conditions, the model's status and events.
import "internal/ome_operator" as ome_operator;
import "methods/ome/service" as service;

const CONDITIONS = #{ engine: "EngineReady", decoder: "DecoderReady", router: "RouterReady" };
const REFUSALS = [
    "ModelReconcileError", "RuntimeValidationError", "RuntimeFetchError",
    "MergeSpecsError", "DeploymentModeError", "AcceleratorClassError",
];
// The operator's cache may not yet hold a runtime that was made a moment ago.
const REFUSAL_GRACE_MS = 5000;

/// Returns the model once its weights are on the nodes.
fn of_model(k, stack, model) {
    let target = ome_operator::target(model);
    ome_operator::wait_for_answer(k, stack, target, [""], "that OME's operator runs, and its model agent on the nodes");
    let options = #{ timeout: stack.storage.downloadTimeout, must_exist: true };
    let model = k.wait_for(target, |model| ome_operator::state(model) in ["Ready", "Failed"], options);
    if model.status.state == "Failed" {
        fail(`OME could not fetch ${model.spec.storage.storageUri} for ${target}`, #{
            detail: to_yaml(model.status),
            hint: "the log of OME's model agent on those nodes says why",
        });
    }
    model
}

/// Returns once all the pods of the InferenceService that was just `made` are ready.
fn of_service(k, stack, made) {
    let selector = service::selector(stack);
    let timeout = stack.ome.deployTimeout;
    let deadline = now().unix_ms + timeout * 1000;
    let components = global::CONDITIONS.keys().filter(|name| name in made.spec);
    // `Ready` speaks only for the engine and the ingress.
    let wanted = ["Ready"] + components.map(|name| global::CONDITIONS[name]);

    wait_for_workloads(k, stack, made);
    k.wait_for(ome_operator::target(made), |object| is_ready(object, wanted), #{ pods: selector, timeout: timeout, must_exist: true });
    // A component counts as ready before its last replica is.
    for name in components {
        let left = max(1, (deadline - now().unix_ms) / 1000);
        k.wait_pods(`${selector},component=${name}`, #{ count: made.spec[name].minReplicas, timeout: left });
    }
}

// A refusal changes nothing in the object, so there is nothing to watch.
private fn wait_for_workloads(k, stack, made) {
    let target = ome_operator::target(made);
    let started = now().unix_ms;
    while ["deployments", "pods"].all(|kind| k.list(kind, service::selector(stack)).is_empty()) {
        let waited = now().unix_ms - started;
        let is_late = waited > stack.ome.operatorTimeout * 1000;
        let warnings = k.events(target).filter(|event| event.get("type") == "Warning" && event.involvedObject.get("uid") == made.metadata.uid);
        let refusal = warnings.filter(|event| is_late || event.reason in global::REFUSALS).pop();
        if refusal != () && (is_late || waited > global::REFUSAL_GRACE_MS) {
            fail(`OME refuses ${target}: ${refusal.reason}: ${refusal.message}`, #{
                hint: if stack.ome.baseModel == "none" { "ome.baseModel: none needs OME 1.3" } else { "check ome.baseModel and ome.runtime" },
            });
        }
        if is_late {
            ome_operator::unanswered(stack, target, "that OME's operator runs");
        }
        status(`waiting for OME to act on ${target}`);
        sleep("500ms");
    }
}

private fn is_ready(object, wanted) {
    let state = object.get("status") ?? #{};
    let model = state.get("modelStatus") ?? #{};
    if model.get("transitionStatus") in ["BlockedByFailedLoad", "InvalidSpec"] {
        fail(`${ome_operator::target(object)} cannot load its model: ${model.transitionStatus}`, #{
            detail: to_yaml(model.get("lastFailureInfo") ?? model),
        });
    }
    let met = (state.get("conditions") ?? []).filter(|condition| condition.status == "True").map(|condition| condition.type);
    "url" in state && wanted.all(|name| name in met)
}
