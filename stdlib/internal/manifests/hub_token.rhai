//! The Hugging Face token, for files whose pods read it from a Secret that they do not bring.
import "internal/manifests/workloads" as workloads;
import "internal/server/token" as token;

/// The `stack` with the token that the pods get, the `secrets` to make, and the `objects`, which read it from there.
/// With no token to be had, they do without, as an open model can. `k` is () for a plan.
fn provided(k, stack, objects) {
    let hub = stack.huggingface;
    let is_brought = objects.some(|object| object.kind == "Secret" && object.metadata.name == hub.secretName);
    if is_brought || redirected(objects, hub, #{ name: "" }) == objects {
        return #{ stack: if k == () { stack } else { token::adopt(k, stack) }, secrets: [], objects: objects };
    }
    if k != () {
        stack = token::for_pods(k, merge(stack, #{ huggingface: #{ sendToken: "always" } }));
    }
    let secrets = token::secrets(stack);
    let change = if secrets.is_empty() { #{ optional: true } } else { #{ name: stack.huggingface.secretName, key: stack.huggingface.tokenKey } };
    #{ stack: stack, secrets: secrets, objects: redirected(objects, hub, change) }
}

private fn redirected(objects, hub, change) {
    objects.map(|object| {
        for place in workloads::templates(object) {
            let pod = workloads::at(object, place.path).spec;
            for list in ["containers", "initContainers"].filter(|list| pod.get(list) != ()) {
                pod[list] = pod[list].map(|container| {
                    if container.get("env") == () { container } else { container + #{ env: container.env.map(|entry| variable(entry, hub, change)) } }
                });
            }
            object = workloads::changed(object, place.path, #{ spec: pod });
        }
        object
    })
}

private fn variable(entry, hub, change) {
    let reference = workloads::at(entry, ["valueFrom", "secretKeyRef"]);
    if reference?.get("name") == hub.secretName && reference.get("key") == hub.tokenKey {
        entry.valueFrom.secretKeyRef += change;
    }
    entry
}
