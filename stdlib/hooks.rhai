//! What a team adds around each phase. Define any of these in ./stdlib/hooks.rhai; helpers there are `private fn`.
//! But for `after_result`, an `after_` hook is called only if its phase succeeded, and a hook that throws fails the phase.

/// Called before the cluster is checked.
fn before_preflight(stack) {}

/// Called once the cluster is known to suit the stack.
fn after_preflight(stack) {}

/// Called before anything is created.
fn before_standup(stack) {}

/// Called once the stack is ready.
fn after_standup(stack, endpoint) {}

/// Called before the first request.
fn before_smoketest(stack, endpoint) {}

/// Called once the model has answered.
fn after_smoketest(stack, endpoint) {}

/// Called before each load.
fn before_run(stack, endpoint) {}

/// Called after each load that passed, against its baseline too, with its `dir` and `summary`. In a dry run the summary is ().
fn after_run(stack, results) {}

/// Called before anything is deleted, whether or not the stack is up. Teardown goes on if it throws or takes 10 minutes.
fn before_teardown(stack) {}

/// Called once the stack is gone.
fn after_teardown(stack) {}

/// Called once for each run, last of all and whatever happened. The result has `passed`, `problems`, `dir`, `summary` and
/// `error`; the last three may be (). It is final, so this hook cannot fail it. A dry run has no result.
fn after_result(stack, result) {}
