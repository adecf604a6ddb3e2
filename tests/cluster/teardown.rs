//! A stack's record: what teardown removes, what it leaves, and who may do it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::bad_link::{BadLink, Fault};
use crate::manifests::{IDLE, apply, claim, config_map, deployment, pod, rhai, stack, widget_definition};
use crate::mishap::Mishap;
use crate::namespace::Namespace;
use crate::support::{Outcome, Running};

fn on_stack(namespace: &Namespace, name: &str, code: &str) -> Outcome {
    namespace.eval(&format!("{} {code}", stack(name)))
}

fn teardown(namespace: &Namespace, name: &str, deep: bool) -> Value {
    on_stack(namespace, name, &format!("print(json_text(k.teardown(#{{ deep: {deep} }})))")).succeeds().json()
}

fn record_of(namespace: &Namespace) -> String {
    namespace.contents().into_iter().find(|name| name.contains("llmd-record")).unwrap()
}

/// Holds the stack `a` until the ConfigMap `go` appears, and then runs `code`.
fn holder(namespace: &Namespace, code: &str) -> Running {
    let (bind, map) = (stack("a"), apply(&config_map("held")));
    let code = format!(r#"{bind} {map} warn("holding"); k.wait_for("cm/go", |map| true); {code}"#);
    let mut running = namespace.start(&["eval", &code]);
    running.until("holding");
    running
}

#[test]
fn a_later_process_removes_the_stack_and_only_the_stack() {
    let namespace = Namespace::unmade();
    assert_eq!(teardown(&namespace, "a", true)["deleted"], json!([]));
    namespace.kubectl(&["get", "namespace", &namespace.name]).exits(1);

    let objects = apply(&json!([config_map("first"), config_map("replaced"), deployment("web", IDLE)]));
    on_stack(
        &namespace,
        "a",
        &format!(r#"{objects} {objects} k.remember("port", 80); k.wait_ready("deploy/web");"#),
    )
    .succeeds();
    on_stack(&namespace, "b", &apply(&config_map("of-b"))).succeeds();
    namespace.kubectl(&["delete", "configmap/replaced"]).succeeds();
    namespace.create(&config_map("replaced").to_string());

    let expected = json!({"deleted": ["deployment/web", "configmap/first"], "kept": [], "in_use": []});
    let preview = on_stack(&namespace, "a", r#"print(json_text([k.recall("port"), k.inventory()]))"#);
    assert_eq!(preview.succeeds().json(), json!([80, expected]));
    assert_eq!(teardown(&namespace, "a", false), expected);
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!([]));
    assert_eq!(teardown(&namespace, "b", false)["deleted"], json!(["configmap/of-b"]));
    assert_eq!(namespace.contents(), ["configmap/replaced"]);
}

#[test]
fn what_was_already_there_is_not_taken_over_changed_or_deleted() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "configmap", "theirs", "--from-literal=b=2"]).succeeds();
    let before = namespace.get("configmap/theirs");
    for code in
        [&apply(&config_map("theirs")), r#"k.delete("cm/theirs")"#, r#"k.patch("cm/theirs", #{ data: () })"#]
    {
        on_stack(&namespace, "a", code).exits(1).says("is not this stack's");
    }
    let share = |map| format!("k.apply({}, #{{ share: true }}); k.teardown(#{{ deep: true }});", rhai(&map));
    let mut map = config_map("theirs");
    map["data"] = json!({"b": "3"});
    on_stack(&namespace, "a", &share(map.clone())).exits(1).says("differs in `data.b`");
    map["data"] = before["data"].clone();
    on_stack(&namespace, "a", &share(map)).succeeds();
    assert_eq!(namespace.get("configmap/theirs"), before);
    assert_eq!(namespace.contents(), ["configmap/theirs"]);
}

/// A stack relies on this to create an object without taking over one that appears at that moment.
#[test]
fn an_apply_that_demands_the_first_version_creates_but_never_updates() {
    let namespace = Namespace::new();
    let mut map = config_map("raced");
    map["metadata"]["resourceVersion"] = "1".into();
    let code = format!("let k = cluster(); {}", apply(&map));
    namespace.eval(&code).succeeds();
    namespace.eval(&code).exits(1).says("has been modified");
}

