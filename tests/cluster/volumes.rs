//! Reaching a claim's files through an access pod.

use serde_json::json;

use crate::manifests::{IDLE, claim, pod, stack};
use crate::namespace::Namespace;
use crate::simulated::small_harness;
use crate::support::Outcome;

fn eval(namespace: &Namespace, code: &str) -> Outcome {
    namespace.run(&["eval", code, "--set", &small_harness()])
}

#[test]
fn the_access_pod_is_restricted_and_goes_whatever_happens() {
    let namespace = Namespace::new();
    namespace.restrict();
    namespace.create(&claim("results").to_string());
    namespace.sandbox.write("run/summary.json", "{}");

    let put = r#"fn place() { "/data/run" } with_volume("results", |pod| { pod.copy_to("run", place()); fail("midway") })"#;
    eval(&namespace, put).exits(1).says("midway");
    assert_eq!(namespace.contents(), ["persistentvolumeclaim/results"]);
    let get = r#"with_volume("results", |pod| { pod.copy_from("/mnt/run", "back"); 7 }, #{ path: "/mnt" })"#;
    eval(&namespace, get).succeeds().prints("7");
    assert_eq!(namespace.sandbox.read("back/summary.json"), "{}");

    eval(&namespace, r#"with_volume("absent", |pod| 1)"#).exits(1).says("no persistentvolumeclaim/absent");
    eval(&namespace, r#"with_volume("results", |pod| 1, #{ pth: "/x" })"#).exits(2).says("no option pth");
    assert_eq!(namespace.contents(), ["persistentvolumeclaim/results"]);
}

#[test]
fn a_claim_that_one_node_holds_is_opened_on_that_node() {
    let namespace = Namespace::new();
    namespace.create(&claim("weights").to_string());
    let mut server = pod("server", IDLE);
    server["spec"]["volumes"] =
        json!([{ "name": "weights", "persistentVolumeClaim": { "claimName": "weights" } }]);
    namespace.start_pod(&server);
    let node = namespace.get("pod/server")["spec"]["nodeName"].to_string();
    let code = r#"with_volume("weights", |pod| json_text(cluster().get(`pod/${pod.name}`).spec.affinity))"#;
    eval(&namespace, code).succeeds().prints(&node);
}

/// Opens the claim, and is killed once it has used the pod.
fn die_inside(namespace: &Namespace, before: &str, after_s: u32, options: &str) {
    namespace.create(&claim("results").to_string());
    let code = format!(
        r#"{before} with_volume("results", |pod| {{ sleep({after_s}); pod.exec(["true"]); warn("inside"); sleep(600) }}, {options})"#
    );
    namespace.start(&["eval", &code, "--set", &small_harness()]).until("inside");
}

#[test]
fn the_access_pod_lives_as_long_as_llmd_does() {
    let namespace = Namespace::new();
    die_inside(&namespace, "", 13, "#{ patience: 10 }");
    namespace
        .kubectl(&["wait", "--for=delete", "pods", "-l", "llmd/role=access", "--timeout=120s"])
        .succeeds();
    assert_eq!(namespace.contents(), ["persistentvolumeclaim/results"]);
}

#[test]
fn teardown_removes_the_access_pod_of_a_script_that_was_at_work_on_the_stack() {
    let namespace = Namespace::new();
    die_inside(&namespace, &stack("a"), 0, r#"#{ patience: "1h" }"#);
    namespace.eval(&format!("{} k.teardown()", stack("a"))).succeeds().prints("job/llmd-access-");
    assert_eq!(namespace.contents(), ["persistentvolumeclaim/results"]);
}
