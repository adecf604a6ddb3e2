//! `apply` takes what `kubectl apply` takes, and `patch` merges as `kubectl patch` does.

use serde_json::{Value, json};

use crate::manifests::{IDLE, apply, deployment, pod, rhai, stack, widget_definition};
use crate::namespace::Namespace;

const CONTAINER: &str = "/spec/template/spec/containers/0";

/// Gives each manifest in turn to llmd and to kubectl, in a namespace each, and compares that part of the object.
#[track_caller]
fn assert_alike(manifests: &[String], target: &str, part: &str) -> Value {
    let (ours, theirs) = (Namespace::new(), Namespace::new());
    let mut last = Value::Null;
    for manifest in manifests {
        let file = ours.sandbox.write("manifest.yaml", manifest);
        theirs.kubectl(&["apply", "--filename", file.to_str().unwrap()]).succeeds();
        ours.eval(&format!(r#"{} k.apply(read_text("manifest.yaml"));"#, stack("a"))).succeeds();
        last = ours.get(target).pointer(part).unwrap().clone();
        assert_eq!(Some(&last), theirs.get(target).pointer(part), "{manifest}");
    }
    ours.eval(&format!("{} k.teardown();", stack("a"))).succeeds();
    assert_eq!(ours.contents(), [""; 0]);
    last
}

fn idle_deployment(fields: Value) -> Value {
    let mut web = deployment("web", IDLE);
    web["spec"]["replicas"] = 0.into();
    web.pointer_mut(CONTAINER).unwrap().as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    web
}

fn repeated_variable() -> Value {
    json!([{"name": "A", "value": "one"}, {"name": "A", "value": "$(A)-two"}])
}

#[test]
fn a_variable_or_a_port_may_be_repeated() {
    let ports = json!([{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]);
    let first = idle_deployment(json!({"env": repeated_variable(), "ports": ports, "workingDir": "/tmp"}));
    let second = idle_deployment(json!({"env": repeated_variable(), "ports": ports}));
    let manifests = [&first, &first, &second, &idle_deployment(json!({}))].map(Value::to_string);
    assert_eq!(assert_alike(&manifests, "deploy/web", CONTAINER).get("env"), None);

    let mut bare = pod("bare", IDLE);
    bare["spec"]["containers"][0]["env"] = repeated_variable();
    let variables = assert_alike(&[bare.to_string(), bare.to_string()], "pod/bare", "/spec/containers/0/env");
    assert_eq!(variables, repeated_variable());
}

#[test]
fn a_repeated_variable_takes_no_field_from_a_colleague() {
    let namespace = Namespace::new();
    namespace.create(&idle_deployment(json!({"workingDir": "/theirs"})).to_string());
    let ours = idle_deployment(json!({"env": repeated_variable(), "workingDir": "/ours"}));
    namespace.eval(&format!("let k = cluster(); {}", apply(&ours))).exits(1).says("conflict");
    assert_eq!(namespace.get("deploy/web").pointer(CONTAINER).unwrap()["workingDir"], "/theirs");
}

#[test]
fn exports_lists_and_loose_yaml_give_what_kubectl_makes_of_them() {
    let map = |more: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, data: {{a: b}}, metadata: {{name: m, {more}}}}}")
    };
    let in_json = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "b"}});
    let origin = "uid: 00000000-0000-4000-8000-000000000001, resourceVersion: '123', creationTimestamp: '2026-01-01T00:00:00Z'";
    for manifest in [
        format!("---\n{}", map(origin)),
        format!("---\n{}", map("labels: null, annotations: null, creationTimestamp: null")),
        format!("apiVersion: v1\nkind: ConfigMapList\nitems: [{}]", map("")),
        "apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: m}, data: {a: b}}]".into(),
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: first, a: b}".into(),
        format!("{}\n{}", in_json("other"), in_json("m")),
    ] {
        assert_eq!(assert_alike(&[manifest], "configmap/m", "/data"), json!({"a": "b"}));
    }
}

#[test]
fn a_patch_merges_containers_by_name_and_a_later_apply_undoes_it() {
    let namespace = Namespace::new();
    let web = idle_deployment(json!({"env": [{"name": "A", "value": "1"}]}));
    let mut twin = web.clone();
    twin["metadata"]["name"] = "twin".into();
    namespace.create(&twin.to_string());
    let container =
        json!({"name": "main", "image": "test.local/other:2", "env": [{"name": "B", "value": "2"}]});
    let changes = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    namespace.kubectl(&["patch", "deploy/twin", "--patch", &changes.to_string()]).succeeds();
    let run = |code: &str| namespace.eval(&format!("let k = cluster(); {code}"));
    let live = |name| namespace.get(name).pointer(CONTAINER).unwrap().clone();

    run(&format!(r#"{} k.patch("deploy/web", {});"#, apply(&web), rhai(&changes))).succeeds();
    assert_eq!(live("deploy/web"), live("deploy/twin"));
    assert_eq!(live("deploy/web")["command"][0], "sh");

    run(&apply(&web)).succeeds();
    assert_eq!(live("deploy/web")["image"], web.pointer(CONTAINER).unwrap()["image"]);
    run(&format!(r#"k.patch("deploy/web", {}, #{{ type: "merge" }});"#, rhai(&changes))).succeeds();
    assert_eq!(live("deploy/web").get("command"), None);
}

#[test]
fn a_patch_of_a_custom_kind_does_not_wipe_fields_unasked() {
    let namespace = Namespace::new();
    let group = format!("{}.test", namespace.name);
    let mut definition = widget_definition(&group);
    let owner = &namespace.get(&format!("namespace/{}", namespace.name))["metadata"];
    definition["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Namespace", "name": owner["name"], "uid": owner["uid"]}]);
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"},
        "spec": {"size": 1, "containers": [{"name": "main", "image": "a", "args": ["x"]}]}});
    namespace.eval(&format!("let k = cluster(); {} {}", apply(&definition), apply(&widget))).succeeds();
    let target = format!("widgets.{group}/w");
    let patch = |arguments: &str| namespace.eval(&format!(r#"cluster().patch("{target}", {arguments});"#));

    patch(r#"#{ spec: #{ containers: [#{ name: "main", image: "b" }] } }"#)
        .exits(2)
        .says("spec.containers[main].args");
    patch("#{ spec: #{ size: 2 } }").succeeds();
    patch(r#"[#{ op: "replace", path: "/spec/containers/0/image", value: "c" }], #{ type: "json" }"#)
        .succeeds();
    let expected = json!({"size": 2, "containers": [{"name": "main", "image": "c", "args": ["x"]}]});
    assert_eq!(namespace.get(&target)["spec"], expected);
}
