//! Fails a run that is worse than the results that `baseline.path` names.

/// Proves that the baseline is there, so that a long run never ends on a misspelt path.
fn check(stack) {
    let path = stack.baseline.path;
    if path == "" {
        return;
    }
    if !path_exists(path) {
        fail(`the baseline ${path} does not exist`, #{ kind: "input", hint: "make one with a run that has no baseline.path" });
    }
    if flags().detach {
        fail("a detached run is not judged against baseline.path", #{ kind: "input", hint: "unset it, and use llmd compare after llmd fetch" });
    }
}

/// Each stack's baseline by its name, with links followed.
fn resolve(stacks) {
    let found = #{};
    for stack in stacks {
        found[stack.name] = if stack.baseline.path != "" { real_path(stack.baseline.path) };
    }
    found
}

fn phase(stack, baseline) {
    if baseline == () || flags().dry_run {
        return;
    }
    let dir = results_folder(stack);
    let comparison = compare(baseline, dir, #{ threshold: stack.baseline.threshold, in_progress: true });
    print(comparison.remove("table"));
    write_json(`${dir}/comparison.json`, comparison);
    if !comparison.passed {
        fail(`the run failed against its baseline: ${comparison.problems.join(" ")}`);
    }
}
