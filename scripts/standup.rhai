// Deploys each stack and leaves it up. If any fails, none is left holding GPUs.
import "phases" as phases;

for stack in spec().stacks {
    phases::check_deployment(stack);
    phases::preflight(stack);
}

for stack in spec().stacks {
    on_failure(|error| phases::teardown(stack));
    scope(|| {
        on_failure(|error| phases::diagnose(stack));
        let endpoint = phases::standup(stack);
        if !flags().skip_smoketest {
            phases::smoketest(stack, endpoint);
        }
    });
}
