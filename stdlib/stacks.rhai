//! What every phase needs to know about a stack.

/// The module to import for the stack's method. One that is known by its `id` has only its record to go by.
fn method(stack) {
    module_path("methods", if "id" in stack { "existing" } else { stack.method })
}

/// The stack that `llmd list` shows under this id, as far as a teardown needs it.
fn by_id(id) {
    let k = cluster();
    let listed = k.stacks().find(|stack| stack.id == id);
    // Kept claims outlast the record.
    if listed == () && !flags().deep {
        fail(`namespace ${k.namespace} has no stack ${id}`, #{ kind: "not_found", hint: "see llmd list -A, and name the namespace with -p" });
    }
    if listed?.owner != () {
        info(`${id} was made by ${listed.owner} as ${listed.from} at ${listed.created}`);
    }
    let known = #{ id: id, name: listed?.name ?? id, method: listed?.method ?? "existing", model: #{ name: "whatever it serves" } };
    merge(spec("cluster-endpoint").stacks[0], known)
}

/// A team's method that does not load must not keep the GPUs held. That still fails the caller's scope, at its end.
fn without_broken_method(stack) {
    let path = method(stack);
    try {
        import path as loaded;
    } catch (error) {
        let cause = if type_of(error) == "map" { error.message } else { `${error}` };
        defer(|| fail(`done by the stack's record alone, since stdlib/${path}.rhai does not load: ${cause}`, #{ kind: "input" }));
        return stack + #{ id: stack_id(stack) };
    }
    stack
}

/// Has what `k` applies go by itself if this process dies.
fn keep_alive(k, stack) {
    if stack.control.abandonAfter > 0 {
        k.keep_alive(stack.control.abandonAfter);
    }
}

/// The module to import for the stack's harness.
fn harness(stack) {
    module_path("harnesses", stack.harness.name)
}

/// To `run`, a -t that is no method is part of a Service's or a pod's name.
fn or_found_by_name(stack) {
    if flags().method == () || stack.method in module_names("methods") {
        return stack;
    }
    stack + #{ method: "existing", place: stack.method }
}

/// Whether the load goes to what the stack's method deployed, and not to a server named with -U.
fn is_deployed_by_llmd(stack) {
    flags().endpoint_url == () && "place" !in stack
}

/// Whether the stack's method needs a cluster.
fn on_cluster(stack) {
    import method(stack) as method;
    method::on_cluster()
}

/// Opens a phase by saying where it will act, so that a wrong context is seen at once.
fn open_phase(title, stack, model) {
    let place = if flags().dry_run {
        "dry run"
    } else if on_cluster(stack) {
        let k = cluster(stack);
        `cluster ${k.context} at ${k.server}, user ${k.user}, namespace ${k.namespace}`
    } else {
        "this machine"
    };
    heading(`${title}: ${stack.name} (${stack.method}), ${model}, ${place}`);
}

fn open_phase(title, stack) {
    open_phase(title, stack, stack.model.name)
}

/// The command that runs a phase on this very stack, from any folder and whatever the current context.
fn command_for(phase, stack) {
    if flags().id != () {
        return (["llmd", "teardown", stack.id, "-p", cluster().namespace] + cluster().flags).map(|word| shell_quote(word)).join(" ");
    }
    let words = ["llmd", phase, "--spec", spec().path, "-t", stack.method];
    if spec().stacks.some(|other| other.name != stack.name) || !flags().stack.is_empty() {
        words += ["--stack", stack.name];
    } else if stack.name != spec().name {
        words += ["--set", `name=${stack.name}`];
    }
    if on_cluster(stack) {
        let k = cluster(stack);
        words += ["-p", k.namespace] + k.flags;
    }
    words.map(|word| shell_quote(word)).join(" ")
}

/// Has a second signal print the command that finishes the job.
fn advise(phase, stack) {
    if !flags().dry_run {
        if_abandoned(`finish the job with: ${command_for(phase, stack)}`);
    }
}
