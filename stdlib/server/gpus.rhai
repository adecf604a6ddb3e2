//! What kind of GPU a node has.

export const KIND_LABELS = ["cloud.google.com/gke-accelerator", "nvidia.com/gpu.product", "amd.com/gpu.product-name"];

/// Returns the name that a node's labels give its GPUs, or () if they give none.
fn label_of(node) {
    global::KIND_LABELS.map(|key| node?.metadata?.get("labels")?.get(key)).find(|name| name != ())
}
