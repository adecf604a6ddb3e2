//! The pods behind an endpoint: where their metrics are, and whether they lasted through a load.
import "endpoints" as endpoints;
import "openai" as openai;
import "server/checks" as checks;
import "server/gpus" as gpus;
import "stacks" as stacks;

const ROLE_LABELS = ["llm-d.ai/role", "nvidia.com/dynamo-sub-component-type", "nvidia.com/dynamo-component-type", "component"];
// How the names of accelerators end, unlike those of their memory or cores.
const DEVICES = ["gpu", "gaudi", "tpu", "i915", "xe"];
const WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index";

/// Each pod's own page, since a Service would answer for any one of them. () if the pods are not known.
fn metrics_urls(k, endpoint) {
    let urls = engine_ports(k, endpoint).map(|engine| `http://${endpoints::authority(engine.address, engine.port)}/metrics`);
    if !urls.is_empty() { urls }
}

/// Empties each server's caches. vLLM allows it under VLLM_SERVER_DEV_MODE.
fn reset_caches(stack, endpoint) {
    let engines = if stacks::on_cluster(stack) { engine_ports(cluster(stack), endpoint) } else { [] };
    let namespace = endpoint.get("via")?.namespace;
    let servers = engines.map(|engine| #{
        url: `http://${endpoints::authority(engine.address, engine.port)}`,
        via: #{ namespace: namespace ?? cluster(stack).namespace, target: `pod/${engine.name}:${engine.port}` },
    });
    for server in if servers.is_empty() { [endpoint] } else { servers } {
        openai::request(stack, server, "/reset_prefix_cache", #{ method: "POST" });
        // Only some releases have these.
        for path in ["/reset_mm_cache", "/reset_encoder_cache"] {
            openai::request(stack, server, path, #{ method: "POST", check: false });
        }
    }
}

/// The `pods` as they are now, for `restarts` to compare with, and as `engines`, what really serves in each
/// role: replicas, image, GPUs and parallelism.
fn census(k, endpoint) {
    let present = running(k, endpoint);
    #{
        endpoint: endpoint.filter(|key| key in ["pods", "pod", "via"]),
        pods: present.map(|pod| #{ name: pod.metadata.name, uid: pod.metadata.uid, stops: stops(pod) }),
        engines: engines(k, present),
    }
}

/// The pods of a census that have restarted or gone since, each with the time if that is known.
fn restarts(k, census) {
    let present = pods(k, census.endpoint);
    let uids = census.pods.map(|pod| pod.uid);
    // A replacement is made as soon as a pod is deleted.
    let arrivals = present.filter(|pod| pod.metadata.uid !in uids).map(|pod| pod.metadata.creationTimestamp);
    arrivals.sort();

    let found = [];
    for before in census.pods {
        let pod = present.find(|pod| pod.metadata.uid == before.uid);
        if pod == () || "deletionTimestamp" in pod.metadata {
            found.push(#{ pod: before.name, at: arrivals.get(0) });
        } else if stops(pod) > before.stops {
            found.push(#{ pod: before.name, at: if stops(pod) == before.stops + 1 { last_stop(pod) } });
        }
    }
    found
}

// The engine's own port, behind any sidecar.
private fn engine_ports(k, endpoint) {
    let found = [];
    for pod in running(k, endpoint) {
        let ports = endpoints::ports_of(pod);
        let port = ports.find(|port| port.get("name") == "metrics") ?? ports.get(0);
        if port != () {
            found.push(#{ name: pod.metadata.name, address: pod.status.podIP, port: port.port });
        }
    }
    found
}

private fn engines(k, pods) {
    let by_role = #{};
    for pod in pods {
        let labels = pod.metadata.get("labels") ?? #{};
        let role = labels.get(global::ROLE_LABELS.find(|key| key in labels) ?? "") ?? "both";
        by_role[role] = (by_role.get(role) ?? []) + [pod];
    }
    keys(by_role).map(|role| engine(k, role, by_role[role]))
}

private fn engine(k, role, pods) {
    // A replica that spans pods is counted by its leader.
    let leaders = pods.filter(|pod| (pod.metadata.get("labels")?.get(global::WORKER_INDEX) ?? "0") == "0");
    let replicas = max(1, leaders.len());
    let pod = leaders.get(0) ?? pods[0];
    let container = pod.spec.containers.find(|container| gpus_of(container) > 0) ?? pod.spec.containers[0];
    let launch = vllm_launch(container);
    let told = (container.get("env") ?? []).find(|variable| tells_tp(variable))?.value;
    let degree = |key, usual| parse_int(launch.settings.get(key) ?? `${usual}`);
    let tp = degree.call("tp", if launch.is_vllm && launch.unread.is_empty() { 1 } else { told ?? 1 });
    let dp = degree.call("dp", 1);
    let node = checks::if_allowed("the kind of GPU", || k.find(`node/${pod.spec.nodeName}`));
    #{
        role: role,
        replicas: replicas,
        tool: if launch.is_vllm { "vllm" } else { "unknown" },
        image: container.image,
        gpu: if gpus_of(container) == 0 { "none" } else { gpus::label_of(node) ?? "unknown" },
        gpus: gpus_of(container) * pods.len() / replicas,
        parallelism: #{
            tp: tp,
            pp: degree.call("pp", 1),
            dp: dp,
            dp_local: degree.call("dp_local", dp),
            ep: if launch.settings.get("enable_expert_parallel") == true { tp * dp } else { 1 },
            workers: pods.len() / replicas,
        },
        settings: launch.settings,
    }
}

// Its value may be a reference to another variable.
private fn tells_tp(variable) {
    let digits = (variable.get("value") ?? "").to_chars();
    variable.name in ["VLLM_TENSOR_PARALLELISM", "TP_SIZE"] && !digits.is_empty() && digits.all(|digit| digit in "0123456789")
}

private fn gpus_of(container) {
    let limits = container.get("resources")?.get("limits") ?? #{};
    let resource = keys(limits).find(|name| name.split("/")[-1] in global::DEVICES || "/mig-" in name);
    if resource == () { 0 } else { parse_int(limits[resource]) }
}

private fn pods(k, endpoint) {
    if "pods" !in endpoint && "pod" !in endpoint {
        return [];
    }
    let namespace = endpoint.get("via")?.namespace ?? k.namespace;
    let there = if namespace == k.namespace { k } else { connect(#{ namespace: namespace }) };
    let fields = if "pod" in endpoint { `metadata.name=${endpoint.pod}` };
    checks::if_allowed("the serving pods", || there.list("pods", endpoint.get("pods") ?? "", #{ fields: fields })) ?? []
}

fn running(k, endpoint) {
    pods(k, endpoint).filter(|pod| pod.status.phase == "Running" && "deletionTimestamp" !in pod.metadata)
}

// A container that has stopped is not counted as restarted until it runs again.
private fn stops(pod) {
    lasting(pod).reduce(|sum, status| sum + status.restartCount + if "running" in status.state { 0 } else { 1 }, 0)
}

// The statuses of the containers, and of the init containers that run beside them, as llm-d's routing proxy does.
private fn lasting(pod) {
    let sidecars = (pod.spec.get("initContainers") ?? []).filter(|container| container.get("restartPolicy") == "Always");
    let names = sidecars.map(|container| container.name);
    (pod.status.get("initContainerStatuses") ?? []).filter(|status| status.name in names) + (pod.status.get("containerStatuses") ?? [])
}

private fn last_stop(pod) {
    let endings = lasting(pod).map(|status| status.state.get("terminated") ?? status.get("lastState")?.get("terminated"));
    let times = endings.map(|ending| ending?.get("finishedAt")).filter(|time| time != ());
    times.sort();
    times.get(-1)
}
