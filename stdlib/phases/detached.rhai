//! A run that goes on in the cluster with no process watching it.
import "job" as job;
import "loads" as loads;
import "phases/run" as run;
import "results" as results;
import "stacks" as stacks;
import "tools/frontend" as frontend;

fn start(stack, endpoint) {
    import stacks::harness(stack) as harness;
    if !harness::in_job(stack) {
        fail(`--detach needs load that comes from a Job, and that of ${stack.name} does not`, #{ kind: "input" });
    }
    if flags().dry_run {
        return run::phase(stack, endpoint);
    }
    stacks::open_phase("Run", stack, endpoint.model);
    job::start(stack, endpoint, run::prepare(stack, endpoint));
    info(`get the results, within a day of its end, with: ${stacks::command_for("fetch", stack)}`);
}

fn fetch(stack) {
    let load = open("Fetch", stack);
    if load == () {
        return;
    }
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
    load ?? fail(`stack ${stack.name} has no load that is waiting to be collected`, #{
        kind: "not_found",
        hint: "give the --spec, -p and -t that `llmd run --detach` printed",
    })
}
