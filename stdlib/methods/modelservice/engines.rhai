//! What the router must be told of an engine other than vLLM, or it reads no load and picks without it.
import "methods/modelservice/router_config" as router_config;
import "stacks" as stacks;

// The router's names for the engines.
const TYPES = #{ sglang: "sglang", trtllm: "trtllm-serve" };

fn server_type(stack) {
    global::TYPES.get(stack.engine) ?? "vllm"
}

/// The picker reads this label of each pod, whatever its config.
fn labels(stack) {
    if stack.engine in global::TYPES { #{ "llm-d.ai/engine-type": server_type(stack) } } else { #{} }
}

/// Values of the router chart, which reach only its own config.
fn router_values(stack) {
    import stacks::engine(stack) as engine;
    let path = engine::metrics().get("path");
    let values = if stack.engine in global::TYPES { #{ modelServers: #{ type: server_type(stack) } } } else { #{} };
    if path == () {
        return values;
    }
    let written = router_config::plugins(stack);
    if written != () && !written.some(|plugin| plugin.type == "metrics-data-source" && plugin.get("parameters")?.get("path") == path) {
        fail(`the router's ${router_config::file(stack)} would not read the metrics of the engine ${stack.engine}`, #{
            kind: "input",
            hint: `give it a metrics-data-source whose path is ${path}`,
        });
    }
    values + #{ epp: #{ metricsDataSource: #{ path: path } } }
}
