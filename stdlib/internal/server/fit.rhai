//! Before a GPU is taken: may the model be read, and will it fit?
import "internal/server/gpu_supply" as gpu_supply;
import "internal/storage" as storage;
import "stacks" as stacks;

/// Checks one of the stack's servers. One that has a `doubt` gets no estimate.
fn check(k, stack, server) {
    import stacks::engine(stack) as engine;
    let launch = engine::read_command(server.pod.containers[0]);
    let model = if is_hub_id(launch.source) { launch.source } else { stack.model.huggingfaceId };
    let options = #{ token: stack.huggingface.token ?? false };
    let machine = server.machine;
    if machine.gpus > 0 {
        let nodes = gpu_supply::candidates(k, machine);
        options += #{ gpus: machine.gpus } + gpu(stack, machine, nodes);
        if nodes != () {
            gpu_supply::report_free(k, machine, nodes, server.pods);
        }
    }

    if !is_readable(stack, server, launch, model, options) {
        return;
    }
    if server.get("doubt") != () {
        return info(`capacity of ${server.name}: unknown, as ${server.doubt}`);
    }
    let report = engine::estimate(stack, server, model, options);
    if report == () {
        return;
    }
    if machine.gpus == 0 {
        report.checks.retain(|check| check.name == "context");
    } else {
        report.needs = [];
        info(capacity_table(report));
    }
    judge(stack, server, report);
}

private fn is_hub_id(source) {
    source != () && !source.starts_with("/") && !source.starts_with(".") && "://" !in source
}

private fn gpu(stack, machine, nodes) {
    let name = gpu_supply::kind(machine, nodes);
    let labelled = gpu_supply::least_gib(nodes);
    let advertised = stack.accelerator.memory;
    if name != () {
        #{ gpu: name }
    } else if labelled != () {
        #{ gpu_memory: labelled }
    } else if advertised > 0 {
        #{ gpu_memory: advertised * 1e9 / 2.0 ** 30 }
    } else {
        #{}
    }
}

private fn is_readable(stack, server, launch, model, options) {
    let standing = ();
    try {
        standing = model_access(model, #{ token: options.token, revision: launch.settings.get("revision") });
    } catch (error) {
        standing = error + #{ access: "unreachable" };
    }
    if standing.access in ["open", "granted"] {
        return true;
    }

    let downloads = storage::caches_model(stack, server.role);
    let variables = server.pod.containers[0].env + stack.downloadJob.extraEnvVars;
    let has_other_hub = variables.some(|entry| entry.name in ["HF_ENDPOINT", "HF_HUB_OFFLINE"]);
    let has_own_weights = !downloads && launch.source != () && !is_hub_id(launch.source);
    let stops = switch standing.access {
        "gated" | "bad_token" => !has_own_weights,
        "missing" => downloads || is_hub_id(launch.source),
        _ => false,
    };
    if stops && !has_other_hub {
        refuse(stack, standing.message, #{ kind: "forbidden", hint: standing.hint });
    } else {
        warn(`the model is unchecked: ${standing.message}`);
    }
    // The checks that need no model still hold.
    standing.access in ["unreachable", "rate_limited"]
}

private fn judge(stack, server, report) {
    for check in report.checks.filter(|check| check.warning || check.verdict == "tight") {
        warn(`${server.name}: ${check.detail}`);
    }
    let faults = report.checks.filter(|check| check.verdict == "no").map(|check| check.detail);
    if !faults.is_empty() {
        let ways = report.advice.map(|change| `use ${change}`) + ["set control.ignoreFailedValidation to try anyway"];
        refuse(stack, `${server.name} would not start: ${faults.join("; ")}`, #{ kind: "failed", hint: ways.join("; or "), does_not_fit: true });
    }
}

private fn refuse(stack, message, more) {
    if !stack.control.ignoreFailedValidation {
        throw more + #{ message: message };
    }
    warn(`${message} (going on, as control.ignoreFailedValidation is set)`);
}
