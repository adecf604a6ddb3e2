//! What a set of objects serves, and those objects as the stack deploys them. A survey has:
//!   objects    with the spec's changes, and the marks by which a run knows the servers
//!   servers    those that the load reaches; see servers.rhai
//!   others     the names of the other servers
//!   place      where the load goes in
//!   identity   the `engine` and the `model` that the files have, as keys of a spec
import "internal/manifest" as manifest;
import "internal/manifests/changes" as changes;
import "internal/manifests/entrance" as entrance;
import "internal/manifests/intake" as intake;
import "internal/manifests/servers" as servers;
import "internal/manifests/workloads" as workloads;
import "internal/server/devices" as devices;

/// `wanted` is the endpoint's place, `auto`, or `own` for a plain Service of llmd's.
fn of(stack, objects, wanted) {
    objects = intake::checked(objects);
    let found = servers::find(stack, objects);
    if found.is_empty() {
        servers::refuse_none(stack, objects);
    }
    let is_renamed = ["served-model-name", "served_model_name"].some(|flag| changes::is_given(stack, `vllmCommon.extraFlags.${flag}`));
    let all = found;
    found = if is_renamed { found } else { of_model(stack, found) };
    let way = if wanted == "own" { entrance::own(stack, objects, found) } else { entrance::choose(stack, objects, found, wanted) };
    let objects = changes::apply(stack + #{ engine: engine(stack, way.servers) }, objects, way.servers);

    // A change may be to the model's name or the port.
    let changed = way.servers.map(|server| {
        let place = workloads::templates(objects[server.index]).find(|place| place.path == server.path);
        server + place + servers::read(servers::with_variables(objects, servers::container(objects, server)))
    });
    of_model(stack, changed);
    for server in changed {
        objects[server.index] = marked(stack, objects, changed, server);
    }
    #{
        objects: if "service" in way { objects + [entrance::own(stack, objects, changed).service] } else { objects },
        servers: changed,
        others: distinct(all.filter(|one| !changed.some(|server| server.index == one.index)).map(|one| one.name)),
        place: way.place,
        identity: manifest::compact(#{ engine: engine(stack, changed), model: model(stack, changed) }),
    }
}

/// What was found, in words.
fn sentence(survey) {
    let groups = survey.servers.map(|server| `${server.name} (${server.role}, ${server.pods} ${if server.pods == 1 { "pod" } else { "pods" }})`);
    groups.dedup();
    let model = survey.identity.get("model")?.name ?? "a model that its command does not name";
    let others = if survey.others.is_empty() { "" } else { `; the load does not reach ${survey.others.join(" or ")}` };
    `${groups.join(" and ")}: the engine ${survey.identity.engine} serves ${model}, behind ${survey.place}${others}`
}

/// Throws if it could be planned, and yet not benchmarked.
fn require_whole(survey) {
    for server in survey.servers.filter(|server| server.pods == 0 && !server.is_worker) {
        fail(`${server.name} has no replicas`, #{ kind: "input", hint: `set ${server.role}.replicas` });
    }
    if "model" !in survey.identity {
        fail(`the command of ${survey.servers[0].name} does not show which model it serves`, #{ kind: "input", hint: "set model.name, or give -m" });
    }
}

private fn distinct(values) {
    values.retain(|value| value != ());
    values.sort();
    values.dedup();
    values
}

private fn of_model(stack, found) {
    if !changes::is_given(stack, "model.name") {
        return found;
    }
    let wanted = stack.model.name;
    let serving = found.filter(|server| server.launch.model == () || wanted in [server.launch.model, server.launch.source]);
    if serving.all(|server| server.is_worker) {
        fail(`the spec's model is ${wanted}, and the files serve ${distinct(found.map(|server| server.launch.model)).join(" and ")}`, #{
            kind: "input",
            hint: "leave model.name and -m out, or change the model in the files",
        });
    }
    serving
}

private fn engine(stack, found) {
    let engines = distinct(found.map(|server| server.engine));
    if !changes::is_given(stack, "engine") && engines.len() < 2 {
        return engines.get(0) ?? "custom";
    }
    if engines.len() > 1 && !(changes::is_given(stack, "engine") && stack.engine == "custom") {
        fail(`the servers run both ${engines.join(" and ")}`, #{ kind: "input", hint: `name those of one engine in ${stack.method}.servers` });
    }
    if stack.engine != "custom" && engines !in [[], [stack.engine]] {
        fail(`the spec's engine is ${stack.engine}, and the files run ${engines[0]}`, #{ kind: "input", hint: "leave `engine` out, or name other files" });
    }
    stack.engine
}

private fn model(stack, found) {
    let names = distinct(found.map(|server| server.launch.model));
    if names.len() > 1 {
        fail(`the servers have different models: ${names.join(" and ")}`, #{ kind: "input", hint: "name one in model.name" });
    }
    let sources = distinct(found.map(|server| server.launch.source)).filter(|source| is_on_hub(source));
    if sources.len() > 1 {
        fail(`the servers give one name to different models: ${sources.join(" and ")}`, #{ kind: "input", hint: "name an endpoint before one of them in manifests.endpoint" });
    }
    let name = names.get(0) ?? if changes::is_given(stack, "model.name") { stack.model.name };
    if name == () {
        return;
    }
    let launch = found.find(|server| server.launch.model != ())?.launch;
    #{
        name: name,
        huggingfaceId: sources.get(0) ?? if changes::is_given(stack, "model.huggingfaceId") { stack.model.huggingfaceId } else { name },
        maxModelLen: manifest::whole_number(launch?.settings?.get("max_model_len")) ?? 0,
    }
}

private fn is_on_hub(source) {
    !source.starts_with("/") && !source.starts_with(".") && "://" !in source
}

private fn marked(stack, objects, found, server) {
    let object = objects[server.index];
    let template = workloads::at(object, server.path);
    let beside = found.filter(|other| other.index == server.index && other.path == server.path);
    let is_silent = server.role == "encode" || (server.is_worker && server.signature == ()) || "headless" in server.launch.flags;
    let notes = #{
        "llmd/engine-container": beside[0].container,
        "llmd/gpus-per-pod": `${devices::of_pod(template.spec, objects)}`,
    };
    if is_silent || beside.all(|other| other.launch.ports != ()) {
        notes["llmd/engine-ports"] = if is_silent { "" } else { beside.reduce(|all, other| all + other.launch.ports, []).join(",") };
    }
    let labels = #{ "llmd/server": stack_id(stack) };
    if "llm-d.ai/role" !in server.labels && found.some(|other| other.role == "prefill") {
        labels["llm-d.ai/role"] = server.role;
    }
    let written = workloads::at(template, ["metadata", "annotations"]) ?? #{};
    template.metadata = manifest::pod_metadata(stack, server.labels + labels, written + notes);
    if !is_silent && object.kind != "LeaderWorkerSet" {
        template.spec.containers[server.at] = with_readiness(template.spec.containers[server.at], server.launch.ports?.get(0));
    }
    // The default would end the rollout after ten minutes.
    if object.kind == "Deployment" && "progressDeadlineSeconds" !in object.spec {
        object.spec.progressDeadlineSeconds = max(600, seconds(stack[stack.method].deployTimeout));
    }
    workloads::changed(object, server.path, template)
}

// With no probe, a pod is ready while it still loads its weights.
private fn with_readiness(container, port) {
    if port != () && "readinessProbe" !in container && "startupProbe" !in container {
        container.readinessProbe = #{ tcpSocket: #{ port: port }, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30 };
    }
    container
}
