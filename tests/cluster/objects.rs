//! Applying, reading and deleting objects.

use serde_json::{Value, json};

use crate::manifests::{IDLE, apply, config_map, deployment, rhai, stack};
use crate::namespace::Namespace;
use crate::support::Sandbox;

#[test]
fn what_a_script_applies_outlives_it_until_it_is_deleted_with_its_pods() {
    let namespace = Namespace::new();
    let web = apply(&deployment("web", IDLE));
    namespace.eval(&format!(r#"let k = cluster(); {web} k.wait_ready("deploy/web");"#)).succeeds();
    let read = namespace.eval(
        r#"let k = cluster();
        k.patch("deployments.apps/web", #{ metadata: #{ labels: #{ team: "a" } } });
        let pod = k.list("po", "app=web")[0];
        print(json_text([pod.apiVersion, pod.kind, "managedFields" in pod.metadata, k.find("svc/web"),
            k.get("Deployment/web").metadata.labels, k.events("deploy/web")[0].reason,
            k.serves("sc"), k.serves("widgets.nowhere.test")]))"#,
    );
    let expected = json!(["v1", "Pod", false, null, {"team": "a"}, "ScalingReplicaSet", true, false]);
    assert_eq!(read.succeeds().json(), expected);
    namespace.eval(r#"for time in 0..2 { cluster().delete("deploy/web"); }"#).succeeds();
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn mistakes_are_named_and_create_nothing() {
    let namespace = Namespace::new();
    let run = |code: &str| namespace.eval(&format!("let k = cluster(); {code}"));
    let mut misspelt = deployment("web", IDLE);
    misspelt["spec"]["replica"] = 2.into();
    run(&apply(&misspelt)).exits(2).says("spec.replica");
    run(&apply(&json!([config_map("fine"), {"apiVersion": "v1", "kind": "Pod"}])))
        .exits(2)
        .says("metadata.name");
    run(&apply(&json!({"apiVersion": "v1", "kind": "Job", "metadata": {"name": "a"}})))
        .exits(2)
        .says("batch/v1");
    run(r#"k.get("deploymnet/web")"#).exits(2).says("did you mean `deployment`");
    run(r#"k.get("web")"#).exits(2).says("kind/name");
    run(r#"k.list("pods", "a b")"#).exits(2).says("cannot list pods");
    run(r#"try { k.get("deploy/web") } catch (error) { print(error.kind) }"#).succeeds().prints("not_found");
    run(&format!("k.apply({}, #{{ server_dry_run: true }})", rhai(&config_map("tried")))).succeeds();
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn apply_does_not_force_a_field_away_from_a_colleague() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "configmap", "theirs", "--from-literal=a=2"]).succeeds();
    namespace.eval(&format!("let k = cluster(); {}", apply(&config_map("theirs")))).exits(1).says("conflict");
    assert_eq!(namespace.get("configmap/theirs")["data"]["a"], "2");
}

#[test]
fn a_list_goes_past_its_first_page() {
    let namespace = Namespace::new();
    let code = format!(
        r#"let k = cluster(); let map = {};
        for index in 0..501 {{ map.metadata = #{{ name: `map-${{index}}`, labels: #{{ many: "yes" }} }}; k.apply(map); }}
        print(k.list("cm", "many").len())"#,
        rhai(&config_map("map"))
    );
    assert_eq!(namespace.eval(&code).succeeds().json(), 501);
}

#[test]
fn a_secret_that_is_read_prints_masked() {
    let namespace = Namespace::new();
    namespace
        .kubectl(&["create", "secret", "generic", "token", "--from-literal=key=canary-value"])
        .succeeds();
    let printed = namespace.eval(r#"print(cluster().get("secret/token").data.key); print("canary-value")"#);
    assert_eq!(printed.succeeds().stdout, "********\n********\n");
}

#[test]
fn a_dry_run_needs_no_cluster_and_prints_what_kubectl_accepts() {
    let namespace = Namespace::new();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "canary"}});
    let (bind, objects) = (stack("a"), apply(&json!([secret, deployment("web", IDLE)])));
    let code = format!(
        r#"{bind} {objects} k.wait_ready("deploy/web"); k.remember("a", 1); k.delete("deploy/web"); k.teardown(); ()"#
    );
    let plan = Sandbox::new().run(["eval", &code, "--dry-run", "-p", &namespace.name]).succeeds().stdout;
    assert!(!plan.contains("canary") && plan.contains("llmd/stack"), "{plan}");
    namespace.create(&plan);
    assert_ne!(namespace.get("secret/s")["data"]["k"], Value::Null);
}
