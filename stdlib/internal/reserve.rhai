//! Finds what would stop the load before a GPU is taken, by giving the load's pods their place first.
import "internal/identity" as identity;
import "internal/job/admission" as admission;
import "internal/snapshot" as snapshot;
import "internal/timing" as timing;
import "stacks" as stacks;

/// Calls `standup`, and returns its endpoint. A fault in the load's pods ends it at once.
fn around(stack, standup) {
    if is_dry_run() || !stacks::on_cluster(stack) {
        return standup.call();
    }
    import stacks::harness(stack) as harness;
    let k = cluster(stack);
    timing::check_login(k, stack);
    stacks::advise("teardown", stack);
    timing::keep_alive(k, stack);
    identity::note(stack, results_folder(stack));
    snapshot::follow(stack, results_folder(stack));
    if !harness::in_job(stack) {
        return standup.call();
    }
    admission::reserve(timing::with_timeout_for_load(stack));
    alongside(|| admission::warm_up(stack), standup, #{ needed: true })
}
