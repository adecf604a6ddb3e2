//! Which containers among the objects serve a model. A server has:
//!   index, path, at   where it is: its object, the pod template in that, and the container in that
//!   name              its object, as `kind/name`
//!   role              `prefill`, `encode`, or else `decode`
//!   engine            the one that knows its command, or ()
//!   signature         what finds that command, or ()
//!   launch            what the command says: `model`, `source`, `ports`, `settings` and `flags`
//!   labels, pods, is_worker
import "internal/manifest" as manifest;
import "internal/manifests/workloads" as workloads;
import "internal/server/devices" as devices;

// For a server that no engine knows. Its arguments begin at its first flag.
const ANY_SERVER = #{ command: #"(\S)\s+(?:-[^\n]*?\s)?--(?:model|model[-_]path|model[-_]id|served[-_]model[-_]name)[=\s]"# };
const MODEL_FLAGS = ["model", "model-path", "model-id"];

/// Those that the setting `servers` names, or else those that are seen to be.
fn find(stack, objects) {
    let named = stack[stack.method].servers;
    let all = containers(objects);
    if !named.is_empty() {
        return with_roles(named.reduce(|found, name| found + by_name(stack, all, name), []));
    }
    let known = all.filter(|one| one.engine != ());
    let is_beside_known = |one| known.some(|other| other.index == one.index && other.path == one.path);
    let found = all.filter(|one| one.engine != () || (one.has_devices && !one.name.starts_with("daemonset/") && !is_beside_known.call(one)));
    if found.is_empty() {
        found = all.filter(|one| one.signature != ());
    }
    if found.is_empty() {
        found = all.filter(|one| one.at == 0 && "llm-d.ai/role" in one.labels);
    }
    with_roles(found)
}

/// Throws, to say that `find` found none.
fn refuse_none(stack, objects) {
    let lasting = objects.filter(|object| workloads::is_lasting(object)).map(|object| workloads::name(object));
    let kinds = objects.map(|object| object.kind);
    fail(`there is no model server among the ${objects.len()} objects: ` + if lasting.is_empty() { "none runs pods that stay" } else {
        `no container of ${lasting.join(", ")} starts an engine that llmd knows, asks for a GPU or has a --model`
    }, #{
        kind: "input",
        hint: if "DynamoGraphDeployment" in kinds {
            "deploy a DynamoGraphDeployment with -t dynamo, and name its file in dynamo.manifest"
        } else if lasting.is_empty() {
            `name the files that hold it in ${if stack.method == "kustomize" { "kustomize.acceleratorBackend" } else { "manifests.paths" }}`
        } else {
            `name it in ${stack.method}.servers, as in [${lasting[0]}]`
        },
    });
}

/// The server's container, as its object now has it.
fn container(objects, server) {
    workloads::at(objects[server.index], server.path).spec.containers[server.at]
}

/// The container with the variables that it takes from ConfigMaps among the objects written out.
fn with_variables(objects, container) {
    let data = |name| objects.find(|object| object.kind == "ConfigMap" && object.metadata.name == name)?.get("data") ?? #{};
    let variables = [];
    for source in container.get("envFrom") ?? [] {
        let values = data.call(source.get("configMapRef")?.get("name"));
        variables += keys(values).map(|key| #{ name: (source.get("prefix") ?? "") + key, value: `${values[key]}` });
    }
    for entry in container.get("env") ?? [] {
        let reference = entry.get("valueFrom")?.get("configMapKeyRef");
        let value = if reference != () { data.call(reference.name).get(reference.key) } else if "valueFrom" !in entry { entry.get("value") ?? "" };
        variables.push(if value == () { entry } else { #{ name: entry.name, value: `${value}` } });
    }
    container + #{ image: container.get("image") ?? "", command: container.get("command") ?? [], args: container.get("args") ?? [], env: variables }
}

/// The `engine`, `signature` and `launch` of a container.
fn read(written) {
    for name in module_names("engines") {
        import module_path("engines", name) as engine;
        let launch = engine::read_command(written);
        if launch.is_recognised {
            let signature = engine::signature();
            let flags = if signature != () { server_command(written, signature)?.flags };
            let ports = launch.get("ports") ?? if launch.get("port") != () { [launch.port] };
            return #{ engine: name, signature: signature, launch: #{ model: launch.source } + launch + #{ ports: ports, flags: flags ?? #{} } };
        }
    }
    let found = server_command(written, global::ANY_SERVER);
    let flags = found?.flags ?? #{};
    let first = |names| names.map(|name| flags.get(name)).find(|value| type_of(value) == "string");
    let port = manifest::whole_number(flags.get("port"));
    #{
        engine: (),
        signature: if found != () { global::ANY_SERVER },
        launch: #{
            model: first.call(["served-model-name", "alias"] + global::MODEL_FLAGS),
            source: first.call(global::MODEL_FLAGS),
            ports: if port != () { [port] },
            settings: #{},
            flags: flags,
        },
    }
}

private fn containers(objects) {
    let found = [];
    for (object, index) in objects {
        for place in if workloads::is_lasting(object) { workloads::templates(object) } else { [] } {
            for (written, at) in workloads::at(object, place.path).spec.containers {
                found.push(place + read(with_variables(objects, written)) + #{
                    index: index,
                    at: at,
                    name: workloads::name(object),
                    container: written.get("name"),
                    labels: workloads::labels(object, place),
                    has_devices: devices::of_container(written).count > 0 || "claims" in (written.get("resources") ?? #{}),
                });
            }
        }
    }
    found
}

// `written` is [KIND/]NAME[:CONTAINER].
private fn by_name(stack, all, written) {
    let parts = `${written}`.split(":");
    let found = all.filter(|one| parts[0].to_lower() in [one.name, one.name.split("/")[1]] && parts.get(1) in [(), one.container]);
    let likely = found.filter(|one| one.engine != () || one.has_devices);
    found = if likely.is_empty() { found } else { likely };
    if found.is_empty() || (likely.is_empty() && found.some(|one| one.at > 0) && parts.len() == 1) {
        fail(`${stack.method}.servers has ${written}, which names ${if found.is_empty() { "no container" } else { "several containers" }}`, #{
            kind: "input",
            hint: `choose from: ${all.map(|one| `${one.name}:${one.container}`).join(", ")}`,
        });
    }
    found
}

private fn with_roles(servers) {
    let has_others = servers.some(|server| "prefill" !in server.name);
    servers.map(|server| {
        let flags = server.launch.flags;
        let is_prefill = flags.get("disaggregation-mode") == "prefill" || "kv_producer" in `${flags.get("kv-transfer-config")}`
            || ("prefill" in server.name && has_others);
        let label = server.labels.get("llm-d.ai/role");
        server + #{ role: if label in ["prefill", "encode"] { label } else if label == () && is_prefill { "prefill" } else { "decode" } }
    })
}
