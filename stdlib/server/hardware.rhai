//! How many devices a node has.

/// Returns how many of a `resource`, such as nvidia.com/gpu, the node offers. A cordoned node offers none.
fn amount(node, resource) {
    if node.spec.get("unschedulable") == true {
        return 0;
    }
    // Kubernetes writes a thousand as 1k.
    let text = node.get("status")?.get("allocatable")?.get(resource) ?? "0";
    text.replace("k", "000");
    text.replace("M", "000000");
    let count = 0;
    try { count = parse_int(text); } catch { /* a size in bytes, so no device */ }
    count
}
