//! The endpoint picker's config, where the spec brings its own.

export const CHART_FILE = "default-plugins.yaml";

fn file(stack) {
    stack.router.get("epp")?.get("pluginsConfigFile") ?? global::CHART_FILE
}

/// Its plugins, or () if the file in use is one of the chart's.
fn plugins(stack) {
    let text = stack.router.get("epp")?.get("pluginsCustomConfig")?.get(file(stack));
    if text != () {
        (from_yaml(text)?.get("plugins") ?? []).map(|plugin| #{ type: "" } + plugin)
    }
}

/// () unless it routes by the servers' KV events. `pod_port` is where it dials each pod, or () if pods dial it.
fn event_reader(stack) {
    let reader = (plugins(stack) ?? []).find(|plugin| plugin.type.starts_with("precise-prefix-cache"));
    if reader == () {
        return;
    }
    let settings = reader.get("parameters")?.get("kvEventsConfig") ?? #{};
    let listens = settings.get("zmqEndpoint") !in [(), ""];
    #{ type: reader.type, pod_port: if !listens { settings.get("podDiscoveryConfig")?.get("socketPort") ?? 5557 } }
}
