//! Sends the load and collects the results.
import "job" as job;
import "job/manifest" as manifest;
import "ome/benchmark" as benchmark;
import "results" as results;
import "serving" as serving;
import "snapshot" as snapshot;
import "stacks" as stacks;
import "tools/frontend" as frontend;

fn phase(stack, endpoint) {
    import stacks::harness(stack) as harness;
    stacks::open_phase("Run", stack, endpoint.model);
    let dir = results_folder(stack);
    if flags().dry_run {
        if harness::in_job(stack) {
            print("---\n" + to_yaml(manifest::manifest(stack, endpoint, "kubernetes")));
        }
        return #{ dir: dir, summary: () };
    }

    if stacks::on_cluster(stack) {
        frontend::clear_abandoned(stack);
        benchmark::salvage(stack);
    }
    let engines = if stacks::on_cluster(stack) { serving::engines(cluster(stack), endpoint) } else { [] };
    conclude(stack, dir, engines, || if harness::in_job(stack) {
        job::start(stack, endpoint);
        job::finish(stack, dir);
    } else if stacks::on_cluster(stack) {
        run_on_cluster(stack, endpoint, dir);
    } else {
        harness::run(stack, endpoint, dir);
    })
}

/// Calls `measure`, saves the state of the `engines` that served it, and shows and judges its summary.
fn conclude(stack, dir, engines, measure) {
    scope(|| {
        defer(|| snapshot::save(stack, dir));
        defer(|| if path_exists(`${dir}/summary.json`) { results::publish(stack, dir, engines) });
        measure.call();
    });
    let summary = results::summary(dir);
    results::judge(summary, dir);
    #{ dir: dir, summary: summary }
}

// A harness that sends the load by its own means gets the guards that a Job has.
private fn run_on_cluster(stack, endpoint, dir) {
    import stacks::harness(stack) as harness;
    let earlier = job::pending(stack);
    if earlier?.detached == true {
        fail(`the load that was detached at ${earlier.started} has not been collected`, #{
            kind: "conflict",
            hint: `get it with llmd fetch, or stop it: ${stacks::command_for("cancel", stack)}`,
        });
    }
    job::salvage(stack);

    let k = cluster(stack);
    let census = serving::census(k, endpoint);
    scope(|| {
        defer(|| if path_exists(`${dir}/summary.json`) {
            let restarts = serving::restarts(k, census);
            if !restarts.is_empty() {
                note_restarts(dir, restarts);
            }
        });
        harness::run(stack, endpoint, dir);
    });
}
