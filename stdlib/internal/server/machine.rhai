//! What a server asks of a node. Both functions return a `machine`:
//!   gpus       accelerators per pod, of the kind `resource`
//!   labels     what its node must have: each a `key` and its allowed `values`
//!   resources  what to add to the container's requests and limits
//!   placement  the fields of a pod spec that choose its node
//!   rules      those fields as the pod will have them, after `extraPodConfig`
//!   admission  those that let it start there: priority, scheduler and pull secret
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/server/scheduling" as scheduling;
import "server/hardware" as hardware;

/// With no cluster to ask. Says which `auto` values stay open.
fn assume(stack, role) {
    let wanted = wanted(stack, role);
    for key in open(wanted) {
        info(`${key} is auto and left open: standup reads it from the nodes`);
    }
    machine(stack, role, wanted)
}

/// With every `auto` value read from the cluster's nodes.
fn resolve(k, stack, role) {
    let wanted = wanted(stack, role);
    if !open(wanted).is_empty() {
        let nodes = checks::if_allowed("the nodes, so `auto` hardware is left open", || k.list("nodes", ""));
        if nodes != () {
            wanted = from_nodes(stack, role, wanted, nodes);
        }
    }
    machine(stack, role, wanted)
}

private fn wanted(stack, role) {
    let kind = role.acceleratorType;
    #{
        gpus: role.accelerator.count ?? role.parallelism.tensor,
        resource: role.accelerator.resource,
        label: kind.labelKey,
        values: if kind.labelValues.is_empty() { [kind.labelValue] } else { kind.labelValues },
        network: role.networkResource,
    }
}

private fn open(wanted) {
    let keys = [];
    if wanted.gpus > 0 && wanted.resource == "auto" { keys.push("accelerator.resource"); }
    if wanted.gpus > 0 && wanted.values == ["auto"] { keys.push("acceleratorType.labelValue"); }
    if wanted.network == "auto" { keys.push("networkResource"); }
    keys
}

private fn from_nodes(stack, role, wanted, nodes) {
    if wanted.gpus > 0 && wanted.resource == "auto" {
        wanted.resource = only_accelerator(stack, role, wanted, nodes);
    }
    if wanted.gpus > 0 && wanted.values == ["auto"] {
        wanted += accelerator_type(wanted, hosts(machine(stack, role, wanted), nodes));
    }
    if wanted.network == "auto" {
        let networks = offered(hosts(machine(stack, role, wanted), nodes)).filter(|name| name.starts_with("rdma/") || name.contains("roce"));
        wanted.network = only("networkResource", networks, "set vllmCommon.networkResource to one of them") ?? "";
    }
    wanted
}

