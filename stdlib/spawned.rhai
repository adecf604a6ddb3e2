//! Objects that an operator makes for one of the stack's, and leaves behind when that one goes.
//! They are taken into the stack's record, so that teardown treats them like any other.

/// Records what `parent`, a `kind/name`, will spawn; call it before applying that. Each of `children` has a `kind` and a
/// `selector` that nobody else's objects match.
/// It may have `pod_label`, the label in which an object's pods carry its name.
fn expect(k, parent, children) {
    k.remember("spawned", #{ parent: parent, children: children });
}

/// Deletes the parent, so that no more can come, and records what it has spawned. Returns that as `kind/name`.
fn close(k) {
    let parent = k.recall("spawned")?.parent;
    if parent == () {
        return [];
    }
    try {
        k.delete(parent, #{ timeout: "1m" });
        info(`deleted ${parent}`);
    } catch (error) {
        // It stays in the record, so teardown will fail on it, after freeing the GPUs.
        warn(error.message);
    }
    adopt(k)
}

/// Records what has been spawned so far, which then expires with the stack. Returns that as `kind/name`.
fn adopt(k) {
    let adopted = [];
    for child in k.recall("spawned").children {
        let objects = if k.serves(child.kind) { k.list(child.kind, child.selector) } else { [] };
        for object in objects {
            let name = object.metadata.name;
            if "pod_label" in child {
                for pod in k.list("pods", `${child.pod_label}=${name}`) {
                    mark(k, `pod/${pod.metadata.name}`);
                }
            }
            if "deletionTimestamp" !in object.metadata && mark(k, `${child.kind}/${name}`) {
                k.apply(#{ apiVersion: object.apiVersion, kind: object.kind, metadata: #{ name: name } });
                adopted.push(`${child.kind}/${name}`);
            }
        }
    }
    adopted
}

// False if the object has gone meanwhile. A stack's own handle would refuse to touch it.
private fn mark(k, target) {
    try {
        connect(#{ namespace: k.namespace }).patch(target, #{ metadata: #{ labels: #{ "llmd/stack": k.stack_id } } });
    } catch (error) {
        if error.kind != "not_found" {
            throw error;
        }
        return false;
    }
    true
}
