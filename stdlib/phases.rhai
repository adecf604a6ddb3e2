//! The phases that entry scripts call. Each is a file under phases/, which a team can replace alone.
import "hooks" as hooks;
import "internal/identity" as identity;
import "internal/loads" as loads;
import "internal/run_folder" as run_folder;
import "phases/baseline" as baseline;
import "phases/check" as check;
import "phases/detached" as detached;
import "phases/diagnose" as diagnose;
import "phases/endpoint" as endpoint;
import "phases/preflight" as preflight;
import "phases/run" as run;
import "phases/smoketest" as smoketest;
import "phases/standup" as standup;
import "phases/teardown" as teardown;
import "stacks" as stacks;

// The GPUs are held until `before_teardown` returns, and Ctrl-C does not stop a cleanup.
export const BEFORE_TEARDOWN_LIMIT = "10m";

/// Refuses a stack whose method, harness, workload or output is wrong. Touches no cluster.
fn check(stack) { check::phase(stack) }

/// Checks every stack and proves its baseline, so that a mistake in the last does not surface hours into the first.
/// Returns the stacks, which `run` then holds to their baselines.
fn checked(stacks) {
    scope(|| {
        on_failure(|error| if !flags().dry_run {
            for stack in stacks { run_folder::tell_hook(stack, (), error); }
        });
        for stack in stacks {
            check(stack);
        }
        let found = baselines(stacks);
        stacks.map(|stack| if stack.baseline.path == "" { stack } else { merge(stack, #{ baseline: #{ found: found } }) })
    })
}

/// Refuses a stack that could not be deployed, for a command that sends no load. A fault in the load is only a warning.
fn check_deployment(stack) { check::deployment_only(stack) }

/// Refuses a stack that this cluster cannot run. Creates nothing.
fn preflight(stack) {
    hooks::before_preflight(stack);
    as_phase(|| preflight::phase(stack));
    hooks::after_preflight(stack);
}

/// Deploys the stack, waits until it is ready, and returns its endpoint.
fn standup(stack) {
    hooks::before_standup(stack);
    let stack = identity::planned(stack);
    let endpoint = as_phase(|| standup::phase(stack));
    hooks::after_standup(stack, endpoint);
    endpoint
}

/// Stands up a stack that is to take load. The load's pods get their place before the servers do, and start beside them.
fn standup_for_load(stack) {
    import "internal/reserve" as reserve;
    let stack = identity::planned(stack);
    reserve::around(stack, || standup(stack))
}

/// Returns the endpoint given with -U, or else that of the stack as it is deployed now.
fn endpoint(stack) { endpoint::phase(identity::deployed(stack)) }

/// Finds the model in /v1/models and gets one token back.
fn smoketest(stack, endpoint) {
    // In a closure, the name `endpoint` would mean the function.
    let server = endpoint;
    let stack = identity::deployed(stack);
    hooks::before_smoketest(stack, server);
    as_phase(|| smoketest::phase(stack, server));
    hooks::after_smoketest(stack, server);
}

/// Sends the load, and collects and judges the results. Returns `#{ dir, summary }`, or throws if the run failed.
fn run(stack, endpoint) {
    let server = endpoint;
    let stack = identity::deployed(stack);
    scope(|| {
        // Where `results::record` has the folder, more can still go wrong, and it has the last word.
        if !flags().dry_run && !run_folder::is_recording(results_folder(stack)) {
            run_folder::announce_at_end(stack, results_folder(stack));
        }
        hooks::before_run(stack, server);
        let outcome = as_phase(|| run::phase(stack, server));
        gate(stack, stack.baseline.get("found") ?? #{});
        hooks::after_run(stack, outcome);
        outcome
    })
}

/// Finds and proves the stacks' baselines, for `gate`. Call it before any run.
fn baselines(stacks) { baseline::resolve(stacks) }

/// Throws if the stack's run is worse than its baseline, if it has one.
fn gate(stack, baselines) { baseline::phase(stack, baselines) }

/// Starts the load in the cluster, and returns while it runs.
fn detach(stack, endpoint) {
    let server = endpoint;
    let stack = identity::deployed(stack);
    hooks::before_run(stack, server);
    as_phase(|| detached::start(stack, server))
}

/// Waits for a detached load, and then ends as `run` does.
fn fetch(stack) {
    let stack = identity::deployed(stack);
    let results = as_phase(|| detached::fetch(stack));
    if results != () {
        hooks::after_run(stack, results);
    }
    results
}

/// Stops a detached load, and keeps what it has measured.
fn cancel(stack) { as_phase(|| detached::cancel(identity::deployed(stack))) }

/// Saves what an engineer would collect by hand, and says the likely cause.
fn diagnose(stack) { as_phase(|| diagnose::phase(identity::deployed(stack))) }

/// Tears down whatever is left of the stack, to make way for a new one. Throws if a detached load still runs on the old one.
fn clear(stack) {
    if !flags().dry_run && stacks::on_cluster(stack) {
        loads::refuse_detached(stack);
    }
    teardown(stack);
}

/// Deletes what llmd created for the stack.
fn teardown(stack) {
    scope(|| {
        defer(|| as_phase(|| teardown::phase(stack)));
        with_timeout(global::BEFORE_TEARDOWN_LIMIT, || hooks::before_teardown(stack));
    });
    hooks::after_teardown(stack);
}
