// Deploys each stack and leaves it up, for as long as --ttl says. If any fails, none is left holding GPUs.
import "phases" as phases;
import "stacks" as stacks;

for stack in spec().stacks {
    phases::check_deployment(stack);
    phases::preflight(stack);
}

for stack in spec().stacks {
    on_failure(|error| phases::teardown(stack));
}

// A dry run prints its objects in the spec's order.
let at_once = if flags().dry_run { 1 } else { flags().parallel ?? 4 };
parallel(spec().stacks, |stack| {
    on_failure(|error| phases::diagnose(stack));
    let endpoint = phases::standup(stack);
    if !flags().skip_smoketest {
        phases::smoketest(stack, endpoint);
    }
}, #{ limit: at_once });

for stack in spec().stacks.filter(|stack| stacks::on_cluster(stack)) {
    cluster(stack).leave_up(flags().ttl);
}
