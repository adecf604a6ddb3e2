//! The keys of the spec that change the user's servers. Any other that describes a server is refused, as it would change nothing.
import "internal/defaults/engines" as usual;
import "internal/manifest" as manifest;
import "internal/manifests/servers" as servers;
import "internal/manifests/workloads" as workloads;
import "internal/server/devices" as devices;

const OF_A_ROLE = ["replicas", "image", "vllm.additionalFlags", "extraEnvVars", "parallelism.tensor", "resources", "nodeSelector", "tolerations"];
const OF_ALL = ["vllmCommon.extraFlags", "vllmCommon.flags.serverDevMode", "images.vllm", "images.vllmOpenai"];
const OF_THE_LOAD = ["images.benchmark", "model.name", "model.huggingfaceId", "model.path"];
const SERVER_SECTIONS = [
    "decode", "prefill", "model", "vllmCommon", "images", "multinode", "accelerator", "acceleratorType", "affinity", "annotations",
    "schedulerName", "storage", "downloadJob", "resourcePreset", "modelArtifacts", "serviceAccountOverride", "tracing", "extraObjects",
    "gateway", "router", "routing", "httpRoute", "openshift",
];
// A file may have these for its other methods.
const METHOD_SECTIONS = ["standalone", "modelservice", "ome", "dynamo", "local", "manifests", "kustomize"];

/// Whether the spec sets the key, or one under it.
fn is_given(stack, key) {
    stack[stack.method].given.keys.some(|given| is_under(given, key))
}

/// Throws for a key that is given and has no effect. `taken` are those that the method acts on itself.
fn refuse_ineffective(stack, taken) {
    let given = stack[stack.method].given;
    let heeded = taken + changeable() + global::OF_THE_LOAD;
    let is_of_other_method = |key| key.split(".")[0] in global::METHOD_SECTIONS && key.split(".")[0] != stack.method
        && given.flagged.some(|section| is_under(key, section)) && key.split(".")[-1] !in ["enabled", "deployTimeout", "repoPath"];
    let idle = own_keys(stack).filter(|key| key.split(".")[0] in global::SERVER_SECTIONS || is_of_other_method.call(key));
    idle.retain(|key| !heeded.some(|section| is_under(key, section)));
    if given.is_scenario {
        once("a scenario's servers", || info("the files describe the servers, so the scenario's own keys for servers do not apply; flags do"));
    }
    if !idle.is_empty() {
        fail(`${idle.join(", ")} would change nothing, since the method ${stack.method} deploys the files as they are`, #{
            kind: "input",
            hint: `set an engine's flags in vllmCommon.extraFlags; decode and prefill take ${global::OF_A_ROLE.join(", ")}; change the rest in the files`,
        });
    }
}

/// What the spec changes in the servers, as text by key, with secrets masked.
fn listed(stack) {
    let found = #{};
    for key in changeable().filter(|key| is_given(stack, key)) {
        let value = workloads::at(stack, key.split("."));
        found[key] = to_yaml(if type_of(value) == "map" { given_of(stack, key) } else { value });
    }
    found
}

