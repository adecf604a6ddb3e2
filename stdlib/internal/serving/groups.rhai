//! A replica that spans pods is a group of a LeaderWorkerSet. Its workers may take requests, or be headless: they
//! then only compute for their leader, and have no API and no metrics.
import "internal/server/command" as command;

export const WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index";
// An annotation for pods whose command does not show that their workers are headless.
export const HEADLESS = "llmd/headless-workers";

const ONE_SERVER = ["--headless", "--nnodes", "--node-rank", "ray start", "multi-node-serving.sh", "mpirun"];
// With these, vLLM has an API beside the data-parallel ranks of each pod.
const A_SERVER_EACH = ["-hybrid-lb", "-external-lb", "--data-parallel-rank"];

/// Whether the container's command joins several pods into one server.
fn starts_headless_workers(container) {
    let text = command::words(container).join(" ");
    text.replace("_", "-");
    global::ONE_SERVER.some(|sign| sign in text) && !global::A_SERVER_EACH.some(|sign| sign in text)
}

fn is_headless(pod) {
    if pod.metadata.get("labels")?.get(global::WORKER_INDEX) in [(), "0"] {
        return false;
    }
    pod.metadata.get("annotations")?.get(global::HEADLESS) == "true" || pod.spec.containers.some(|own| starts_headless_workers(own))
}

/// The pod without the address that the controller gave it, by which equal groups would seem to differ.
fn without_leader_address(pod) {
    pod.spec.containers.for_each(|| if "env" in this { this.env.retain(|variable| variable.name != "LWS_LEADER_ADDRESS"); });
    pod
}
