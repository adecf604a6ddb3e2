//! The files that say what a results folder is. docs/results.md describes them.
import "phases/upload" as upload;
import "profiles" as profiles;
import "stacks" as stacks;

/// Starts the stack's results folder, and marks it passed or failed, reports on it and uploads it when the caller's scope ends.
fn record(stack) {
    if !flags().dry_run {
        // A process that is refused the stack must not lead `latest` away from the one that has it.
        if stacks::on_cluster(stack) {
            cluster(stack);
        }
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
    defer(|| scope(|| {
        on_failure(|error| note_failed_upload(dir, error));
        upload::phase(stack, dir);
    }));
    on_success(|| finish(stack, dir, run + #{ status: "passed" }));
    on_failure(|error| finish(stack, dir, run + #{ status: "failed", error: error }));
}

/// The summary.json of a results folder, as a map.
fn summary(dir) {
    read_json(`${dir}/summary.json`)
}

/// A folder's `status`, and its `summary` or ().
fn outcome(dir) {
    #{
        status: if path_exists(`${dir}/run.json`) { read_json(`${dir}/run.json`).status } else { "not run" },
        summary: if path_exists(`${dir}/summary.json`) { summary(dir) },
    }
}

/// Shows the summary, and writes it in the forms that other tools read.
fn publish(stack, dir, engines) {
    let summary = summary(dir);
    let text = summary_table(summary);
    print(text);
    write_benchmark_reports(dir, #{
        engines: engines,
        namespace: if stacks::on_cluster(stack) { cluster(stack).namespace } else { "" },
        description: stack.description.text,
        keywords: stack.description.keywords,
        profile: profile_if_at_hand(stack, summary),
    });

    let page = env("GITHUB_STEP_SUMMARY");
    if page != () {
        // Indented, it is a block of code whatever a server's message holds.
        let lines = [`${stack.name} (${stack.method})`] + text.split("\n");
        append_text(page, "\n    " + lines.join("\n    ") + "\n");
    }
}

/// Throws unless the summary passed.
fn judge(summary, dir) {
    if !summary.passed {
        fail(`the run failed: ${summary.problems.join(" ")}`, #{ hint: `its results are in ${dir}` });
    }
}

// A load may be fetched from another folder or machine than it was started from.
private fn profile_if_at_hand(stack, summary) {
    try {
        return profiles::of(stack, summary);
    } catch {
        return #{};
    }
}

private fn note_failed_upload(dir, error) {
    let run = read_json(`${dir}/run.json`);
    write_json(`${dir}/run.json`, #{ error: error } + run + #{ status: "failed" });
    report(dir);
}

private fn finish(stack, dir, run) {
    write_json(`${dir}/run.json`, run + #{ ended: now().text });
    let standup = take_standup_times(stack);
    if standup != () {
        write_json(`${dir}/standup.json`, standup);
    }
    report(dir);
}

/// Writes the report. It can be made again from the folder, so a failure does not change the verdict.
fn report(dir) {
    try {
        write_report(dir);
    } catch (error) {
        warn(`no report was written: ${error.message}; try: llmd report ${shell_quote(dir)}`);
    }
}

private fn cluster_platform(stack) {
    if stacks::on_cluster(stack) {
        let k = cluster(stack);
        #{ context: k.context, server: k.server, namespace: k.namespace, platform: k.platform, version: k.version }
    }
}
