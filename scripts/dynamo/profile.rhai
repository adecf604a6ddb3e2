// Has Dynamo's profiler choose a deployment for the targets in `dynamo.request`, and saves it. Deploys nothing.
import "dynamo/profiler" as profiler;
import "phases" as phases;
import "stacks" as stacks;

for stack in spec().stacks {
    // A stack of its own, so that its teardown spares one that is up.
    stack += #{ name: `${stack.name}-profile`, method: "dynamo" };
    stack.dynamo.manifest = "";
    stack.dynamo.request.enabled = true;
    phases::preflight(stack);
    if flags().dry_run {
        continue;
    }
    scope(|| {
        defer(|| phases::teardown(stack));
        heading(`Profiling ${stack.name}`);
        stacks::advise("teardown", stack);
        profiler::run(stack, `${results_folder(stack)}/dynamo`);
    });
}
