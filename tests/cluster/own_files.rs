//! The manifests method, on a team's files, overlay and chart.

use std::path::Path;

use serde_json::{Value, json};

use crate::namespace::{Namespace, busybox_image, llmd_image, simulator_spec};
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, servers};
use crate::support::files_under;

/// Copies a folder of `tests` into the sandbox, with this cluster's images.
pub fn copy_fixture(namespace: &Namespace, folder: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    for path in files_under(&root.join(folder)) {
        let text = std::fs::read_to_string(&path).unwrap();
        let text = text
            .replace("test.local/llmd:1", &llmd_image())
            .replace("test.local/busybox:1", &busybox_image());
        namespace.sandbox.write(path.strip_prefix(&root).unwrap().to_str().unwrap(), text);
    }
}

fn with_settings(settings: Value) -> Namespace {
    let namespace = prepared(Namespace::new());
    copy_fixture(&namespace, "deploy");
    let spec =
        json!({ "method": "manifests", "manifests": settings, "harness": simulator_spec()["harness"] });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    namespace
}

#[test]
fn a_sweep_over_an_overlay_reaches_the_pods_and_is_audited() {
    let namespace = with_settings(json!({ "paths": ["deploy/server", "deploy/service.yaml"] }));
    let treatment = json!({ "name": "two", "decode.replicas": 2, "vllmCommon.extraFlags.max-num-seqs": 8 });
    namespace.sandbox.write("sweep.yaml", json!({ "setup": { "treatments": [treatment] } }).to_string());
    llmd(&namespace, "experiment", &["-e", "sweep.yaml"]).succeeds();
    assert_eq!(namespace.contents(), NOTHING);

    let point =
        namespace.sandbox.read_json("llmd-results/latest/experiment.json")["points"][0]["dir"].clone();
    let folder = Path::new("llmd-results/latest").join(point.as_str().unwrap());
    let summary = namespace.sandbox.read_json(folder.join("summary.json"));
    assert_eq!([&summary["model"], &summary["audit"]["status"]], ["team/model", "audited"]);
    assert_eq!(
        [&summary["gpus"], &summary["replicas"][0]["requests"], &summary["replicas"][1]["requests"]],
        [2, 4, 4]
    );
    let engine = &namespace.sandbox.read_json(folder.join("deployment.json"))["engines"][0];
    assert_eq!([&engine["tool"], &engine["settings"]["max_num_seqs"]], ["vllm", "8"]);
    assert_eq!(namespace.sandbox.read_json(folder.join("engine_start.json"))["servers"][1]["seconds"], 1.25);
    assert!(namespace.sandbox.read(folder.join("spec.yaml")).contains("name: team/model"));
}

