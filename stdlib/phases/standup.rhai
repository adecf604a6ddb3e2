import "phases/endpoint" as endpoint;
import "phases/plan" as plan;
import "stacks" as stacks;

fn phase(stack) {
    import stacks::method(stack) as method;
    stacks::open_phase("Standup", stack);
    if flags().dry_run {
        plan::phase(stack);
    } else {
        stacks::advise("teardown", stack);
        method::standup(stack);
    }
    let endpoint = endpoint::phase(stack);
    info(`endpoint: ${endpoint.url}`);
    endpoint
}
