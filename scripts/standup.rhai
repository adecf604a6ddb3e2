// Deploys each stack and leaves it up. If any fails, none is left holding GPUs.
import "phases" as phases;

for stack in spec().stacks {
    phases::check(stack);
    phases::preflight(stack);
}

for stack in spec().stacks {
    on_failure(|error| phases::teardown(stack));
    scope(|| {
        on_failure(|error| phases::diagnose(stack));
        phases::smoketest(stack, phases::standup(stack));
    });
}
