//! Finds what is wrong with a stack before any cluster is touched.
import "internal/autoscaler" as autoscaler;
import "openai" as openai;
import "phases/upload" as upload;
import "stacks" as stacks;

/// Throws if the method, the engine, the harness, the workload or the output is wrong.
fn phase(stack) {
    workload_only(stack);
    upload::check(stack);
}

/// Does the same, but leaves the output unchecked.
fn workload_only(stack) {
    deployment(stack);
    workload_runs(stack);
}

private fn deployment(stack) {
    // Importing finds a misspelt name, and a syntax error in a team's own file.
    import stacks::method(stack) as method;
    import stacks::engine(stack) as engine;
    judge_slos(#{}, stack.harness.slos); // throws on one that cannot be read
    if (stack.cost.gpuHour ?? 1) <= 0 {
        fail(`cost.gpuHour is a price, and cannot be ${stack.cost.gpuHour}`, #{ kind: "input" });
    }
    autoscaler::objects(stack); // throws on one that cannot be made
}

/// Throws if the method or the engine is wrong. It only warns of the load, since `run` may yet be given another.
fn deployment_only(stack) {
    deployment(stack);
    try {
        workload_runs(stack);
    } catch (error) {
        if flags().workload != () || flags().harness != () {
            throw error;
        }
        warn(`the spec's load could not run: ${error.message}`);
    }
}

private fn workload_runs(stack) {
    import stacks::harness(stack) as harness;
    harness::check(stack);
    if !stack.events.is_empty() {
        import "internal/drill" as drill;
        drill::check(stack);
    }
    openai::headers(stack); // has its API key masked from here on
    for name in stack.harness.forwardEnv.filter(|name| env(name) == ()) {
        fail(`the variable ${name} is to go to the load, and is not set`, #{ kind: "input" });
    }
    if stack.harness.loadParallelism > 1 && !harness::in_job(stack) {
        fail(`-j ${stack.harness.loadParallelism} needs load that comes from a Job, and that of ${stack.name} does not`, #{ kind: "input" });
    }
}
