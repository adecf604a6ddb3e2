//! Before a GPU is taken: may the model be read, and will it fit?
import "server/gpus" as gpus;
import "storage" as storage;

/// Checks one role of the stack. `server` has its `name`, `role`, `machine`, `container` and number of `pods`.
fn check(k, stack, server) {
    let launch = vllm_launch(server.container);
    let model = if is_hub_id(launch.source) { launch.source } else { stack.model.huggingfaceId };
    let options = settings(stack, server.role, launch) + #{ token: stack.huggingface.token ?? false };
    let machine = server.machine;
    if machine.gpus > 0 {
        let nodes = gpus::candidates(k, machine);
        options += #{ gpus: machine.gpus } + gpu(stack, machine, nodes);
        if nodes != () {
            gpus::report_free(k, machine, nodes, server.pods);
        }
    }

    let readable = is_readable(stack, server, launch, model, options);
    if !launch.unread.is_empty() {
        return warn(`capacity of ${server.name}: unknown, as only the pod will know ${launch.unread.join(", ")}`);
    }
    let report = if readable { estimate(server, model, options) };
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

// A server that is not seen to be vLLM is judged by what the spec says of it.
private fn settings(stack, role, launch) {
    if launch.is_vllm {
        return launch.settings;
    }
    let model = stack.model;
    let amounts = #{
        tp: role.parallelism.tensor,
        max_model_len: model.maxModelLen,
        gpu_memory_utilization: model.gpuMemoryUtilization,
        block_size: model.blockSize,
        max_num_seqs: model.maxNumSeq,
        max_num_batched_tokens: model.maxNumBatchedTokens,
    };
    // Only vLLM is known to refuse to start when the model's whole context does not fit.
    #{ max_model_len: "auto" } + amounts.filter(|key| this != () && this > 0) + launch.settings
}

private fn gpu(stack, machine, nodes) {
    let name = gpus::kind(machine, nodes);
    let labelled = gpus::least_gib(nodes);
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
        standing = model_access(model, #{ token: options.token, revision: options.get("revision") });
    } catch (error) {
        standing = error + #{ access: "unreachable" };
    }
    if standing.access in ["open", "granted"] {
        return true;
    }

    let downloads = storage::caches_model(stack, server.role);
    let variables = server.container.env + stack.downloadJob.extraEnvVars;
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

// vLLM may read what llmd cannot, so llmd's own failure stops nothing.
private fn estimate(server, model, options) {
    try {
        return capacity(model, options);
    } catch (error) {
        warn(`capacity of ${server.name}: unknown: ${error.message}`);
    }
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
