//! An endpoint has `url` and `model`; endpoints.rhai lists what else it may have.
import "endpoints" as endpoints;
import "openai" as openai;
import "stacks" as stacks;

/// Returns the server that `endpointUrl` names, or else the method's own endpoint.
fn phase(stack) {
    import stacks::method(stack) as method;
    let place = if !stacks::is_deployed_by_llmd(stack) { stack.endpointUrl };
    if flags().dry_run {
        return #{ url: place ?? "http://not-deployed.invalid", model: stack.model.name };
    }
    if place == () {
        return #{ model: stack.model.name } + method::endpoint(stack) + if method::on_cluster() { #{ own: true } } else { #{} };
    }
    let endpoint = if method::on_cluster() {
        let k = connect(#{ namespace: stack.namespace.name });
        openai::once_started(stack, || endpoints::find(k, place))
    } else if "://" in place {
        #{ url: place }
    } else {
        fail(`-U ${place} is not a URL, and the method ${stack.method} uses no cluster`, #{ kind: "input" })
    };
    endpoint + #{ model: model_at(stack, endpoint) }
}

// With no spec and no -m, the server's only model is the one meant.
private fn model_at(stack, endpoint) {
    if flags().spec != () || flags().model != () {
        return stack.model.name;
    }
    // Pods may be starting. A bare URL that does not answer is more likely a wrong one.
    let ask = || openai::models(stack, endpoint);
    let served = if "via" in endpoint { openai::once_started(stack, ask) } else { ask.call() };
    if served.len() != 1 {
        fail(`${endpoint.url} serves ${served.len()} models: ${served.join(", ")}`, #{ kind: "input", hint: "name one with -m" });
    }
    served[0]
}
