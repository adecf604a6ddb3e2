//! The GPUs that a `machine` from machine.rhai would get: their kind, and whether enough are free.
import "internal/server/checks" as checks;
import "internal/server/scheduling" as scheduling;
import "server/gpus" as gpus;
import "server/hardware" as hardware;

// The label has nvidia-smi's total. CUDA's is 0.45 to 0.75 less on the GPUs that llmd knows.
const DRIVER_GIB = 0.6;

/// The nodes that the machine could be, or () if the user may not list nodes.
fn candidates(k, machine) {
    let nodes = checks::if_allowed("the cluster's GPUs", || k.list("nodes"));
    nodes?.filter(|node| hardware::amount(node, machine.resource) > 0 && scheduling::obstacle(node, machine.rules) == ())
}

/// The smallest known GPU that the spec's labels name, or else that the nodes have. () if there is none.
fn kind(machine, nodes) {
    let names = [];
    for wanted in machine.labels {
        names += known(wanted.values);
    }
    if names.is_empty() {
        for node in nodes ?? [] {
            names += known(gpus::KIND_LABELS.map(|key| node.metadata.get("labels")?.get(key) ?? ""));
        }
    }
    names.reduce(|least, name| if least == () || gpu_gib(name) < gpu_gib(least) { name } else { least })
}

/// The GiB of the smallest GPU, by NVIDIA's label. () unless every node has one.
fn least_gib(nodes) {
    let sizes = (nodes ?? []).map(|node| labelled_mib(node));
    if !sizes.is_empty() && () !in sizes {
        sizes.sort();
        sizes[0] / 1024.0 - global::DRIVER_GIB
    }
}

/// Only warns of a lack, since an autoscaler may add nodes and other pods may end.
fn report_free(k, machine, nodes, pods) {
    let free = 0;
    let room = 0;
    for node in nodes {
        if room >= pods {
            return info(`at least ${free} GPUs are free, and ${pods * machine.gpus} are needed`);
        }
        let held = checks::if_allowed("which GPUs are free", || held_on(k, node, machine.resource));
        if held == () {
            return;
        }
        let left = max(0, hardware::amount(node, machine.resource) - held);
        free += left;
        room += left / machine.gpus;
    }
    if room >= pods {
        info(`${free} GPUs are free, and ${pods * machine.gpus} are needed`);
    } else {
        warn(`${free} GPUs of this kind are free, with room for ${room} of ${pods} pods of ${machine.gpus}; the rest will wait`);
    }
}

private fn labelled_mib(node) {
    try { return parse_int(node.metadata.labels["nvidia.com/gpu.memory"]); } catch { /* absent, or no number */ }
}

private fn known(names) {
    names.filter(|name| gpu_gib(name) != ())
}

// The stack's own pods are about to be replaced.
private fn held_on(k, node, resource) {
    let fields = `spec.nodeName=${node.metadata.name},status.phase!=Succeeded,status.phase!=Failed`;
    let held = 0;
    for pod in k.list("pods", "", #{ all_namespaces: true, fields: fields }) {
        if pod.metadata.namespace != k.namespace || pod.metadata.get("labels")?.get("llmd/stack") != k.stack_id {
            for container in pod.spec.containers {
                held += parse_int(container.get("resources")?.get("limits")?.get(resource) ?? "0");
            }
        }
    }
    held
}
