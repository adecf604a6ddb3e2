//! Whether Dynamo is installed, which API it speaks, and whether it answers.
import "internal/server/checks" as checks;

const INSTALL = "an administrator installs Dynamo's CRDs and operator with its dynamo-platform chart";

/// The version to write where there is no cluster to ask.
fn assumed_version(stack) {
    if stack.dynamo.apiVersion == "auto" { "v1alpha1" } else { stack.dynamo.apiVersion }
}

/// The version of a kind, given in the plural, to write on this cluster.
fn version(k, stack, plural) {
    let wanted = stack.dynamo.apiVersion;
    let choices = if wanted == "auto" { ["v1beta1", "v1alpha1"] } else { [wanted] };
    choices.find(|version| k.serves(`${plural}.${version}.nvidia.com`))
        ?? fail(`the cluster lacks the CRD ${plural}.nvidia.com in ${choices.join(" or ")}`, #{ kind: "not_found", hint: global::INSTALL })
}

/// Throws if the operator is seen to be missing or down.
fn check(k, stack) {
    let settings = stack.dynamo.operator;
    if !settings.check {
        return;
    }
    let everywhere = settings.namespace == "";
    let there = if everywhere { k } else { connect(#{ namespace: settings.namespace }) };
    let all = checks::if_allowed("that the Dynamo operator runs", || there.list("deployments", "", #{ all_namespaces: everywhere }));
    if all == () {
        return;
    }
    let found = all.filter(|deployment| is_operator(deployment));
    if found.is_empty() {
        fail(`there is no Dynamo operator in ${if everywhere { "the cluster" } else { "namespace " + settings.namespace }}`, #{
            kind: "not_found",
            hint: `${global::INSTALL}; if it runs under another name, set dynamo.operator.check=false`,
        });
    }
    if !found.some(|deployment| (deployment.get("status")?.get("availableReplicas") ?? 0) > 0) {
        fail(`the Dynamo operator, deployment/${found[0].metadata.name} in namespace ${found[0].metadata.namespace}, has no ready pod`);
    }
}

/// Waits for any status on `target`. With rights in one namespace only, that is the one sign of an operator.
fn wait_heard(k, stack, target) {
    let limit = stack.dynamo.operator.timeout;
    try {
        k.wait_for(target, |object| !(object.get("status") ?? #{}).is_empty(), #{ timeout: limit, must_exist: true });
    } catch (error) {
        if error.kind != "timeout" {
            throw error;
        }
        fail(`no Dynamo operator has written a status on ${target} in ${limit} s`, #{
            kind: "timeout",
            hint: `check that one runs and watches namespace ${k.namespace}, or raise dynamo.operator.timeout`,
        });
    }
}

/// What an object's conditions say is not so, as one line.
fn complaints(object) {
    let unmet = (object.get("status")?.get("conditions") ?? []).filter(|condition| condition.status != "True");
    unmet.map(|condition| `${condition.get("reason") ?? condition.type}: ${condition.get("message") ?? ""}`).join("; ")
}

private fn is_operator(deployment) {
    let names = [deployment.metadata.name] + deployment.spec.template.spec.containers.map(|container| container.image);
    names.some(|name| "dynamo" in name && "operator" in name)
}
