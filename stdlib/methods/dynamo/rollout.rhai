//! Bringing a DynamoGraphDeployment up, until its frontend lists a model.
import "endpoints" as endpoints;
import "methods/dynamo/graph" as graph;
import "methods/dynamo/operator" as operator;

/// A changed deployment is made anew. A rolling update would need a second set of GPUs, and
/// old operators do not say which generation their `successful` is about.
fn start(k, object) {
    let target = `${graph::KIND}/${object.metadata.name}`;
    let live = k.find(target);
    if live != () && k.apply(object, #{ server_dry_run: true }).metadata.generation != live.metadata.generation {
        info(`replacing ${target}, whose spec has changed`);
        remove(k, object.metadata.name);
    }
    k.apply(object);
}

/// Deletes one of the stack's deployments, and waits until its GPUs are free.
fn remove(k, name) {
    k.delete(`${graph::KIND}/${name}`);
    for pod in k.list("pods", graph::selectors(name).all) {
        k.wait_gone(`pod/${pod.metadata.name}`);
    }
}

/// Waits on the state and on the pods, since a crashing pod leaves the state `pending`. Returns the models served.
fn wait(k, stack, name) {
    let target = `${graph::KIND}/${name}`;
    let pods = graph::selectors(name);
    let deadline = now().unix_ms / 1000 + stack.dynamo.deployTimeout;
    operator::wait_heard(k, stack, target);

    let object = wait_successful(k, stack, target, pods.all, deadline);
    k.wait_pods(pods.frontend, #{ timeout: left(deadline) });
    let workers = graph::worker_parts(object).reduce(|sum, part| sum + part.pods, 0);
    k.wait_pods(pods.workers, #{ count: workers, timeout: left(deadline) });

    let entrance = frontend(k, object).via.target;
    retry(|| models(k, entrance), #{ timeout: min(left(deadline), stack.harness.smoketest.modelReadyTimeout) })
}

/// The endpoint of the frontend's Service.
fn frontend(k, object) {
    let named = object.spec.get("services") ?? #{};
    let part = keys(named).find(|name| named[name].get("componentType") == "frontend")
        ?? object.spec.components.find(|part| part.get("type") == "frontend").name;
    endpoints::of_service(k.get(`service/${object.metadata.name}-${part.to_lower()}`), ())
}

/// `status.state`, or () while the status is that of an earlier generation.
fn state(object) {
    let status = object.get("status") ?? #{};
    let ready = (status.get("conditions") ?? []).find(|condition| condition.type == "Ready");
    let seen = ready?.get("observedGeneration") ?? status.get("observedGeneration") ?? object.metadata.generation;
    if seen >= object.metadata.generation { status.get("state") }
}

private fn wait_successful(k, stack, target, pods, deadline) {
    let watch = #{ pods: pods, must_exist: true };
    try {
        loop {
            let object = k.wait_for(target, |object| state(object) in ["successful", "failed"], watch + #{ timeout: left(deadline) });
            if state(object) == "successful" {
                return object;
            }
            // `failed` is about one reconcile, and the next may clear it.
            warn(`${target}: ${operator::complaints(object)}`);
            k.wait_for(target, |object| state(object) != "failed", watch + #{ timeout: min(left(deadline), stack.dynamo.operator.timeout) });
        }
    } catch (error) {
        if error.kind != "timeout" {
            throw error;
        }
        let object = k.get(target);
        fail(`${target} stays ${state(object) ?? "unreconciled"}: ${operator::complaints(object)}`, #{
            kind: if state(object) == "failed" { "failed" } else { "timeout" },
            detail: `${error.message}` + "\n" + `${error.detail}`,
        });
    }
}

private fn models(k, entrance) {
    let listed = k.http(entrance, "/v1/models", #{ check: false }).json?.get("data") ?? [];
    if listed.is_empty() {
        fail(`the frontend, ${entrance}, lists no model`, #{ kind: "unreachable", hint: "no worker has registered with it: see their logs" });
    }
    listed.map(|model| model.id)
}

private fn left(deadline) {
    max(1, deadline - now().unix_ms / 1000)
}
