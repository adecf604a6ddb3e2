//! What the files would change of others': outside the stack's namespace, by joining a Service that is already there, or by rules for all its pods.
import "internal/manifests/workloads" as workloads;
import "internal/server/checks" as checks;

const POOLS = "inferencepools.inference.networking.k8s.io";

/// Each object with its `target`, and whether it `is_outside`. A kind that one of the objects defines has no target yet.
/// Throws for any other kind that the cluster lacks.
fn placed(k, objects) {
    let definitions = objects.filter(|object| object.kind == "CustomResourceDefinition");
    let lacking = [];
    let found = [];
    for object in objects {
        let place = k.place_of(object);
        let definition = definitions.find(|own| own.spec.names.kind == object.kind && object.apiVersion.starts_with(`${own.spec.group}/`));
        if place == () && definition == () {
            lacking.push(`${object.kind} in ${object.apiVersion}`);
        }
        let namespace = place?.namespace ?? if definition?.spec?.scope == "Cluster" { "" } else { object.metadata.get("namespace") ?? k.namespace };
        let is_own_namespace = object.kind == "Namespace" && object.metadata.name == k.namespace;
        found.push(#{ object: object, target: place?.target, namespace: namespace, is_outside: namespace != k.namespace && !is_own_namespace });
    }
    if !lacking.is_empty() {
        lacking.sort();
        lacking.dedup();
        fail(`the cluster does not serve ${lacking.join(", or ")}`, #{ kind: "not_found", hint: "have an administrator install the CRD or operator that provides it" });
    }
    found
}

/// The object as the cluster has it, or () if it has none or the user may not look.
fn live(k, item) {
    if item.target != () {
        let there = if item.namespace in ["", k.namespace] { k } else { connect(#{ namespace: item.namespace }) };
        checks::if_allowed(workloads::name(item.object), || there.find(item.target))
    }
}

/// Names every such change, and throws unless `allowOutside` lists them all.
fn check(k, stack, items, survey) {
    let key = `${stack.method}.allowOutside`;
    let outside = items.filter(|item| item.is_outside);
    for item in outside.filter(|item| survey.servers.some(|server| server.name == workloads::name(item.object))) {
        fail(`the files put ${workloads::name(item.object)} in namespace ${item.namespace}, and the stack's is ${k.namespace}`, #{
            kind: "input",
            hint: `give -p ${item.namespace}, or lay an overlay with another namespace over them`,
        });
    }
    // One that somebody else has made is only compared.
    let made = outside.filter(|item| { let found = live(k, item); found == () || is_llmds(found) });
    let asked = made.map(|item| #{
        name: workloads::name(item.object),
        words: `make ${workloads::name(item.object)} ${if item.namespace == "" { "for the whole cluster" } else { `in namespace ${item.namespace}` }}`,
    }) + joined(k, items, survey.place) + ruling(items);

    let allowed = stack[stack.method].allowOutside.map(|name| `${name}`.to_lower());
    let refused = asked.filter(|change| change.name !in allowed && change.name.split("/")[0] !in allowed);
    if !refused.is_empty() {
        fail(`the files reach beyond the stack: they would ${refused.map(|change| change.words).join(", and ")}`, #{
            kind: "input",
            hint: `take that out of them, or allow it: --set '${key}=[${(allowed + refused.map(|change| change.name)).join(",")}]'`,
        });
    }
    for change in asked {
        info(`as ${key} allows, the stack will ${change.words}`);
    }
    for item in items.filter(|item| item.object.kind == "Namespace") {
        let found = live(k, item);
        if found != () && merge(found.metadata, item.object.metadata) != found.metadata {
            warn(`the files' labels and annotations for namespace ${found.metadata.name} are left out, since llmd changes no namespace`);
        }
    }
}

private fn is_llmds(object) {
    workloads::at(object, ["metadata", "labels", "app.kubernetes.io/managed-by"]) == "llmd"
}

// Others' Services and pools that would send their traffic to the stack's pods.
private fn joined(k, items, place) {
    let own = items.map(|item| workloads::name(item.object)) + [`service/${place.split("/")[1].split(":")[0]}`];
    let pods = pod_labels(items);
    let found = [];
    for kind in ["services", global::POOLS].filter(|kind| k.serves(kind)) {
        for other in checks::if_allowed(`whose ${kind} would select the stack's pods`, || k.list(kind)) ?? [] {
            let name = `${if kind == "services" { "service" } else { "inferencepool" }}/${other.metadata.name}`;
            let selector = if kind == "services" { other.spec.get("selector") } else { other.spec.selector.get("matchLabels") };
            let is_ours = workloads::at(other, ["metadata", "labels", "llmd/stack"]) == k.stack_id;
            if name !in own && !is_ours && pods.some(|labels| workloads::is_selected(labels, selector)) {
                found.push(#{ name: name, words: `put pods behind ${name}, which is already there` });
            }
        }
    }
    found
}

// Objects that bind other pods of the namespace too.
private fn ruling(items) {
    let pods = pod_labels(items);
    let binds_others = |object| object.kind in ["ResourceQuota", "LimitRange"] || (object.kind == "NetworkPolicy"
        && !pods.some(|labels| workloads::is_selected(labels, workloads::at(object, ["spec", "podSelector", "matchLabels"]))));
    items.filter(|item| !item.is_outside && binds_others.call(item.object)).map(|item| #{
        name: workloads::name(item.object),
        words: `bind other pods of the namespace by ${workloads::name(item.object)}`,
    })
}

private fn pod_labels(items) {
    items.reduce(|all, item| all + workloads::templates(item.object).map(|template| workloads::labels(item.object, template)), [])
}
