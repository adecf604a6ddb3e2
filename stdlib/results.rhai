//! A run's results folder. docs/reference/results.md describes its files.
import "internal/run_folder" as run_folder;
import "stacks" as stacks;

/// Starts the stack's results folder. When the caller's scope ends, marks it passed or failed, reports on it, uploads it
/// and announces the result.
fn record(stack) {
    if !is_dry_run() {
        // A process that is refused the stack must not lead `latest` away from the one that has it.
        if stacks::on_cluster(stack) {
            scope(|| {
                on_failure(|error| run_folder::tell_hook(stack, (), error));
                cluster(stack);
            });
        }
        run_folder::record(stack, results_folder(stack), now().text);
    }
}

/// Returns a folder's `status`, which is "not run" if it has no run, and its `summary` or ().
fn outcome(dir) {
    #{
        status: if path_exists(`${dir}/run.json`) { read_json(`${dir}/run.json`).status } else { "not run" },
        summary: if path_exists(`${dir}/summary.json`) { read_json(`${dir}/summary.json`) },
    }
}
