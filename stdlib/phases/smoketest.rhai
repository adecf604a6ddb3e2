//! Ready pods are not proof of a working stack, so this asks for a real token over the Service.
import "internal/serving/strangers" as strangers;
import "openai" as openai;
import "stacks" as stacks;

/// Throws unless the server lists the model and completes a prompt.
fn phase(stack, endpoint) {
    stacks::open_phase("Smoke test", stack, endpoint.model);
    if flags().dry_run {
        return;
    }
    if "own" in endpoint {
        // It would be sent the key.
        strangers::refuse(cluster(stack), endpoint);
    }
    let text = openai::once_started(stack, || first_token(stack, endpoint));
    info(`${endpoint.model} answered: ${json_text(text)}`);
}

private fn first_token(stack, endpoint) {
    let served = openai::models(stack, endpoint);
    if !served.some(|name| is_same_model(name, endpoint.model)) {
        fail(`${endpoint.url} serves ${served.join(", ")}, not ${endpoint.model}`, #{
            hint: "make model.name and the server's --served-model-name agree",
        });
    }
    openai::complete(stack, endpoint, "The capital of France is")
}
