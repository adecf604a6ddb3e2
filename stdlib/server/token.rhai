//! The Hugging Face token. It reaches pods through a Secret that the namespace's stacks share.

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

/// The `env` entries that read the Secret.
fn variables(stack) {
    if secrets(stack).is_empty() {
        return [];
    }
    let source = #{ secretKeyRef: #{ name: stack.huggingface.secretName, key: stack.huggingface.tokenKey } };
    [#{ name: "HF_TOKEN", valueFrom: source }, #{ name: "HUGGING_FACE_HUB_TOKEN", valueFrom: source }]
}
