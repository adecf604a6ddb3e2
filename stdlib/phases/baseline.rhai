//! Fails a run that is worse than the results that `baseline.path` names.

const MAKE_ONE = "make one with a run that has no baseline.path";
const MORE_CPU = "make one with more CPU in harness.resources, or more pods with -j";

/// Finds and proves each stack's baseline, so that a long run never ends on a wrong path.
fn resolve(stacks) {
    let found = #{};
    for stack in stacks.filter(|stack| stack.baseline.path != "") {
        if flags().detach {
            refuse("a detached run is not judged against baseline.path", "unset it, and use llmd compare after llmd fetch");
        }
        found[label(stack)] = proven(anchor(stack));
    }
    found
}

/// Compares the run with its baseline, saves the comparison, and throws if it is worse. `baselines` is what `resolve` returned.
fn phase(stack, baselines) {
    let baseline = baselines.get(label(stack));
    if baseline == () || flags().dry_run {
        return;
    }
    let dir = results_folder(stack);
    let comparison = compare(baseline, dir, #{ threshold: stack.baseline.threshold, in_progress: true, verdict: false });
    print(comparison.remove("table"));
    write_json(`${dir}/comparison.json`, comparison);
    if !comparison.passed {
        note_findings(dir, comparison.findings);
        fail(`the run failed against its baseline: ${comparison.problems.join(" ")}`, #{ hint: `its results are in ${dir}`, verdict: true });
    }
}

private fn label(stack) {
    `${stack.name} (${stack.method})`
}

// Were `latest` last night's run, a little worse each night would always pass, and so would a regression's second night.
private fn anchor(stack) {
    let parts = stack.baseline.path.split("/");
    while parts.get(-1) in ["", "summary.json"] {
        parts.pop();
    }
    if parts.pop() != "latest" {
        return stack.baseline.path;
    }
    let workspace = (parts + ["."]).join("/");
    let runs = [];
    for name in if path_exists(workspace) { list_folder(workspace) } else { [] } {
        let dir = `${workspace}/${name}`;
        let run = if path_exists(`${dir}/run.json`) { read_run(dir) };
        if run?.status == "passed" && run.stack == stack.name && run.method == stack.method && !was_gated(dir) {
            runs.push(run + #{ dir: dir });
        }
    }
    runs.sort(|a, b| if a.started > b.started { -1 } else if a.started < b.started { 1 } else { 0 });
    for run in runs {
        if !client_lagged(run.dir) {
            return run.dir;
        }
        warn(`${run.dir} is no baseline, since its client lagged; ${global::MORE_CPU}`);
    }
    if !runs.is_empty() {
        refuse(`${stack.baseline.path} has no baseline: the client lagged in each run that could be one`, global::MORE_CPU);
    }
    refuse(`${stack.baseline.path} has no baseline: no run of ${label(stack)} beside it passed with no baseline.path`, global::MAKE_ONE)
}

private fn summary_of(path) {
    read_json(if path_exists(`${path}/summary.json`) { `${path}/summary.json` } else { path })
}

private fn client_lagged(path) {
    summary_of(path).stages.some(|stage| "client_lagged" in stage.flags || "client_throttled" in stage.flags)
}

private fn read_run(dir) {
    try {
        return read_json(`${dir}/run.json`);
    } catch (error) {
        warn(`${dir} is damaged, so it is no baseline: ${error.message}`);
    }
    ()
}

// The first test spares reading every night's spec. The second tells a run that was only collected later.
private fn was_gated(dir) {
    path_exists(`${dir}/comparison.json`) || read_yaml(`${dir}/spec.yaml`).baseline.path != ""
}

private fn proven(path) {
    if !path_exists(path) {
        refuse(`the baseline ${path} does not exist`, global::MAKE_ONE);
    }
    if path_exists(`${path}/experiment.json`) {
        refuse(`the baseline ${path} is an experiment`, "name the folder of one of its points");
    }
    // Only a whole run that passed is as good as itself.
    let comparison = compare(path, path);
    if summary_of(path).passed && client_lagged(path) {
        refuse(`${path} is no baseline, since its client lagged`, global::MORE_CPU);
    }
    if !comparison.passed {
        fail(`the baseline ${path} is not a run that passed`, #{ kind: "input", detail: comparison.problems[0], hint: global::MAKE_ONE });
    }
    real_path(path)
}

private fn refuse(message, hint) {
    fail(message, #{ kind: "input", hint: hint });
}
