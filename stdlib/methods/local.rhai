//! The model server as a process on this machine's loopback: `local.command`, by default `llmd sim`, or else the engine's own.
import "internal/excerpts" as excerpts;
import "openai" as openai;
import "stacks" as stacks;

fn on_cluster() {
    false
}

fn plan(stack) {
    info(`${stack.name} creates no objects; it runs: ${launch(stack, "{port}").shown}`);
    []
}

fn preflight(stack) {
    if "{port}" !in json_text(launch(stack, "{port}")) {
        fail("local.command does not say which port to listen on", #{
            kind: "input",
            hint: "write {port} where the server takes its port, and llmd fills in a free one",
        });
    }
}

fn standup(stack) {
    import stacks::engine(stack) as engine;
    let port = free_port();
    let launch = launch(stack, port);
    let endpoint = #{ url: `http://127.0.0.1:${port}`, model: stack.model.name };

    let server = local_server(stack.name);
    server.stop();
    server.start(launch.command, #{ env: launch.env + engine::local_variables(stack) + stack.local.env, facts: endpoint });
    retry(|| expect_listening(stack, server, endpoint), #{ timeout: stack.local.readyTimeout, kinds: ["unreachable", "timeout"] });
}

fn endpoint(stack) {
    let server = local_server(stack.name);
    if !server.running {
        fail(`the local stack ${stack.name} is not up`, #{ kind: "not_found", hint: "run `llmd standup` first" });
    }
    server.facts
}

fn save_logs(stack, dir) {
    let server = local_server(stack.name);
    if server.facts != () {
        server.save_log(`${dir}/model.log`);
    }
}

fn teardown(stack) {
    let stopped = local_server(stack.name).stop();
    #{ deleted: if stopped { ["the server process"] } else { [] }, kept: [] }
}

fn unread_sections() {
    ["standalone", "decode", "prefill", "router", "ome", "dynamo"]
}

// The `command`, its variables as `env`, and what is `shown` of it.
private fn launch(stack, port) {
    import stacks::engine(stack) as engine;
    let written = stack.local.command.map(|word| with_port(word.to_string(), port));
    if !written.is_empty() {
        if stack.engine in ["sglang", "trtllm"] {
            import "internal/server/flags" as flags;
            flags::refuse_other_engine(stack, #{ command: written });
        }
        let command = written + engine::spell_for(#{ command: written }, stack.vllmCommon.extraFlags);
        return #{ command: command, env: #{}, shown: written.join(" ") };
    }
    stack.vllmCommon.host = "127.0.0.1";
    let role = merge(stack.standalone, #{ name: "local", mountModelVolume: false, vllm: #{ port: port } });
    let container = engine::container(stack, role);
    let variables = #{};
    // The process keeps its user's home and cache of models.
    for entry in container.env.filter(|entry| "value" in entry && entry.name !in ["HOME", "USER", "HF_HOME"]) {
        variables[entry.name] = entry.value;
    }
    let args = container.args.map(|word| with_port(word, port));
    #{ command: (container.get("command") ?? []) + args, env: variables, shown: args.join(" ") }
}

private fn expect_listening(stack, server, endpoint) {
    if !server.running {
        import stacks::engine(stack) as engine;
        let cause = engine::cause(server.log_tail(2000))?.message;
        let tail = excerpts::last_lines(server.log_tail(20), 12);
        fail(["the model server exited before it was ready", cause].filter(|part| part != ()).join(": "), #{ detail: tail.join("\n") });
    }
    openai::models(stack, endpoint);
}

private fn with_port(word, port) {
    word.replace("{port}", port.to_string());
    word
}
