//! A standup that replaces crashing pods, as many as `control.podRestartBudget` allows.
//! A new pod may get another GPU or node, which a restart of its container does not.
import "stacks" as stacks;

/// The method's standup. Each replacement starts its time-outs afresh.
fn standup(stack) {
    import stacks::method(stack) as method;
    let budget = stack.control.podRestartBudget;
    loop {
        try {
            return method::standup(stack);
        } catch (error) {
            let may_help = budget > 0 && type_of(error) == "map" && error.get("kind") == "failed" && method::on_cluster();
            let crashing = if may_help { crashing(stack) } else { [] };
            if crashing.is_empty() || crashing.len() > budget {
                throw;
            }
            budget -= crashing.len();
            warn(`${error.message}; replacing ${crashing.join(", ")}, which leaves a budget of ${budget}`);
            // A pod is its controller's, so the stack's own handle would refuse to delete it.
            let k = connect(#{ namespace: cluster(stack).namespace });
            for target in crashing {
                k.delete(target);
            }
        }
    }
}

// A gateway may serve other stacks too.
private fn crashing(stack) {
    import stacks::method(stack) as method;
    let groups = method::pods(stack).filter(|group| group.role != "gateway");
    let pods = groups.reduce(|all, group| all + cluster(stack).own(cluster(stack).list("pods", group.selector)), []);
    pods.filter(|pod| is_crashing(pod)).map(|pod| `pod/${pod.metadata.name}`)
}

private fn is_crashing(pod) {
    let statuses = (pod.status.get("initContainerStatuses") ?? []) + (pod.status.get("containerStatuses") ?? []);
    statuses.some(|status| !status.ready && (status.restartCount > 0 || "terminated" in status.state))
}
