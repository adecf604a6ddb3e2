//! Whether the scheduler could put a pod on a node, going by taints and labels.

/// What keeps a pod off the node, in words, or () if nothing does. `pod` has the fields of a pod's spec.
fn obstacle(node, pod) {
    let tolerations = pod.get("tolerations") ?? [];
    for taint in (node.spec.get("taints") ?? []).filter(|taint| taint.effect != "PreferNoSchedule") {
        if !tolerations.some(|toleration| tolerates(toleration, taint)) {
            return `it does not tolerate the taint ${taint.key}`;
        }
    }
    let labels = node.metadata.get("labels") ?? #{};
    let selector = pod.get("nodeSelector") ?? #{};
    for key in keys(selector).filter(|key| labels.get(key) != selector[key]) {
        return `it needs the label ${key}=${selector[key]}`;
    }
    if pod.get("nodeName") !in [(), "", node.metadata.name] {
        return `it needs the node ${pod.nodeName}`;
    }
    let terms = pod.get("affinity")?.get("nodeAffinity")?.get("requiredDuringSchedulingIgnoredDuringExecution")?.nodeSelectorTerms;
    let fields = #{ "metadata.name": node.metadata.name };
    if terms != () && !terms.some(|term| meets(labels, term.get("matchExpressions")) && meets(fields, term.get("matchFields"))) {
        return "its node affinity rules them out";
    }
}

private fn tolerates(toleration, taint) {
    let has_value = toleration.get("operator") == "Exists" || (toleration.get("value") ?? "") == (taint.get("value") ?? "");
    has_value && toleration.get("key") in [(), "", taint.key] && toleration.get("effect") in [(), "", taint.effect]
}

private fn meets(labels, rules) {
    (rules ?? []).all(|rule| {
        let value = labels.get(rule.key);
        switch rule.operator {
            "In" => value in rule.values,
            "NotIn" => value !in rule.values,
            "Exists" => value != (),
            "DoesNotExist" => value == (),
            "Gt" => value != () && parse_int(value) > parse_int(rule.values[0]),
            "Lt" => value != () && parse_int(value) < parse_int(rule.values[0]),
            _ => fail(`a node affinity has no operator ${rule.operator}`, #{ kind: "input" }),
        }
    })
}
