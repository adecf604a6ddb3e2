//! What every phase needs to know about a stack.

/// The module to import for the stack's method.
fn method(stack) {
    module_path("methods", stack.method)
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
