// Stands a stack up, deletes a serving pod under load, and says what that cost.
//     llmd scripts/examples/kill_pod.rhai --spec S -p NS -w WORKLOAD -- --after 30s
import "cycle" as cycle;
import "phases" as phases;
import "results" as results;
import "serving" as serving;

let after = seconds(arguments(#{ after: "30s" }).after);
let stack = spec().stacks[0];
phases::check(stack);

cycle::with_stack(stack, |endpoint| {
    if flags().dry_run {
        return info(`dry run: would delete a serving pod ${after} s into the load`);
    }
    let k = connect(#{ namespace: cluster(stack).namespace });
    let victim = serving::running(k, endpoint)[0].metadata.name;

    phases::detach(stack, endpoint);
    sleep(after);
    k.delete(`pod/${victim}`);

    // Losing a serving pod fails a run. That failure is the point here; any other is thrown on.
    try {
        phases::fetch(stack);
    } catch (error) {
        let summary = results::outcome(results_folder(stack)).summary;
        if "server_restarted" !in (summary?.flags ?? []) {
            throw error;
        }
        let stages = summary.stages;
        let sent = stages.reduce(|sum, stage| sum + stage.requests.total, 0);
        let ok = stages.reduce(|sum, stage| sum + stage.requests.ok, 0);
        return print(`with ${victim} deleted, ${sent - ok} of ${sent} requests failed`);
    }
    fail("the load ended before the pod was deleted", #{ hint: "use a longer workload, or a shorter --after" });
});
