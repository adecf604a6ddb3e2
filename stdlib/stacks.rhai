//! What every phase needs to know about a stack.

/// Returns the module to import for the stack's method. With `recordOnly` that is `existing`, which deploys nothing.
fn method(stack) {
    module_path("methods", if "recordOnly" in stack { "existing" } else { stack.method })
}

/// Returns the module to import for the stack's engine.
fn engine(stack) {
    module_path("engines", if "recordOnly" in stack { "custom" } else { stack.engine })
}

/// Returns the namespace's stacks as `llmd list --json` shows them. The options are those of `k.stacks`.
fn list(options) {
    import "internal/loads" as loads;
    cluster().stacks(options).map(|listed| listed.filter(|key| key != "facts") + #{ load: loads::state(listed) })
}

/// Returns the stack that `llmd list` shows under this id, as far as a teardown needs it. Throws if there is none, unless
/// only its claims are wanted, which outlast the record.
fn by_id(id, for_claims) {
    let k = cluster();
    let listed = k.stacks().find(|stack| stack.id == id);
    if listed == () && !for_claims {
        fail(`namespace ${k.namespace} has no stack ${id}`, #{ kind: "not_found", hint: "see llmd list -A, and name the namespace with -p" });
    }
    if listed?.owner != () {
        info(`${id} was made by ${listed.owner} as ${listed.from} at ${listed.created}`);
    }
    let known = #{ id: id, recordOnly: true, name: listed?.name ?? id, method: listed?.method ?? "existing", model: #{ name: "whatever it serves" } };
    merge(spec("cluster-endpoint").stacks[0], known)
}

/// Returns the stack, with `recordOnly` if its method does not load, so that a teardown can still free its GPUs.
/// The caller's scope then fails at its end.
fn without_broken_method(stack) {
    let path = method(stack);
    try {
        import path as loaded;
    } catch (error) {
        let cause = if type_of(error) == "map" { error.message } else { `${error}` };
        defer(|| fail(`done by the stack's record alone, since stdlib/${path}.rhai does not load: ${cause}`, #{ kind: "input" }));
        return stack + #{ recordOnly: true };
    }
    stack
}

/// Returns the module to import for the stack's harness.
fn harness(stack) {
    module_path("harnesses", stack.harness.name)
}

/// Returns the stack. If -t named no method, its load goes to the Service or pod with that in its name.
fn or_found_by_name(stack) {
    if "method" !in (spec().flagged.get(stack.name) ?? []) || stack.method in module_names("methods") {
        return stack;
    }
    stack + #{ method: "existing", endpointUrl: if stack.endpointUrl == "" { stack.method } else { stack.endpointUrl } }
}

/// Tells whether the load goes to what the stack's method deployed, and not to a server named with -U.
fn is_deployed_by_llmd(stack) {
    stack.endpointUrl == ""
}

/// Tells whether the stack's method needs a cluster.
fn on_cluster(stack) {
    import method(stack) as method;
    method::on_cluster()
}

/// Opens a phase, whose time is shown when it ends. The first says where it will act, so that a wrong context is seen at once.
fn open_phase(title, stack, model) {
    let setting = [`stack ${stack.name} (${stack.method}), ${model}`];
    if !is_dry_run() && on_cluster(stack) {
        let k = cluster(stack);
        setting = [`cluster ${k.context} at ${k.server}, user ${k.user}`, `${setting[0]}, namespace ${k.namespace}`];
    }
    begin_phase(`${title} of ${stack.name}`, setting);
}

/// Opens a phase that is about the spec's own model.
fn open_phase(title, stack) {
    import method(stack) as method;
    let is_unread = "model" in method::unread_sections() && "identified" !in stack;
    open_phase(title, stack, if is_unread { "the model of its files" } else { stack.model.name })
}

/// Returns the command that runs a phase on this very stack, from any folder and whatever the current context.
fn command_for(phase, stack) {
    if "id" in stack && "recordOnly" in stack {
        return (["llmd", "teardown", stack.id, "-p", cluster().namespace] + cluster().flags).map(|word| shell_quote(word)).join(" ");
    }
    let words = ["llmd", phase, "--spec", spec().path, "-t", stack.method];
    if spec().stacks.some(|other| other.name != stack.name) || spec().is_narrowed {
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
    if !is_dry_run() {
        if_abandoned(`finish the job with: ${command_for(phase, stack)}`);
    }
}
