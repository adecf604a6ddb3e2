//! A whole method, which serves the simulator on this machine. Save it as stdlib/methods/mine.rhai, and run:
//!     llmd scripts/nightly.rhai --spec local -t mine
import "openai" as openai;

fn on_cluster() {
    false
}

fn plan(stack) {
    []
}

fn preflight(stack) {
    if server(stack).running {
        fail(`${stack.name} is already up`, #{ kind: "conflict", hint: "run `llmd teardown` first" });
    }
}

fn standup(stack) {
    let port = free_port();
    let endpoint = #{ url: `http://127.0.0.1:${port}`, model: stack.model.name };
    server(stack).start(["llmd", "sim", "--port", port, "--model", endpoint.model], #{ facts: endpoint });
    retry(|| openai::models(stack, endpoint), #{ timeout: "30s" });
}

/// Another process may ask, so the answer comes from the server's record.
fn endpoint(stack) {
    server(stack).facts ?? fail(`${stack.name} is not up`, #{ kind: "not_found" })
}

fn save_logs(stack, dir) {
    if server(stack).facts != () {
        server(stack).save_log(`${dir}/model.log`);
    }
}

fn teardown(stack) {
    #{ deleted: if server(stack).stop() { ["my server"] } else { [] }, kept: [] }
}

private fn server(stack) {
    local_server(`mine-${stack.name}`)
}
