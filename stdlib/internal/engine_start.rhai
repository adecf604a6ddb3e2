//! Where each server's start went inside the engine, from its saved log. It becomes engine_start.json.
import "stacks" as stacks;

// Far more than a start writes.
const LOG_BYTES = 4 << 20;

/// `servers` is their census. Nothing is written if no log shows a step.
fn save(stack, dir, servers) {
    import stacks::engine(stack) as engine;
    let saved = if path_exists(`${dir}/logs`) { list_folder(`${dir}/logs`).filter(|name| !name.ends_with(".previous.log")) } else { [] };
    let names = if stacks::on_cluster(stack) { servers.pods.map(|pod| pod.name) } else { ["model"] };
    let found = [];
    for name in names {
        for log in saved.filter(|log| log == `${name}.log` || `-${name}-` in log) {
            let steps = engine::start_steps(read_text(`${dir}/logs/${log}`, #{ first_bytes: global::LOG_BYTES }));
            if !steps.is_empty() {
                found.push(#{ name: name, seconds: (steps.reduce(|sum, step| sum + step.seconds, 0.0) * 100.0).round() / 100.0, steps: steps });
                break;
            }
        }
    }
    if !found.is_empty() {
        found.sort(|a, b| sign(b.seconds - a.seconds));
        write_json(`${dir}/engine_start.json`, #{ format: 1, servers: found });
    }
}
