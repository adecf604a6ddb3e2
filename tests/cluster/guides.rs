//! The kustomize method, on the small guides in tests/llm-d and on llm-d's own.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::modelservice::{chart_flags, with_crds};
use crate::namespace::{Namespace, simulator_spec};
use crate::own_files::copy_fixture;
use crate::simulated::{NIGHTLY, NOTHING, llmd};
use crate::support::{conformance_dir, files_under};

/// As llm-d-benchmark's scenarios are, with a model and replicas that are meant for another method.
fn with_scenario() -> Namespace {
    let namespace = with_crds();
    ["deploy", "llm-d"].into_iter().for_each(|folder| copy_fixture(&namespace, folder));
    let stack = json!({
        "name": "demo",
        "model": { "name": "another/model", "maxModelLen": 99 },
        "modelservice": { "enabled": true, "decode": { "replicas": 7 } },
        "kustomize": { "enabled": true, "guideName": "optimized-baseline", "repoPath": "llm-d" },
        "harness": simulator_spec()["harness"],
    });
    namespace.sandbox.write("sim.yaml", json!({ "scenario": [stack] }).to_string());
    namespace
}

#[test]
fn the_nightly_deploys_a_fetched_guide_through_helm_and_leaves_nothing() {
    let namespace = with_scenario();
    let commit =
        "git init -qb main && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t";
    // The overlay reaches outside llm-d/, which the repository must hold too.
    let script = format!(
        "mkdir -p repo/guides && cp -r llm-d/guides deploy repo/ && cd repo && sed -i 's|../deploy|deploy|' guides/*/*/*/*/base/k* && {commit}"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &script])
            .current_dir(namespace.sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    let fetch = format!("kustomize.repoPath=,kustomize.repoUrl={}", namespace.sandbox.path("repo").display());
    llmd(&namespace, "plan", &["--set", &fetch]).exits(2).says("fetches nothing");

    let flags = ["--set", &fetch, "--set", &chart_flags(), "--set", "decode.replicas=2"];
    llmd(&namespace, NIGHTLY, &flags)
        .succeeds()
        .says("the guides are those of main")
        .says("release/optimized-baseline");
    let summary = namespace.sandbox.read_json("llmd-results/latest/summary.json");
    assert_eq!(
        (&summary["model"], &summary["audit"]["status"], &summary["gpus"]),
        (&json!("team/model"), &json!("audited"), &json!(2))
    );
    assert!(
        files_under(&namespace.sandbox.path("llmd-results/latest/logs"))
            .iter()
            .any(|log| log.to_str().unwrap().contains("/epp-"))
    );
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn the_keys_of_llm_d_benchmark_reach_the_plan_or_are_refused() {
    let namespace = with_scenario();
    let plan = |sets: &[&str]| {
        llmd(&namespace, "plan", &sets.iter().flat_map(|set| ["--set", set]).collect::<Vec<_>>())
    };
    plan(&[])
        .succeeds()
        .says("vllm/base")
        .prints("replicas: 1")
        .prints("# version: v0.9.9")
        .prints("#         llmd/server: demo-");
    plan(&["kustomize.guideVariableOverrides.INFRA_PROVIDER=gke"])
        .succeeds()
        .prints("provider: gke")
        .prints("type: for-gke");

    let borrowed = plan(&["kustomize.guideName=borrower"])
        .succeeds()
        .prints("provider: gke")
        .prints("# release: borrower");
    assert!(!borrowed.stdout.contains("guide: borrower") && !namespace.sandbox.path("was-run").exists());

    namespace.sandbox.write("values.yaml", "router: { epp: { flags: { mine: a } } }");
    namespace.sandbox.write(
        "patches/p.yaml",
        "{ apiVersion: v1, kind: ConfigMap, metadata: { name: settings }, data: { MODEL: b/c } }",
    );
    let changed = plan(&[
        r#"kustomize.patches=[{ patch: "{ apiVersion: apps/v1, kind: Deployment, metadata: { name: llm }, spec: { replicas: 5 } }" }]"#,
        "kustomize.overlayPath=patches,kustomize.extraHelmValues=[values.yaml],kustomize.routerChartVersion=v1.2.3",
        r#"kustomize.extraHelmSets={ router.epp.replicas: "2" }"#,
    ]);
    changed
        .succeeds()
        .says("serves b/c")
        .prints("  replicas: 5")
        .prints("mine: a")
        .prints("#       replicas: 2")
        .prints("version: v1.2.3");

    for (set, cause) in [
        ("kustomize.guideName=lost", "one of: borrower, optimized-baseline"),
        ("kustomize.acceleratorBackend=tpu/vllm", "one of: gpu/vllm/base, gpu/vllm/gke"),
        ("kustomize.guideVariableOverrides.MODEL=a/b", "goes with MODEL=a/b"),
        (
            "kustomize.patches=[{ target: { name: lost }, patch: '- {op: add, path: /a, value: 1}' }]",
            "no object matches its target",
        ),
        ("kustomize.extraHelmSets={ router.modelServers.matchLabels.app: lost }", "which no server has"),
        ("model.maxModelLen=4096", "would change nothing"),
        ("model.name=another/model", "the files serve team/model"),
    ] {
        plan(&[set]).exits(2).says(cause);
    }
}

#[test]
#[ignore = "needs LLMD_CONFORMANCE_DIR"]
fn every_overlay_of_llm_d_that_renders_is_planned_and_accepted_by_the_server() {
    let namespace = Namespace::new();
    let root = conformance_dir().join("llm-d");
    let folder =
        |path: &Path| path.parent()?.strip_prefix(root.join("guides")).ok()?.to_str().map(String::from);
    let folders = files_under(&root)
        .into_iter()
        .filter(|path| path.ends_with("kustomization.yaml"))
        .filter_map(|path| folder(&path));
    let overlays: Vec<_> =
        folders.filter(|path| !path.starts_with("recipes/") && path.contains("/modelserver/")).collect();
    namespace.sandbox.write("overlays.json", json!(overlays).to_string());
    namespace
        .sandbox
        .write("guide.yaml", json!({ "method": "kustomize", "kustomize": { "repoPath": root } }).to_string());
    let code = r#"
        import "methods/kustomize" as method;
        let k = cluster();
        let broken = #{};
        for path in read_json("overlays.json") {
            let parts = path.split("/modelserver/");
            try {
                let planned = method::plan(spec_with(#{ "kustomize.guideName": parts[0], "kustomize.acceleratorBackend": parts[1] }).stacks[0]);
                let text = json_text(planned.filter(|item| item.get("kind") !in [(), "Namespace"] && k.place_of(item) != ()));
                // The test node takes no privileged pod.
                text.replace(`"privileged":true`, `"privileged":false`);
                k.apply(from_json(text), #{ server_dry_run: true });
            } catch (error) {
                broken[path] = error.message;
            }
        }
        print(json_text(broken))"#;
    let broken = namespace.run(&["eval", code, "--spec", "guide.yaml"]).succeeds().json();
    let count = |cause| {
        broken.as_object().unwrap().values().filter(|said| said.as_str().unwrap().contains(cause)).count()
    };
    // Two render a sidecar with no image, which kubectl is refused too.
    let causes = [count("does not render"), count("initContainers[0].image: Required value"), count("")];
    assert_eq!((overlays.len(), causes), (62, [3, 2, 5]), "{broken:#}");
}
