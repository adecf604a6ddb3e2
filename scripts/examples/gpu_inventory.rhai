// Prints each node's GPUs and how many of them pods hold. Changes nothing.
//     llmd scripts/examples/gpu_inventory.rhai -- --resource amd.com/gpu
import "server/gpus" as gpus;
import "server/hardware" as hardware;

let resource = arguments(#{ resource: "nvidia.com/gpu" }).resource;
let k = cluster();

let nodes = k.list("nodes").filter(|node| hardware::amount(node, resource) > 0);
if nodes.is_empty() {
    fail(`no node offers ${resource}`, #{ kind: "not_found", hint: "name another after `--`: --resource NAME" });
}

let rows = parallel(nodes, |node| {
    let name = node.metadata.name;
    let live = `spec.nodeName=${name},status.phase!=Succeeded,status.phase!=Failed`;
    let held = 0;
    for pod in k.list("pods", "", #{ all_namespaces: true, fields: live }) {
        for container in pod.spec.containers {
            held += parse_int(container.resources.get("limits")?.get(resource) ?? "0");
        }
    }
    let total = hardware::amount(node, resource);
    [name, gpus::label_of(node) ?? "unknown", total, held, total - held]
}, #{ limit: 8 });

print(table(["node", "kind", "gpus", "held", "free"], rows));
