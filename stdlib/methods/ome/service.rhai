//! The InferenceService. Its engine and decoder are the servers' pods, in OME's shape.
import "internal/manifest" as manifest;
import "internal/server/revision" as revision;
import "internal/storage" as storage;
import "methods/ome/catalog" as catalog;
import "methods/ome/runtime" as named;

const PROBES = ["startupProbe", "readinessProbe", "livenessProbe"];
const HANDLERS = ["exec", "grpc", "httpGet", "tcpSocket"];

fn target(stack) {
    `inferenceservices.ome.io/${stack_id(stack)}`
}

fn selector(stack) {
    `ome.io/inferenceservice=${stack_id(stack)}`
}

/// The engine, and the decoder if there is one.
fn roles(stack) {
    let ome = stack.ome;
    let engine = ome + #{ name: "engine", modelMountPath: stack.standalone.modelMountPath, kv: if is_split(stack) { ["connector"] } };
    if catalog::has_model(stack) {
        // The weights come from OME, and never from the model claim.
        engine += #{ mountModelVolume: false, modelMountPath: "" };
    }
    // A runtime's command finds the weights at MODEL_PATH. A folder tells the capacity check that the Hub is not asked.
    let source = if catalog::names_model(stack) { "/weights" } else { weights(stack, engine) };
    engine.extraEnvVars = manifest::variables(#{ MODEL_PATH: source, MODEL_SOURCE: source }) + engine.extraEnvVars;
    for key in keys(ome.decoder.overrides).filter(|key| key !in ome) {
        fail(`ome.decoder.overrides has ${key}, which is no key of ome`, #{ kind: "input" });
    }
    if ome.decoder.replicas > 0 {
        if ome.router.is_empty() {
            fail("without a router, OME sends every request to the engine, and the decoder's GPUs would idle", #{
                kind: "input",
                hint: "set ome.router; `minReplicas: 1` is enough if the runtime describes one",
            });
        }
        let decoder = merge(engine, ome.decoder.overrides) + #{ name: "decoder", replicas: ome.decoder.replicas };
        revision::require_alike(stack, [engine, decoder]);
        return [engine, decoder].map(|role| as_run(stack, role));
    }
    [as_run(stack, engine)]
}

fn manifest(stack, servers, model, runtime) {
    let reference = |object| if object != () { #{ name: object.metadata.name, kind: object.kind } };
    let body = manifest::compact(#{ model: reference.call(model), runtime: reference.call(runtime) });
    for server in servers {
        body[server.name] = component(stack, server, named::runner(runtime, server.name));
    }
    if !stack.ome.router.is_empty() {
        let replicas = stack.ome.router.get("minReplicas") ?? 1;
        body.router = merge(fixed(stack, replicas), stack.ome.router);
    }
    let gpus = servers.reduce(|sum, server| sum + server.pods * server.machine.gpus, 0);
    let facts = #{ "llmd/model": stack.model.name, "llmd/gpus": `${gpus}` };
    #{
        apiVersion: "ome.io/v1beta1",
        kind: "InferenceService",
        metadata: #{
            name: stack_id(stack),
            annotations: stack.annotations.common + facts + revision::annotations(revision::asked(stack, stack.ome), ()),
        },
        spec: body,
    }
}

private fn weights(stack, role) {
    if storage::caches_model(stack, role) { `${role.modelMountPath}/${storage::model_folder(stack, role)}` } else { stack.model.huggingfaceId }
}

private fn as_run(stack, role) {
    let runtime = role.remove("found");
    if runtime != () && named::starts(runtime, role) { named::adopt(stack, runtime, role) } else { role }
}

private fn is_split(stack) {
    stack.ome.decoder.replicas > 0
}

// No autoscaling under a benchmark. The label makes teardown wait for the operator's pods.
private fn fixed(stack, replicas) {
    #{ minReplicas: replicas, maxReplicas: replicas, labels: stack.everyPod.labels + #{ "llmd/stack": stack_id(stack) } }
}

// OME merges this over the runtime's `inherited` runner. Only `command` and `args` replace.
private fn component(stack, server, inherited) {
    let role = server.role;
    let runner = server.pod.containers[0] + #{ name: inherited.get("name") ?? "ome-container" };
    if catalog::has_model(stack) {
        // The operator sets MODEL_PATH to where it mounts the weights.
        runner.env.retain(|entry| entry.name !in ["MODEL_PATH", "MODEL_SOURCE"]);
    }
    let body = server.pod.filter(|key| key != "containers") + fixed(stack, server.pods);
    if "is_runtimes" in role {
        runner = without_defaults(stack, role, runner, inherited);
        body.volumes.retain(|volume| volume.name != "llmd-shm" || runner.volumeMounts.some(|mount| mount.name == volume.name));
    } else if role.vllm.modelCommand == "custom" && catalog::has_model(stack) {
        runner.args[0] = "export MODEL_SOURCE=\"$MODEL_PATH\"\n" + runner.args[0];
    } else if role.vllm.modelCommand != "custom" && "command" in inherited {
        warn(`the ${server.name} runs the runtime's command, with the spec's args after it`);
    }
    for side in ["limits", "requests"] {
        // Left out, the runtime's GPUs would stay, beside those that llmd counts.
        for name in keys(inherited.get("resources")?.get(side) ?? #{}).filter(|name| name.ends_with("/gpu")) {
            runner.resources[side][name] = runner.resources[side].get(name) ?? "0";
        }
    }
    runner = manifest::compact(runner.filter(|key| key !in global::PROBES || has_say(stack, role, key, this, inherited)));
    if is_split(stack) {
        body.labels["llm-d.ai/role"] = if server.name == "engine" { "prefill" } else { "decode" };
    }
    manifest::compact(body + #{ runner: literal(runner), annotations: manifest::pod_metadata(stack, #{}, server.role.podAnnotations).annotations })
}

// What llmd would choose gives way to what the runtime has chosen.
private fn without_defaults(stack, role, runner, inherited) {
    let theirs = |field, key| (inherited.get(field) ?? []).map(|item| item[key]);
    let written = role.extraEnvVars.map(|entry| entry.name);
    runner.env.retain(|entry| entry.name in written || entry.name !in theirs.call("env", "name"));
    if !named::is_given(stack, role, "shm") && !named::sets(stack, ["vllmCommon.shmMemory"]) && "/dev/shm" in theirs.call("volumeMounts", "mountPath") {
        runner.volumeMounts.retain(|mount| mount.name != "llmd-shm");
    }
    let is_set = #{
        image: named::is_given(stack, role, "image") || named::sets(stack, ["images.vllmOpenai"]),
        imagePullPolicy: named::is_given(stack, role, "image.pullPolicy") || named::sets(stack, ["images.vllmOpenai.pullPolicy"]),
        ports: "ports" in role.extraContainerConfig,
    };
    // With no cluster to ask, what the runtime has is not known.
    let is_theirs = |key| key in inherited || inherited.is_empty();
    if named::is_given(stack, role, "vllm.port") && is_theirs.call("ports") {
        fail("ome.vllm.port would have no effect on the runtime's own command", #{ kind: "input", hint: "leave it out" });
    }
    runner.filter(|key| is_set.get(key) != false || !is_theirs.call(key))
}

// Whether llmd's probe is laid over the runtime's. That is so where the spec sets it, or runs another engine.
private fn has_say(stack, role, field, probe, inherited) {
    let key = `probes.${field.split("Probe")[0]}`;
    let is_given = named::is_given(stack, role, key) || field in role.extraContainerConfig;
    if field !in inherited {
        return is_given || "is_runtimes" !in role || !inherited.is_empty();
    }
    // Merged, a probe could end up with two handlers.
    let is_alike = global::HANDLERS.all(|handler| (handler in probe) == (handler in inherited[field]));
    if is_given && !is_alike {
        fail(`ome.${key} cannot replace the runtime's ${field}, which checks in another way`, #{ kind: "input", hint: "leave it out" });
    }
    is_alike && (is_given || named::engine_of(inherited) !in [(), stack.engine])
}

// OME reads a runner as a Go template, and makes no pod of one that has a chat template. Its own placeholders stay.
private fn literal(value) {
    switch type_of(value) {
        "array" => value.map(|item| literal(item)),
        "map" => {
            for key in keys(value) { value[key] = literal(value[key]); }
            value
        }
        "string" if "{{" in value => {
            let parts = value.split("{{");
            let is_placeholder = |rest| { rest.trim(); rest.starts_with(".") || rest.starts_with("index ") };
            parts[0] + parts.extract(1).map(|rest| if is_placeholder.call(rest) { "{{" + rest } else { "{{`{{`}}" + rest }).join("")
        }
        _ => value,
    }
}