#[test]
fn a_chart_with_hooks_is_run_and_torn_down_after_its_files_have_gone() {
    let namespace = with_settings(json!({ "charts": [{ "chart": "chart", "valuesFiles": ["mine.yaml"] }] }));
    let sandbox = &namespace.sandbox;
    sandbox.write("chart/Chart.yaml", "{ apiVersion: v2, name: team, version: 1.0.0 }");
    sandbox.write("mine.yaml", "model: chart/model");
    sandbox.write(
        "chart/templates/server.yaml",
        sandbox.read("deploy/server/server.yaml").replace("team/model", "{{ .Values.model }}"),
    );
    for (name, hook, script) in [("before", "pre-install", "sleep 1"), ("never", "pre-delete", "exit 1")] {
        let mut job = crate::manifests::job(name, script);
        job["metadata"]["annotations"] = json!({ "helm.sh/hook": hook });
        sandbox.write(&format!("chart/templates/{name}.yaml"), job.to_string());
    }
    llmd(&namespace, "standup", &[]).succeeds().says("chart/model answered");
    let (hook, server) = (namespace.get("job/before"), namespace.get("deployment/llm"));
    assert!(
        hook["status"]["completionTime"].as_str().unwrap()
            <= server["metadata"]["creationTimestamp"].as_str().unwrap()
    );

    llmd(&namespace, "run", &["--set", "decode.replicas=3"])
        .exits(2)
        .says("not stood up with this decode.replicas");
    let server = sandbox.read("chart/templates/server.yaml");
    sandbox.write("chart/templates/server.yaml", server.replace("name: llm", "name: renamed"));
    llmd(&namespace, "standup", &[]).exits(1).says("is up with deployment/llm");

    std::fs::remove_dir_all(sandbox.path("chart")).unwrap();
    llmd(&namespace, "run", &["-l", "nop"]).succeeds().prints("1.25").says("(manifests), chart/model");
    assert_eq!(servers(&namespace).len(), 1);
    llmd(&namespace, "teardown", &[]).succeeds();
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn nothing_of_others_is_touched_unless_the_spec_allows_it() {
    let namespace = with_settings(json!({ "paths": ["deploy/server", "more.yaml"] }));
    let other = Namespace::new();
    let role = format!("clusterrole/{}", namespace.name);
    let more = [
        json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": namespace.name } }),
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "afar", "namespace": other.name } }),
    ];
    let quota = json!({ "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "all" }, "spec": { "limits": [] } });
    namespace.sandbox.write("more.yaml", format!("{}\n{}\n{quota}", more[0], more[1]));
    namespace.create(&namespace.sandbox.read("deploy/service.yaml"));
    namespace.kubectl(&["create", "configmap", "settings", "--from-literal=MODEL=theirs"]).succeeds();
    let theirs = namespace.contents();

    let refusal =
        llmd(&namespace, "standup", &[]).exits(2).says(&format!("make {role} for the whole cluster"));
    refusal
        .says(&format!("make configmap/afar in namespace {}", other.name))
        .says("put pods behind service/llm")
        .says("bind other pods of the namespace by limitrange/all");
    let allow = ["--set", "manifests.allowOutside=[clusterrole,configmap/afar,service/llm,limitrange]"];
    llmd(&namespace, "standup", &allow).exits(1).says("configmap/settings is already there, and differs");
    assert_eq!((namespace.contents(), other.contents()), (theirs.clone(), vec![]));
    namespace.kubectl(&["get", &role]).exits(1);

    namespace
        .kubectl(&["patch", "configmap/settings", "--patch", r#"{"data": {"MODEL": "team/model"}}"#])
        .succeeds();
    llmd(&namespace, "standup", &allow).succeeds();
    namespace.get(&role);
    other.get("configmap/afar");
    llmd(&namespace, "teardown", &[]).succeeds();
    assert_eq!((namespace.contents(), other.contents()), (theirs, vec![]));
    namespace.kubectl(&["get", &role]).exits(1);
}

#[test]
fn files_that_cannot_run_fail_with_their_cause_and_leave_nothing() {
    let namespace = with_settings(json!({ "paths": ["deploy/server"] }));
    let with = |text: &str| {
        namespace.sandbox.write("more/kustomization.yaml", format!("resources: [../deploy/server]\n{text}"));
        llmd(&namespace, "standup", &["--set", "manifests.paths=[more]"])
    };
    with("patches: [{ path: lost.yaml }]").exits(2).says("does not render").says("lost.yaml");
    with("namespace: production").exits(2).says("give -p production");
    let patch =
        |operation: &str| format!("patches: [{{ target: {{ kind: Deployment }}, patch: '- {operation}' }}]");
    with(&patch("{op: add, path: /spec/replica, value: 2}")).says("replica: field not declared");
    with(&patch("{op: replace, path: /apiVersion, value: apps/v9}"))
        .exits(1)
        .says("does not serve Deployment in apps/v9");
    assert_eq!(namespace.contents(), NOTHING);

    let broken = ["--set", "vllmCommon.extraFlags.broken=true"];
    llmd(&namespace, NIGHTLY, &broken).exits(1).says("error: ValueError: the flag is broken");
    assert_eq!(namespace.contents(), NOTHING);
}
