//! The frontend and the workers that a spec describes, in no particular API version.
//! A part has a `name`, which is also its type, and `replicas`, `annotations`, `shm` and a `pod` spec.
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "internal/server/revision" as revision;
import "internal/server/token" as token;
import "internal/storage" as storage;
import "stacks" as stacks;

// The name of the image that Dynamo publishes for each engine.
const RUNTIMES = #{ sglang: "sglang-runtime", trtllm: "tensorrtllm-runtime", vllm: "vllm-runtime" };

/// Dynamo's name for the workers' engine.
fn backend(stack) {
    if stack.engine in global::RUNTIMES { stack.engine } else { "vllm" }
}

/// The workers: one `worker`, or `decode` and `prefill`.
fn roles(stack, has_kv_router) {
    if stack.engine !in keys(global::RUNTIMES) + ["custom"] {
        fail(`Dynamo has no worker for the engine ${stack.engine}`, #{
            kind: "input",
            hint: `set engine to ${keys(global::RUNTIMES).join(", ")}; or to custom, and give a customCommand`,
        });
    }
    if stack.dynamo.legacyFlags && backend(stack) != "vllm" {
        fail(`dynamo.legacyFlags names flags of vLLM's worker, and the engine is ${stack.engine}`, #{ kind: "input", hint: "leave it out" });
    }
    let events = if has_kv_router { ["events"] } else { [] };
    if !stack.decode.enabled || stack.decode.replicas == 0 {
        fail("the stack has no worker", #{ kind: "input", hint: "set decode.enabled, and decode.replicas to 1 or more" });
    }
    if stack.multinode.enabled {
        fail("llmd writes no Dynamo worker that spans nodes", #{ kind: "input", hint: "give your own deployment in dynamo.manifest" });
    }
    if stack.prefill.enabled && stack.prefill.replicas > 0 {
        revision::require_alike(stack, [stack.decode, stack.prefill]);
        let kv = events + if stack.dynamo.legacyFlags { [] } else { ["connector"] };
        ["decode", "prefill"].map(|name| role(stack, stack[name], name) + #{ kv: kv })
    } else {
        [role(stack, stack.decode, "worker") + #{ kv: events }]
    }
}

fn worker(server) {
    let role = server.role;
    let spec = server.pod;

    // The operator supplies the ports, the probes and /dev/shm.
    let supplied = ["ports", "startupProbe", "readinessProbe", "livenessProbe"];
    let container = spec.containers[0].filter(|key| key !in supplied) + role.extraContainerConfig.filter(|key| key in supplied);
    let shm = container.volumeMounts.find(|mount| mount.mountPath == "/dev/shm")?.name;
    container.volumeMounts.retain(|mount| mount.name != shm);
    spec.volumes.retain(|volume| volume.name != shm);
    spec.containers[0] = manifest::compact(container + #{ name: "main" });

    #{ name: role.name, replicas: role.replicas, annotations: server.metadata.annotations, shm: role.shm.size, pod: manifest::compact(spec) }
}

/// The frontend's container, with no volume yet.
fn frontend_container(stack) {
    let settings = stack.dynamo.frontend;
    let variables = manifest::variables(#{ HF_HOME: stack.vllmCommon.hfHome }) + token::variables(stack);
    let container = #{
        name: "main",
        image: image(stack, settings.image, "dynamo-frontend"),
        imagePullPolicy: stack.dynamo.image.pullPolicy,
        env: manifest::overridden(variables, settings.extraEnvVars),
        terminationMessagePolicy: "FallbackToLogsOnError",
    };
    if !settings.args.is_empty() {
        container += #{ command: ["python3"], args: ["-m", "dynamo.frontend"] + settings.args };
    }
    merge(container, settings.extraContainerConfig)
}

/// `reader` is the server whose tokenizer the frontend reads.
fn frontend(stack, reader) {
    let settings = stack.dynamo.frontend;
    let role = reader.role;
    let machine = reader.machine;
    let container = #{};
    let spec = machine.admission + #{ terminationGracePeriodSeconds: role.terminationGracePeriodSeconds };
    if storage::caches_model(stack, role) {
        let claim = stack.storage.modelPvc;
        container.volumeMounts = [#{ name: "llmd-model", mountPath: role.modelMountPath, readOnly: true }];
        spec.volumes = [#{ name: "llmd-model", persistentVolumeClaim: #{ claimName: claim.name } }];
        if "ReadWriteMany" !in claim.accessModes {
            spec += machine.placement;
        }
    }
    spec.containers = [container + frontend_container(stack)];
    let annotations = manifest::pod_metadata(stack, #{}, #{}).annotations;
    #{ name: "frontend", replicas: settings.replicas, annotations: annotations, shm: (), pod: merge(manifest::compact(spec), settings.extraPodConfig) }
}

/// The image `written` in the spec. For `auto`, the one called `name` that Dynamo publishes beside the workers',
/// which holds neither aiperf nor the profiler's libraries. An old or a team's own image serves for everything.
fn image(stack, written, name) {
    if written != "auto" {
        return written;
    }
    let workers = manifest::image_as_written(stack.dynamo.image);
    let published = values(global::RUNTIMES).find(|runtime| `/${runtime}:` in workers);
    if stack.dynamo.legacyFlags || published == () { workers } else { workers.split(`/${published}:`).join(`/${name}:`) }
}

private fn role(stack, role, name) {
    import stacks::engine(stack) as engine;
    let launch = [`exec python3 -m dynamo.${backend(stack)} ` + #"--model "$MODEL_SOURCE""#, #"--served-model-name "$MODEL_NAME""#];
    if name != "worker" {
        launch.push(if stack.dynamo.legacyFlags { `--is-${name}-worker` } else { `--disaggregation-mode ${name}` });
    }
    let ranks = max(1, max(role.parallelism.data, role.parallelism.dataLocal));
    if ranks > 1 && command::is_generated(role) {
        launch.push(engine::spell(#{ "data-parallel-size": ranks }).join(" "));
    }
    role.accelerator.count = role.accelerator.count ?? role.parallelism.tensor * ranks;
    role.vllm.port = stack.vllmCommon.inferencePort;
    role + #{
        name: name,
        launch: launch,
        image: stack.dynamo.image,
        deployTimeout: stack.dynamo.deployTimeout,
        modelMountPath: stack.modelArtifacts.mountPath,
    }
}
