//! Functions that every script and the REPL have without an import.

/// Calls `body` with a pod that has the claim at /data, removes the pod, and returns what `body` did.
fn with_volume(claim, body) {
    with_volume(claim, body, #{})
}

/// The same, with the options `cluster`, `image`, `path`, `user`, `group` and `patience`.
fn with_volume(claim, body, options) {
    import "volumes" as volumes;
    volumes::open(claim, body, options)
}
