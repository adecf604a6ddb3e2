//! A server that llmd knows nothing of. The spec gives its whole command, and llmd adds no flag and claims no fit.
import "containers" as containers;
import "internal/server/command" as command;

fn container(stack, role) {
    if command::is_generated(role) {
        fail("the engine custom has no command of its own", #{ kind: "input", hint: "set the role's vllm.customCommand, or its vllm.modelCommand to imageDefault" });
    }
    containers::start(stack, role, #{ script: "" })
}

fn spell(flags) {
    for name in keys(flags) {
        fail(`the engine custom adds no flag, so ${name} would have no effect`, #{ kind: "input", hint: "write it into the command" });
    }
    []
}
