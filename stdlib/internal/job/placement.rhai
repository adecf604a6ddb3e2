//! Finds, before standup, that no node could ever take the load's pods. Otherwise they would wait for an autoscaler.
import "internal/job/manifest" as job;
import "internal/server/checks" as checks;
import "internal/server/scheduling" as scheduling;

fn check(stack) {
    let host = host_platform();
    if job::carries_llmd(stack) && host.os != "linux" {
        fail(`this llmd is built for ${host.os}, so it cannot be copied into the load's pod`, #{
            kind: "input",
            hint: "set harness.image to an image that has llmd on its PATH",
        });
    }
    let nodes = checks::if_allowed("the nodes for the load", || cluster(stack).list("nodes")) ?? [];
    if nodes.is_empty() || stack.control.ignoreFailedValidation {
        return;
    }
    let escape = "if an autoscaler will add one, set control.ignoreFailedValidation";
    let obstacles = nodes.map(|node| scheduling::obstacle(without_passing_taints(node), #{ tolerations: stack.harness.tolerations }));
    if () !in obstacles {
        fail(`no node takes the load's pod: ${obstacles[0]}`, #{ hint: `add it to harness.tolerations; ${escape}` });
    }
    let kinds = nodes.map(|node| node.metadata.get("labels")?.get(job::ARCHITECTURE_LABEL));
    if job::carries_llmd(stack) && job::architecture() !in kinds && () !in kinds {
        fail(`this llmd is built for ${job::architecture()}, and the nodes are ${kinds[0]}`, #{
            hint: `set harness.image to an image that has llmd on its PATH; ${escape}`,
        });
    }
}

// Kubernetes sets and lifts these itself, as for a node that is cordoned or not ready.
private fn without_passing_taints(node) {
    node.spec.taints = (node.spec.get("taints") ?? []).filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    node
}
