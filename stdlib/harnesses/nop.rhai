//! Sends no load. It shows where the servers' start went, which every run's report has too.

fn sends_load() {
    false
}

fn in_job(stack) {
    false
}

fn check(stack) {
    let idle = #{ "harness.slos": stack.harness.slos, "harness.overrides": stack.harness.overrides, "baseline.path": stack.baseline.path };
    for key in keys(idle.filter(|key| !this.is_empty())) {
        fail(`the harness nop sends no load, so ${key} would have no effect`, #{ kind: "input", hint: "take it out, or choose another harness" });
    }
}

fn run(stack, endpoint, dir) {
    if !path_exists(`${dir}/engine_start.json`) {
        fail(`no server's log shows a step of its start that the engine ${stack.engine} knows`, #{
            hint: "the server must be a pod or llmd's own process, and log at the level INFO; the start of an old log may be gone",
            verdict: true,
        });
    }
    let servers = read_json(`${dir}/engine_start.json`).servers;
    let slowest = servers[0];
    let rows = slowest.steps.map(|step| [step.name, step.seconds]) + [["In all", slowest.seconds]];
    print(table([if servers.len() == 1 { `start of ${slowest.name}` } else { `slowest of ${servers.len()} starts: ${slowest.name}` }, "seconds"], rows));
}
