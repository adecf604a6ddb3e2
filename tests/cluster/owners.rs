//! Whose a stack is, whose a pod is, and finding stacks with no spec.

use serde_json::{Value, json};

use crate::manifests::{IDLE, deployment};
use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, servers, start};
use crate::support::{Outcome, SHORT_WORKLOAD, files_under};

/// As another person, who may edit the namespace.
fn as_colleague(namespace: &Namespace, arguments: &[&str]) -> Outcome {
    namespace.sandbox.run([arguments, &["--kubeconfig=editor.yaml", "-p", &namespace.name]].concat())
}

/// A renamed copy, labels, owners and all.
fn copy(namespace: &Namespace, mut object: Value, name: &str) {
    let metadata = object["metadata"].take();
    object["metadata"] =
        json!({"name": name, "labels": metadata["labels"], "ownerReferences": metadata["ownerReferences"]});
    if object["kind"] == "Job" {
        object["spec"]["manualSelector"] = json!(true);
    }
    namespace.create(&object.to_string());
}

#[test]
fn a_colleagues_stack_of_the_same_name_is_refused_listed_and_removed_by_its_id() {
    let namespace = prepared(Namespace::new());
    namespace.write_editor_kubeconfig();
    llmd(&namespace, "standup", &[]).succeeds();
    let script =
        r#"import "phases" as phases; let s = spec().stacks[0]; phases::detach(s, phases::endpoint(s));"#;
    llmd(&namespace, "eval", &[script, "-w", "endless.yaml"]).succeeds();
    let owner = namespace.kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]).stdout;

    for command in [NIGHTLY, "teardown", "cancel"] {
        as_colleague(&namespace, &[command, "--spec=sim.yaml"]).exits(1).says(&format!("belongs to {owner}"));
    }
    for command in [NIGHTLY, "run"] {
        llmd(&namespace, command, &[]).exits(1).says("detached").says("is still running");
    }

    let listed = as_colleague(&namespace, &["list", "-A", "--json"]).succeeds().json();
    let expected = json!({"namespace": namespace.name, "name": "sim", "method": "standalone", "owner": owner,
        "gpus": 1, "expires": null, "load": "running"});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&listed[0][key], value, "{listed:#}");
    }
    let id = listed[0]["id"].as_str().unwrap();
    namespace.run(&["list", "-A"]).succeeds().prints(&namespace.name).prints(id).prints("never");
    as_colleague(&namespace, &["teardown", "misspelt"]).exits(1).says("has no stack misspelt");
    as_colleague(&namespace, &["teardown", id]).succeeds().says(&format!("made by {owner}"));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_stack_whose_record_names_no_owner_is_listed_and_removed() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    let name = namespace.contents().into_iter().find(|name| name.contains("llmd-record")).unwrap();
    let record: Value =
        serde_json::from_str(namespace.get(&name)["data"]["record"].as_str().unwrap()).unwrap();
    let first_fields = json!({"lease": null, "objects": record["objects"], "facts": record["facts"]});
    let patch = json!({"data": {"record": first_fields.to_string()}});
    namespace.kubectl(&["patch", &name, "--type=merge", &format!("-p={patch}")]).succeeds();

    let listed = namespace.run(&["list", "--json"]).succeeds().json()[0].take();
    assert_eq!(
        json!([listed["name"], listed["method"], listed["owner"], listed["gpus"]]),
        json!(["sim", "standalone", null, 1])
    );
    namespace.run(&["teardown", listed["id"].as_str().unwrap()]).succeeds();
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn copies_of_the_stacks_objects_are_not_used_saved_or_deleted() {
    let namespace = prepared(Namespace::new());
    let mut router = deployment("their-router", IDLE);
    router["spec"]["template"]["metadata"]["labels"]["llm-d-router-gateway"] = json!("theirs");
    namespace.create(&router.to_string());
    let hook =
        r#"fn after_standup(stack, endpoint) { warn("paused"); cluster().wait_for("cm/go", |map| true); }"#;
    namespace.sandbox.write("stdlib/hooks.rhai", hook);
    let mut nightly = start(&namespace, NIGHTLY, &[]);
    nightly.until("paused");
    let (job, mut server) =
        (namespace.get("job/sim-standalone-38c57598-load"), namespace.get("deploy/sim-standalone-38c57598"));
    copy(&namespace, job, "their-load");
    namespace.kubectl(&["create", "configmap", "go"]).succeeds();
    nightly.finish().succeeds();
    assert!(!format!("{:?}", files_under(&namespace.sandbox.path("llmd-results"))).contains("their-"));
    assert!(!namespace.sandbox.read("llmd-results/latest/pods.yaml").contains("their-"));
    namespace
        .kubectl(&["exec", "job/their-load", "-c", "keep", "--", "test", "!", "-e", "/llmd/input"])
        .succeeds();

    server["metadata"]["ownerReferences"] = json!([]);
    server["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["exit 3"]);
    copy(&namespace, server, "their-server");
    let crash = "--set=standalone.vllm.customCommand=exit 7";
    let failed =
        llmd(&namespace, "standup", &[crash, "--pod-restart-budget=1"]).exits(1).says("replacing pod/sim-");
    assert!(
        !failed.stderr.contains("replacing pod/their-") && !failed.stderr.contains(", pod/their-"),
        "{}",
        failed.stderr
    );
    assert!(servers(&namespace).len() == 1 && servers(&namespace)[0].contains("their-server"));
}

#[test]
fn a_garbled_record_gives_the_commands_and_a_broken_method_holds_no_gpu() {
    let namespace = prepared(Namespace::new());
    llmd(&namespace, "standup", &[]).succeeds();
    let name = namespace.contents().into_iter().find(|name| name.contains("llmd-record")).unwrap();
    namespace.kubectl(&["patch", &name, "--type=merge", r#"-p={"data":{"record":"{\"obj"}}"#]).succeeds();
    namespace.run(&["list"]).succeeds().prints("damaged");
    let refusal = llmd(&namespace, "teardown", &[]).exits(1).says("is damaged").stderr;
    let command = refusal.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    namespace.kubectl(&command.split(' ').chain(["--cascade=foreground"]).collect::<Vec<_>>()).succeeds();
    assert_eq!(namespace.contents(), NOTHING);

    namespace.sandbox.write("stdlib/methods/ours.rhai", include_str!("../../stdlib/methods/standalone.rhai"));
    llmd(&namespace, "standup", &["-t", "ours"]).succeeds();
    namespace.sandbox.write("stdlib/methods/ours.rhai", "fn plan(stack) {");
    llmd(&namespace, "teardown", &["-t", "ours"]).exits(2).says("does not load");
    assert_eq!(namespace.contents(), NOTHING);

    let mut web = deployment("web", IDLE);
    web["spec"]["template"]["metadata"]["labels"]["llmd/stack"] = json!("sim-standalone-38c57598");
    namespace.create(&web.to_string());
    namespace.kubectl(&["rollout", "status", "deploy/web"]).succeeds();
    llmd(&namespace, "teardown", &[]).exits(1).says("delete deployment/web");
}

#[test]
fn a_renewed_token_is_read_again_and_one_that_will_lapse_is_refused() {
    let namespace = prepared(Namespace::new());
    let (server, _) = namespace.editor_login();
    let token = |flags: &[&str]| {
        namespace.kubectl(&[&["create", "token", "default"], flags].concat()).succeeds().stdout
    };
    namespace.write_kubeconfig(&server, &token(&["--duration=10m"]));
    namespace.sandbox.write("long.yaml", SHORT_WORKLOAD.replace("num_requests: 8", "duration: 601"));
    as_colleague(&namespace, &[NIGHTLY, "--spec=sim.yaml", "-w=long.yaml"]).exits(1).says("token expires in");
    assert_eq!(namespace.contents(), NOTHING);

    namespace.kubectl(&["create", "secret", "generic", "tie"]).succeeds();
    namespace.write_kubeconfig(&server, &token(&["--bound-object-kind=Secret", "--bound-object-name=tie"]));
    let code =
        r#"let k = cluster(); k.list("pods"); warn("in"); for second in 0..15 { k.list("pods"); sleep(1); }"#;
    let mut running =
        namespace.sandbox.start(["eval", code, "--kubeconfig=editor.yaml", "-p", &namespace.name]);
    running.until("in");
    namespace.write_kubeconfig(&server, &token(&[]));
    namespace.kubectl(&["delete", "secret/tie"]).succeeds();
    running.finish().succeeds();
}
