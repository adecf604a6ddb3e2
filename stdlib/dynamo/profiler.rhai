//! Dynamo's profiler, which chooses a deployment for the targets in `dynamo.request`.
import "internal/server/token" as token;
import "methods/dynamo/request" as request;

/// Submits a request that deploys nothing, waits for the profiler, and saves the deployment that it chose in `dir`.
/// The stack's teardown removes the request.
fn run(stack, dir) {
    let k = cluster(stack);
    token::provide(k, request::secrets(token::adopt(k, stack)));
    request::profile(k, stack, false, dir);
}