private fn only(key, choices, hint) {
    if choices.len() > 1 {
        fail(`${key} is auto, and the server could get any of ${choices.join(", ")}`, #{ kind: "input", hint: hint });
    }
    choices.get(0)
}

private fn only_accelerator(stack, role, request, nodes) {
    let known = [
        "nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi", "google.com/tpu",
        "intel.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe",
    ];
    let found = known.filter(|name| {
        let rules = machine(stack, role, request + #{ resource: name }).rules;
        nodes.some(|node| hardware::amount(node, name) > 0 && scheduling::obstacle(node, rules) == ())
    });
    let hint = "set accelerator.resource, or accelerator.count to 0 to run without one";
    only("accelerator.resource", found, hint)
        ?? fail("accelerator.resource is auto, and the nodes that the server may use offer no accelerator", #{ hint: hint })
}

// The nodes that could take the pod.
private fn hosts(machine, nodes) {
    let large = nodes.filter(|node| hardware::amount(node, machine.resource) >= machine.gpus);
    if large.is_empty() {
        fail(`no node offers ${machine.gpus} of ${machine.resource}`, #{
            hint: "lower parallelism.tensor, or set accelerator.count to 0 to run without one; "
                + "if such nodes are added on demand, name their type in acceleratorType",
        });
    }
    let usable = large.filter(|node| scheduling::obstacle(node, machine.rules) == ());
    if usable.is_empty() {
        let obstacles = distinct(large.map(|node| scheduling::obstacle(node, machine.rules)));
        fail(`the server may use none of the nodes that are large enough: ${obstacles.join("; ")}`, #{
            hint: "change the server's tolerations or nodeSelector; if other nodes are added on demand, name their type in acceleratorType",
        });
    }
    usable
}

/// The label that tells accelerator types apart, and its one value, so that all replicas and all runs are alike.
private fn accelerator_type(wanted, nodes) {
    let labels = nodes.map(|node| node.metadata.get("labels") ?? #{});
    let present = distinct(labels.reduce(|all, own| all + own.keys(), []));
    let vendor = wanted.resource.split("/")[0];
    let keys = [wanted.label, "cloud.google.com/gke-accelerator"];
    for ending in ["product", "product-name", "family", "class"] {
        keys += present.filter(|key| key.contains(vendor) && key.ends_with(ending));
    }
    let key = keys.find(|key| key in present);
    if key == () {
        return #{ values: [""] };
    }
    let values = distinct(labels.map(|own| own.get(key)).filter(|value| value != ()));
    let hint = `set acceleratorType.labelKey to ${key}, and acceleratorType.labelValue to one of them`;
    #{ label: key, values: [only("acceleratorType.labelValue", values, hint)] }
}

/// The vendors' resources that some node has.
private fn offered(nodes) {
    let names = [];
    for node in nodes {
        for name in (node.get("status")?.get("allocatable") ?? #{}).keys() {
            if name.contains("/") && hardware::amount(node, name) > 0 { names.push(name); }
        }
    }
    distinct(names)
}

private fn distinct(values) {
    values.sort();
    values.dedup();
    values
}

private fn machine(stack, role, wanted) {
    let resources = #{};
    let tolerations = role.tolerations;
    let resource = if wanted.resource == "auto" { "nvidia.com/gpu" } else { wanted.resource };
    if wanted.gpus > 0 {
        resources[resource] = `${wanted.gpus}`;
        tolerations.push(#{ key: resource, operator: "Exists", effect: "NoSchedule" });
    }
    if wanted.network !in ["", "auto"] {
        resources[wanted.network] = if role.networkNr in ["", "auto"] { "1" } else { role.networkNr };
    }
    if role.ephemeralStorage != "" {
        resources[stack.vllmCommon.ephemeralStorageResource] = role.ephemeralStorage;
    }
    let pull_secret = stack.vllmCommon.pullSecret;
    let required = required_labels(stack, wanted);
    let placement = #{ affinity: affinity(stack, required), nodeSelector: role.nodeSelector, tolerations: tolerations };
    #{
        gpus: wanted.gpus,
        resource: resource,
        labels: required + one_of_each(role.nodeSelector),
        resources: resources,
        placement: placement,
        rules: merge(placement, role.extraPodConfig.filter(|key| key in placement || key == "nodeName")),
        admission: #{
            priorityClassName: if role.priorityClassName.to_lower() == "none" { "" } else { role.priorityClassName },
            schedulerName: if role.schedulerName == "" { stack.schedulerName } else { role.schedulerName },
            imagePullSecrets: if pull_secret == "" { [] } else { [#{ name: pull_secret }] },
        },
    }
}

private fn required_labels(stack, wanted) {
    let required = if stack.affinity.enabled { one_of_each(stack.affinity.nodeSelector) } else { [] };
    if wanted.values != ["auto"] && wanted.values != [""] {
        required.push(#{ key: wanted.label, operator: "In", values: wanted.values });
    }
    manifest::last_by("key", required)
}

private fn one_of_each(selector) {
    keys(selector).map(|key| #{ key: key, operator: "In", values: [selector[key]] })
}

private fn affinity(stack, required) {
    let affinity = #{};
    if stack.affinity.enabled {
        affinity = #{ podAffinity: stack.affinity.podAffinity, podAntiAffinity: stack.affinity.podAntiAffinity };
    }
    if !required.is_empty() {
        let terms = [#{ matchExpressions: required }];
        affinity.nodeAffinity = #{ requiredDuringSchedulingIgnoredDuringExecution: #{ nodeSelectorTerms: terms } };
    }
    manifest::compact(affinity)
}
