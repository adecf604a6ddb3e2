import "job" as job;
import "job/manifest" as manifest;
import "results" as results;
import "serving" as serving;
import "snapshot" as snapshot;
import "stacks" as stacks;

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

    let engines = if stacks::on_cluster(stack) { serving::engines(cluster(stack), endpoint) } else { [] };
    conclude(stack, dir, engines, || if harness::in_job(stack) {
        job::start(stack, endpoint);
        job::finish(stack, dir);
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
