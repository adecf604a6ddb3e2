//! What a harness has unless it defines its own. docs/plug-ins/harnesses.md describes each function.
//! These run the command that `tool` gives, and build the summary from what `read` returns.
import "stacks" as stacks;

fn tool(stack, setting) {
    fail(`the harness ${stack.harness.name} lacks tool(stack, setting)`, #{ kind: "input" });
}

fn read(folder) {
    fail("the harness lacks read(folder)", #{ kind: "input" });
}

fn check(stack) {
    import "internal/tool" as tool;
    tool::check(stack);
}

fn headers(stack) {
    #{}
}

fn sends_load() {
    true
}

fn runner(stack) {}

fn in_job(stack) {
    runner(stack) == () && stacks::on_cluster(stack)
}

fn job_needs(stack) {
    import "internal/tool" as tool;
    tool::job_needs(stack)
}

fn pack(stack, endpoint, folder) {
    import "internal/tool" as tool;
    tool::pack(stack, endpoint, folder);
}

fn commands(stack, pods) {
    import "internal/tool" as tool;
    tool::commands(stack, pods)
}

fn summarise(stack, shards, dir) {
    import "internal/tool" as tool;
    tool::summarise(stack, shards[0], dir, |folder| read(folder));
}

fn run(stack, endpoint, dir) {
    import "internal/loads" as loads;
    loads::send(stack, endpoint, dir, #{ runner: runner(stack) ?? "process" });
}
