//! The InferenceService. Its engine and decoder are the servers' pods, in OME's shape.
import "internal/manifest" as manifest;
import "internal/server/revision" as revision;

const PROBES = ["startupProbe", "readinessProbe", "livenessProbe"];

fn target(stack) {
    `inferenceservices.ome.io/${stack_id(stack)}`
}

fn selector(stack) {
    `ome.io/inferenceservice=${stack_id(stack)}`
}

/// The engine, and the decoder if there is one.
fn roles(stack) {
    let ome = stack.ome;
    // The weights come from OME, and never from the model claim.
    let engine = ome + #{ name: "engine", mountModelVolume: false, modelMountPath: "", kv: if is_split(stack) { ["connector"] } };
    if ome.baseModel != "" {
        // Tells the capacity check that nothing is downloaded.
        engine.extraEnvVars.push(#{ name: "MODEL_SOURCE", value: ome.modelRoot });
    }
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
        return [engine, decoder];
    }
    [engine]
}

fn manifest(stack, servers, model, runtime) {
    let body = #{
        model: #{ name: model.metadata.name, kind: model.kind },
        runtime: #{ name: runtime.metadata.name, kind: runtime.kind },
    };
    for server in servers {
        let inherited = runtime.spec.get(`${server.name}Config`) ?? #{};
        if "leader" in inherited || "worker" in inherited {
            fail(`${runtime.kind} ${runtime.metadata.name} spans nodes, so OME would run its ${server.name} and drop the spec's flags`, #{
                kind: "input",
                hint: "set ome.runtime to one with no leader and worker, or leave it out",
            });
        }
        body[server.name] = component(stack, server, inherited.get("runner") ?? #{});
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

private fn is_split(stack) {
    stack.ome.decoder.replicas > 0
}

// No autoscaling under a benchmark. The label makes teardown wait for the operator's pods.
private fn fixed(stack, replicas) {
    #{ minReplicas: replicas, maxReplicas: replicas, labels: stack.everyPod.labels + #{ "llmd/stack": stack_id(stack) } }
}

// OME merges this over the runtime's `inherited` runner. Only `command` and `args` replace.
private fn component(stack, server, inherited) {
    let runner = server.pod.containers[0] + #{ name: inherited.get("name") ?? "ome-container" };
    // The operator sets MODEL_PATH to where it mounts the weights.
    runner.env.retain(|entry| entry.name !in ["MODEL_PATH", "MODEL_SOURCE"]);
    if server.role.vllm.modelCommand == "custom" {
        runner.args[0] = "export MODEL_SOURCE=\"$MODEL_PATH\"\n" + runner.args[0];
    } else if "command" in inherited {
        warn(`the ${server.name} runs the runtime's command, with the spec's args after it`);
    }
    // Merged, a probe could end up with two handlers.
    runner = runner.filter(|key| key !in global::PROBES || key !in inherited);

    let body = server.pod.filter(|key| key != "containers") + fixed(stack, server.pods);
    if is_split(stack) {
        body.labels["llm-d.ai/role"] = if server.name == "engine" { "prefill" } else { "decode" };
    }
    manifest::compact(body + #{ runner: runner, annotations: manifest::pod_metadata(stack, #{}, server.role.podAnnotations).annotations })
}
