//! A DynamoGraphDeploymentRequest: the operator profiles a model against latency targets, and writes a deployment.
import "internal/manifest" as manifest;
import "internal/server/checks" as checks;
import "internal/server/token" as token;
import "methods/dynamo/graph" as graph;
import "methods/dynamo/operator" as operator;
import "methods/dynamo/parts" as parts;
import "methods/dynamo/rollout" as rollout;
import "spawned" as spawned;

export const PLURAL = "dynamographdeploymentrequests";
const KIND = "dynamographdeploymentrequests.nvidia.com";
const LABEL = "dgdr.nvidia.com/name";
const SECRET = "hf-token-secret";

/// The token's Secret under the name that Dynamo's manifests and profiler use, or nothing if there is no token.
fn secrets(stack) {
    stack.huggingface += #{ secretName: global::SECRET, tokenKey: "HF_TOKEN" };
    token::secrets(stack)
}

/// With `deploy`, the operator also applies the deployment.
fn write(stack, version, name, deploy) {
    let wanted = stack.dynamo.request;
    let targets = #{ ttft: wanted.ttft, itl: wanted.itl };
    let lengths = #{ isl: wanted.isl, osl: wanted.osl };
    let spec = #{ model: stack.model.huggingfaceId, backend: wanted.backend };
    let image = parts::image(stack, wanted.image, "dynamo-planner");
    if version == "v1beta1" {
        spec += graph::versioned(stack, #{ image: image, sla: targets, workload: lengths });
    } else {
        spec.profilingConfig = #{ profilerImage: image, config: #{ sla: targets + lengths } };
        spec.deploymentOverrides = #{ workersImage: manifest::image_as_written(stack.dynamo.image) };
    }
    spec = merge(spec, wanted.spec) + #{ autoApply: deploy };
    if spec.get("deploymentOverrides")?.get("namespace") != () {
        fail("a deployment in another namespace would be out of teardown's reach", #{
            kind: "input",
            hint: "take deploymentOverrides.namespace out of dynamo.request.spec",
        });
    }
    #{ apiVersion: `nvidia.com/${version}`, kind: "DynamoGraphDeploymentRequest", metadata: #{ name: name }, spec: spec }
}

/// Throws unless the profiler's pod will have the Secret that it reads, even for an open model.
fn check_token(k, stack) {
    let find = || k.find(`secret/${global::SECRET}`) != ();
    if secrets(stack).is_empty() && checks::if_allowed("the profiler's Secret", find) == false {
        fail(`Dynamo's profiler cannot start without secret/${global::SECRET}`, #{
            kind: "not_found",
            hint: "set HF_TOKEN, even for an open model",
        });
    }
}

/// Submits a request in place of the stack's last, waits for the profiler, and saves its output in `dir`. Returns its name.
fn profile(k, stack, deploy, dir) {
    withdraw(k);
    // What a request spawns is found by its name, so no other request may ever have had that name.
    let name = `llmd-${random_id()}`;
    let target = `${global::KIND}/${name}`;
    let selector = `${global::LABEL}=${name}`;
    let object = write(stack, operator::version(k, stack, global::PLURAL), name, deploy);
    spawned::expect(k, target, [
        #{ kind: "configmap", selector: selector },
        #{ kind: graph::KIND, selector: selector, pod_label: graph::NAME_LABEL },
    ]);
    k.apply(object);
    info(`submitted ${target}`);

    operator::wait_heard(k, stack, target);
    let limits = #{ timeout: stack.dynamo.request.timeout, must_exist: true, pods: profiler_pods(name) };
    let request = k.wait_for(target, |request| phase(request) !in [(), "Initializing", "Pending", "Profiling"], limits);
    refuse_failed(k, request);
    save(k, request, dir);
    name
}

/// The name of the deployment that the request has spawned, once there is one.
fn wait_deployed(k, stack, name) {
    // The phase does not tell: an old operator never leaves Deploying, and a new one names the deployment before making it.
    let object = retry(|| {
        let request = k.get(`${global::KIND}/${name}`);
        refuse_failed(k, request);
        let deployed = request.status.get("dgdName") ?? request.status.get("deployment")?.get("name");
        k.get(`${graph::KIND}/${deployed ?? fail(`request ${name} has spawned no deployment`, #{ kind: "not_found" })}`)
    }, #{ timeout: stack.dynamo.operator.timeout, kinds: ["not_found"] });
    let deployed = object.metadata.name;
    // The operator takes any deployment of the right name for its own.
    if object.metadata.get("labels")?.get(global::LABEL) != name {
        fail(`${graph::KIND}/${deployed} was there before the request, and is not this stack's`, #{ kind: "conflict" });
    }
    spawned::adopt(k);
    deployed
}

/// Removes the stack's request, if it has one, with all that it spawned.
fn withdraw(k) {
    for target in spawned::close(k) {
        if target.starts_with(graph::KIND) { rollout::remove(k, target.split("/")[1]) } else { k.delete(target) }
    }
    k.remember("spawned", ());
}

private fn phase(request) {
    request.get("status")?.get("phase") ?? request.get("status")?.get("state")
}

private fn profiler_pods(name) {
    `job-name=profile-${name}`
}

private fn refuse_failed(k, request) {
    if phase(request) != "Failed" {
        return;
    }
    let name = request.metadata.name;
    let log = "";
    try {
        log = k.logs(profiler_pods(name), #{ container: "profiler", tail: 30 }).values().join("\n");
    } catch (error) {
        log = `the profiler's log could not be read: ${error.message}`;
    }
    fail(`request ${name} failed: ${operator::complaints(request)}`, #{ detail: log });
}

private fn save(k, request, dir) {
    let name = request.metadata.name;
    write_text(`${dir}/request.yaml`, to_yaml(request));
    let output = k.get(`configmap/dgdr-output-${name}`).get("data") ?? #{};
    let text = output.get("final_config.yaml") ?? output.get("config_with_planner.yaml") ?? "";
    let documents = yaml_documents(text);
    if !documents.some(|object| object.get("kind") == "DynamoGraphDeployment") {
        fail(`configmap/dgdr-output-${name} holds no DynamoGraphDeployment`, #{ detail: to_yaml(output) });
    }
    write_text(`${dir}/deployment.yaml`, text);

    // The planner's data may be among the documents before it is a ConfigMap of its own.
    for object in documents + k.list("configmaps", `${global::LABEL}=${name}`) {
        if object.get("kind") == "ConfigMap" && object.metadata.name.starts_with("planner-profile-data") {
            for key in keys(object.get("data") ?? #{}).filter(|key| "/" !in key) {
                write_text(`${dir}/planner-profile-data/${key}`, object.data[key]);
            }
        }
    }
    info(`the generated deployment is in ${dir}/deployment.yaml`);
}
