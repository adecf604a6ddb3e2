//! What a runner has unless it defines its own. docs/plug-ins/runners.md describes the rest.

fn outlives_llmd() {
    true
}

/// Whether the load is known to be still under way.
fn is_running(load) {
    false
}

/// The objects that a teardown must spare if a pending load's results cannot be copied.
fn holders(stack) {
    []
}
