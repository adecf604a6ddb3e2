//! Pods that have a stack's labels, and so take its load, but are not the stack's.
import "server/checks" as checks;
import "serving/pods" as pods;

const RELEASE = "meta.helm.sh/release-name";

/// Throws if there is one behind the endpoint, or behind its Service.
fn refuse(k, endpoint) {
    let present = pods::all(k, endpoint);
    let selector = if endpoint.get("routed") != true { pods::service(k, endpoint)?.spec?.get("selector") };
    if selector != () && !present.is_empty() {
        let names = present.map(|pod| pod.metadata.name);
        let selected = pods::all(k, endpoint + #{ pods: keys(selector).map(|key| `${key}=${selector[key]}`).join(",") });
        present += selected.filter(|pod| pod.metadata.name !in names);
    }
    let running = present.filter(|pod| pods::is_running(pod));
    let by_owner = #{};
    for pod in running {
        let owner = controller(pod) ?? `pod/${pod.metadata.name}`;
        by_owner[owner] = (by_owner.get(owner) ?? []) + [pod];
    }
    if by_owner.len() < 2 {
        return;
    }

    let inventory = k.inventory();
    let made = inventory.deleted + inventory.in_use;
    let strange = values(by_owner).filter(|group| !descends_from(k, group[0], made));
    // If none is known to be the stack's, the method made them in some way that left no record.
    if !strange.is_empty() && strange.len() < by_owner.len() {
        let names = strange.reduce(|all, group| all + group.map(|pod| `pod/${pod.metadata.name}`), []);
        fail(`a stranger is behind ${endpoint.url}: ${names.join(", ")} has the stack's labels, but is not the stack's`, #{
            kind: "conflict",
            hint: "it would take a share of the load; have its owner change its labels, or give the stack another name",
            verdict: true,
        });
    }
}

private fn descends_from(k, object, made) {
    while object != () {
        let name = object.metadata.name;
        let release = object.metadata.get("annotations")?.get(global::RELEASE);
        if `release/${release}` in made || `${object.kind.to_lower()}/${name}` in made {
            return true;
        }
        let owner = controller(object);
        // An owner that cannot be read is given the benefit of the doubt.
        let found = if owner != () { checks::if_allowed("the serving pods' owners", || [k.find(owner)]) } else { [()] };
        if found == () {
            return true;
        }
        object = found[0];
    }
    false
}

private fn controller(object) {
    let owners = object.metadata.get("ownerReferences") ?? [];
    let owner = owners.find(|owner| owner.get("controller") == true) ?? owners.get(0);
    if owner != () {
        let group = if "/" in owner.apiVersion { `.${owner.apiVersion.split("/")[0]}` } else { "" };
        `${owner.kind.to_lower()}${group}/${owner.name}`
    }
}
