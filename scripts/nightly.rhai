// The whole job, for each stack of the spec. With no --spec it runs against the simulator.
import "phases" as phases;
import "results" as results;

// A mistake in the last stack must not surface hours into the first.
for stack in spec().stacks {
    phases::check(stack);
}
let baselines = phases::baselines(spec().stacks);

// One stack's failure does not cost the others their night.
try_each(spec().stacks, |stack| {
    results::record(stack);
    on_success(|| phases::gate(stack, baselines));
    phases::teardown(stack); // whatever an earlier night left behind
    phases::preflight(stack);

    defer(|| phases::teardown(stack));
    on_failure(|error| phases::diagnose(stack));

    let endpoint = phases::standup(stack);
    phases::smoketest(stack, endpoint);
    phases::run(stack, endpoint);
});
