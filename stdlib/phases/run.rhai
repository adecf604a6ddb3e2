//! Sends the load and collects the results.
import "audit" as audit;
import "evidence" as evidence;
import "job" as job;
import "job/manifest" as manifest;
import "loads" as loads;
import "results" as results;
import "serving" as serving;
import "serving/deployment" as deployment;
import "serving/strangers" as strangers;
import "stacks" as stacks;
import "timing" as timing;
import "tools/frontend" as frontend;

fn phase(stack, endpoint) {
    import stacks::harness(stack) as harness;
    stacks::open_phase("Run", stack, endpoint.model);
    let stack = timing::with_timeout_for_load(stack);
    let dir = results_folder(stack);
    if flags().dry_run {
        if harness::in_job(stack) {
            sealed(manifest::manifest(stack, endpoint, "kubernetes")).for_each(|| print("---\n" + to_yaml(this)));
        }
        return #{ dir: dir, summary: () };
    }

    if stacks::on_cluster(stack) {
        timing::check_login(cluster(stack), stack);
    }
    let servers = prepare(stack, endpoint);
    conclude(stack, dir, servers, || if harness::in_job(stack) {
        job::start(stack, endpoint, servers);
        job::finish(stack, dir);
    } else {
        harness::run(stack, endpoint, dir);
    })
}

/// Stops any earlier load, which would spoil this one, and returns a census of the servers.
fn prepare(stack, endpoint) {
    let servers = if stacks::on_cluster(stack) { prepare_cluster(stack, endpoint) } else {
        #{ endpoint: endpoint, pods: [], engines: [], deployment: deployment::on_this_machine(stack, endpoint) }
    };
    servers + #{ gpus: endpoint.get("gpus"), audit: audit::open(stack, servers.endpoint) }
}

/// Calls `measure`, saves the state of the `servers` that served it, and shows and judges its summary.
fn conclude(stack, dir, servers, measure) {
    scope(|| {
        defer(|| if path_exists(`${dir}/summary.json`) { results::publish(stack, dir, servers.engines) });
        evidence::gather(stack, dir, servers, measure);
    });
    let summary = results::summary(dir);
    results::judge(summary, dir);
    #{ dir: dir, summary: summary }
}

private fn prepare_cluster(stack, given) {
    frontend::clear_abandoned(stack);
    loads::make_room(stack);
    let k = cluster(stack);
    let endpoint = serving::located(k, given);
    if stacks::is_deployed_by_llmd(stack) {
        strangers::refuse(k, endpoint);
        serving::await_all(k, endpoint, stack.harness.smoketest.modelReadyTimeout);
    }
    let servers = serving::census(k, endpoint);
    servers + #{ deployment: deployment::on_cluster(stack, endpoint, servers.engines) }
}
