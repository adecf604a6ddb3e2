//! What an engine has unless it defines its own. docs/plug-ins/engines.md describes each function.

fn spell(flags) {
    let words = [];
    for name in keys(flags) {
        let value = flags[name];
        words += switch type_of(value) {
            "bool" => if value { [`--${name}`] } else { [] },
            "map" => [`--${name}`, json_text(value)],
            "array" => [`--${name}`] + value.map(|item| `${item}`),
            _ => [`--${name}`, `${value}`],
        };
    }
    words
}

fn spell_for(container, flags) { spell(flags) }

fn local_variables(stack) {
    #{}
}

fn metrics() {
    #{}
}

fn reset_caches(stack, server) {
    fail(`the cache of ${server.name} was not reset: the engine ${stack.engine} has no reset_caches`, #{ verdict: true });
}

fn cause(log) {}

fn has_given_up(log) {
    false
}

fn start_steps(log) {
    []
}

fn signature() {}

fn read_command(container) {
    #{ is_recognised: false, source: (), settings: #{}, unread: [] }
}

fn estimate(stack, server, model, options) {
    info(`capacity of ${server.name}: unknown, as the engine ${stack.engine} has no check`);
}

fn lacks_kv(stack, role, part) {
    false
}

fn with_kv(stack, role, part) {
    stack
}
