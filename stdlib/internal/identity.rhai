//! The engine and the model of a stack whose method reads them from the user's files, and not from the spec.
import "stacks" as stacks;

/// The stack as its method's `identify` finds it, for a standup.
fn planned(stack) {
    import stacks::method(stack) as method;
    if "identified" in stack { stack } else { with_keys(stack, method::identify(stack)) }
}

/// Notes that in the stack's record, where every later phase finds it.
fn remember(stack) {
    // An earlier standup's must not stay.
    if "identified" in stack || (stacks::on_cluster(stack) && cluster(stack).recall("identity") != ()) {
        cluster(stack).remember("identity", stack.get("identified"));
    }
}

/// The stack as it was stood up, whatever has become of its files.
fn deployed(stack) {
    if "identified" in stack || !stacks::is_deployed_by_llmd(stack) || !stacks::on_cluster(stack) {
        return stack;
    }
    if is_dry_run() { planned(stack) } else { with_keys(stack, cluster(stack).recall("identity") ?? #{}) }
}

/// Mends the spec in a results folder that was begun before this was known.
fn note(stack, dir) {
    if "identified" in stack && path_exists(`${dir}/spec.yaml`) {
        write_text(`${dir}/spec.yaml`, to_yaml(stack));
    }
}

private fn with_keys(stack, found) {
    if found.is_empty() { stack } else { merge(stack, found) + #{ identified: found } }
}
