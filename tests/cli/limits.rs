//! What the namespace, the nodes and large inputs allow, where no cluster is needed to tell.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Runs `code` with `cluster` standing for one that lists these objects.
fn with_listed(objects: Value, code: &str) -> crate::support::Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("listed.json", objects.to_string());
    sandbox.write(
        "stdlib/internal/server/checks.rhai",
        r#"fn if_allowed(what, look) { read_json("listed.json") }"#,
    );
    sandbox.run(["eval", code, "--spec", "cicd/kind"])
}

#[test]
fn a_container_is_fitted_to_a_limit_ranges_minimum_maximum_and_ratio() {
    let rule = json!({"type": "Container", "min": {"cpu": "50m"}, "max": {"memory": "4Gi"}, "maxLimitRequestRatio": {"cpu": "2", "memory": "10"}});
    let code = r#"import "internal/limit_ranges" as ranges;
        let resources = #{ requests: #{ cpu: "10m", memory: "256Mi" }, limits: #{ cpu: "4", memory: "8Gi" } };
        let job = #{ spec: #{ template: #{ spec: #{ containers: [#{ name: "a", resources: resources }] } } } };
        print(json_text(ranges::fit((), job, ["a"]).spec.template.spec.containers[0].resources))"#;
    assert_eq!(
        with_listed(json!([{"spec": {"limits": [rule]}}]), code).succeeds().json(),
        json!({"limits": {"cpu": "500m", "memory": "4096Mi"}, "requests": {"cpu": "250m", "memory": "410Mi"}})
    );
}

#[test]
fn nodes_that_are_all_tainted_or_of_another_architecture_are_refused() {
    let check = |taint: &str, architecture: &str| {
        let labels = json!({ "kubernetes.io/arch": architecture });
        let node = json!({"metadata": {"name": "a", "labels": labels}, "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]}});
        with_listed(
            json!([node]),
            r#"import "internal/job/placement" as placement; placement::check(spec().stacks[0])"#,
        )
    };
    let (own, cordoned) =
        (if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" }, "node.kubernetes.io/unschedulable");
    check(cordoned, own).succeeds();
    check("nvidia.com/gpu", own).exits(1).says("taint nvidia.com/gpu").says("harness.tolerations");
    check(cordoned, "s390x").exits(1).says("the nodes are s390x").says("harness.image");
}

#[test]
fn the_load_follows_a_mesh_and_a_queue_and_the_download_takes_no_sidecar() {
    let queue = "--set=everyJob.labels.queue=gpus,storage.modelPvc.size=1Gi";
    let printed = Sandbox::new()
        .run(["scripts/nightly.rhai", "--spec=cicd/kind", "--dry-run", queue])
        .succeeds()
        .stdout;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    let jobs: Vec<_> = objects.iter().filter(|object| object["kind"] == "Job").collect();
    assert!(jobs.iter().all(|job| job["metadata"]["labels"]["queue"] == "gpus"), "{printed}");
    let injects: Value = jobs
        .iter()
        .map(|job| job["spec"]["template"]["metadata"]["labels"]["sidecar.istio.io/inject"].clone())
        .collect();
    assert_eq!(injects, json!(["false", null]));
}

#[test]
fn the_drivers_libcuda_is_found_and_the_images_own_is_not() {
    let sandbox = Sandbox::new();
    for folder in ["nvidia/lib64", "cuda/compat", "cuda/lib64/stubs"] {
        sandbox.write(&format!("root/{folder}/libcuda.so.1"), "");
    }
    let code = r#"let text = spec("cicd/gke").stacks[0].vllmCommon.preprocessScript; text.replace("find /", "find root");
        print(run_command(["sh", "-c", text + "echo $LIBRARY_PATH"]).stdout)"#;
    assert_eq!(sandbox.eval(code).succeeds().stdout.trim(), "root/nvidia/lib64");
}

#[test]
fn a_huge_unknown_key_is_refused_and_reports_do_not_repeat_every_stage() {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", format!("? {}\n: 1", "k".repeat(2 << 20)));
    sandbox.run(["plan", "--spec", "s.yaml"]).exits(2);

    let stages = vec![json!({ "concurrency_level": 1, "num_requests": 1 }); 21];
    let load = json!({ "type": "concurrent", "interval": 0, "stages": stages });
    sandbox.write(
        "w.yaml",
        json!({ "load": load, "data": { "input_distribution": 4, "output_distribution": 1 } }).to_string(),
    );
    sandbox.run(["scripts/nightly.rhai", "-w", "w.yaml"]).succeeds();
    let report =
        fs::read_to_string(sandbox.path("llmd-results/latest/benchmark_report_v0.2,_stage_20.yaml")).unwrap();
    assert_eq!(report.matches("num_requests").count(), 1);
}
