//! Stands in for OME's operator in one namespace. It makes real pods, and writes status as OME does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::namespace::Namespace;

const COMPONENTS: [(&str, &str); 3] =
    [("engine", "EngineReady"), ("decoder", "DecoderReady"), ("router", "RouterReady")];

/// A runtime and a model must agree on each of these, or both leave it out.
const MATCHED: [&str; 6] = [
    "/modelFormat/name",
    "/modelFormat/version",
    "/modelFramework/name",
    "/modelFramework/version",
    "/modelArchitecture",
    "/quantization",
];

/// Calls `body` while the operator runs.
pub fn with_operator(namespace: &Namespace, body: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stopped.load(Ordering::Relaxed) {
                reconcile(namespace);
                thread::sleep(Duration::from_millis(300));
            }
        });
        let _stop = Stop(&stopped);
        body();
    });
}

fn reconcile(namespace: &Namespace) {
    let listed =
        namespace.get("basemodels,servingruntimes,inferenceservices,benchmarkjobs,deployments,jobs,pods");
    let operator = Operator { namespace, objects: listed["items"].as_array().unwrap() };
    for object in operator.objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null()) {
        let status = match text(&object["kind"]) {
            // OME says so before any node has reported.
            "BaseModel" if object["status"]["state"].is_null() => {
                json!({ "state": "In_Transit", "lifecycle": "" })
            }
            "BaseModel" if text(&object["spec"]["storage"]["storageUri"]).contains("absent") => {
                json!({ "state": "Failed", "lifecycle": "", "nodesFailed": ["node-1"] })
            }
            "BaseModel" => operator.learn(object),
            "InferenceService" => operator.serve(object),
            "BenchmarkJob" => operator.benchmark(object),
            _ => continue,
        };
        if status.as_object().unwrap().iter().any(|(key, value)| object["status"][key] != *value) {
            let target = format!("{}.ome.io/{}", text(&object["kind"]), name(object));
            let patch = json!({ "status": status }).to_string();
            // The object may have gone since it was listed.
            namespace.kubectl(&["patch", &target, "--subresource=status", "--type=merge", "-p", &patch]);
        }
    }
}

struct Operator<'a> {
    namespace: &'a Namespace,
    objects: &'a [Value],
}

