//! Functions that every script and the REPL have without an import.

/// Calls `body` with a pod that has the claim at /data, removes the pod, and returns what `body` did.
fn with_volume(claim, body) {
    with_volume(claim, body, #{})
}

/// Does the same with options: the `cluster` handle, the pod's `image`, the `path` to mount at, its numeric `user` and
/// `group`, and `patience`, how long it stays with no sign of life from llmd.
fn with_volume(claim, body, options) {
    import "internal/volumes" as volumes;
    volumes::open(spec(flags().spec ?? "cluster-endpoint").stacks[0], claim, body, options)
}