/// The objects, with what the spec sets for these servers.
fn apply(stack, objects, found) {
    for role in ["decode", "prefill"].filter(|role| own_keys(stack).some(|key| is_under(key, role))) {
        let members = found.filter(|server| server.role == role && !server.is_worker);
        if members.is_empty() {
            fail(`the spec sets keys of ${role}, and the files have no ${role} server`, #{ kind: "input", hint: "take those keys out" });
        }
        if is_given(stack, `${role}.replicas`) {
            objects[members[0].index].spec.replicas = replicas(stack, objects, role, members);
        }
    }
    for server in found {
        let pod = workloads::at(objects[server.index], server.path).spec;
        pod.containers[server.at] = container(stack, objects, server);
        if is_given(stack, `${server.role}.nodeSelector`) { pod.nodeSelector = (pod.get("nodeSelector") ?? #{}) + stack[server.role].nodeSelector; }
        if is_given(stack, `${server.role}.tolerations`) { pod.tolerations = stack[server.role].tolerations; }
        objects[server.index] = workloads::changed(objects[server.index], server.path, #{ spec: pod });
    }
    objects
}

private fn changeable() {
    global::OF_ALL + global::OF_A_ROLE.reduce(|all, key| all + [`decode.${key}`, `prefill.${key}`], [])
}

// The file of --cluster-config serves every stack, so what does not apply to this one is no mistake.
private fn own_keys(stack) {
    let of_cluster = stack[stack.method].given.of_cluster;
    stack[stack.method].given.keys.filter(|key| key !in of_cluster)
}

private fn is_under(key, section) {
    key == section || key.starts_with(`${section}.`)
}

// What is given of a section, without its defaults.
private fn given_of(stack, section) {
    let values = workloads::at(stack, section.split("."));
    values.filter(|key| is_given(stack, `${section}.${key}`))
}

private fn replicas(stack, objects, role, members) {
    let object = objects[members[0].index];
    let scaler = objects.find(|other| workloads::at(other, ["spec", "scaleTargetRef", "name"]) == object.metadata.name);
    let obstacle = if members.some(|server| server.name != workloads::name(object)) {
        `${members.map(|server| server.name).join(" and ")} all have that role`
    } else if object.kind in ["Pod", "DaemonSet"] {
        `a ${object.kind} has no replicas`
    } else if scaler != () {
        `${workloads::name(scaler)} sets them`
    } else if stack[role].replicas == 0 {
        "the stack needs that server"
    };
    if obstacle != () {
        fail(`${role}.replicas cannot be ${stack[role].replicas}: ${obstacle}`, #{ kind: "input", hint: `change the files, or narrow ${stack.method}.servers` });
    }
    stack[role].replicas
}

private fn container(stack, objects, server) {
    import module_path("engines", stack.engine) as engine;
    let written = with_image(stack, server, servers::container(objects, server));
    let is_set = |key| is_given(stack, `${server.role}.${key}`);
    let role = stack.get(server.role);
    let flags = given_of(stack, "vllmCommon.extraFlags");
    if is_set.call("parallelism.tensor") {
        flags["tensor-parallel-size"] = role.parallelism.tensor;
        written = with_tensor_parallelism(objects, server, written, role.parallelism.tensor);
    }
    for side in ["limits", "requests"].filter(|side| is_set.call(`resources.${side}`)) {
        let amounts = given_of(stack, `${server.role}.resources.${side}`);
        written = workloads::changed(written, ["resources", side], amounts);
        // Kubernetes wants a device's request and limit to be equal.
        let other = if side == "limits" { "requests" } else { "limits" };
        for name in keys(amounts).filter(|name| "/" in name && name in (written.resources.get(other) ?? #{})) {
            written.resources[other][name] = amounts[name];
        }
    }
    let variables = if is_given(stack, "vllmCommon.flags.serverDevMode") { manifest::variables(engine::local_variables(stack)) } else { [] };
    // In place, since a later variable may refer to an earlier one.
    for entry in manifest::overridden(variables, if is_set.call("extraEnvVars") { role.extraEnvVars } else { [] }) {
        written.env = written.get("env") ?? [];
        let at = written.env.index_of(|own| own.name == entry.name);
        if at < 0 { written.env.push(entry); } else { written.env[at] = entry; }
    }
    let own = if is_set.call("vllm.additionalFlags") { shell_words(role.vllm.additionalFlags.join(" ")) } else { [] };
    with_flags(stack, objects, server, written, own, flags)
}

private fn with_image(stack, server, written) {
    let of_vllm = given_of(stack, "images.vllmOpenai") + given_of(stack, "images.vllm");
    if !of_vllm.is_empty() && server.engine !in [(), "vllm"] {
        fail(`images.vllm would give ${server.name} an image of vLLM, and it runs ${server.engine}`, #{ kind: "input", hint: `set ${server.role}.image` });
    }
    let parts = of_vllm + if server.role != "encode" { given_of(stack, `${server.role}.image`) } else { #{} };
    if "pullPolicy" in parts {
        written.imagePullPolicy = parts.pullPolicy;
    }
    if "repository" !in parts && "tag" !in parts {
        return written;
    }
    let pinned = (written.get("image") ?? "").split("@");
    let name = pinned[0].split_rev(":", 2);
    let has_tag = name.len() == 2 && "/" !in name[0];
    let own = #{ repository: if has_tag { name[1] } else { pinned[0] }, tag: pinned.get(1) ?? if has_tag { name[0] } else { "" } };
    // A repository that is written with its tag needs no other.
    if "tag" !in parts && ":" in parts.repository.split("/")[-1] {
        own.tag = "";
    }
    written + #{ image: manifest::image(own + parts) }
}

// The GPUs keep their ratio to it.
private fn with_tensor_parallelism(objects, server, written, degree) {
    let asked = devices::of_container(written);
    let before = parse_int(server.launch.settings.get("tp") ?? "1");
    // A config file or a variable may hold it.
    let is_known = server.engine != () && (server.launch.unread.is_empty() || server.launch.settings.get("tp") != ());
    if !is_known || degree == 0 || asked.count % before != 0 || objects[server.index].kind == "LeaderWorkerSet" || (server.has_devices && asked.count == 0) {
        fail(`llmd cannot tell how many GPUs ${server.name} would need for a parallelism.tensor of ${degree}`, #{
            kind: "input",
            hint: `set the flag in ${server.role}.vllm.additionalFlags, and the GPUs in ${server.role}.resources`,
        });
    }
    for side in ["limits", "requests"].filter(|side| asked.count > 0 && asked.resource in (written.resources.get(side) ?? #{})) {
        written.resources[side][asked.resource] = `${asked.count / before * degree}`;
    }
    written
}

private fn with_flags(stack, objects, server, written, own, flags) {
    import module_path("engines", stack.engine) as engine;
    // A worker that only joins its leader has no flags.
    if (own.is_empty() && flags.is_empty()) || (server.is_worker && server.signature == ()) {
        return written;
    }
    let spell = |some| if server.engine == () && !is_given(stack, "engine") { usual::spell(some) } else { engine::spell_for(written, some) };
    for name in keys(flags).filter(|name| name.split("_").join("-") in server.launch.flags && spell.call(flags.filter(|key| key == name)).is_empty()) {
        fail(`${server.name} has --${name}, which no later flag can take back`, #{ kind: "input", hint: "take it out of the files" });
    }
    for name in keys(flags).filter(|name| name in ["port", "model", "model-path", "model_path"]) {
        fail(`vllmCommon.extraFlags cannot change the ${name} of ${server.name}`, #{ kind: "input", hint: "change it in the files, where more may depend on it" });
    }
    let launch = if server.signature != () { with_arguments(servers::with_variables(objects, written), server.signature, own + spell.call(flags)) };
    written + (launch ?? fail(`no flag can be added to ${server.name}, since its container is not seen to start the engine`, #{
        kind: "input",
        hint: "write the flags into the files, or start the engine in the container's `command` or `args`",
    }))
}
