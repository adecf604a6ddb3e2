//! Small tools for writing Kubernetes objects.

/// The map without its entries that are (), "", [] or #{}.
fn compact(entries) {
    entries.filter(|key| this != () && this != "" && this != [] && this != #{})
}

/// Objects and releases as `plan` shows them: after their Namespace and inside it, if one is named.
fn in_namespace(name, objects) {
    if name == "" {
        return objects;
    }
    let placed = [#{ apiVersion: "v1", kind: "Namespace", metadata: #{ name: name } }];
    for object in objects {
        placed.push(if "kind" in object { merge(#{ metadata: #{ namespace: name } }, object) } else { object });
    }
    placed
}

/// A container's `env` from a map. Entries that are () or "" are left out.
fn variables(values) {
    let entries = [];
    for name in compact(values).keys() {
        entries.push(#{ name: name, value: `${values[name]}` });
    }
    entries
}

/// A container's `env` followed by the entries of a spec, which win and may hold numbers.
fn overridden(variables, written) {
    for entry in written {
        variables.push(if "value" in entry { entry + #{ value: `${entry.value}` } } else { entry });
    }
    last_by("name", variables)
}

/// The items in order, keeping only the last of those that agree on `key`.
fn last_by(key, items) {
    let kept = [];
    for item in items {
        kept.retain(|earlier| earlier.get(key) != item.get(key));
        kept.push(item);
    }
    kept
}

/// An image's reference, from its `repository` and `tag`.
fn image(parts) {
    if parts.tag == "auto" {
        fail(`the tag of ${parts.repository} is auto, which llmd does not look up`, #{
            kind: "input",
            hint: "name a tag, so that every run measures the same server",
        });
    }
    image_as_written(parts)
}

/// The same, but a tag of `auto` stays: a server with one can be planned, and preflight refuses it.
fn image_as_written(parts) {
    let separator = if parts.tag == "" { "" } else if `${parts.tag}`.starts_with("sha256:") { "@" } else { ":" };
    `${parts.repository}${separator}${parts.tag}`
}

/// A pod template's `metadata`. It asks autoscalers not to evict the pod, which would end the run.
fn pod_metadata(stack, labels, annotations) {
    let stay = #{ "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true" };
    #{ labels: stack.everyPod.labels + labels, annotations: stay + stack.everyPod.annotations + annotations }
}

/// The same for a pod that calls no server. A mesh's sidecar would keep it from ending.
fn unmeshed_metadata(stack, labels) {
    pod_metadata(stack, labels + #{ "sidecar.istio.io/inject": "false" }, #{ "linkerd.io/inject": "disabled" })
}

/// A Job's `metadata`.
fn job_metadata(stack, name) {
    compact(stack.everyJob + #{ name: name })
}

/// A map of labels as the text that selects them.
fn selector(labels) {
    keys(labels).map(|key| `${key}=${labels[key]}`).join(",")
}

/// The number that a text of digits spells, or () for any other value.
fn whole_number(text) {
    if type_of(text) == "string" && text.len() in 1..19 && text.to_chars().all(|digit| digit in "0123456789") { parse_int(text) }
}
