// The whole job, for each stack of the spec. With no --spec it runs against the simulator.
import "phases" as phases;
import "results" as results;

// One stack's failure does not cost the others their night.
try_each(phases::checked(spec().stacks), |stack| {
    results::record(stack);
    phases::clear(stack); // whatever an earlier night left behind
    phases::preflight(stack);

    defer(|| phases::teardown(stack));
    on_failure(|error| phases::diagnose(stack));

    let endpoint = phases::standup_for_load(stack);
    phases::smoketest(stack, endpoint);
    phases::run(stack, endpoint);
});
