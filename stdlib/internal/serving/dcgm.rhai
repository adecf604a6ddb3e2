//! The DCGM exporters that know the energy of a stack's GPUs.
import "internal/serving/pods" as pods;

// As NVIDIA's GPU Operator and its chart label them, and as GKE does.
const SELECTORS = ["app=nvidia-dcgm-exporter", "app.kubernetes.io/name in (dcgm-exporter,gke-managed-dcgm-exporter)"];
const USUAL_PORT = 9400;

/// The option `dcgm` of `load`, or () if there is no exporter that the user may see.
fn exporters(k, stack, endpoint) {
    let urls = stack.monitoring.dcgm.filter(|url| url != "auto");
    let may_look = "auto" in stack.monitoring.dcgm && (endpoint.get("gpus") ?? 0) > 0;
    let servers = if may_look || !urls.is_empty() { pods::all(k, endpoint) } else { [] };
    if may_look {
        urls += on_nodes(k, servers.map(|pod| pod.spec.get("nodeName")));
    }
    if !urls.is_empty() {
        #{ urls: urls, pods: servers.map(|pod| pod.metadata.name), namespace: servers.get(0)?.metadata?.namespace ?? "" }
    }
}

private fn on_nodes(k, nodes) {
    let found = [];
    try {
        for selector in global::SELECTORS {
            found += k.list("pods", selector, #{ all_namespaces: true, fields: "status.phase=Running" });
        }
    } catch (error) {
        if error.kind != "forbidden" { throw; }
    }
    found.filter(|pod| pod.spec.nodeName in nodes).map(|pod| {
        let port = pod.spec.containers[0].get("ports")?.get(0)?.containerPort ?? global::USUAL_PORT;
        `http://${pods::authority(pod.status.podIP, port)}/metrics`
    })
}
