//! The Service of a standalone endpoint picker selects the picker. The servers are in the pool that it picks from.
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/serving/pods" as pods;

const PICKER_LABELS = ["llm-d-router-gateway", "llm-d-router-standalone", "inferencepool"];
const POOLS = "inferencepools.inference.networking.k8s.io";

fn selects_picker(selector) {
    global::PICKER_LABELS.some(|label| `${label}=` in selector)
}

/// The selector of the servers, if the endpoint's `pods` are a picker's and its arguments name them. Otherwise ().
fn servers(k, endpoint) {
    let picker = if selects_picker(endpoint.get("pods") ?? "") { pods::selected(k, endpoint).get(0) };
    let words = (picker?.spec?.containers ?? []).reduce(|all, container| all + (container.get("args") ?? []), []);
    let name = value(words, "--pool-name");
    if name == () {
        return value(words, "--endpoint-selector");
    }
    let place = pods::place(k, endpoint);
    let pool = checks::if_allowed("the picker's pool", || if place.serves(global::POOLS) { place.find(`${global::POOLS}/${name}`) });
    if pool != () { manifest::selector(pool.spec.selector.matchLabels) }
}

// A selector has `=` in it, so only the first can end the flag.
private fn value(words, flag) {
    for (word, index) in words {
        let parts = word.split("=", 2);
        if parts[0] == flag {
            return parts.get(1) ?? words.get(index + 1);
        }
    }
}
