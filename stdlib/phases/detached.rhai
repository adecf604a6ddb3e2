//! A run that goes on in the cluster with no process watching it.
import "job" as job;
import "ome/benchmark" as benchmark;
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
    let in_job = job::pending(stack) != ();
    scope(|| {
        // Whoever only looks in must be able to leave again.
        on_failure(|error| info("the load was left as it is"));
        if in_job { job::wait(load.stack) } else { benchmark::wait(load.stack) }
    });
    let dir = results_folder(stack);
    scope(|| {
        results::record(load.stack, dir, load.started);
        run::conclude(load.stack, dir, load.servers, || if in_job { job::finish(stack, dir) } else { benchmark::finish(stack, dir) })
    })
}

fn cancel(stack) {
    if !flags().dry_run && stacks::on_cluster(stack) && cluster(stack).recall("frontend-load") != () {
        return frontend::clear_abandoned(stack);
    }
    if open("Cancel", stack) != () {
        job::salvage(stack);
        benchmark::salvage(stack);
    }
}

private fn open(title, stack) {
    stacks::open_phase(title, stack);
    if flags().dry_run {
        return;
    }
    let load = if stacks::on_cluster(stack) { job::pending(stack) ?? benchmark::pending(stack) };
    load ?? fail(`stack ${stack.name} has no load that is waiting to be collected`, #{
        kind: "not_found",
        hint: "give the --spec, -p and -t that `llmd run --detach` printed",
    })
}
