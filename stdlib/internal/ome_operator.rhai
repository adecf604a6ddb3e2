//! What every use of OME needs of its operator.

/// Throws unless the cluster has each of these kinds of OME's, given as plurals.
fn require(k, kinds) {
    let missing = kinds.map(|kind| `${kind}.ome.io`).filter(|kind| !k.serves(kind));
    if !missing.is_empty() {
        fail(`the cluster lacks OME's ${missing.join(", ")}`, #{
            kind: "not_found",
            hint: "have OME installed, with its charts ome-crd and ome-resources",
        });
    }
}

/// As `kind/name`. KServe has kinds of the same names, so the group is spelt out.
fn target(object) {
    `${object.kind.to_lower()}s.ome.io/${object.metadata.name}`
}

/// Waits until the object's `status.state` is none of `idle`, or else blames `suspects`.
fn wait_for_answer(k, stack, target, idle, suspects) {
    try {
        k.wait_for(target, |object| state(object) !in idle, #{ timeout: stack.ome.operatorTimeout, must_exist: true });
    } catch (error) {
        if error.get("kind") == "timeout" {
            unanswered(stack, target, suspects);
        }
        throw error;
    }
}

fn unanswered(stack, target, suspects) {
    fail(`OME did not act on ${target} within ${stack.ome.operatorTimeout} s`, #{
        kind: "timeout",
        hint: `check ${suspects}, or raise ome.operatorTimeout`,
    });
}

fn state(object) {
    object.get("status")?.get("state") ?? ""
}
