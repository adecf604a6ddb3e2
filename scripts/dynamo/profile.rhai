// Has Dynamo's profiler choose a deployment for the targets in `dynamo.request`, and saves it. Deploys nothing.
import "dynamo/request" as request;
import "dynamo/workspace" as workspace;
import "phases" as phases;
import "server/token" as token;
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
        stacks::open_phase("Profile", stack);
        stacks::advise("teardown", stack);
        let k = cluster(stack);
        token::provide(k, workspace::secrets(token::adopt(k, stack)));
        request::profile(k, stack, false, `${results_folder(stack)}/dynamo`);
    });
}
