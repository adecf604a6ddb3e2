import "snapshot" as snapshot;
import "stacks" as stacks;

fn phase(stack, endpoint) {
    import stacks::harness(stack) as harness;
    stacks::open_phase("Run", stack, endpoint.model);
    if flags().dry_run {
        for object in harness::plan(stack) {
            print("---\n" + to_yaml(object));
        }
        return #{ dir: results_folder(stack), summary: () };
    }

    let dir = results_folder(stack);
    let summary = scope(|| {
        defer(|| snapshot::save(stack, dir));
        harness::run(stack, endpoint, dir)
    });

    print(summary_table(summary));
    if !summary.passed {
        fail(`the run failed: ${summary.problems.join("; ")}`, #{ hint: `its results are in ${dir}` });
    }
    #{ dir: dir, summary: summary }
}
