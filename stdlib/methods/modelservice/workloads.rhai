//! The release of the llm-d-modelservice chart. Its values are the servers' pods.
import "internal/manifest" as manifest;
import "internal/storage" as storage;
import "methods/modelservice/charts" as charts;
import "methods/modelservice/engines" as engines;
import "methods/modelservice/headless" as headless;

// The chart sets these itself, and a name may appear only once.
const CHART_VARIABLES = ["TP_SIZE", "DP_SIZE", "DP_SIZE_LOCAL"];

/// What tells the stack's serving pods from all others.
fn selector(stack) {
    #{ "llmd/server": stack_id(stack) }
}

/// `facts` are noted on every workload.
fn release(stack, servers, facts) {
    let id = stack_id(stack);
    let model = stack.model;
    let claim = stack.storage.modelPvc;
    let routing = stack.routing;
    let values = #{
        fullnameOverride: id,
        serviceAccountOverride: stack.serviceAccountOverride,
        multinode: stack.multinode.enabled,
        // Each container names its own devices. With any other type, the chart adds some where the spec asks for none.
        accelerator: #{ type: "cpu" },
        modelArtifacts: #{
            name: model.name,
            uri: if claim.enabled { `pvc://${claim.name}/${storage::model_folder(stack, servers[0].role)}` } else { `hf://${model.huggingfaceId}` },
            mountPath: stack.modelArtifacts.mountPath,
            labels: labels(stack),
        },
        routing: #{
            servicePort: routing.servicePort,
            proxy: manifest::compact(routing.proxy) + #{
                image: manifest::image_as_written(stack.images.routingSidecar),
                imagePullPolicy: stack.images.routingSidecar.pullPolicy,
                connector: routing.connector,
                secure: routing.secure,
            },
        },
        prefill: #{ create: false },
    };
    values += manifest::compact(#{ tracing: stack.tracing });
    for server in servers {
        values[server.role.name] = workload(stack, headless::settle(stack, server), facts);
    }
    charts::release(stack, `${id}-ms`, "modelservice", "llmDModelservice", merge(values, stack.modelservice.values))
}

// The pods get every label that the spec's pool asks for, but for the role, which is the chart's to set.
private fn labels(stack) {
    let id = stack_id(stack);
    let asked = stack.router.get("modelServers")?.get("matchLabels") ?? #{};
    let usual = #{ "llm-d.ai/inferenceServing": "true", "llm-d.ai/model": id };
    let labels = usual + engines::labels(stack) + stack.everyPod.labels + stack.modelArtifacts.extraLabels + selector(stack) + #{ "llmd/stack": id };
    for key in keys(asked).filter(|key| key != "llm-d.ai/role" && !key.starts_with("leaderworkerset.")) {
        labels[key] = `${asked[key]}`;
    }
    labels
}

private fn workload(stack, server, facts) {
    let role = server.role;
    let rest = server.pod;
    let values = #{
        create: true,
        replicas: role.replicas,
        parallelism: role.parallelism,
        // A rolling update would need a second set of GPUs.
        strategy: #{ type: "Recreate" },
        annotations: stack.annotations.common + facts + #{ "llmd/gpus-per-pod": `${server.machine.gpus}` },
        podAnnotations: manifest::pod_metadata(stack, #{}, role.podAnnotations).annotations,
        containers: rest.remove("containers").map(|own| container(own)),
        initContainers: rest.remove("initContainers") ?? [],
        volumes: rest.remove("volumes") ?? [],
    };
    if stack.multinode.enabled {
        values += manifest::compact(role.filter(|key| key.starts_with("subGroup") && this != false));
    }
    values + #{ extraConfig: literal(rest) }
}

private fn container(rest) {
    let values = #{ modelCommand: if "command" in rest { "custom" } else { "imageDefault" }, mountModelVolume: false };
    for field in ["name", "image", "command", "args", "resources", "volumeMounts"] {
        values[field] = rest.remove(field);
    }
    let variables = (rest.remove("env") ?? []).filter(|entry| entry.name !in global::CHART_VARIABLES);
    manifest::compact(values + #{ env: literal(variables), extraConfig: literal(rest) })
}

/// For the values that the chart reads as templates, so that a spec's `{{` stays text.
private fn literal(value) {
    let text = json_text(value);
    text.replace("{{", "{{`{{`}}");
    from_json(text)
}
