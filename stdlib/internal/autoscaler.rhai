//! The sections `keda`, `eppKedaSaturation` and `wva`. Each comes to a ScaledObject for a KEDA that is already there.
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "stacks" as stacks;

const API = "keda.sh/v1alpha1";

fn is_wanted(stack) {
    stack.wva.enabled || stack.eppKedaSaturation.enabled || !stack.keda.scaledObjects.is_empty()
}

/// What standup applies once the servers are ready.
fn objects(stack) {
    if !is_wanted(stack) || !stacks::is_deployed_by_llmd(stack) {
        return [];
    }
    import stacks::method(stack) as method;
    let target = method::scaled_workload(stack) ?? fail(`the method ${stack.method} takes no autoscaler from the spec`, #{
        kind: "input",
        hint: "use standalone or modelservice, or put one among the stack's own manifests",
    });
    let given = stack.keda.scaledObjects;
    let wanted = given.map(|own| generic(stack, own));
    if stack.eppKedaSaturation.enabled {
        if "router" in method::unread_sections() || stack.gateway.className == "none" {
            fail("eppKedaSaturation reads an endpoint picker, and this stack has none", #{ kind: "input", hint: "use modelservice with a router" });
        }
        wanted.push(by_saturation(stack));
    }
    if stack.wva.enabled {
        wanted.push(by_variant(stack, target));
    }
    if wanted.len() > 1 {
        fail("KEDA takes one ScaledObject for the servers, and keda, eppKedaSaturation and wva ask for several", #{ kind: "input" });
    }
    let placed = manifest::in_namespace(stack.namespace.name, authentication(stack, wanted[0]) + [scaled_object(stack, target, wanted[0])]);
    placed.filter(|object| object.kind != "Namespace")
}

/// Throws unless the cluster has what the objects need.
fn preflight(stack) {
    let planned = objects(stack);
    if planned.is_empty() {
        return;
    }
    let k = cluster(stack);
    if !k.serves("scaledobjects.keda.sh") {
        fail("the spec asks for an autoscaler, and the cluster has no KEDA", #{ kind: "not_found", hint: "have KEDA installed; llmd installs no controller" });
    }
    let secret = planned[0].spec.get("secretTargetRef")?.get(0)?.name;
    if secret != () && checks::if_allowed("the Secret for Prometheus", || k.find(`secret/${secret}`) == ()) == true {
        fail(`KEDA needs the Secret ${secret} to read Prometheus, and ${k.namespace} has none`, #{
            kind: "not_found",
            hint: "create it with the keys bearerToken and ca.crt",
        });
    }
    checks::server_accepts(k, planned);
}

private fn generic(stack, given) {
    let known = ["name", "scaleTargetRef", "minReplicas", "maxReplicas", "pollingInterval", "triggers", "behavior"];
    for key in keys(given).filter(|key| key !in known) {
        fail(`keda.scaledObjects has the unknown key ${key}`, #{ kind: "input", hint: `the keys there are ${known.join(", ")}` });
    }
    // Any other name could be that of somebody else's workload.
    if (given.get("scaleTargetRef")?.get("name") ?? "") != "" {
        fail("keda.scaledObjects names a scaleTargetRef, and llmd scales only the stack's own servers", #{ kind: "input", hint: "leave its name out" });
    }
    let prometheus = stack.keda.prometheus;
    let secret = if prometheus.authMode == "bearer-secret" { prometheus.secretName };
    #{ minReplicas: 1, maxReplicas: 10, triggers: [] } + given + #{ prometheus: prometheus, secret: secret }
}

private fn by_saturation(stack) {
    let section = stack.eppKedaSaturation;
    let triggers = stack.eppKedaSaturation.scaledObject.triggers;
    triggers = triggers.map(|trigger| {
        let query = trigger.get("query") ?? "";
        query.replace("${poolName}", if section.epp.poolName != "" { section.epp.poolName } else { stack_id(stack) });
        query.replace("${modelName}", stack.model.name);
        trigger + #{ query: query }
    });
    let behavior = merge(#{ scaleUp: pace(0, "Pods", 1, 180), scaleDown: pace(300, "Pods", 1, 300) }, section.scaledObject.behavior);
    section.scaledObject + #{ triggers: triggers, behavior: behavior, prometheus: section.prometheus, secret: "prometheus-auth" }
}

// The variant autoscaler finds the ScaledObject by its annotations, and publishes the replicas that it wants.
private fn by_variant(stack, target) {
    let section = stack.wva;
    let namespace = if stack.namespace.name != "" { stack.namespace.name } else { connect().namespace };
    let query = `wva_desired_replicas{variant_name="${target.name}",exported_namespace="${namespace}"}`;
    let usual = pace(120, "Percent", 100, 15);
    section.hpa + #{
        triggers: [#{ query: query, threshold: section.hpa.targetAvgValue }],
        behavior: merge(#{ scaleUp: usual, scaleDown: usual }, section.hpa.behavior),
        annotations: #{ "llm-d.ai/managed": "true", "llm-d.ai/model-id": stack.model.name, "llm-d.ai/variant-cost": section.variantAutoscaling.variantCost },
        prometheus: section.prometheus,
        secret: "prometheus-auth",
    }
}

private fn pace(window, unit, amount, period) {
    #{ stabilizationWindowSeconds: window, policies: [#{ type: unit, value: amount, periodSeconds: period }] }
}

private fn scaled_object(stack, target, wanted) {
    let triggers = wanted.triggers;
    if triggers.is_empty() || wanted.minReplicas < 1 || wanted.minReplicas > wanted.maxReplicas {
        fail("an autoscaler needs a trigger, and minReplicas from 1 to maxReplicas", #{ kind: "input" });
    }
    #{
        apiVersion: global::API,
        kind: "ScaledObject",
        metadata: manifest::compact(#{ name: target.name, annotations: wanted.get("annotations") }),
        spec: manifest::compact(#{
            scaleTargetRef: target,
            minReplicaCount: wanted.minReplicas,
            maxReplicaCount: wanted.maxReplicas,
            pollingInterval: wanted.get("pollingInterval"),
            triggers: triggers.map(|given| trigger(stack, wanted, given)),
            advanced: if "behavior" in wanted { #{ horizontalPodAutoscalerConfig: #{ behavior: wanted.behavior } } },
        }),
    }
}

private fn trigger(stack, wanted, given) {
    let made = #{ type: "prometheus", metricType: "AverageValue" } + given.filter(|key| key in ["type", "name", "metricType", "metadata"]);
    if made.type != "prometheus" {
        return made;
    }
    if (given.get("query") ?? "") == "" {
        fail("an autoscaler's Prometheus trigger needs a query", #{ kind: "input" });
    }
    made.metadata = #{
        serverAddress: `${wanted.prometheus.baseUrl}:${wanted.prometheus.port}`,
        query: given.query,
        threshold: `${given.get("threshold") ?? 1}`,
        activationThreshold: `${given.get("activationThreshold") ?? 0}`,
    };
    if wanted.secret != () {
        made.metadata += #{ authModes: "bearer", unsafeSsl: `${is_unverified(wanted)}` };
        made.authenticationRef = #{ name: stack_id(stack) };
    }
    made
}

private fn authentication(stack, wanted) {
    if wanted.secret == () {
        return [];
    }
    let parts = [["bearerToken", "bearerToken"]] + if is_unverified(wanted) { [] } else { [["ca", "ca.crt"]] };
    let references = parts.map(|part| #{ parameter: part[0], name: wanted.secret, key: part[1] });
    [#{ apiVersion: global::API, kind: "TriggerAuthentication", metadata: #{ name: stack_id(stack) }, spec: #{ secretTargetRef: references } }]
}

private fn is_unverified(wanted) {
    wanted.prometheus.get("unsafeSsl") == true
}
