//! The pod templates inside objects of any kind.

/// Each has the `path` of keys that leads to it, how many `pods` it makes, and whether they are a group's workers.
fn templates(object) {
    let body = object.get("spec");
    if type_of(body) != "map" {
        return [];
    }
    let replicas = body.get("replicas") ?? 1;
    let group = body.get("leaderWorkerTemplate");
    let found = if object.kind == "Pod" {
        [#{ path: [], pods: 1 }]
    } else if group == () {
        [#{ path: ["spec", "template"], pods: replicas }]
    } else {
        let leaders = if "leaderTemplate" in group { 1 } else { 0 };
        let path = ["spec", "leaderWorkerTemplate"];
        [
            #{ path: path + ["leaderTemplate"], pods: replicas },
            #{ path: path + ["workerTemplate"], pods: replicas * ((group.get("size") ?? 1) - leaders), is_worker: leaders == 1 },
        ]
    };
    found.filter(|place| type_of(at(object, place.path + ["spec", "containers"])) == "array").map(|place| #{ is_worker: false } + place)
}

/// What the keys lead to, or ().
fn at(value, path) {
    path.reduce(|inner, key| if type_of(inner) == "map" { inner.get(key) }, value)
}

/// The object with `changes` merged into what the keys lead to.
fn changed(object, path, changes) {
    merge(object, path.reduce_rev(|inner, key| { let outer = #{}; outer[key] = inner; outer }, changes))
}

fn labels(object, place) {
    at(object, place.path + ["metadata", "labels"]) ?? #{}
}

fn is_selected(own, selector) {
    type_of(selector) == "map" && !selector.is_empty() && keys(selector).all(|key| own.get(key) == selector[key])
}

/// As `kind/name`.
fn name(object) {
    `${object.kind.to_lower()}/${object.metadata.name}`
}

/// Whether its pods are meant to stay.
fn is_lasting(object) {
    object.kind != "Job" && !templates(object).is_empty()
        && (object.kind != "Pod" || (object.spec.get("restartPolicy") ?? "Always") == "Always" || hooks(object).is_empty())
}

/// The moments at which helm would make it, if it is a chart's hook.
fn hooks(object) {
    at(object, ["metadata", "annotations", "helm.sh/hook"])?.split(",")?.map(|hook| { hook.trim(); hook }) ?? []
}
