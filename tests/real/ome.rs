//! The ome method under OME's own manager and webhooks. Only its model agent is stood in for.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::namespace::{Namespace, kubeconfig, simulator_spec};
use crate::parsers::parse;
use crate::peers;
use crate::support::{SHORT_WORKLOAD, files_under, make_certificate};

const NIGHTLY: [&str; 3] = ["scripts/nightly.rhai", "--spec", "sim.yaml"];
const WEBHOOK_PORT: u16 = 19443;
const PROBES: [&str; 3] = ["startupProbe", "readinessProbe", "livenessProbe"];

/// Stands for SGLang in the simulator's image. Like a real parser, it heeds the last of a flag's values.
const PYTHON: &str = r#"#!/bin/sh
echo "started with: $*"
while [ $# -gt 1 ]; do
  case $1 in --served-model-name) model=$2 ;; --port) port=$2 ;; esac
  shift
done
exec llmd sim --host 0.0.0.0 --port "$port" --model "$model"
"#;

/// The InferenceService that standup would make for each runtime of runtimes.json, or the cause of its refusal.
const SERVICES: &str = r#"
import "internal/deploy" as deploy; import "methods/ome/runtime" as named; import "methods/ome/service" as service;
print(json_text(read_json("runtimes.json").map(|runtime| {
    let name = runtime.metadata.name;
    try {
        let stack = named::settle(merge(spec().stacks[0], #{ name: name, ome: #{ runtime: name } }), runtime);
        let servers = deploy::assumed(stack, service::roles(stack));
        let made = service::manifest(stack, servers, #{ kind: "BaseModel", metadata: #{ name: name } }, runtime);
        return #{ engine: stack.engine, service: made };
    } catch (error) {
        return #{ refused: error.message };
    }
})))"#;

fn source() -> PathBuf {
    peers::path("LLMD_TEST_OME_SOURCE")
}

fn documents(path: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(path).unwrap()).unwrap()
}

fn items(namespace: &Namespace, kinds: &str) -> Vec<Value> {
    serde_json::from_value(namespace.get(kinds)["items"].take()).unwrap()
}

fn create_all(namespace: &Namespace, objects: &[Value]) {
    namespace.create(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
}

/// The manager, with its settings in `home` and its webhooks on `users` alone.
struct Ome {
    manager: Child,
    home: Namespace,
    users: Namespace,
}

impl Ome {
    fn start() -> Self {
        let program = peers::path("LLMD_TEST_OME_MANAGER");
        let (home, users) = (Namespace::new(), Namespace::new());
        for crd in files_under(&source().join("config/crd/full")) {
            if !crd.ends_with("kustomization.yaml") {
                home.install_crds_at(&crd);
            }
        }
        for file in ["inferenceservice.yaml", "benchmarkjob.yaml"] {
            let mut settings = documents(&source().join("config/configmap").join(file)).remove(0);
            settings["metadata"]["namespace"] = home.name.as_str().into();
            home.create(&settings.to_string());
        }
        make_certificate(&home.sandbox, "localhost");
        for (name, made) in [("tls.crt", "ca.pem"), ("tls.key", "key.pem")] {
            home.sandbox.write(&format!("k8s-webhook-server/serving-certs/{name}"), home.sandbox.read(made));
        }

        // Its webhook server binds every address, so it runs in the node's network, which has no route out.
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/cluster"));
        command.arg("run").arg(program).args(["--kubeconfig", &kubeconfig(), "--webhook"]);
        command.args([
            &format!("--webhook-port={WEBHOOK_PORT}"),
            "--metrics-bind-address=0",
            "--health-probe-addr=0",
        ]);
        command.env("POD_NAMESPACE", &home.name).env("TMPDIR", home.sandbox.path(""));
        command.stderr(File::create(home.sandbox.path("manager.log")).unwrap());
        let ome = Self { manager: command.spawn().unwrap(), home, users };
        ome.wait_until("the manager serves", || {
            ome.home.sandbox.read("manager.log").contains("Starting workers")
        });
        ome.install_webhooks();
        ome
    }

    fn install_webhooks(&self) {
        for mut configuration in documents(&source().join("config/webhook/manifests.yaml")) {
            if configuration["metadata"]["name"] != "inferenceservice.ome.io" {
                continue;
            }
            configuration["metadata"] = json!({ "name": self.users.name });
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
                webhook["clientConfig"] = json!({
                    "url": format!("https://localhost:{WEBHOOK_PORT}{path}"),
                    "caBundle": BASE64_STANDARD.encode(self.home.sandbox.read("ca.pem")),
                });
                webhook["namespaceSelector"] =
                    json!({ "matchLabels": { "kubernetes.io/metadata.name": self.users.name } });
            }
            self.home.create(&configuration.to_string());
        }
    }

    fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let give_up = Instant::now() + Duration::from_secs(400);
        while !holds() {
            let log = self.home.sandbox.read("manager.log");
            let errors: BTreeSet<_> =
                log.lines().filter(|line| line.contains(r#""error""#)).rev().take(5).collect();
            assert!(Instant::now() < give_up, "never so: {what}\n{errors:#?}");
            sleep(Duration::from_secs(2));
        }
    }

    /// Calls `body` while each model is reported ready, as the agent's DaemonSet would with this `config`.
    fn with_agent(&self, config: &Value, body: impl FnOnce()) {
        let labels = json!({ "app": "agent" });
        let agent = json!({ "name": "model-agent", "image": "none", "args": ["--models-root-dir", self.home.sandbox.path("models")] });
        let template = json!({ "metadata": { "labels": labels }, "spec": { "nodeSelector": labels, "containers": [agent] } });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
        self.home.create(&json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": { "name": "agent" }, "spec": spec }).to_string());

        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let agent = scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    self.report_models(config);
                    sleep(Duration::from_millis(500));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            is_over.store(true, Ordering::Relaxed);
            agent.join().unwrap();
            outcome.unwrap();
        });
    }

    fn report_models(&self, config: &Value) {
        let node = items(&self.home, "nodes")[0]["metadata"]["name"].as_str().unwrap().to_owned();
        let mut entries = json!({});
        for object in items(&self.users, "basemodels.ome.io,deployments") {
            let name = object["metadata"]["name"].as_str().unwrap();
            if object["kind"] == "BaseModel" {
                let status =
                    if object["metadata"]["deletionTimestamp"].is_null() { "Ready" } else { "Deleted" };
                entries[format!("{}.basemodel.{name}", self.users.name)] =
                    json!({ "name": name, "status": status, "config": config }).to_string().into();
            }
            let wanted = object["spec"]["template"]["spec"]["nodeSelector"].as_object();
            for label in wanted.into_iter().flat_map(|labels| labels.keys()) {
                self.home.kubectl(&["label", "node", &node, &format!("{label}=Ready")]);
            }
        }
        let metadata = json!({ "name": node, "labels": { "models.ome/basemodel-status": "true" } });
        let report =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": entries });
        let file = self.home.sandbox.write("report.json", report.to_string());
        self.home.kubectl(&["apply", "--server-side", "-f", file.to_str().unwrap()]).succeeds();
    }

    fn write_spec(&self, spec: &Value) {
        self.users.sandbox.write("sim.yaml", spec.to_string());
        self.users.sandbox.write("short.yaml", SHORT_WORKLOAD);
    }

    fn result(&self, file: &str) -> Value {
        self.users.sandbox.read_json(format!("llmd-results/latest/{file}"))
    }

    #[track_caller]
    fn assert_leaves(&self, expected: &[&str]) {
        let kinds = "all,configmaps,secrets,pvc,pdb,roles,rolebindings,basemodels.ome.io,servingruntimes.ome.io,inferenceservices.ome.io";
        let left = self.users.kubectl(&["get", kinds, "--output=name"]).succeeds().stdout;
        assert_eq!(Vec::from_iter(left.lines().filter(|name| !name.contains("kube-root-ca"))), expected);
    }
}

impl Drop for Ome {
    fn drop(&mut self) {
        let webhooks = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        self.home.kubectl(&["delete", webhooks, &self.users.name]);
        // Only the manager lifts its finalizers.
        self.home.kubectl(&["delete", "configmaps", "-l", "models.ome/basemodel-status"]);
        self.home.kubectl(&["delete", "daemonsets", "--all"]);
        self.users.kubectl(&[
            "delete",
            "inferenceservices.ome.io,basemodels.ome.io",
            "--all",
            "--timeout=5m",
        ]);
        for node in items(&self.home, "nodes") {
            for label in node["metadata"]["labels"]
                .as_object()
                .unwrap()
                .keys()
                .filter(|label| label.starts_with("models.ome.io/"))
            {
                self.home.kubectl(&[
                    "label",
                    "node",
                    node["metadata"]["name"].as_str().unwrap(),
                    &format!("{label}-"),
                ]);
            }
        }
        self.manager.kill().and_then(|()| self.manager.wait()).unwrap();
    }
}

/// As the catalog has them, but each in the namespace.
fn catalog() -> Vec<Value> {
    let files = files_under(&source().join("config/runtimes"));
    let is_manifest = |file: &&PathBuf| file.extension().is_some_and(|ending| ending == "yaml");
    let mut runtimes: Vec<_> = files.iter().filter(is_manifest).flat_map(|file| documents(file)).collect();
    runtimes.retain(|object| object["kind"] == "ClusterServingRuntime");
    runtimes.sort_by_key(|runtime| runtime["metadata"]["name"].to_string());
    runtimes.dedup_by_key(|runtime| runtime["metadata"]["name"].clone());
    runtimes.iter_mut().for_each(|runtime| runtime["kind"] = "ServingRuntime".into());
    runtimes
}

fn llama() -> Value {
    json!({
        "modelArchitecture": "LlamaForCausalLM", "modelParameterSize": "1.24B",
        "modelFramework": { "name": "transformers", "version": "4.45.0.dev0" },
        "modelFormat": { "name": "safetensors", "version": "1.0.0" },
    })
}

#[test]
fn the_nightly_passes_under_omes_manager_and_leaves_nothing() {
    let ome = Ome::start();
    let mut spec = simulator_spec();
    spec["method"] = "ome".into();
    spec["standalone"]["replicas"] = 2.into();
    spec["ome"]["vllm"]["customCommand"] =
        r#"exec llmd sim --host 0.0.0.0 --port 8080 --model "$MODEL_NAME""#.into();
    spec["ome"]["resources"]["requests"]["cpu"] = "10m".into();
    ome.write_spec(&spec);
    let nightly = |set: &str| ome.users.run(&[&NIGHTLY[..], &["--set", set]].concat());

    nightly("name=a").exits(1).says("has no model agent");
    ome.with_agent(&llama(), || {
        nightly("name=a").succeeds();
        let summary = ome.result("summary.json");
        assert_eq!(summary["audit"]["status"], "audited");
        assert_eq!(summary["stages"][0]["replicas"].as_array().unwrap().len(), 2);
        ome.assert_leaves(&[]);

        nightly("ome.vllm.customCommand=echo no room; exit 3").exits(1).says("no room");
        nightly("ome.baseModel=none").exits(1).says("needs OME 1.3");
        ome.assert_leaves(&[]);

        let simulator =
            |more: &str| format!("exec llmd sim --host 0.0.0.0 --port 8080 --model org/model {more}");
        let decoder = simulator("--prefill-at http://{{.Name}}-engine:8080");
        spec["standalone"]["replicas"] = 1.into();
        spec["ome"]["decoder"] =
            json!({ "replicas": 1, "overrides": { "vllm": { "customCommand": decoder } } });
        spec["ome"]["router"] = json!({ "terminationGracePeriodSeconds": 1, "runner": {
            "name": "router", "image": crate::namespace::llmd_image(), "ports": [{ "containerPort": 8080 }],
            "command": ["sh", "-c", simulator("--forward-to http://{{.Name}}-decoder:8080")],
            "readinessProbe": { "tcpSocket": { "port": 8080 }, "periodSeconds": 1 },
        } });
        ome.write_spec(&spec);
        nightly("name=a").succeeds();
        assert_eq!(ome.result("summary.json")["audit"]["status"], "audited");
        ome.assert_leaves(&[]);
    });
}

#[test]
fn a_catalog_runtime_serves_with_its_own_command_and_is_known_as_sglang() {
    let ome = Ome::start();
    let name = "srt-llama-3-2-1b-instruct";
    let runtime = catalog().into_iter().find(|runtime| runtime["metadata"]["name"] == name).unwrap();
    let program = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "python" }, "data": { "python3": PYTHON } });
    create_all(&ome.users, &[runtime, program]);

    let mut spec = simulator_spec();
    spec["method"] = "ome".into();
    spec["model"]["maxModelLen"] = 4096.into();
    spec["standalone"]["vllm"].take();
    // The simulator has no /health_generate, and needs no minute to start.
    let probe = json!({ "path": "/health", "initialDelaySeconds": 1 });
    spec["ome"] = json!({
        "runtime": name, "resources": { "requests": { "cpu": "10m" } }, "probes": { "startup": probe, "readiness": probe },
        "additionalVolumes": [{ "name": "python", "configMap": { "name": "python", "defaultMode": 0o755 } }],
        "additionalVolumeMounts": [{ "name": "python", "mountPath": "/usr/local/bin/python3", "subPath": "python3" }],
    });
    ome.write_spec(&spec);
    ome.with_agent(&llama(), || {
        ome.users.run(&NIGHTLY).succeeds().says("the engine sglang has no check");
    });
    assert_eq!(ome.result("summary.json")["audit"]["status"], "audited");
    assert!(ome.result("deployment.json").to_string().contains(r#""tool":"sglang""#));
    let logs = files_under(&ome.users.sandbox.path("llmd-results/latest/logs"));
    let logs: String = logs.iter().map(|log| fs::read_to_string(log).unwrap()).collect();
    let weights = format!("--model-path {}/llmd/", ome.home.sandbox.path("models").display());
    assert!(
        [&weights, "--mem-frac 0.9", "--context-length 4096"].iter().all(|flag| logs.contains(flag)),
        "{logs}"
    );
    ome.assert_leaves(&["configmap/python", &format!("servingruntime.ome.io/{name}")]);
}

#[test]
fn each_runtime_of_the_catalog_keeps_its_server_in_the_deployment_that_ome_makes() {
    let (ome, runtimes) = (Ome::start(), catalog());
    ome.users.kubectl(&["create", "quota", "no-pods", "--hard=count/replicasets.apps=0"]).succeeds();
    ome.users.sandbox.write("runtimes.json", json!(runtimes).to_string());
    ome.write_spec(&json!({ "method": "ome", "model": { "name": "org/model" }, "ome": { "runtime": "each", "baseModel": "each" } }));
    let made = ome.users.run(&["eval", SERVICES, "--spec", "sim.yaml"]).succeeds().json();
    let (refused, taken): (Vec<_>, Vec<_>) =
        runtimes.iter().zip(made.as_array().unwrap()).partition(|(_, made)| made["refused"].is_string());
    for (runtime, made) in &refused {
        assert!(runtime["spec"]["engineConfig"]["leader"].is_object(), "{made}");
    }

    let model_for = |runtime: &Value| {
        let mut spec = json!({ "storage": { "storageUri": "hf://org/model", "path": "/models/model" } });
        for key in ["modelFormat", "modelFramework", "modelArchitecture", "quantization", "diffusionPipeline"]
        {
            spec[key] = runtime["spec"]["supportedModelFormats"][0][key].clone();
        }
        json!({ "apiVersion": "ome.io/v1beta1", "kind": "BaseModel", "metadata": { "name": runtime["metadata"]["name"] }, "spec": spec })
    };
    create_all(
        &ome.users,
        &Vec::from_iter(taken.iter().flat_map(|(runtime, _)| [model_for(runtime), (*runtime).clone()])),
    );
    create_all(&ome.users, &Vec::from_iter(taken.iter().map(|(_, made)| made["service"].clone())));
    let servers = |made: &Value| {
        ["engine", "decoder"]
            .into_iter()
            .filter(|part| made["service"]["spec"][part].is_object())
            .collect::<Vec<_>>()
    };
    let count: usize = taken.iter().map(|(_, made)| servers(made).len()).sum();
    let listed =
        || ome.users.kubectl(&["get", "deployments", "-l", "component!=router", "--output=name"]).stdout;
    ome.wait_until("each server has a Deployment", || listed().lines().count() == count);

    let (deployments, mut of_sglang) = (items(&ome.users, "deployments"), Vec::new());
    for (runtime, made) in &taken {
        for part in servers(made) {
            let is_it = |own: &&Value| {
                let labels = &own["metadata"]["labels"];
                labels["ome.io/inferenceservice"] == made["service"]["metadata"]["name"]
                    && labels["component"] == part
            };
            let container =
                &deployments.iter().find(is_it).unwrap()["spec"]["template"]["spec"]["containers"][0];
            let own = &runtime["spec"][format!("{part}Config")]["runner"];
            assert_keeps(container, own);
            let is_sglang = own["command"].to_string().contains("sglang");
            assert_eq!(made["engine"], if is_sglang { "sglang" } else { "vllm" });
            if own["image"].as_str().unwrap().contains("sglang:v0.5.5.post3") {
                let words = ["command", "args"]
                    .map(|key| serde_json::from_value::<Vec<String>>(container[key].clone()).unwrap());
                of_sglang.push(words.concat());
            }
        }
    }
    for settings in parse("0.5.5.post3", &of_sglang) {
        assert_eq!(
            (&settings["served_model_name"], &settings["enable_metrics"]),
            (&json!("org/model"), &json!(true))
        );
    }
    println!(
        "{} runtimes, {} refused, {count} servers, {} parsed",
        runtimes.len(),
        refused.len(),
        of_sglang.len()
    );
    assert!(of_sglang.len() > 100);
}

#[track_caller]
fn assert_keeps(container: &Value, own: &Value) {
    assert_eq!((&container["image"], &container["command"]), (&own["image"], &own["command"]));
    assert!(container["args"].to_string().contains(r#""--served-model-name","org/model""#), "{container}");
    for probe in PROBES {
        for field in ["/httpGet/path", "/grpc/port", "/tcpSocket", "/periodSeconds"] {
            assert_eq!(container[probe].pointer(field), own[probe].pointer(field), "{probe} of {own}");
        }
    }
    for side in ["limits", "requests"] {
        for (name, amount) in own["resources"][side].as_object().unwrap() {
            // The API server respells this one.
            let text = |amount: &Value| amount.to_string().replace('"', "").replace("1024Gi", "1Ti");
            assert_eq!(text(&container["resources"][side][name]), text(amount), "{name} of {own}");
        }
    }
}
