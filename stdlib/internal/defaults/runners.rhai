//! What a runner has unless it defines its own. docs/extending.md describes each function.

fn outlives_llmd() {
    true
}

fn is_running(load) {
    false
}

fn holders(stack) {
    []
}
