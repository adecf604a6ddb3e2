import "stacks" as stacks;

fn phase(stack) {
    // Importing finds a misspelt name, and a syntax error in a team's own file.
    import stacks::method(stack) as method;
    import stacks::harness(stack) as harness;
    harness::check(stack);
    judge_slos(#{}, stack.harness.slos); // throws on one that cannot be read
    if stack.harness.loadParallelism > 1 && !harness::in_job(stack) {
        fail(`-j ${stack.harness.loadParallelism} needs load that comes from a Job, and that of ${stack.name} does not`, #{ kind: "input" });
    }
}
