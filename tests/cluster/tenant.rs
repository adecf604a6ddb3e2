//! The nightly as most people have to run it: in one locked-down namespace, with secrets to keep.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::namespace::{Namespace, simulator_spec};
use crate::simulated::{NIGHTLY, llmd, prepared};
use crate::support::{SHORT_WORKLOAD, files_under};

const HUB_TOKEN: &str = "hf_canary_of_the_hub";
const API_KEY: &str = "sk-canary-of-the-server";

#[test]
fn an_editor_of_one_restricted_namespace_runs_the_nightly_with_a_server_and_token() {
    let mut namespace = prepared(Namespace::new());
    namespace.restrict();
    let (server, token) = namespace.editor_login();
    namespace.sandbox.set_env("LLMD_CLUSTER_TOKEN", &token);
    let server = server.as_str();
    let flags = [
        "--spec",
        "sim.yaml",
        "-p",
        &namespace.name,
        "--server",
        server,
        "--certificate-authority",
        "ca.crt",
    ];
    let nightly = || namespace.sandbox.run([NIGHTLY].iter().chain(&flags));

    nightly().exits(1).says("violates PodSecurity");

    let mut spec = simulator_spec();
    spec["standalone"]["extraPodConfig"] = json!({ "securityContext":
        { "runAsNonRoot": true, "runAsUser": 4321, "seccompProfile": { "type": "RuntimeDefault" } } });
    spec["standalone"]["extraContainerConfig"] = json!({ "securityContext":
        { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } } });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    let outcome = nightly().succeeds().prints("SIMULATED").says(server);
    assert!(!outcome.stderr.contains(token.trim()));
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn no_secret_reaches_output_results_or_pod_specs() {
    let mut namespace = prepared(Namespace::new());
    namespace.sandbox.set_env("HF_TOKEN", HUB_TOKEN);
    namespace.sandbox.write("short.yaml", format!("{SHORT_WORKLOAD}server: {{ api_key: {API_KEY} }}"));
    let careless = "standalone.vllm.customPreprocessCommand=echo my token is $HF_TOKEN";
    let crash = "standalone.vllm.customCommand=exit 1";

    let mut outcomes = vec![
        llmd(&namespace, "plan", &["-v"]).succeeds(),
        llmd(&namespace, NIGHTLY, &["-v", "--dry-run"]).succeeds(),
        llmd(&namespace, NIGHTLY, &["-v", "--set", careless, "--set", crash])
            .exits(1)
            .says("my token is ****"),
        llmd(&namespace, "standup", &["-v", "--set", careless]).succeeds(),
        llmd(&namespace, "run", &["-v", "--detach"]).succeeds(),
        namespace.kubectl(&["get", "all,configmaps", "--output=yaml"]).succeeds().prints("secretKeyRef"),
    ];
    // A later process has not been told the token, and learns from the cluster what to mask.
    namespace.sandbox.set_env("HF_TOKEN", "");
    outcomes.push(llmd(&namespace, "fetch", &["-v"]).succeeds());

    let files = files_under(&namespace.sandbox.path("llmd-results"));
    let results: String = files.iter().map(|file| namespace.sandbox.read(file)).collect();
    assert!(results.contains("my token is ****"));
    let seen: String =
        outcomes.into_iter().map(|outcome| outcome.stdout + &outcome.stderr).chain([results]).collect();
    let config = namespace.kubectl(&["config", "view", "--minify", "--flatten", "--output=json"]).json();
    let login =
        ["client-key-data", "token"].iter().filter_map(|field| config["users"][0]["user"][field].as_str());
    for secret in [HUB_TOKEN, API_KEY].into_iter().chain(login) {
        assert!(
            !seen.contains(secret) && !seen.contains(&BASE64_STANDARD.encode(secret)),
            "{}…",
            &secret[..8]
        );
    }
}

#[test]
fn a_token_secret_that_is_already_there_is_used_and_left() {
    let namespace = prepared(Namespace::new());
    let literal = format!("--from-literal=HF_TOKEN={HUB_TOKEN}");
    namespace.kubectl(&["create", "secret", "generic", "hf-token-secret", &literal]).succeeds();
    let before = namespace.get("secret/hf-token-secret");
    let needs_token = "standalone.vllm.customPreprocessCommand=test ${#HF_TOKEN} = 20";
    llmd(&namespace, "standup", &["--set", needs_token]).succeeds();
    llmd(&namespace, "teardown", &["--deep"]).succeeds();
    assert_eq!(namespace.get("secret/hf-token-secret"), before);
}
