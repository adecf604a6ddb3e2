//! The accelerators that a pod asks for.

// How their names end, unlike those of their memory or cores.
const ENDINGS = ["gpu", "gaudi", "tpu", "i915", "xe"];

/// Their `count`, and the `resource` that counts them or ().
fn of_container(container) {
    let amounts = (container.get("resources")?.get("requests") ?? #{}) + (container.get("resources")?.get("limits") ?? #{});
    let resource = keys(amounts).find(|name| name.split("/")[-1] in global::ENDINGS || "/mig-" in name);
    #{ resource: resource, count: if resource == () { 0 } else { quantity(amounts[resource]).to_int() } }
}

/// How many a pod's spec has in all, with those of its claims whose templates are among the `objects`.
fn of_pod(pod, objects) {
    let total = pod.containers.reduce(|sum, container| sum + of_container(container).count, 0);
    for claim in pod.get("resourceClaims") ?? [] {
        let template = objects.find(|object| object.kind == "ResourceClaimTemplate" && object.metadata.name == claim.get("resourceClaimTemplateName"));
        for request in template?.spec?.spec?.get("devices")?.get("requests") ?? [] {
            let wanted = request.get("exactly") ?? request;
            if (wanted.get("deviceClassName") ?? "").split(".")[0] in global::ENDINGS {
                total += wanted.get("count") ?? 1;
            }
        }
    }
    total
}
