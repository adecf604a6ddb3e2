//! A run that goes on in the cluster with no process watching it.
import "job" as job;
import "loads" as loads;
import "phases/run" as run;
import "phases/upload" as upload;
import "results" as results;
import "stacks" as stacks;
import "timing" as timing;
import "tools/frontend" as frontend;

// Whoever collects a load has a say in these. Every other key was settled when it started.
const OF_COLLECTING = ["output", "description.text", "description.keywords", "harness.waitTimeout"];
// To ignore one of these would pass a run that was asked to fail.
const OF_THE_VERDICT = ["harness.slos", "harness.slosOnlyReport", "harness.errorBudget", "baseline.path"];

fn start(stack, endpoint) {
    import stacks::harness(stack) as harness;
    if !harness::in_job(stack) {
        fail(`--detach needs load that comes from a Job, and that of ${stack.name} does not`, #{ kind: "input" });
    }
    if flags().dry_run {
        return run::phase(stack, endpoint);
    }
    stacks::open_phase("Run", stack, endpoint.model);
    job::start(timing::with_timeout_for_load(stack), endpoint, run::prepare(stack, endpoint), true);
    info(`get the results, within a day of its end, with: ${stacks::command_for("fetch", stack)}`);
}

fn fetch(stack) {
    let load = open("Fetch", stack);
    if load == () {
        return;
    }
    load.servers.late = !loads::is_running(load);
    scope(|| {
        // Whoever only looks in must be able to leave again.
        on_failure(|error| info("the load was left as it is"));
        loads::wait(load);
    });
    let dir = results_folder(stack);
    scope(|| {
        results::record(load.stack, dir, load.started);
        run::conclude(load.stack, dir, load.servers, || loads::finish(stack, load, dir))
    })
}

fn refuse_if_running(stack) {
    if !flags().dry_run && stacks::on_cluster(stack) {
        loads::refuse_detached(stack);
    }
}

fn cancel(stack) {
    if !flags().dry_run && stacks::on_cluster(stack) && cluster(stack).recall("frontend-load") != () {
        return frontend::clear_abandoned(stack);
    }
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
