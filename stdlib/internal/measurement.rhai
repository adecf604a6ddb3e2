//! What comes before and after a load, whoever sends it: the census of the servers, and the verdict.
import "internal/audit" as audit;
import "internal/evidence" as evidence;
import "internal/loads" as loads;
import "internal/run_folder" as run_folder;
import "internal/serving/census" as census;
import "internal/serving/deployment" as deployment;
import "internal/serving/strangers" as strangers;
import "stacks" as stacks;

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
        defer(|| if path_exists(`${dir}/summary.json`) { run_folder::publish(stack, dir, servers.engines) });
        evidence::gather(stack, dir, servers, measure);
    });
    let summary = read_json(`${dir}/summary.json`);
    run_folder::judge(summary, dir);
    #{ dir: dir, summary: summary }
}

private fn prepare_cluster(stack, given) {
    loads::make_room(stack);
    let k = cluster(stack);
    let endpoint = census::located(k, given);
    if stacks::is_deployed_by_llmd(stack) {
        strangers::refuse(k, endpoint);
        census::await_all(k, endpoint, stack.harness.smoketest.modelReadyTimeout);
    }
    let servers = census::take(stack, endpoint);
    if servers.pods.is_empty() && stacks::is_deployed_by_llmd(stack) {
        census::require_pods(k, endpoint);
    }
    servers + #{ deployment: deployment::on_cluster(stack, endpoint, servers.engines) }
}
