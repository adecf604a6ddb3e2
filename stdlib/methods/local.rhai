//! The model server as a process on this machine's loopback: `local.command`, by default `llmd sim`.
import "internal/excerpts" as excerpts;
import "openai" as openai;
import "stacks" as stacks;

fn on_cluster() {
    false
}

fn plan(stack) {
    info(`${stack.name} creates no objects; it runs: ${stack.local.command.join(" ")}`);
    []
}

fn preflight(stack) {
    if !stack.local.command.some(|word| "{port}" in word.to_string()) {
        fail("local.command does not say which port to listen on", #{
            kind: "input",
            hint: "write {port} where the server takes its port, and llmd fills in a free one",
        });
    }
}

fn standup(stack) {
    import stacks::engine(stack) as engine;
    let port = free_port();
    let command = stack.local.command.map(|word| with_port(word.to_string(), port)) + engine::spell(stack.vllmCommon.extraFlags);
    let endpoint = #{ url: `http://127.0.0.1:${port}`, model: stack.model.name };

    let server = local_server(stack.name);
    server.stop();
    server.start(command, #{ env: engine::local_variables(stack) + stack.local.env, facts: endpoint });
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

private fn expect_listening(stack, server, endpoint) {
    if !server.running {
        let tail = excerpts::last_lines(server.log_tail(20), 12);
        fail("the model server exited before it was ready", #{ detail: tail.join("\n") });
    }
    openai::models(stack, endpoint);
}

private fn with_port(word, port) {
    word.replace("{port}", port.to_string());
    word
}
