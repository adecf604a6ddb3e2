//! What a method has unless it defines its own. docs/plug-ins/methods.md describes each function.
//! The imports are in the functions, so that a method which deploys no pod does not load what pods need.

fn on_cluster() {
    true
}

fn settings() {
    #{}
}

fn identify(stack) {
    #{}
}

fn settle(stack) {
    stack
}

fn roles(stack) {
    []
}

fn plan(stack) {
    import "internal/deploy" as deploy;
    let stack = settle(stack);
    let servers = deploy::assumed(stack, roles(stack));
    deploy::as_planned(stack, servers, plan(stack, servers))
}

fn plan(stack, servers) {
    plan(stack)
}

fn prerequisites(stack) {}

fn preflight(stack) {
    import "internal/deploy" as deploy;
    let stack = settle(stack);
    let wanted = roles(stack);
    prerequisites(stack);
    let placed = deploy::placed(stack, wanted);
    deploy::check(placed.stack, placed.servers);
    preflight(placed.stack, placed.servers);
}

fn preflight(stack, servers) {
    import "internal/deploy" as deploy;
    if on_cluster() {
        deploy::check_plan(stack, servers, plan(stack, servers));
    }
}

fn prepare(stack) {}

fn standup(stack) {
    import "internal/deploy" as deploy;
    let stack = settle(stack);
    let placed = deploy::placed(stack, roles(stack));
    prepare(stack);
    standup(deploy::provide(placed.stack, placed.servers), placed.servers);
}

fn standup(stack, servers) {
    import "internal/deploy" as deploy;
    deploy::apply_and_wait(stack, plan(stack, servers), standup_seconds(stack));
}

fn standup_seconds(stack) {
    import "internal/timing" as timing;
    timing::deploy_seconds(stack) + if stack.storage.modelPvc.enabled { stack.storage.downloadTimeout } else { 0 }
}

fn pods(stack) {
    [#{ role: "model", selector: `llmd/stack=${stack_id(stack)},!batch.kubernetes.io/job-name` }]
}

fn scaled_workload(stack) {}

fn findings(stack, endpoint, summary) {
    []
}

fn unread_sections() {
    []
}

fn save_logs(stack, dir) {}

fn teardown(stack) {
    fail(`the method ${stack.method} uses no cluster, so it needs a teardown(stack) of its own`, #{ kind: "input" });
}
