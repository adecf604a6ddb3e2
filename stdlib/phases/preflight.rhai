//! Refuses a stack that this cluster cannot run, before anything is created.
import "internal/autoscaler" as autoscaler;
import "stacks" as stacks;

/// Refuses flags that do not go with a standup, and calls the method's `preflight`.
fn phase(stack) {
    import stacks::method(stack) as method;
    if !stacks::is_deployed_by_llmd(stack) {
        fail("-U names a server that is already there, so there is nothing to stand up", #{
            kind: "input",
            hint: "benchmark it with `llmd run -U URL`",
        });
    }
    if flags().detach {
        fail("--detach is for `llmd run`: nothing would be left to tear the stack down", #{ kind: "input" });
    }
    if flags().ttl != () && !method::on_cluster() {
        fail(`--ttl is for a stack on a cluster, and the method ${stack.method} uses none`, #{ kind: "input" });
    }
    stacks::open_phase("Preflight", stack);
    if !flags().dry_run {
        autoscaler::preflight(stack);
        method::preflight(stack);
    }
}
