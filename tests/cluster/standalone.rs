//! The standalone method. Busybox's httpd is the server, since only the objects are under test here.

use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image};
use crate::support::Outcome;

/// Stands in for the Hub's client, because pods have no route out. It notes each download in the weights.
/// Like the real one, it fails only a dry run when the Hub refuses.
const STAND_IN_HF: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: tools }
data:
  hf: |
    #!/bin/sh
    case "$2 $5" in
      "org/broken --dry-run") exit 1 ;;
      *--dry-run) echo "[dry-run] Will download 0 files (out of 1)" ;;
      *) echo "$1 $2${6:+@$6} with a token of ${#HF_TOKEN}" >> "$4/weights"
         mkdir -p .cache/huggingface/download
         printf '%s\n' "commit-of-${6:-main}" etag > .cache/huggingface/download/weights.metadata ;;
    esac
"#;

const WITH_CLAIM: &str = "storage.modelPvc.size=1Gi";

fn call(namespace: &Namespace, code: &str, flags: &[&str]) -> Outcome {
    let image = busybox_image();
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let spec = json!({
        "model": { "name": "org/model" },
        "accelerator": { "count": 0 },
        "standalone": {
            "image": { "repository": repository, "tag": tag },
            "resources": { "limits": { "cpu": 1, "memory": "64Mi" }, "requests": { "cpu": "1m" } },
            "terminationGracePeriodSeconds": 1,
            "vllm": { "customCommand": "cd /tmp; touch health; exec httpd -f -p $VLLM_INFERENCE_PORT" },
        },
        "downloadJob": {
            "image": image,
            "backoffLimit": 0,
            "additionalVolumes": [{ "name": "tools", "configMap": { "name": "tools", "defaultMode": 0o755 } }],
            "additionalVolumeMounts": [{ "name": "tools", "mountPath": "/tmp/.local/bin" }],
        },
    });
    namespace.sandbox.write("s.yaml", spec.to_string());
    let code = format!(r#"import "methods/standalone" as m; let stack = spec().stacks[0]; {code}"#);
    namespace.run(&[&["eval", &code, "--spec", "s.yaml"], flags].concat())
}

fn standup(namespace: &Namespace, flags: &[&str]) -> Outcome {
    call(namespace, "m::preflight(stack); m::standup(stack); print(json_text(m::endpoint(stack)))", flags)
}

fn preflight(namespace: &Namespace, set: &str) -> Outcome {
    call(namespace, "m::preflight(stack)", &["--set", set])
}

fn deployment(endpoint: &Value) -> String {
    format!("deployment/{}", endpoint["pods"].as_str().unwrap().trim_start_matches("llmd/server="))
}

#[test]
fn a_stack_on_a_gpu_is_found_again_by_a_process_that_knows_no_model() {
    let namespace = Namespace::unmade();
    let find = || call(&namespace, "print(json_text(m::endpoint(stack)))", &[]);
    find().exits(1).says("is not up").says("llmd standup");

    let flags = ["-m", "org/other", "--set", "accelerator.count=1,accelerator.resource=auto"];
    let endpoint = standup(&namespace, &flags).succeeds().json();
    assert_eq!(find().succeeds().json(), endpoint);
    assert_eq!((&endpoint["model"], &endpoint["gpus"]), (&json!("org/other"), &json!(1)));

    let selector = format!("{},llm-d.ai/inferenceServing=true", endpoint["pods"].as_str().unwrap());
    let pod = &namespace.kubectl(&["get", "pods", "-l", &selector, "-o", "json"]).json()["items"][0];
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "1");
    assert!(pod["spec"]["affinity"].to_string().contains("nvidia.com/gpu.product"), "{pod}");

    let url = endpoint["url"].as_str().unwrap();
    let reach = format!("for _ in $(seq 60); do wget -qO- {url}/health && exit; sleep 1; done; exit 1");
    namespace.kubectl(&["exec", &deployment(&endpoint), "--", "sh", "-c", &reach]).succeeds();

    call(&namespace, "cluster(stack).teardown();", &[]).succeeds();
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn two_stacks_share_one_download_that_outlives_them() {
    let namespace = Namespace::new();
    namespace.create(STAND_IN_HF);
    let flags = |name| ["--set", WITH_CLAIM, "--set", "huggingface.token=hf_canary", "--set", name];
    let first = standup(&namespace, &flags("name=first")).succeeds().json();
    let second = standup(&namespace, &flags("name=second")).succeeds().json();
    assert_ne!(first["pods"], second["pods"]);

    call(&namespace, "cluster(stack).teardown(#{ deep: true });", &flags("name=first")).succeeds();
    standup(&namespace, &flags("name=second")).succeeds();
    let weights =
        namespace.kubectl(&["exec", &deployment(&second), "--", "sh", "-c", "cat $MODEL_SOURCE/weights"]);
    assert_eq!(weights.succeeds().stdout, "download org/model with a token of 9\n");

    call(&namespace, "cluster(stack).teardown();", &flags("name=second")).succeeds();
    assert_eq!(namespace.contents(), ["configmap/tools", "persistentvolumeclaim/model-pvc"]);
}

#[test]
fn each_revision_has_its_own_weights_and_the_endpoint_tells_their_commit() {
    let namespace = Namespace::new();
    namespace.create(STAND_IN_HF);
    let usual = standup(&namespace, &["--set", WITH_CLAIM]).succeeds().json();
    assert_eq!(usual["revision"], json!({"asked": null, "commit": "commit-of-main"}));
    assert_eq!(usual.get("routed"), None);

    let command =
        "standalone.vllm.customCommand=cd /tmp; touch health; : --revision v2; exec httpd -f -p 8000";
    let named = standup(&namespace, &["--set", WITH_CLAIM, "--set", command]).succeeds().json();
    assert_eq!(named["revision"], json!({"asked": "v2", "commit": "commit-of-v2"}));
    let weights =
        namespace.kubectl(&["exec", &deployment(&named), "--", "sh", "-c", "cat $MODEL_SOURCE/weights"]);
    assert_eq!(weights.succeeds().stdout, "download org/model@v2 with a token of 0\n");
}

#[test]
fn a_token_that_somebody_else_put_there_is_used_and_left_as_it_is() {
    let namespace = Namespace::new();
    namespace
        .kubectl(&["create", "secret", "generic", "llm-d-hf-token", "--from-literal=HF_TOKEN=hf_theirs"])
        .succeeds();
    let before = namespace.get("secret/llm-d-hf-token");
    standup(&namespace, &["--set", "huggingface.token=hf_mine"]).succeeds().says("holds another token");
    assert_eq!(namespace.get("secret/llm-d-hf-token"), before);
}

#[test]
fn a_failed_download_starts_no_server_and_its_folder_takes_no_other_model() {
    let namespace = Namespace::new();
    namespace.create(STAND_IN_HF);
    standup(&namespace, &["--set", WITH_CLAIM, "-m", "org/broken"])
        .exits(1)
        .says("org/broken is not complete");
    let reuse = ["--set", WITH_CLAIM, "--set", "model.path=models/org/broken"];
    standup(&namespace, &reuse).exits(1).says("holds org/broken, not org/model");
    assert!(!namespace.contents().iter().any(|object| object.starts_with("deployment")));
}

#[test]
fn preflight_names_what_is_missing_and_creates_nothing() {
    let namespace = Namespace::new();
    let volumes =
        "[{name: a, configMap: {name: scripts}}, {name: b, secret: {secretName: x, optional: true}}]";
    preflight(&namespace, &format!("vllmCommon.priorityClassName=urgent,vllmCommon.volumes={volumes}"))
        .exits(1)
        .says("would lack priorityclass/urgent, configmap/scripts\n");
    preflight(&namespace, "storage.modelPvc.storageClassName=slow").exits(1).says("no storage class slow");
    preflight(&namespace, "accelerator.count=4096").exits(1).says("no node offers 4096 of nvidia.com/gpu");
    preflight(&namespace, "standalone.extraPodConfig.hostIPD=true").exits(2).says("hostIPD");
    preflight(&namespace, "accelerator.count=1").succeeds();
    assert_eq!(namespace.contents(), [""; 0]);

    namespace.create(
        "apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: model-pvc }
spec: { storageClassName: old, accessModes: [ReadWriteMany], resources: { requests: { storage: 1Gi } } }",
    );
    preflight(&namespace, "storage.modelPvc.storageClassName=fixed")
        .exits(1)
        .says("has storage class old, and the spec asks for fixed");
}

#[test]
fn a_user_with_rights_in_one_namespace_is_told_what_went_unchecked() {
    let namespace = Namespace::new();
    namespace.create(STAND_IN_HF);
    namespace.kubectl(&["create", "role", "all", "--verb=*", "--resource=*.*"]).succeeds();
    let account = format!("--serviceaccount={}:default", namespace.name);
    namespace.kubectl(&["create", "rolebinding", "all", "--role=all", &account]).succeeds();
    let token = namespace.kubectl(&["create", "token", "default"]).succeeds().stdout;
    let mut config = namespace.kubectl(&["config", "view", "--minify", "--flatten", "-o", "json"]).json();
    config["users"][0]["user"] = json!({ "token": token.trim() });
    namespace.sandbox.write("limited", config.to_string());

    namespace.sandbox.write("s.yaml", "storage: { modelPvc: { storageClassName: any } }");
    let code = r#"import "methods/standalone" as m; m::preflight(spec().stacks[0])"#;
    let flags = ["--spec", "s.yaml", "--kubeconfig", "limited", "-p", &namespace.name];
    let outcome = namespace.sandbox.run(["eval", code].iter().chain(&flags));
    outcome.succeeds().says("could not check the nodes").says("could not check storageclass/any");
}
