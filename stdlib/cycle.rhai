//! A stack's whole life around some work, for scripts that measure several.
import "phases" as phases;

/// Stands the stack up, calls `work` with its endpoint, and tears it down whatever happens.
fn with_stack(stack, work) {
    scope(|| {
        phases::clear(stack);
        phases::preflight(stack);
        on_success(|| if !flags().skip_teardown { phases::teardown(stack) });
        on_failure(|error| phases::teardown(stack));
        on_failure(|error| phases::diagnose(stack));

        let endpoint = phases::standup_for_load(stack);
        if !flags().skip_smoketest {
            phases::smoketest(stack, endpoint);
        }
        work.call(endpoint)
    })
}
