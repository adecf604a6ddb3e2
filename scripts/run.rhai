// Sends load to each stack that is already up, or to the server named with -U, and collects the results.
import "phases" as phases;
import "results" as results;
import "stacks" as stacks;

let chosen = spec().stacks.map(|stack| stacks::or_found_by_name(stack));
if flags().list_endpoints {
    print(table(["stack", "model", "url"], chosen.map(|stack| {
        let endpoint = phases::endpoint(stack);
        [stack.name, endpoint.model, endpoint.url]
    })));
    exit();
}
if flags().experiments != () {
    import "experiment" as experiment;
    experiment::run(false);
    exit();
}
if flags().skip {
    try_each(chosen, |stack| phases::fetch(stack));
    exit();
}

try_each(phases::checked(chosen), |stack| {
    let endpoint = phases::endpoint(stack);
    // A bare URL may be out of this machine's reach. The load checks the model from where it runs.
    if "via" in endpoint {
        phases::smoketest(stack, endpoint);
    }
    if flags().detach {
        return phases::detach(stack, endpoint);
    }
    results::record(stack);
    if stacks::on_cluster(stack) {
        stacks::advise("cancel", stack);
    }
    on_failure(|error| phases::diagnose(stack));
    phases::run(stack, endpoint);
});