#[test]
fn shared_objects_go_with_their_last_user_and_kept_claims_only_when_deep() {
    let namespace = Namespace::new();
    for name in ["a", "b"] {
        let (token, weights, results) =
            (rhai(&config_map("token")), rhai(&claim("weights")), rhai(&claim(name)));
        let code = format!(
            "k.apply({token}, #{{ share: true }}); k.apply({weights}, #{{ share: true, keep: true }});
            k.apply({results}, #{{ keep: true }});"
        );
        on_stack(&namespace, name, &code).succeeds();
    }
    let [a, b, weights] = ["a", "b", "weights"].map(|name| format!("persistentvolumeclaim/{name}"));
    let token = "configmap/token";
    assert_eq!(
        teardown(&namespace, "a", false),
        json!({"deleted": [], "kept": [a, weights], "in_use": [token]})
    );
    assert_eq!(
        teardown(&namespace, "b", false),
        json!({"deleted": [token], "kept": [b, weights], "in_use": []})
    );
    assert_eq!(namespace.contents(), [&*a, &*b, &*weights]);
    assert_eq!(teardown(&namespace, "a", true), json!({"deleted": [a], "kept": [], "in_use": [weights]}));
    assert_eq!(teardown(&namespace, "b", true)["deleted"], json!([b, weights]));
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn a_stuck_object_is_named_and_does_not_keep_the_rest() {
    let namespace = Namespace::new();
    let mut stuck = config_map("stuck");
    stuck["metadata"]["finalizers"] = json!(["llmd.test/hold"]);
    let objects = apply(&json!([config_map("older"), stuck]));
    on_stack(&namespace, "a", &format!("{objects} k.teardown(#{{ timeout: 2 }})"))
        .exits(1)
        .says("configmap/stuck")
        .says("finalizer llmd.test/hold");
    assert_eq!(namespace.contents(), [record_of(&namespace), "configmap/stuck".into()]);

    let mut standup = namespace.start(&["eval", &format!("{} {}", stack("a"), apply(&config_map("stuck")))]);
    standup.until("finalizer llmd.test/hold");
    namespace
        .kubectl(&["patch", "configmap/stuck", "--type=merge", r#"-p={"metadata":{"finalizers":null}}"#])
        .succeeds();
    standup.finish().succeeds();
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["configmap/stuck"]));
}

#[test]
fn a_teardown_that_is_killed_is_finished_by_the_next_which_waits_for_slow_pods() {
    let namespace = Namespace::new();
    let slow = apply(&deployment("web", "trap 'sleep 4; exit' TERM; sleep 600 & wait"));
    let code = format!(r#"{} {slow} k.wait_ready("deploy/web"); k.teardown()"#, stack("a"));
    let mut killed = namespace.start(&["eval", &code]);
    killed.until("to go");
    drop(killed);
    teardown(&namespace, "a", false);
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn a_pod_that_the_record_has_lost_fails_the_teardown() {
    let namespace = Namespace::new();
    on_stack(&namespace, "a", &apply(&pod("server", IDLE))).succeeds();
    namespace.kubectl(&["delete", &record_of(&namespace)]).succeeds();
    on_stack(&namespace, "a", "k.teardown()").exits(1).says("pod/server is left");
}

#[test]
fn a_workload_that_the_record_has_lost_is_named_and_not_waited_for() {
    let namespace = Namespace::new();
    let standup = format!(r#"{} k.wait_ready("deploy/web")"#, apply(&deployment("web", IDLE)));
    on_stack(&namespace, "a", &standup).succeeds();
    namespace.kubectl(&["delete", &record_of(&namespace)]).succeeds();
    on_stack(&namespace, "a", "k.teardown()")
        .exits(1)
        .says(&format!("kubectl -n {} delete deployment/web", namespace.name));
    assert!(namespace.get("deploy/web")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_custom_resource_goes_before_its_definition() {
    let namespace = Namespace::new();
    let group = format!("{}.test", namespace.name);
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let objects = apply(&json!([widget_definition(&group), widget]));
    on_stack(&namespace, "a", &format!(r#"{objects} k.wait_ready("widget.{group}/w");"#)).succeeds();
    let expected = json!(["widget/w", format!("customresourcedefinition/widgets.{group}")]);
    assert_eq!(teardown(&namespace, "a", false)["deleted"], expected);
    namespace.kubectl(&["get", &format!("crd/widgets.{group}")]).exits(1);
}

#[test]
fn a_second_process_is_refused_for_good_and_a_dead_one_is_replaced() {
    let namespace = Namespace::new();
    let first = holder(&namespace, "");
    let bind = stack("a");
    let code = format!(
        r#"try {{ {bind} }} catch (error) {{ warn(error.message) }}
        cluster().wait_for("cm/retry", |map| true); {bind} k.teardown()"#
    );
    let mut second = namespace.start(&["eval", &code]);
    let refusal = second.until("is in use by");
    assert!(refusal.contains('@') && refusal.contains("pid"), "{refusal}");
    drop(first);
    namespace.create(&config_map("retry").to_string());
    second.finish().exits(1);
    let third = on_stack(&namespace, "a", "print(k.teardown().deleted)").succeeds().prints("configmap/held");
    assert!(!third.stderr.contains("sign of life"), "{}", third.stderr);
}

#[test]
fn a_frozen_holder_loses_the_stack_and_cannot_tear_down_its_successors() {
    let namespace = Namespace::new();
    let frozen = holder(&namespace, "k.teardown()");
    frozen.signal(Signal::SIGSTOP);
    // Shortens the lease, so that the test need not sit it out.
    let name = record_of(&namespace);
    let record =
        namespace.get(&name)["data"]["record"].as_str().unwrap().replace(r#""seconds":30"#, r#""seconds":1"#);
    namespace
        .kubectl(&["patch", &name, "--type=merge", &format!("-p={}", json!({"data": {"record": record}}))])
        .succeeds();
    on_stack(&namespace, "a", &apply(&config_map("go"))).succeeds();
    frozen.signal(Signal::SIGCONT);
    frozen.finish().exits(1).says("has been taken over");
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["configmap/go", "configmap/held"]));
}

#[test]
fn a_record_deleted_during_a_run_is_written_again() {
    let namespace = Namespace::new();
    let running = holder(&namespace, "print(k.teardown().deleted)");
    namespace.kubectl(&["delete", &record_of(&namespace), "--wait=false"]).succeeds();
    namespace.create(&config_map("go").to_string());
    running.finish().succeeds().prints("configmap/held");
    assert_eq!(namespace.contents(), ["configmap/go"]);
}

#[test]
fn a_standup_straight_after_a_killed_teardown_waits_for_the_old_pods() {
    let namespace = Namespace::new();
    let slow = apply(&deployment("web", "trap 'sleep 4; exit' TERM; sleep 600 & wait"));
    let standup = format!(r#"{} {slow} k.wait_ready("deploy/web");"#, stack("a"));
    namespace.eval(&standup).succeeds();
    let old_pod = namespace.get("pods")["items"][0]["metadata"]["uid"].take();
    namespace.start(&["eval", &format!("{} k.teardown()", stack("a"))]).until("to go");
    namespace.eval(&standup).succeeds();
    let pods = namespace.get("pods")["items"].take();
    assert!(pods[0]["metadata"]["uid"] != old_pod && pods[1].is_null(), "{pods}");
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["deployment/web"]));
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn a_read_that_is_forbidden_is_not_taken_for_nothing_to_delete() {
    let namespace = Namespace::new();
    for text in ["/configmaps/llmd-record", "/configmaps/mine", "/pods?", "/persistentvolumeclaims?"] {
        on_stack(&namespace, "a", &apply(&config_map("mine"))).succeeds();
        let link = BadLink::new(
            &namespace,
            Fault::Requests { text, mishap: Mishap::Refuse(403), times: usize::MAX },
        );
        link.start_eval(&format!("{} k.teardown(#{{ deep: true }})", stack("a")))
            .finish()
            .exits(1)
            .says("the link says 403");
        teardown(&namespace, "a", false);
        assert_eq!(namespace.contents(), [""; 0]);
    }
}
