//! What a set of objects serves, and those objects as the stack deploys them. A survey has:
//!   objects    with the spec's changes, and the marks by which a run knows the servers
//!   servers    those that the load reaches; see servers.rhai
//!   place      where the load goes in
//!   identity   the `engine` and the `model` that the files have, as keys of a spec
import "internal/manifest" as manifest;
import "internal/manifests/changes" as changes;
import "internal/manifests/entrance" as entrance;
import "internal/manifests/servers" as servers;
import "internal/manifests/workloads" as workloads;
import "internal/server/devices" as devices;

/// `wanted` is the endpoint's place, `auto`, or `own` for a plain Service of llmd's.
fn of(stack, objects, wanted) {
    refuse_twins(objects);
    let found = servers::find(stack, objects);
    if found.is_empty() {
        servers::refuse_none(stack, objects);
    }
    found = of_model(stack, found);
    let way = if wanted == "own" { entrance::own(stack, objects, found) } else { entrance::choose(stack, objects, found, wanted) };
    let objects = changes::apply(stack + #{ engine: engine(stack, way.servers) }, objects, way.servers);

    // A change may be to the model's name or the port.
    let changed = way.servers.map(|server| {
        let place = workloads::templates(objects[server.index]).find(|place| place.path == server.path);
        server + place + servers::read(servers::with_variables(objects, servers::container(objects, server)))
    });
    for server in changed {
        objects[server.index] = marked(stack, objects, changed, server);
    }
    #{
        objects: if "service" in way { objects + [entrance::own(stack, objects, changed).service] } else { objects },
        servers: changed,
        place: way.place,
        identity: manifest::compact(#{ engine: engine(stack, changed), model: model(stack, changed) }),
    }
}

/// What was found, in words.
fn sentence(survey) {
    let groups = survey.servers.map(|server| `${server.name} (${server.role}, ${server.pods} ${if server.pods == 1 { "pod" } else { "pods" }})`);
    let model = survey.identity.get("model")?.name ?? "a model that its command does not name";
    `${groups.join(" and ")}: the engine ${survey.identity.engine} serves ${model}, behind ${survey.place}`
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

private fn refuse_twins(objects) {
    let seen = #{};
    for object in objects {
        let key = `${object.apiVersion.split("/").get(-2)} ${workloads::name(object)} ${object.metadata.get("namespace")}`;
        if key in seen {
            fail(`${workloads::name(object)} is among the objects twice`, #{ kind: "input", hint: "name only the files that are deployed together" });
        }
        seen[key] = true;
    }
}

private fn distinct(values) {
    values.retain(|value| value != ());
    values.sort();
    values.dedup();
    values
}

private fn of_model(stack, found) {
    let renamed = ["served-model-name", "served_model_name"].some(|flag| changes::is_given(stack, `vllmCommon.extraFlags.${flag}`));
    if !changes::is_given(stack, "model.name") || renamed {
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
    let name = names.get(0) ?? if changes::is_given(stack, "model.name") { stack.model.name };
    if name == () {
        return;
    }
    let launch = found.find(|server| server.launch.model != ())?.launch;
    let source = launch?.source ?? "/";
    let is_on_hub = !source.starts_with("/") && !source.starts_with(".") && "://" !in source;
    #{
        name: name,
        huggingfaceId: if is_on_hub { source } else if changes::is_given(stack, "model.huggingfaceId") { stack.model.huggingfaceId } else { name },
        maxModelLen: manifest::whole_number(launch?.settings?.get("max_model_len")) ?? 0,
    }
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
