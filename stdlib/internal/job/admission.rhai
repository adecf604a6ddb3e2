//! Making the load's Job, whose pods then wait for their command, and removing it.
import "internal/job/manifest" as job;
import "internal/job/placement" as placement;
import "internal/job/pods" as job_pods;
import "internal/limit_ranges" as limit_ranges;
import "internal/server/token" as token;
import "internal/timing" as timing;
import "openai" as openai;

// A Job that another process reserved may hold other secrets.
const PROCESS = random_id();

/// Returns once the pods are admitted and have nodes.
fn reserve(stack) {
    placement::check(stack);
    let k = admit(stack, #{});
    timing::keep_alive(k, stack);
    // A spec that is too large to be noted is better refused now.
    note(k, stack, #{});
    k.wait_scheduled(job::target(stack), #{ timeout: job::standup_seconds(stack) });
}

/// Returns once the reserved pods run and can run llmd.
fn warm_up(stack) {
    let k = job::place(stack);
    k.wait_ready(job::target(stack), #{ timeout: job::standup_seconds(stack) });
    if job::needs(stack).carries_llmd {
        parallel(job_pods::names(k, stack), |name| job_pods::keep(k, name).carry_llmd(job::PROGRAM));
    }
}

/// Returns the handle that owns the Job, once its pods run. Those that were reserved are used if they still suit.
fn provide(stack, endpoint) {
    let k = admit(stack, endpoint);
    k.wait_ready(job::target(stack), #{ timeout: job::START_DEADLINE_SECONDS });
    k
}

/// Leaves in the cluster what a later process needs to collect the load.
fn note(k, stack, servers) {
    let data = #{ spec: json_text(masked(stack)), servers: json_text(masked(servers)) };
    k.apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: job::name(stack) }, data: data });
}

/// The `stack` and `servers` of that note. Format 1 also allows them in the Job's annotations.
fn read_note(k, found) {
    let notes = found.metadata.get("annotations") ?? #{};
    if "llmd/spec" in notes {
        return #{ stack: from_yaml(notes["llmd/spec"]), servers: from_json(notes["llmd/servers"]) };
    }
    let data = k.get(`configmap/${found.metadata.name}`).data;
    #{ stack: from_json(data.spec), servers: from_json(data.servers) }
}

/// Results do not expire with the stack. What describes them goes when their Job does.
fn make_lasting(k, stack) {
    k.exempt(job::target(stack));
    let owner = #{ apiVersion: "batch/v1", kind: "Job", name: job::name(stack), uid: k.get(job::target(stack)).metadata.uid };
    for kind in if k.recall("load-secret") == () { ["configmap"] } else { ["configmap", "secret"] } {
        k.exempt(`${kind}/${job::name(stack)}`);
        k.patch(`${kind}/${job::name(stack)}`, #{ metadata: #{ ownerReferences: [owner] } }, #{ type: "merge" });
    }
}

/// The pods go in their own time, so that the servers' GPUs do not wait for them.
fn discard(k, stack) {
    k.remember("load", ());
    k.delete(job::target(stack), #{ wait: false });
    k.delete(`configmap/${job::name(stack)}`);
    if k.recall("load-secret") != () {
        k.delete(`secret/${job::name(stack)}`);
        k.remember("load-secret", ());
    }
}

/// Removes what the load left in a namespace of its own, if it has one, but for the objects `spared`.
fn vacate(stack, spared) {
    if cluster(stack).recall("load-namespace") != () {
        job::place(stack).teardown(#{ spare: spared });
    }
}

private fn admit(stack, endpoint) {
    move_to_wanted_namespace(stack);
    let k = job::place(stack);
    let secrets = with_secrets(k, stack, endpoint);
    let manifest = job::manifest(secrets.stack, endpoint, k.platform);
    let mark = `${global::PROCESS} ${random_fraction(json_text([manifest.spec.template, manifest.spec.parallelism]))}`;
    let found = k.find(job::target(stack));
    let is_reserved = found != () && "deletionTimestamp" !in found.metadata && found.metadata.get("annotations")?.get("llmd/pods") == mark;
    if is_reserved && are_waiting(k, stack) {
        k.patch(job::target(stack), #{ spec: #{ activeDeadlineSeconds: manifest.spec.activeDeadlineSeconds } });
        return k;
    }
    if found != () {
        discard(k, stack);
        k.delete(job::target(stack));
    }
    if !secrets.values.is_empty() {
        k.remember("load-secret", true);
        k.apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: job::name(stack) }, stringData: secrets.values });
    }
    // Amounts that the spec sets are not changed behind the user's back.
    let is_sized = values(stack.harness.resources).some(|amount| amount != ());
    manifest = limit_ranges::fit(k, manifest, if is_sized { ["keep"] } else { ["keep", "load"] });
    k.apply(merge(manifest, #{ metadata: #{ annotations: #{ "llmd/pods": mark } } }));
    k
}

private fn are_waiting(k, stack) {
    let names = job_pods::names(k, stack);
    names.len() == stack.harness.loadParallelism && names.all(|name| job_pods::is_running(k, name))
}

// The `stack`, reading its token and forwarded variables from a Secret that goes with the Job, and that Secret's `values`.
private fn with_secrets(k, stack, endpoint) {
    let values = #{};
    // No pod reads these: they tell a later process what to mask.
    for (key, index) in openai::headers(stack).values().filter(|value| type_of(value) == "Secret") {
        values[`llmd.header-${index}`] = key;
    }
    for name in stack.harness.forwardEnv {
        values[name] = secret(env(name));
        stack.harness.extraEnvVars += #{ name: name, valueFrom: #{ secretKeyRef: #{ name: job::name(stack), key: name } } };
    }
    if job::needs(stack).hub_token {
        let is_own = !token::secrets(stack).is_empty();
        stack = token::for_load(k, stack, endpoint);
        if is_own && !token::secrets(stack).is_empty() {
            stack.huggingface.secretName = job::name(stack);
            values += token::secrets(stack)[0].stringData;
        }
    }
    #{ stack: stack, values: values }
}

// The record says where the load runs, so that later commands need not be told.
private fn move_to_wanted_namespace(stack) {
    let k = cluster(stack);
    let wanted = if stack.harness.namespace !in ["", "auto", k.namespace] { stack.harness.namespace };
    if k.recall("load-namespace") != wanted {
        discard(job::place(stack), stack);
        vacate(stack, []);
        k.remember("load-namespace", wanted);
    }
}
