// Sends load to each stack that is already up, or to the server named with -U, and collects the results.
import "phases" as phases;
import "results" as results;
import "stacks" as stacks;

for stack in spec().stacks {
    phases::check(stack);
}

try_each(spec().stacks, |stack| {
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
