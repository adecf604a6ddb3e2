//! Sends the load and collects the results.
import "internal/course" as course;
import "internal/evidence" as evidence;
import "internal/identity" as identity;
import "internal/job/manifest" as job;
import "internal/loads" as loads;
import "internal/measurement" as measurement;
import "internal/timing" as timing;
import "stacks" as stacks;

/// Returns the results' `dir` and `summary`, or throws if the run failed.
fn phase(stack, endpoint) {
    import stacks::harness(stack) as harness;
    stacks::open_phase("Run", stack, endpoint.model);
    let stack = timing::with_timeout_for_load(stack);
    let dir = results_folder(stack);
    if flags().dry_run {
        if harness::in_job(stack) {
            sealed(job::manifest(stack, endpoint, "kubernetes")).for_each(|| print("---\n" + to_yaml(this)));
        }
        return #{ dir: dir, summary: () };
    }

    if stacks::on_cluster(stack) {
        timing::check_login(cluster(stack), stack);
    }
    identity::note(stack, dir);
    let servers = measurement::prepare(stack, endpoint);
    if !harness::sends_load() {
        evidence::gather(stack, dir, servers, || ());
        harness::run(stack, endpoint, dir);
        return #{ dir: dir, summary: () };
    }
    measurement::conclude(stack, dir, servers, || course::follow(stack, endpoint, dir, servers, || send(stack, endpoint, dir, servers)))
}

private fn send(stack, endpoint, dir, servers) {
    import stacks::harness(stack) as harness;
    if harness::in_job(stack) {
        loads::send(stack, endpoint, dir, #{ runner: "job", servers: servers });
    } else {
        harness::run(stack, endpoint, dir);
    }
}
