//! The stack's workload profile, as its harness will read it.

// What a profile or a command gets if it asks for one of these keys of `model`, and the spec leaves it to the server.
export const FALLBACKS = #{ maxModelLen: 16384, blockSize: 64, gpuMemoryUtilization: 0.95 };

/// With its placeholders filled and `harness.overrides` applied.
fn of(stack, endpoint) {
    let dataset = stack.harness.dataset;
    of(stack, endpoint, if dataset != "" { absolute_path(dataset) })
}

/// The same, for a harness that will find the data set at another path.
fn of(stack, endpoint, dataset) {
    let harness = stack.harness;
    // A folder fills the placeholder for the folder, and leaves that for the file empty.
    if dataset != () && path_exists(`${harness.dataset}/.`) && !dataset.ends_with("/") {
        dataset += "/";
    }
    let options = #{
        model: endpoint.model,
        url: endpoint.url,
        max_model_len: if stack.model.maxModelLen > 0 { stack.model.maxModelLen } else { global::FALLBACKS.maxModelLen },
        dataset: dataset,
        overrides: harness.overrides,
    };
    if harness.name == "llmd" { workload(harness.profile, options) } else { profile(harness.name, harness.profile, options) }
}

/// For checks, before there is an endpoint.
fn offline(stack) {
    let dataset = stack.harness.dataset;
    if dataset != "" && !path_exists(dataset) {
        fail(`the data set ${dataset} is not on this machine`, #{ kind: "input", hint: "download it, and give -x its path" });
    }
    of(stack, offline_endpoint(stack))
}

/// Stands in for the endpoint in checks.
fn offline_endpoint(stack) {
    #{ url: "http://not-deployed.invalid", model: stack.model.name }
}
