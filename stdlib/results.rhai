//! The files that say what a results folder is. docs/results.md describes them.
import "stacks" as stacks;

/// Starts the stack's results folder, and marks it passed or failed when the caller's scope ends.
fn record(stack) {
    if !flags().dry_run {
        record(stack, results_folder(stack), now().text);
    }
}

/// The same, for a run that an earlier process started.
fn record(stack, dir, started) {
    let platform = #{ host: host_platform(), cluster: cluster_platform(stack) };
    write_text(`${dir}/spec.yaml`, to_yaml(stack));
    write_json(`${dir}/platform.json`, platform);

    // A folder that still says `running` was left by a process that was killed.
    let run = #{
        format: 1,
        stack: stack.name,
        method: stack.method,
        description: stack.description,
        started: started,
        status: "running",
    };
    write_json(`${dir}/run.json`, run);
    defer(|| info(`results: ${dir}`));
    on_success(|| finish(dir, run + #{ status: "passed" }));
    on_failure(|error| finish(dir, run + #{ status: "failed", error: error }));
}

fn summary(dir) {
    from_json(read_text(`${dir}/summary.json`))
}

/// Throws unless the summary passed.
fn judge(summary, dir) {
    if !summary.passed {
        fail(`the run failed: ${summary.problems.join("; ")}`, #{ hint: `its results are in ${dir}` });
    }
}

private fn finish(dir, run) {
    write_json(`${dir}/run.json`, run + #{ ended: now().text });
}

private fn cluster_platform(stack) {
    if stacks::on_cluster(stack) {
        let k = cluster(stack);
        #{ context: k.context, server: k.server, namespace: k.namespace, platform: k.platform, version: k.version }
    }
}
