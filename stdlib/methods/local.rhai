//! The model server as a process on this machine's loopback: `local.command`, by default `llmd sim`.
import "openai" as openai;
import "phases/engine_log" as engine_log;
import "server/vllm" as vllm;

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
    let port = free_port();
    let command = stack.local.command.map(|word| with_port(word.to_string(), port)) + vllm::extra_flags(stack);
    let endpoint = #{ url: `http://127.0.0.1:${port}`, model: stack.model.name };

    let server = local_server(stack.name);
    server.stop();
    let routes = if stack.vllmCommon.flags.serverDevMode { #{ VLLM_SERVER_DEV_MODE: "1" } } else { #{} };
    server.start(command, #{ env: routes + stack.local.env, facts: endpoint });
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

private fn expect_listening(stack, server, endpoint) {
    if !server.running {
        let tail = engine_log::last_lines(server.log_tail(20), 12);
        fail("the model server exited before it was ready", #{ detail: tail.join("\n") });
    }
    openai::models(stack, endpoint);
}

private fn with_port(word, port) {
    word.replace("{port}", port.to_string());
    word
}
