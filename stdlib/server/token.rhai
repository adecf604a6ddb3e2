//! The Hugging Face token. It reaches pods through a Secret that the namespace's stacks share.
import "server/checks" as checks;

// What llm-d, Dynamo and OME call theirs. Listing Secrets instead would read everybody's.
const USUAL_NAMES = ["llm-d-hf-token", "hf-token-secret", "hf-token"];
const USUAL_KEYS = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HUGGINGFACE_API_KEY", "token"];

/// The stack, with the token of a Secret that the namespace already has if it was given none.
fn adopt(k, stack) {
    let hub = stack.huggingface;
    if !hub.enabled || type_of(hub.token) != "()" {
        return stack;
    }
    let others = global::USUAL_NAMES.filter(|name| name != hub.secretName);
    for name in [hub.secretName] + others {
        let values = checks::if_allowed(`secret/${name} for a token`, || k.secret(name)) ?? #{};
        let key = ([hub.tokenKey] + global::USUAL_KEYS).find(|key| key in values);
        if key != () {
            stack.huggingface += #{ token: values[key], secretName: name, tokenKey: key };
            break;
        }
    }
    stack
}

/// Has the namespace's token masked in logs, even by a process that was given none or another.
fn learn(k, stack) {
    stack.huggingface.token = ();
    adopt(k, stack);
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
