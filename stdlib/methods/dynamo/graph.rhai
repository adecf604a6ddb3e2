//! A DynamoGraphDeployment in either API version: writing one, and reading one whoever wrote it.
import "internal/manifest" as manifest;
import "internal/server/command" as command;

export const PLURAL = "dynamographdeployments";
export const KIND = "dynamographdeployments.nvidia.com";
export const NAME_LABEL = "nvidia.com/dynamo-graph-deployment-name";
export const TYPE_LABEL = "nvidia.com/dynamo-component-type";
const NOT_WORKERS = ["frontend", "planner", "epp"];

/// Short, since under Grove a deployment's name and a part's may have 45 characters together.
fn name_for(stack) {
    let id = stack_id(stack);
    `${id.split("-")[0].sub_string(0, 12)}-${id.split("-")[-1]}`
}

/// From the parts that dynamo/parts gives.
fn write(stack, version, backend, parts) {
    let spec = #{ backendFramework: backend };
    if version == "v1beta1" {
        spec.components = parts.map(|part| component(part));
    } else {
        spec.services = #{};
        for part in parts {
            spec.services[part.name] = service(part);
        }
    }
    let metadata = manifest::compact(#{ name: name_for(stack), annotations: stack.annotations.common });
    owned(stack, #{ apiVersion: `nvidia.com/${version}`, kind: "DynamoGraphDeployment", metadata: metadata, spec: spec })
}

/// The objects in the file `dynamo.manifest`, with its one deployment last.
fn from_file(stack) {
    let path = stack.dynamo.manifest;
    let objects = yaml_documents(read_text(path));
    if objects.some(|object| type_of(object) != "map" || "kind" !in object || object.get("metadata")?.get("name") == ()) {
        fail(`every document of ${path} needs a kind and a metadata.name`, #{ kind: "input" });
    }
    // The stack's namespace is the one that counts.
    objects.for_each(|| { this.metadata.remove("namespace"); });
    let graphs = objects.filter(|object| object.kind == "DynamoGraphDeployment");
    if graphs.len() != 1 {
        fail(`${path} holds ${graphs.len()} DynamoGraphDeployments, and must hold one`, #{ kind: "input" });
    }
    if !parts(graphs[0]).some(|part| part.type == "frontend") {
        fail(`the deployment in ${path} has no part of type frontend`, #{ kind: "input" });
    }
    objects.filter(|object| object.kind != "DynamoGraphDeployment") + [owned(stack, graphs[0])]
}

/// A part or a request's spec, with the version of Dynamo that the spec declares for its image, unless it has its own.
fn versioned(stack, part) {
    let version = stack.dynamo.runtimeVersion;
    let numbers = version.split(".");
    if version != "" && (numbers.len() != 3 || numbers.some(|number| number == "" || number.to_chars().some(|digit| digit !in "0123456789"))) {
        fail(`dynamo.runtimeVersion cannot be ${version}`, #{ kind: "input", hint: "give three numbers, as in 1.6.1" });
    }
    manifest::compact(#{ runtimeVersionOverride: version }) + part
}

/// Each part's `type`, number of `pods`, `gpus` in each, `pod` spec, and that pod's `main` container.
fn parts(graph) {
    let spec = graph.get("spec") ?? #{};
    (spec.get("components") ?? []).map(|part| of_component(part)) + values(spec.get("services") ?? #{}).map(|part| of_service(part))
}

fn worker_parts(graph) {
    parts(graph).filter(|part| part.type !in global::NOT_WORKERS)
}

/// Selectors for the pods of the deployment with that name. Pods may belong to any kind of owner.
fn selectors(name) {
    let all = `${global::NAME_LABEL}=${name}`;
    #{
        all: all,
        frontend: `${all},${global::TYPE_LABEL}=frontend`,
        workers: `${all},${global::TYPE_LABEL} notin (${global::NOT_WORKERS.join(",")})`,
    }
}

private fn owned(stack, graph) {
    if "components" in graph.spec {
        graph.spec.components = graph.spec.components.map(|part| {
            merge(versioned(stack, part), #{ podTemplate: #{ metadata: #{ labels: labels(stack, of_component(part)) } } })
        });
    }
    for name in keys(graph.spec.get("services") ?? #{}) {
        let part = graph.spec.services[name];
        graph.spec.services[name] = merge(versioned(stack, part), #{ extraPodMetadata: #{ labels: labels(stack, of_service(part)) } });
    }
    graph
}

// Teardown ends by waiting for the pods that have the stack's label.
// The operator's own labels do not tell a worker that only its flags make a prefill worker.
private fn labels(stack, part) {
    let flags = command::words(part.main);
    let mode = if "--is-prefill-worker" in flags { "prefill" } else { command::value(flags, "--disaggregation-mode") };
    stack.everyPod.labels + manifest::compact(#{ "llmd/stack": stack_id(stack), "llm-d.ai/role": if mode in ["prefill", "decode"] { mode } })
}

private fn component(part) {
    manifest::compact(#{
        name: part.name,
        type: part.name,
        replicas: part.replicas,
        sharedMemorySize: part.shm,
        podTemplate: #{ metadata: manifest::compact(#{ annotations: part.annotations }), spec: part.pod },
    })
}

private fn service(part) {
    let pod = part.pod;
    let main = pod.containers.shift();
    let resources = main.remove("resources") ?? #{};
    manifest::compact(#{
        componentType: if part.name == "frontend" { "frontend" } else { "worker" },
        subComponentType: if part.name in ["decode", "prefill"] { part.name },
        replicas: part.replicas,
        resources: manifest::compact(#{ limits: amounts(resources.get("limits")), requests: amounts(resources.get("requests")) }),
        sharedMemory: manifest::compact(#{ size: part.shm }),
        extraPodMetadata: manifest::compact(#{ annotations: part.annotations }),
        extraPodSpec: manifest::compact(pod + #{ mainContainer: main }),
    })
}

private fn amounts(resources) {
    let amounts = #{ custom: #{} };
    for name in keys(resources ?? #{}) {
        let text = `${resources[name]}`;
        switch name {
            "cpu" | "memory" => amounts[name] = text,
            "nvidia.com/gpu" => amounts.gpu = text,
            _ => amounts.custom[name] = text,
        }
    }
    manifest::compact(amounts)
}

private fn of_component(part) {
    let pod = #{ containers: [] } + (part.get("podTemplate")?.get("spec") ?? #{});
    let main = pod.containers.find(|container| container.name == "main") ?? #{};
    let limits = main.get("resources")?.get("limits");
    #{ type: part.get("type"), pods: pod_count(part), gpus: gpu_count(limits ?? #{}), pod: pod, main: main }
}

private fn of_service(part) {
    let pod = part.get("extraPodSpec") ?? #{};
    let main = pod.remove("mainContainer") ?? #{};
    main.env = (main.get("env") ?? []) + (part.get("envs") ?? []);
    if "envFromSecret" in part {
        main.envFrom = (main.get("envFrom") ?? []) + [#{ secretRef: #{ name: part.envFromSecret } }];
    }
    pod.containers = [main] + (pod.get("containers") ?? []);
    let limits = part.get("resources")?.get("limits") ?? main.get("resources")?.get("limits") ?? #{};
    #{ type: part.get("componentType"), pods: pod_count(part), gpus: gpu_count(limits + (limits.get("custom") ?? #{})), pod: pod, main: main }
}

private fn pod_count(part) {
    (part.get("replicas") ?? 1) * (part.get("multinode")?.get("nodeCount") ?? 1)
}

private fn gpu_count(limits) {
    let name = keys(limits).find(|name| name == "gpu" || name.ends_with("/gpu"));
    if name == () { 0 } else { parse_int(`${limits[name]}`) }
}
