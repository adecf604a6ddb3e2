// Sends load to each stack that is already up, or to the URL given with -U, and collects the results.
import "phases" as phases;
import "results" as results;

for stack in spec().stacks {
    phases::check(stack);
}

for stack in spec().stacks {
    scope(|| {
        let endpoint = phases::endpoint(stack);
        results::record(stack);
        on_failure(|error| phases::diagnose(stack));
        phases::run(stack, endpoint);
    });
}
