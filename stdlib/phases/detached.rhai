//! A run that goes on in the cluster with no process watching it.
import "internal/autoscaler" as autoscaler;
import "internal/loads" as loads;
import "internal/measurement" as measurement;
import "internal/run_folder" as run_folder;
import "internal/timing" as timing;
import "phases/run" as run;
import "phases/upload" as upload;
import "stacks" as stacks;

// Whoever collects a load has a say in these. Every other key was settled when it started.
const OF_COLLECTING = ["output", "description.text", "description.keywords", "harness.waitTimeout"];
// To ignore one of these would pass a run that was asked to fail.
const OF_THE_VERDICT = ["harness.slos", "harness.slosOnlyReport", "harness.errorBudget", "baseline.path"];

/// Starts the load in llmd's Job, and says how to fetch it.
fn start(stack, endpoint) {
    import stacks::harness(stack) as harness;
    if !harness::in_job(stack) {
        fail(`--detach needs load that comes from a Job, and that of ${stack.name} does not`, #{ kind: "input" });
    }
    if !stack.events.is_empty() || autoscaler::is_wanted(stack) {
        fail("--detach cannot go with events or an autoscaler, since llmd must stay to follow the servers", #{ kind: "input" });
    }
    if flags().dry_run {
        return run::phase(stack, endpoint);
    }
    stacks::open_phase("Run", stack, endpoint.model);
    loads::start(timing::with_timeout_for_load(stack), endpoint, #{ runner: "job", servers: measurement::prepare(stack, endpoint), detached: true });
    info(`get the results, within a day of its end, with: ${stacks::command_for("fetch", stack)}`);
}

/// Waits for the load, and returns what `phases::run` does.
fn fetch(stack) {
    let load = open("Fetch", stack);
    if load == () {
        return;
    }
    if "servers" !in load {
        fail("the load that an earlier run left cannot be taken up", #{ kind: "not_found", hint: `save its files with: ${stacks::command_for("cancel", stack)}` });
    }
    load.servers.late = !loads::is_running(load);
    scope(|| {
        // Whoever only looks in must be able to leave again.
        on_failure(|error| info("the load was left as it is"));
        loads::wait(load, ());
    });
    let dir = results_folder(stack);
    scope(|| {
        run_folder::record(load.stack, dir, load.started);
        measurement::conclude(load.stack, dir, load.servers, || loads::finish(load, dir))
    })
}

/// Stops the load, and saves what it has measured in a results folder of its own.
fn cancel(stack) {
    let load = open("Cancel", stack);
    if load != () {
        loads::salvage(stack, load);
    }
}

private fn open(title, stack) {
    stacks::open_phase(title, stack);
    if flags().dry_run {
        return;
    }
    let load = if stacks::on_cluster(stack) { loads::pending(stack) };
    if load == () {
        fail(`stack ${stack.name} has no load that is waiting to be collected`, #{
            kind: "not_found",
            hint: "give the --spec, -p and -t that `llmd run --detach` printed",
        });
    }
    load + #{ stack: with_flags(load.stack, stack) }
}

// The stack as its load was `started`, with what this command's flags can still change.
private fn with_flags(started, stack) {
    let output = started.output;
    if output == "local" {
        started.output = stack.output;
    }
    for key in spec().flagged.get(stack.name) ?? [] {
        let path = key.split(".");
        let asked = path.reduce(|section, name| section?.get(name), stack);
        if asked == path.reduce(|section, name| section?.get(name), started) || key == "workDir" || key == "huggingface.token" {
            continue;
        }
        if key in global::OF_THE_VERDICT {
            fail(`${key} cannot change once a load has started`, #{
                kind: "input",
                hint: if key == "baseline.path" { "collect it, and use llmd compare" } else { "leave the flag out, or give it to llmd run --detach" },
            });
        } else if key !in global::OF_COLLECTING {
            warn(`${key} stays as it was when the load started`);
        } else if path.len() == 1 {
            started[key] = asked;
        } else {
            started[path[0]][path[1]] = asked;
        }
    }
    if started.output != output {
        upload::check(started);
    }
    started
}