impl Operator<'_> {
    fn find(&self, kind: &str, wanted: &str) -> Option<&Value> {
        self.objects.iter().find(|object| object["kind"] == kind && name(object) == wanted)
    }

    fn create(&self, owner: &Value, name: &str, labels: &Value, mut object: Value) {
        object["metadata"] = json!({ "name": name, "labels": labels, "ownerReferences": [{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
        }] });
        self.apply(&object);
    }

    fn apply(&self, object: &Value) {
        let file = self.namespace.sandbox.write("operator.json", object.to_string());
        self.namespace.kubectl(&["apply", "--server-side", "-f", file.to_str().unwrap()]).succeeds();
    }

    /// The model agent reads config.json, and OME fills in what the spec lacks. It never revises that.
    fn learn(&self, model: &Value) -> Value {
        let uri = text(&model["spec"]["storage"]["storageUri"]);
        if model["spec"]["modelArchitecture"].is_null() && !uri.contains("unreadable") {
            let learnt = json!({ "modelArchitecture": uri, "modelFramework": { "name": "transformers", "version": "4.51.0" } });
            let patch = json!({ "spec": over(&learnt, &model["spec"]) }).to_string();
            self.namespace.kubectl(&[
                "patch",
                "basemodels.ome.io",
                name(model),
                "--type=merge",
                "-p",
                &patch,
            ]);
        }
        json!({ "state": "Ready", "lifecycle": "", "nodesReady": ["node-1"] })
    }

    fn serve(&self, service: &Value) -> Value {
        let (id, spec) = (name(service), &service["spec"]);
        let model = self.find("BaseModel", text(&spec["model"]["name"]));
        let runtime = self.find("ServingRuntime", text(&spec["runtime"]["name"]));
        let (Some(model), Some(runtime)) = (model, runtime) else { return json!({}) };
        let format = &runtime["spec"]["supportedModelFormats"][0];
        if MATCHED.iter().any(|field| format.pointer(field) != model["spec"].pointer(field)) {
            let event = json!({
                "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "RuntimeValidationError",
                "metadata": { "name": service["metadata"]["uid"] },
                "message": "the runtime does not support the model's format",
                "involvedObject": {
                    "kind": "InferenceService", "name": id, "namespace": self.namespace.name, "uid": service["metadata"]["uid"],
                },
            });
            self.apply(&event);
            return json!({});
        }

        let mut conditions = Vec::new();
        for (component, condition) in
            COMPONENTS.into_iter().filter(|(component, _)| spec[component].is_object())
        {
            let deployment = self.find("Deployment", &format!("{id}-{component}"));
            // OME makes one replica, and its autoscaler adds the rest later. The component is ready before that.
            let is_ready =
                deployment.is_some_and(|found| found["status"]["readyReplicas"].as_u64() > Some(0));
            let replicas = if is_ready { spec[component]["minReplicas"].clone() } else { json!(1) };
            if deployment.is_none_or(|found| is_ready && found["spec"]["replicas"] != replicas) {
                self.deploy(service, component, model, runtime, &replicas);
            }
            let status = if is_ready { "True" } else { "False" };
            conditions.push(json!({ "type": condition, "status": status }));
            if component == "engine" {
                conditions.push(json!({ "type": "Ready", "status": status }));
            }
        }
        let engines =
            self.objects.iter().filter(|object| object["metadata"]["labels"]["component"] == "engine");
        let mut endings =
            engines.map(|pod| &pod["status"]["containerStatuses"][0]["lastState"]["terminated"]);
        let model_status = match endings.find(|ending| ending.is_object()) {
            Some(ending) => json!({ "transitionStatus": "BlockedByFailedLoad", "lastFailureInfo": {
                "reason": "ModelLoadFailed", "message": ending["message"], "exitCode": ending["exitCode"],
            } }),
            None => json!({ "transitionStatus": "UpToDate" }),
        };
        let url = format!("http://{id}.{}.svc.cluster.local:8080", self.namespace.name);
        json!({ "conditions": conditions, "url": url, "modelStatus": model_status })
    }

    fn deploy(&self, service: &Value, component: &str, model: &Value, runtime: &Value, replicas: &Value) {
        let id = name(service);
        let mut pod = service["spec"][component].as_object().unwrap().clone();
        let [runner, labels, ..] = ["runner", "labels", "minReplicas", "maxReplicas", "annotations"]
            .map(|key| pod.remove(key).unwrap_or_default());
        let inherited = &runtime["spec"][format!("{component}Config")]["runner"];
        let mut container = merged(inherited, &runner);
        container["env"] = joined(
            &joined(&inherited["env"], runner["env"].clone()),
            json!([
                { "name": "MODEL_PATH", "value": model["spec"]["storage"]["path"] },
                { "name": "INFERENCESERVICE_NAME", "value": id },
            ]),
        );
        pod.insert("containers".into(), json!([container]));

        let selector = json!({ "ome.io/inferenceservice": id, "component": component });
        let labels = over(&labels, &selector);
        let template = json!({ "metadata": { "labels": labels }, "spec": pod });
        let spec =
            json!({ "replicas": replicas, "selector": { "matchLabels": selector }, "template": template });
        let deployment = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": spec });
        self.create(service, &format!("{id}-{component}"), &labels, deployment);
        let spec = json!({ "selector": selector, "ports": [{ "port": 8080 }] });
        let front = json!({ "apiVersion": "v1", "kind": "Service", "spec": spec });
        self.create(service, &format!("{id}-{component}"), &selector, front.clone());
        if component == if service["spec"]["router"].is_object() { "router" } else { "engine" } {
            self.create(service, id, &selector, front);
        }
    }

    fn benchmark(&self, benchmark: &Value) -> Value {
        let Some(job) = self.find("Job", name(benchmark)) else {
            let labels = json!({ "benchmark": name(benchmark) });
            let template =
                json!({ "metadata": { "labels": labels }, "spec": benchmark_pod(&benchmark["spec"]) });
            let spec = json!({ "backoffLimit": 0, "template": template });
            self.create(
                benchmark,
                name(benchmark),
                &labels,
                json!({ "apiVersion": "batch/v1", "kind": "Job", "spec": spec }),
            );
            return json!({ "state": "Pending" });
        };
        if job["status"]["completionTime"].is_string() {
            json!({ "state": "Completed" })
        } else if job["status"]["failed"] == 1 {
            json!({ "state": "Failed", "failureMessage": "Job has reached the specified backoff limit" })
        } else {
            json!({ "state": "Running" })
        }
    }
}

/// With a URL, OME passes neither a tokenizer nor a key. The ConfigMap `tool` stands for the image's program.
fn benchmark_pod(spec: &Value) -> Value {
    let location = text(&spec["outputLocation"]["storageUri"]).strip_prefix("pvc://").unwrap();
    let (claim, folder) = location.split_once('/').unwrap();
    let (endpoint, pod) = (&spec["endpoint"]["endpoint"], &spec["podOverride"]);
    let mounts = json!([
        { "name": "output", "mountPath": format!("/{folder}"), "subPath": folder },
        { "name": "tool", "mountPath": "/root/.local/bin" },
    ]);
    let volumes = json!([
        { "name": "output", "persistentVolumeClaim": { "claimName": claim } },
        { "name": "tool", "configMap": { "name": "tool", "defaultMode": 0o755 } },
    ]);
    json!({
        "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "volumes": joined(&pod["volumes"], volumes),
        "containers": [{
            "name": "genai-bench", "image": pod["image"], "env": pod["env"], "envFrom": pod["envFrom"],
            "volumeMounts": joined(&pod["volumeMounts"], mounts),
            "command": ["genai-bench"],
            "args": [
                "benchmark", "--experiment-base-dir", format!("/{folder}"), "--experiment-folder-name", spec["resultFolderName"],
                "--api-base", endpoint["url"], "--api-model-name", endpoint["modelName"],
            ],
        }],
    })
}

fn over(base: &Value, top: &Value) -> Value {
    let entries = [base, top].into_iter().filter_map(Value::as_object).flatten();
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Maps merge at any depth, so a runtime's GPUs and its probes' handlers stay unless they are replaced.
fn merged(base: &Value, top: &Value) -> Value {
    let Some(entries) = top.as_object() else { return top.clone() };
    over(base, &entries.iter().map(|(key, value)| (key.clone(), merged(&base[key], value))).collect())
}

fn joined(first: &Value, second: Value) -> Value {
    [first, &second].into_iter().filter_map(Value::as_array).flatten().cloned().collect()
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
