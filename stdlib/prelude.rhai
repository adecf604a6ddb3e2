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

/// Prints what is serving in the namespace: each server's pod, GPUs, queue, use of the KV cache and prefix hit rate.
fn top() {
    top(#{})
}

/// Does the same with options: `at`, a URL or svc/NAME to look behind, and `every`, a pause after which to redraw until Ctrl-C.
fn top(options) {
    import "internal/probe/top" as top;
    top::show(#{ at: flags().endpoint_url } + options);
}

/// Sends one prompt to a URL, svc/NAME, pod/NAME or gateway/NAME, and returns the `text` with `ttft_ms`, `tpot_ms`, `e2e_ms` and its counts of tokens.
fn ask(place, prompt) {
    ask(place, prompt, #{})
}

/// Does the same, and adds `fields` such as `model` or `max_tokens` to the request.
fn ask(place, prompt, fields) {
    import "internal/probe/ask" as ask;
    ask::once(spec(flags().spec ?? "cluster-endpoint").stacks[0], place, prompt, #{ model: flags().model } + fields)
}
