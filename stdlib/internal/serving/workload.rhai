//! The Deployment, StatefulSet or LeaderWorkerSet that keeps an endpoint's servers, and its size.
import "internal/serving/pods" as pods;
import "internal/timing" as timing;
import "stacks" as stacks;

const SCALABLE = ["Deployment", "StatefulSet", "LeaderWorkerSet"];
const GROUP_LABEL = "leaderworkerset.sigs.k8s.io/name";

/// Those of these pods, each once.
fn all_of(k, present) {
    let found = #{};
    for pod in present {
        let group = pods::labels(pod).get(global::GROUP_LABEL);
        let owner = if group != () { #{ kind: "LeaderWorkerSet", name: group } } else { controller(pod) };
        if owner != () && owner.name !in found {
            let object = k.find(`${owner.kind}/${owner.name}`);
            let above = if object?.kind == "ReplicaSet" { controller(object) };
            found[owner.name] = if above != () { k.find(`${above.kind}/${above.name}`) } else { object };
        }
    }
    let distinct = #{};
    for object in values(found).filter(|object| object != ()) {
        distinct[target(object)] = object;
    }
    values(distinct)
}

fn target(object) {
    `${object.kind.to_lower()}/${object.metadata.name}`
}

fn wanted_pods(object) {
    (object.spec.get("replicas") ?? 1) * (object.spec.get("leaderWorkerTemplate")?.get("size") ?? 1)
}

/// Throws unless the stack's pods are llmd's to take down.
fn require_own(stack, purpose) {
    if !stacks::on_cluster(stack) || !stacks::is_deployed_by_llmd(stack) {
        fail(`${purpose} needs a stack that llmd deployed on a cluster`, #{ kind: "input", hint: "name a spec with --spec, and give no -U" });
    }
}

/// The stack's own serving pods of a role. With (), that is all but those that only prefill.
fn members(stack, endpoint, role) {
    let k = cluster(stack);
    k.own(pods::all(k, endpoint)).filter(|pod| if role == () { pods::role(pod) != "prefill" } else { pods::role(pod) == role })
}

fn replicas(stack, endpoint) {
    scalable(stack, endpoint, ()).spec.replicas
}

/// Asks for so many replicas, and returns the workload at once.
fn resize(stack, endpoint, count) {
    resize(stack, endpoint, count, ())
}

fn resize(stack, endpoint, count, role) {
    cluster(stack).patch(target(scalable(stack, endpoint, role)), #{ spec: #{ replicas: count } }, #{ type: "merge" })
}

/// Returns once exactly so many are ready, and the others are gone.
fn scale(stack, endpoint, count) {
    let k = cluster(stack);
    let object = resize(stack, endpoint, count);
    let timeout = timing::deploy_seconds(stack);
    with_timeout(timeout, || while members(stack, endpoint, ()).filter(|pod| pod.status.phase in ["Pending", "Running"]).len() != wanted_pods(object) {
        sleep("250ms");
    });
    k.wait_pods(endpoint.pods, #{ timeout: timeout });
}

/// Whether a HorizontalPodAutoscaler, such as one of KEDA's, has a say over these pods.
fn is_autoscaled(k, endpoint) {
    try {
        let place = pods::place(k, endpoint);
        let aims = place.list("horizontalpodautoscalers").map(|scaler| scaler.spec.scaleTargetRef);
        return !aims.is_empty() && all_of(place, pods::all(k, endpoint)).some(|object| {
            aims.some(|aim| aim.kind == object.kind && aim.name == object.metadata.name)
        });
    } catch {
        return false; // without the right to see one, any change fails the run
    }
}

private fn scalable(stack, endpoint, role) {
    require_own(stack, "scaling");
    let found = all_of(cluster(stack), members(stack, endpoint, role));
    if found.len() != 1 || found[0].kind !in global::SCALABLE {
        let named = if found.is_empty() { "none" } else { found.map(|object| target(object)).join(", ") };
        fail(`scaling needs the servers to be of one Deployment, StatefulSet or LeaderWorkerSet, and they are of ${named}`, #{ kind: "input" });
    }
    let operator = controller(found[0]);
    if operator != () {
        fail(`${target(found[0])} belongs to the ${operator.kind} ${operator.name}, whose operator would undo the scaling`, #{
            kind: "input",
            hint: "vary the spec's replicas with an experiment",
        });
    }
    found[0]
}

private fn controller(object) {
    (object.metadata.get("ownerReferences") ?? []).find(|owner| owner.get("controller") == true)
}
