//! An endpoint has `url` and `model`. One on a cluster also has `service`, `port` and `pods`, a label selector.
import "openai" as openai;
import "stacks" as stacks;

fn phase(stack) {
    import stacks::method(stack) as method;
    let url = flags().endpoint_url;
    if flags().dry_run {
        #{ url: url ?? "http://not-deployed.invalid", model: stack.model.name }
    } else if url != () {
        #{ url: url, model: model_at(stack, url) }
    } else {
        method::endpoint(stack)
    }
}

// With no spec and no -m, the server's only model is the one meant.
private fn model_at(stack, url) {
    if flags().spec != () || flags().model != () {
        return stack.model.name;
    }
    let served = openai::models(stack, #{ url: url });
    if served.len() != 1 {
        fail(`${url} serves ${served.len()} models: ${served.join(", ")}`, #{ kind: "input", hint: "name one with -m" });
    }
    served[0]
}
