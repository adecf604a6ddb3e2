//! The files that say what a results folder is. docs/reference/results.md describes them.
import "hooks" as hooks;
import "internal/profiles" as profiles;
import "phases/upload" as upload;
import "stacks" as stacks;

// Ctrl-C does not stop a cleanup.
const AFTER_RESULT_LIMIT = "10m";

/// As `results::record`, for a run that may have been started by an earlier process.
fn record(stack, dir, started) {
    announce_at_end(stack, dir);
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
    import stacks::harness(stack) as harness;
    if !harness::sends_load() {
        run.without_load = true;
    }
    write_json(`${dir}/run.json`, run);
    defer(|| info(`results: ${dir}`));
    defer(|| scope(|| {
        on_failure(|error| note_failed_upload(dir, error));
        upload::phase(stack, dir);
    }));
    on_success(|| finish(stack, dir, run + #{ status: "passed" }));
    on_failure(|error| finish(stack, dir, run + #{ status: "failed", error: error }));
}

/// Whether `record` has begun this folder and not yet ended it.
fn is_recording(dir) {
    path_exists(`${dir}/run.json`) && read_json(`${dir}/run.json`).status == "running"
}

/// When the caller's scope ends, says once whether all of it passed, and calls the hook `after_result`.
fn announce_at_end(stack, dir) {
    on_success(|| announce(stack, dir, ()));
    on_failure(|error| announce(stack, dir, error));
}

/// Calls the hook `after_result`. `dir` is () if the run did not begin, and `error` is () if it passed.
fn tell_hook(stack, dir, error) {
    let result = #{ passed: error == (), dir: dir, summary: if dir != () { readable_summary(dir) }, error: error };
    result.problems = if error == () { [] } else if result.summary?.passed == false { result.summary.problems } else { [error.message] };
    try {
        with_timeout(global::AFTER_RESULT_LIMIT, || hooks::after_result(stack, result));
    } catch (fault) {
        // The result is final, and has been stored and sent.
        warn(`the hook after_result failed: ${fault.message}`);
    }
}

/// Shows the summary, and writes it in the forms that other tools read.
fn publish(stack, dir, engines) {
    let summary = read_json(`${dir}/summary.json`);
    let text = summary_table(summary, #{ verdict: false });
    print(text);
    write_benchmark_reports(dir, #{
        engines: engines,
        namespace: if stacks::on_cluster(stack) { cluster(stack).namespace } else { "" },
        description: stack.description.text,
        keywords: stack.description.keywords,
        profile: profile_if_at_hand(stack, summary),
    });
    add_to_step_summary(`${stack.name} (${stack.method})` + "\n" + text);
}

/// Throws unless the summary passed.
fn judge(summary, dir) {
    if !summary.passed {
        fail(`the run failed: ${summary.problems.join(" ")}`, #{ hint: `its results are in ${dir}`, verdict: true });
    }
}

// The reasons for a failure follow, in the error that ends the run.
private fn announce(stack, dir, error) {
    let requests = readable_summary(dir)?.requests;
    let line = if error != () {
        `FAILED: ${stack.name} (${stack.method}).`
    } else if requests == () {
        `PASSED: ${stack.name} (${stack.method}), with no load.`
    } else {
        `PASSED: ${requests.ok} of ${requests.total} requests succeeded.`
    };
    print(line);
    add_to_step_summary(if error == () { line } else { `${line} ${error.message}` });
    tell_hook(stack, dir, error);
}

private fn readable_summary(dir) {
    try {
        return read_json(`${dir}/summary.json`);
    } catch {
        return;
    }
}

private fn add_to_step_summary(text) {
    let page = env("GITHUB_STEP_SUMMARY");
    if page != () {
        // Indented, it is a block of code whatever a server's message holds.
        append_text(page, "\n    " + text.split("\n").join("\n    ") + "\n");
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
