// Stands in for Dynamo's v1alpha1 operator in one namespace. Its pods are real, and serve `llmd sim`.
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
exec llmd sim --host 0.0.0.0 --port $port --model "$SERVED" --ttft 5ms --itl 1ms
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

fn workload(graph, part_name, model) {
    let part = graph.spec.services[part_name];
    let name = `${graph.metadata.name}-${part_name.to_lower()}`;
    let selector = #{ "nvidia.com/selector": name };
    let labels = selector + (part.get("extraPodMetadata")?.get("labels") ?? #{}) + #{
        "nvidia.com/dynamo-graph-deployment-name": graph.metadata.name,
        "nvidia.com/dynamo-component-type": part.componentType,
        "nvidia.com/dynamo-component": part_name,
    };
    if "subComponentType" in part {
        labels["nvidia.com/dynamo-sub-component-type"] = part.subComponentType;
    }
    let port = if part.componentType == "frontend" { #{ name: "http", port: 8000 } } else { #{ name: "system", port: 9090 } };

    let pod = part.extraPodSpec;
    let main = #{ command: ["/stand-in/python3", "-m", "dynamo.frontend"], env: [], volumeMounts: [] } + pod.remove("mainContainer") + #{
        name: "main",
        ports: [#{ name: port.name, containerPort: port.port }],
        readinessProbe: #{ httpGet: #{ path: "/health", port: port.port }, periodSeconds: 1, timeoutSeconds: 5 },
    };
    main.env.push(#{ name: "SERVED", value: model });
    if !main.env.some(|entry| entry.name == "PATH") {
        main.env.push(#{ name: "PATH", value: "/stand-in:/usr/local/bin:/usr/bin:/bin" });
    }
    main.volumeMounts.push(#{ name: "stand-in", mountPath: "/stand-in" });
    let gpus = part.get("resources")?.get("limits")?.get("gpu");
    if gpus != () {
        main.resources = #{ limits: #{ "nvidia.com/gpu": gpus } };
    }
    pod = #{ terminationGracePeriodSeconds: 2, volumes: [] } + pod + #{ containers: [main] };
    pod.volumes.push(#{ name: "stand-in", configMap: #{ name: `${graph.metadata.name}-python`, defaultMode: 0o755 } });

    let template = #{ metadata: #{ labels: labels }, spec: pod };
    [
        child(graph, "apps/v1", "Deployment", name) + #{ spec: #{ replicas: part.get("replicas") ?? 1, selector: #{ matchLabels: selector }, template: template } },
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
    let parts = graph.spec.services;
    let worker = values(parts).find(|part| part.componentType == "worker").extraPodSpec.mainContainer;
    let model = (worker.get("env") ?? []).find(|entry| entry.name == "MODEL_NAME")?.value ?? vllm_launch(worker).source;
    let is_ready = true;
    if graph.get("status")?.get("state") in [(), "failed"] {
        k.apply(child(graph, "v1", "ConfigMap", `${name}-python`) + #{ data: #{ python3: python() } });
        for part in keys(parts) {
            k.apply(workload(graph, part, model));
        }
    }
    for part in keys(parts) {
        let deployment = k.get(`deployment/${name}-${part.to_lower()}`);
        is_ready = is_ready && deployment.status.get("readyReplicas") == deployment.spec.replicas;
    }
    set_status(k, target, graph, if is_ready {
        #{ state: "successful", conditions: [condition("Ready", "True", "all_resources_are_ready", "All resources are ready")] }
    } else {
        #{ state: "pending", conditions: [condition("Ready", "False", "some_resources_are_not_ready", "Resources not ready")] }
    });
}

fn reconcile_request(k, request) {
    let name = request.metadata.name;
    let target = `dgdr/${name}`;
    let state = request.get("status")?.get("state");
    if state == () {
        return set_status(k, target, request, #{ state: "Profiling", conditions: [condition("Profiling", "False", "ProfilingRunning", "under way")] });
    }
    if state != "Profiling" {
        return;
    }
    let sla = request.spec.profilingConfig.config.sla;
    if sla.ttft < 10 {
        return set_status(k, target, request, #{ state: "Failed", conditions: [condition("Profiling", "False", "ProfilingFailed", "no layout meets the targets")] });
    }

    let labels = #{ "dgdr.nvidia.com/name": name };
    let image = request.spec.deploymentOverrides.workersImage;
    let worker = #{ image: image, command: ["sh", "-c"], args: [`exec python3 -m dynamo.vllm --model ${request.spec.model}`] };
    let graph = #{
        apiVersion: "nvidia.com/v1alpha1",
        kind: "DynamoGraphDeployment",
        metadata: #{ name: "chosen", labels: labels },
        spec: #{ services: #{
            Frontend: #{ componentType: "frontend", extraPodSpec: #{ mainContainer: #{ image: image } } },
            VllmWorker: #{ componentType: "worker", extraPodSpec: #{ mainContainer: worker } },
        } },
    };
    let map = #{ apiVersion: "v1", kind: "ConfigMap" };
    let data = #{ "prefill_raw_data.json": json_text(sla), "decode_raw_data.json": "{}" };
    let planner = map + #{ metadata: #{ name: "planner-profile-data", labels: labels }, data: data };
    let output = #{ "config_with_planner.yaml": to_yaml(planner) + "\n---\n" + to_yaml(graph) };
    spawn_objects(k, [planner, map + #{ metadata: #{ name: `dgdr-output-${name}`, labels: labels }, data: output }]);

    let status = #{ state: "Ready", generatedDeployment: graph, conditions: [condition("SpecGenerated", "True", "SpecGenerated", "done")] };
    if request.spec.autoApply {
        spawn_objects(k, [graph]);
        // Where the real one stays for good.
        status += #{ state: "Deploying", deployment: #{ name: "chosen", created: true } };
    }
    set_status(k, target, request, status);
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
