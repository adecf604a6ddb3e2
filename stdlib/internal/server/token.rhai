//! The Hugging Face token. It reaches the pods that need it through a Secret.
import "internal/server/checks" as checks;

// What llm-d, Dynamo and OME call theirs. Listing Secrets instead would read everybody's.
const USUAL_NAMES = ["llm-d-hf-token", "hf-token-secret", "hf-token"];
const USUAL_KEYS = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_API_KEY", "token"];

// Spec text that may lead a pod to a repository other than the model's, or to the token by name.
const SIGNS_OF_NEED = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_ENDPOINT", "hf-token", "speculative", "lora", "--tokenizer"];

/// The stack, with the token of a Secret that the namespace's people have made if it was given none.
fn adopt(k, stack) {
    let hub = stack.huggingface;
    if !hub.enabled || type_of(hub.token) != "()" {
        return stack;
    }
    for name in names(k, stack) {
        let values = if may_be_offered(k, name) { checks::if_allowed(`secret/${name} for a token`, || k.secret(name)) };
        let key = ([hub.tokenKey] + global::USUAL_KEYS).find(|key| key in (values ?? #{}));
        if key != () {
            stack.huggingface += #{ token: values[key], secretName: name, tokenKey: key };
            break;
        }
    }
    stack
}

/// The same for what is deployed, which gets no token that it does not need.
fn for_pods(k, stack) {
    let stack = adopt(k, stack);
    let hub = stack.huggingface;
    if type_of(hub.token) == "()" {
        return stack;
    }
    if hub.sendToken == "auto" && !may_be_needed(stack) {
        stack.huggingface.token = ();
    } else if is_taken(k, hub.secretName) && !is_mentioned(stack, hub.secretName) {
        stack.huggingface.secretName = own_name(k);
    }
    stack
}

/// The same for a load, whose server may have another model than the spec's.
fn for_load(k, stack, endpoint) {
    let served = endpoint.get("model") ?? stack.model.name;
    let asked = if served == stack.model.name { stack } else { merge(stack, #{ model: #{ huggingfaceId: served } }) };
    stack + #{ huggingface: for_pods(k, asked).huggingface }
}

/// Has the namespace's token masked in logs, even by a process that was given none or another.
fn learn(k, stack) {
    stack.huggingface.token = ();
    adopt(k, stack);
}

private fn names(k, stack) {
    let named = stack.huggingface.secretName;
    [own_name(k), named].filter(|name| name != ()) + global::USUAL_NAMES.filter(|name| name != named)
}

private fn own_name(k) {
    try { return `${k.stack_id}-hf-token`; } catch { /* the handle is bound to no stack */ }
}

private fn may_be_offered(k, name) {
    try {
        let found = k.find(`secret/${name}`);
        return found != () && !is_another_stacks(k, found);
    } catch {
        // The read of its values says why.
        return true;
    }
}

// Its token is that of whoever made that stack, and was not offered to others.
private fn is_another_stacks(k, found) {
    let users = keys(found?.metadata?.get("labels") ?? #{}).filter(|label| label.starts_with("used-by.llmd/"));
    !users.is_empty() && !users.some(|label| `${label}-hf-token` == `used-by.llmd/${own_name(k)}`)
}

private fn is_taken(k, name) {
    try { return is_another_stacks(k, k.find(`secret/${name}`)); } catch { return false; }
}

private fn may_be_needed(stack) {
    if stack.harness.tokenizer !in ["auto", "none"] || global::SIGNS_OF_NEED.some(|sign| is_mentioned(stack, sign)) {
        return true;
    }
    try {
        return model_access(stack.model.huggingfaceId, #{ token: false }).access != "open";
    } catch {
        return true;
    }
}

private fn is_mentioned(stack, text) {
    text in json_text(stack + #{ huggingface: (), description: () })
}

/// The Secret, or nothing when there is no token.
fn secrets(stack) {
    let hub = stack.huggingface;
    if type_of(hub.token) == "()" {
        return [];
    }
    let data = #{};
    data[hub.tokenKey] = hub.token;
    [#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: hub.secretName }, stringData: data }]
}

/// Makes the Secret. A token changes no figure, so one that somebody else has put there is used in its place.
fn provide(k, secrets) {
    for secret in secrets {
        try {
            k.apply(secret, #{ share: true });
        } catch (error) {
            let key = keys(secret.stringData)[0];
            let theirs = if error.get("kind") == "conflict" { k.secret(secret.metadata.name) };
            if theirs == () || key !in theirs {
                throw error;
            }
            k.apply(secret + #{ stringData: theirs.filter(|name| name == key) }, #{ share: true });
            warn(`secret/${secret.metadata.name} holds another token, which the pods will use`);
        }
    }
}

/// The `env` entries that read the Secret.
fn variables(stack) {
    if secrets(stack).is_empty() {
        return [];
    }
    let source = #{ secretKeyRef: #{ name: stack.huggingface.secretName, key: stack.huggingface.tokenKey } };
    [#{ name: "HF_TOKEN", valueFrom: source }, #{ name: "HUGGING_FACE_HUB_TOKEN", valueFrom: source }]
}
