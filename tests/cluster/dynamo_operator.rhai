// Stands in for Dynamo's operator, old and new, in one namespace. Its pods are real, and serve `llmd sim`.
// A worker's flag --crash ends its process, and --refuse or --refuse-once fails the reconcile.

const FINALIZER = "nvidia.com/finalizer";

// Mounted as `python3`, so that a worker's own command line runs.
fn python() {
#"#!/bin/sh
echo "python3 $*"
case "$*" in
  *--crash*) echo "CUDA out of memory" >&2; exit 1 ;;
  *dynamo.frontend*) port=8000 ;;
  *) port=9090 ;;
esac
exec llmd sim --host 0.0.0.0 --port $port --model "$SERVED" --ttft 5ms --itl 1ms $UPSTREAM
"#
}

fn set_status(k, target, object, status) {
    if object.get("status") != status {
        let patch = json_text(#{ status: status });
        run_command(["kubectl", "-n", k.namespace, "patch", target, "--subresource=status", "--type=merge", "-p", patch] + k.flags);
    }
}

// Not k.apply, whose field manager is the one under test.
fn spawn_objects(k, objects) {
    write_json("spawned.json", #{ apiVersion: "v1", kind: "List", items: objects });
    run_command(["kubectl", "-n", k.namespace, "apply", "--validate=false", "-f", "spawned.json"] + k.flags);
}

fn condition(type, status, reason, message) {
    #{ type: type, status: status, reason: reason, message: message, lastTransitionTime: "2026-01-01T00:00:00Z" }
}

// Each part's `name`, `replicas`, `labels` and `pod`, whichever version wrote it.
fn parts(graph) {
    if "components" in graph.spec {
        return graph.spec.components.map(|part| {
            let labels = part.podTemplate.get("metadata")?.get("labels") ?? #{};
            labels["nvidia.com/dynamo-component-type"] = part.type;
            #{ name: part.name, replicas: part.get("replicas"), labels: labels, pod: part.podTemplate.spec }
        });
    }
    keys(graph.spec.services).map(|name| {
        let part = graph.spec.services[name];
        let labels = part.get("extraPodMetadata")?.get("labels") ?? #{};
        labels["nvidia.com/dynamo-component-type"] = part.componentType;
        if "subComponentType" in part {
            labels["nvidia.com/dynamo-sub-component-type"] = part.subComponentType;
        }
        let pod = part.extraPodSpec;
        pod.containers = [pod.remove("mainContainer")];
        let gpus = part.get("resources")?.get("limits")?.get("gpu");
        if gpus != () {
            pod.containers[0].resources = #{ limits: #{ "nvidia.com/gpu": gpus } };
        }
        #{ name: name, replicas: part.get("replicas"), labels: labels, pod: pod }
    })
}

fn is_frontend(part) {
    part.labels["nvidia.com/dynamo-component-type"] == "frontend"
}

// The frontend passes each request to a worker, which has a prefill worker begin it if there is one.
fn upstream(graph, part) {
    let prefills = |part| "prefill" in values(part.labels);
    let workers = parts(graph).filter(|other| !is_frontend(other));
    let next = workers.find(|worker| prefills.call(worker) != is_frontend(part));
    if next == () || prefills.call(part) {
        return "";
    }
    `--${if is_frontend(part) { "forward-to" } else { "prefill-at" }} http://${graph.metadata.name}-${next.name.to_lower()}:9090`
}

fn workload(graph, part, model) {
    let name = `${graph.metadata.name}-${part.name.to_lower()}`;
    let selector = #{ "nvidia.com/selector": name };
    let labels = selector + part.labels + #{
        "nvidia.com/dynamo-graph-deployment-name": graph.metadata.name,
        "nvidia.com/dynamo-component": part.name,
    };
    let port = if is_frontend(part) { #{ name: "http", port: 8000 } } else { #{ name: "system", port: 9090 } };

    let pod = part.pod;
    let main = #{ command: ["/stand-in/python3", "-m", "dynamo.frontend"], env: [], volumeMounts: [] } + pod.containers[0] + #{
        name: "main",
        ports: [#{ name: port.name, containerPort: port.port }],
        readinessProbe: #{ httpGet: #{ path: "/health", port: port.port }, periodSeconds: 1, timeoutSeconds: 5 },
    };
    main.env += [#{ name: "SERVED", value: model }, #{ name: "UPSTREAM", value: upstream(graph, part) }];
    if !main.env.some(|entry| entry.name == "PATH") {
        main.env.push(#{ name: "PATH", value: "/stand-in:/usr/local/bin:/usr/bin:/bin" });
    }
    main.volumeMounts.push(#{ name: "stand-in", mountPath: "/stand-in" });
    // The workers' CPU and memory would not fit on the test's node.
    main.resources = #{ limits: (main.get("resources")?.get("limits") ?? #{}).filter(|name| name == "nvidia.com/gpu") };
    pod = #{ terminationGracePeriodSeconds: 2, volumes: [] } + pod + #{ containers: [main] };
    pod.volumes.push(#{ name: "stand-in", configMap: #{ name: `${graph.metadata.name}-python`, defaultMode: 0o755 } });

    let template = #{ metadata: #{ labels: labels }, spec: pod };
    [
        child(graph, "apps/v1", "Deployment", name) + #{ spec: #{ replicas: part.replicas ?? 1, selector: #{ matchLabels: selector }, template: template } },
        child(graph, "v1", "Service", name) + #{ spec: #{ selector: selector, ports: [port] } },
    ]
}

// It does not block its owner's deletion, so the pods outlast the deployment.
fn child(owner, version, kind, name) {
    let reference = #{ apiVersion: owner.apiVersion, kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid };
    #{ apiVersion: version, kind: kind, metadata: #{ name: name, ownerReferences: [reference] } }
}

fn reconcile_graph(k, graph) {
    let name = graph.metadata.name;
    let target = `dgd/${name}`;
    let finalizers = graph.metadata.get("finalizers") ?? [];
    if "deletionTimestamp" in graph.metadata {
        if global::FINALIZER in finalizers {
            k.patch(target, #{ metadata: #{ resourceVersion: graph.metadata.resourceVersion, finalizers: finalizers.filter(|own| own != global::FINALIZER) } });
        }
        return;
    }
    if global::FINALIZER !in finalizers {
        k.patch(target, #{ metadata: #{ finalizers: finalizers + [global::FINALIZER] } });
    }

    let text = json_text(graph.spec);
    if "--refuse" in text && ("--refuse-once" !in text || "status" !in graph) {
        let ready = condition("Ready", "False", "failed_to_reconcile_the_resources", "no such queue");
        set_status(k, target, graph, #{ state: "failed", conditions: [ready] });
        return sleep(1);
    }
    let parts = parts(graph);
    let worker = parts.find(|part| !is_frontend(part)).pod.containers[0];
    let model = (worker.get("env") ?? []).find(|entry| entry.name == "MODEL_NAME")?.value ?? vllm_launch(worker).source;
    let is_ready = true;
    if graph.get("status")?.get("state") in [(), "failed"] {
        k.apply(child(graph, "v1", "ConfigMap", `${name}-python`) + #{ data: #{ python3: python() } });
        for part in parts {
            k.apply(workload(graph, part, model));
        }
    }
    for part in parts {
        let deployment = k.get(`deployment/${name}-${part.name.to_lower()}`);
        is_ready = is_ready && deployment.status.get("readyReplicas") == deployment.spec.replicas;
    }
    set_status(k, target, graph, if is_ready {
        #{ state: "successful", conditions: [condition("Ready", "True", "all_resources_are_ready", "All resources are ready")] }
    } else {
        #{ state: "pending", conditions: [condition("Ready", "False", "some_resources_are_not_ready", "Resources not ready")] }
    });
}

// It reads the token's Secret, whether or not the model is gated.
fn profiler(request, image) {
    let token = #{ name: "HUGGING_FACE_HUB_TOKEN", valueFrom: #{ secretKeyRef: #{ name: "hf-token-secret", key: "HF_TOKEN" } } };
    let pod = #{ restartPolicy: "Never", containers: [#{ name: "profiler", image: image, command: ["echo", "sweeping"], env: [token] }] };
    let job = child(request, "batch/v1", "Job", `profile-${request.metadata.name}`);
    job.metadata.ownerReferences[0].blockOwnerDeletion = true;
    job + #{ spec: #{ template: #{ spec: pod } } }
}

fn chosen(request, image, is_new) {
    let frontend = #{ name: "main", image: image };
    let worker = frontend + #{ command: ["sh", "-c"], args: [`exec python3 -m dynamo.vllm --model ${request.spec.model}`] };
    let spec = if is_new {
        #{ components: [
            #{ name: "Frontend", type: "frontend", podTemplate: #{ spec: #{ containers: [frontend] } } },
            #{ name: "VllmWorker", type: "worker", podTemplate: #{ spec: #{ containers: [worker] } } },
        ] }
    } else {
        #{ services: #{
            Frontend: #{ componentType: "frontend", extraPodSpec: #{ mainContainer: frontend } },
            VllmWorker: #{ componentType: "worker", extraPodSpec: #{ mainContainer: worker } },
        } }
    };
    #{
        apiVersion: if is_new { "nvidia.com/v1beta1" } else { "nvidia.com/v1alpha1" },
        kind: "DynamoGraphDeployment",
        metadata: #{ name: "chosen", labels: #{ "dgdr.nvidia.com/name": request.metadata.name } },
        spec: spec,
    }
}

fn reconcile_request(k, request) {
    let name = request.metadata.name;
    let is_new = "sla" in request.spec;
    let field = if is_new { "phase" } else { "state" };
    let state = request.get("status")?.get(field);
    let advance = |next, status| {
        status[field] = next;
        set_status(k, `dgdr/${name}`, request, status);
    };
    let sla = if is_new { request.spec.sla + request.spec.workload } else { request.spec.profilingConfig.config.sla };
    let image = if is_new { request.spec.image } else { request.spec.profilingConfig.profilerImage };
    let graph = chosen(request, image, is_new);

    if state == () {
        spawn_objects(k, [profiler(request, image)]);
        advance.call("Profiling", #{ conditions: [condition("Profiling", "False", "ProfilingRunning", "under way")] });
    } else if state == "Profiling" && k.get(`job/profile-${name}`).status.get("succeeded") == 1 {
        if sla.ttft < 10 {
            return advance.call("Failed", #{ conditions: [condition("Profiling", "False", "ProfilingFailed", "no layout meets the targets")] });
        }
        publish(k, request, graph, sla, is_new);
        let status = #{ conditions: [condition("SpecGenerated", "True", "SpecGenerated", "done")] };
        if is_new {
            status.dgdName = `${name}-dgd`;
        } else if request.spec.autoApply {
            spawn_objects(k, [graph]);
            status.deployment = #{ name: "chosen", created: true };
        }
        // The old one stays in Deploying for good.
        advance.call(if request.spec.autoApply { "Deploying" } else { "Ready" }, status);
    } else if state == "Deploying" && is_new {
        if sla.itl < 10 {
            return advance.call("Failed", #{ conditions: [condition("DeploymentReady", "False", "DeploymentRejected", "over quota")] });
        }
        spawn_objects(k, [merge(graph, #{ metadata: #{ name: request.status.dgdName } })]);
        advance.call("Deployed", #{});
    }
}

fn publish(k, request, graph, sla, is_new) {
    let labelled = #{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ labels: graph.metadata.labels } };
    let data = #{ "prefill_raw_data.json": json_text(sla), "decode_raw_data.json": "{}" };
    let planner = merge(labelled, #{ metadata: #{ name: if is_new { "planner-profile-data-0a1b" } else { "planner-profile-data" } }, data: data });
    let output = merge(labelled, #{ metadata: #{ name: `dgdr-output-${request.metadata.name}` }, data: #{} });
    output.data[if is_new { "final_config.yaml" } else { "config_with_planner.yaml" }] = to_yaml(planner) + "\n---\n" + to_yaml(graph);
    if is_new {
        output = merge(output, child(request, "v1", "ConfigMap", output.metadata.name));
    }
    spawn_objects(k, [planner, output]);
}

let k = cluster();
loop {
    try {
        for graph in k.list("dgd") { reconcile_graph(k, graph); }
        for request in k.list("dgdr") { reconcile_request(k, request); }
    } catch (error) {
        append_text("operator.log", `${error}` + "\n");
    }
    sleep("300ms");
}
