//! The worked method, engine and harness, on a cluster.

use serde_json::json;

use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared};

const LATEST: &str = "llmd-results/latest";

fn with_example(example: &str, module: &str) -> Namespace {
    let namespace = prepared(Namespace::new());
    let text = namespace.sandbox.run(["eject", "--print", &format!("scripts/examples/{example}")]).succeeds();
    namespace.sandbox.write(&format!("stdlib/{module}.rhai"), text.stdout);
    namespace
}

#[test]
fn the_worked_method_is_audited_and_torn_down() {
    let namespace = &with_example("cluster_method", "methods/stateful");
    llmd(namespace, "smoketest", &["-t", "stateful"]).exits(1);
    llmd(namespace, NIGHTLY, &["-t", "stateful", "--set=stateful.replicas=2"]).succeeds();
    let summary = namespace.sandbox.read_json(format!("{LATEST}/summary.json"));
    assert_eq!(
        (&summary["audit"]["status"], &summary["gpus"]),
        (&json!("audited"), &json!(2)),
        "{summary:#}"
    );
    assert_eq!(summary["stages"][0]["replicas"].as_array().unwrap().len(), 2, "{summary:#}");
    assert_eq!(namespace.contents(), NOTHING);
}

/// The image has no llama-server, so the script that comes first makes one.
#[test]
fn the_worked_engine_starts_the_server_and_tells_why_it_died() {
    let namespace = &with_example("custom_engine", "engines/llamacpp");
    let night = |server: &str| {
        let first = format!(
            "echo '{server}' > /tmp/llama-server; chmod +x /tmp/llama-server; export PATH=$PATH:/tmp"
        );
        let config = json!({"engine": "llamacpp", "vllmCommon": {"preprocessScript": first}});
        namespace.sandbox.write("llama.yaml", config.to_string());
        llmd(namespace, NIGHTLY, &["--cluster-config=llama.yaml", "--set=standalone.vllm.customCommand="])
    };
    night("exec llmd sim --model $4 $5 $6 $7 $8").succeeds().says("unknown");
    let died = night("echo loading; echo gguf: failed to open the file; echo exiting; exit 1");
    died.exits(1).says("error: gguf: failed to open the file");
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_harness_whose_requests_never_reached_the_servers_fails() {
    let namespace = &prepared(Namespace::new());
    let harness = r#"fn tool(stack, setting) { #{ command: ["echo", "3"] } }
        fn read(folder) { [#{ ok: from_json(read_text(`${folder}/stdout.log`)), e2e_ms: 5.0 }] }"#;
    namespace.sandbox.write("stdlib/harnesses/idle.rhai", harness);
    llmd(namespace, NIGHTLY, &["-l", "idle"]).exits(1).says("counted 0 requests where the client counted 3");
}

#[test]
fn a_selector_that_matches_no_pod_fails_before_the_load() {
    let namespace = &prepared(Namespace::new());
    let method = r#"import "builtin:methods/standalone" as original;
        fn endpoint(stack) { original::endpoint(stack) + #{ pods: "app=typo" } }"#;
    namespace.sandbox.write("stdlib/methods/standalone.rhai", method);
    llmd(namespace, NIGHTLY, &[]).exits(1).says("no pod has the labels app=typo");
    assert_eq!(namespace.contents(), NOTHING);
}
