//! What a results folder gets besides the figures, however the load ends and whichever process collects it.
import "internal/audit" as audit;
import "internal/engine_start" as engine_start;
import "internal/snapshot" as snapshot;

/// Calls `measure`. Then judges its summary by the census of `servers`, saves what they were, their pods and
/// their logs, and masks the secrets in what other programs wrote.
fn gather(stack, dir, servers, measure) {
    scope(|| {
        defer(|| mask_files(dir));
        defer(|| note_starts(stack, dir, servers));
        defer(|| snapshot::save(stack, dir));
        defer(|| if "deployment" in servers { write_json(`${dir}/deployment.json`, servers.deployment) });
        defer(|| scope(|| {
            on_failure(|error| withdraw_pass(dir, `The run could not be judged: ${error.message}.`));
            if path_exists(`${dir}/summary.json`) {
                audit::judge(stack, dir, servers);
            }
        }));
        on_failure(|error| withdraw_pass(dir, `The load did not end well: ${error.message}.`));
        snapshot::follow(stack, dir);
        measure.call();
    });
}

// It takes nothing from the figures.
private fn note_starts(stack, dir, servers) {
    try {
        engine_start::save(stack, dir, servers);
    } catch (error) {
        warn(`could not read the servers' start from their logs: ${error.message}`);
    }
}

private fn withdraw_pass(dir, problem) {
    if path_exists(`${dir}/summary.json`) && read_json(`${dir}/summary.json`).passed {
        note_findings(dir, [#{ problem: problem }]);
    }
}
