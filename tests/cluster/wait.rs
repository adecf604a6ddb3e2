//! Waits end when they should, and say why.

use serde_json::{Value, json};

use crate::manifests::{IDLE, apply, deployment, job, pod};
use crate::namespace::Namespace;
use crate::support::Outcome;

fn apply_and(namespace: &Namespace, manifest: &Value, code: &str) -> Outcome {
    namespace.eval(&format!("let k = cluster(); {} {code}", apply(manifest)))
}

/// Ready once the script has made `/ready`. With no probe, even a crashing container is ready for a moment.
fn probed(name: &str, script: &str) -> Value {
    let mut deployment = deployment(name, script);
    deployment["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 1});
    deployment
}

#[test]
fn a_selector_waits_for_pods_that_do_not_exist_yet() {
    let namespace = Namespace::new();
    let mut waiting =
        namespace.start(&["eval", r#"print(cluster().wait_pods("app=web", #{ count: 2 }).len())"#]);
    waiting.until("0 of 2 are ready");
    namespace.create(&deployment("web", IDLE).to_string());
    namespace.kubectl(&["rollout", "status", "deploy/web"]).succeeds();
    namespace.kubectl(&["scale", "deploy/web", "--replicas=2"]).succeeds();
    assert_eq!(waiting.finish().succeeds().json(), 2);
}

#[test]
fn a_crashing_init_container_is_reported_with_its_log_and_events() {
    let mut web = deployment("web", IDLE);
    let mut init = pod("init", "echo no weights here; exit 3")["spec"]["containers"].take();
    init[0]["name"] = "fetch".into();
    web["spec"]["template"]["spec"]["initContainers"] = init;
    apply_and(&Namespace::new(), &web, r#"k.wait_ready("deploy/web")"#)
        .exits(1)
        .says("gave up waiting for deployment/web")
        .says("init container `fetch`")
        .says("exit code 3")
        .says("\n  no weights here")
        .says("Scheduled");
}

#[test]
fn a_missing_secret_dooms_a_pod_unless_it_comes_soon() {
    let namespace = Namespace::new();
    let needing = |name| {
        let mut pod = pod(name, IDLE);
        pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": name}}]);
        namespace.create(&pod.to_string());
        namespace.start(&["eval", &format!(r#"cluster().wait_ready("pod/{name}");"#)])
    };
    let (never, mut late) = (needing("never"), needing("late"));
    late.until("CreateContainerConfigError");
    namespace.kubectl(&["create", "secret", "generic", "late"]).succeeds();
    late.finish().succeeds();
    never.finish().exits(1).says("gave up").says(r#"secret "never" not found"#);
}

#[test]
fn the_old_revisions_pods_neither_end_nor_doom_a_rollout() {
    let namespace = Namespace::new();
    let wait = r#"k.wait_ready("deploy/web"); print(k.wait_pods("app=web").len())"#;
    apply_and(&namespace, &probed("web", "exit 1"), wait).exits(1).says("exit code 1");
    apply_and(&namespace, &probed("web", &format!("sleep 2; touch /ready; {IDLE}")), wait)
        .succeeds()
        .prints("1");
    apply_and(&namespace, &probed("web", IDLE), r#"k.wait_pods("app=web", #{ timeout: 3 })"#)
        .exits(1)
        .says("timed out");
}

#[test]
fn an_unschedulable_pod_shows_the_schedulers_reason_and_is_waited_for() {
    let namespace = Namespace::new();
    let mut greedy = pod("greedy", IDLE);
    greedy["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 999}});
    let code =
        r#"k.wait_for("pod/greedy", "PodScheduled=False"); k.wait_ready("pod/greedy", #{ timeout: 3 })"#;
    apply_and(&namespace, &greedy, code)
        .exits(1)
        .says("timed out after 3s waiting for pod/greedy")
        .says("Insufficient nvidia.com/gpu");
    namespace
        .eval(r#"print(pod_problem(cluster().get("pod/greedy")))"#)
        .succeeds()
        .prints("is not scheduled");
}

#[test]
fn pods_that_admission_refuses_end_the_wait() {
    let namespace = Namespace::new();
    let level = "pod-security.kubernetes.io/enforce=restricted";
    namespace.kubectl(&["label", "namespace", &namespace.name, level]).succeeds();
    for (manifest, code) in [
        (deployment("web", IDLE), r#"k.wait_ready("deploy/web")"#),
        (deployment("web", IDLE), r#"k.wait_pods("app=web")"#),
        (job("load", "true"), r#"k.wait_done("job/load")"#),
    ] {
        apply_and(&namespace, &manifest, code)
            .exits(1)
            .says("its pods are refused")
            .says("violates PodSecurity");
    }
}

#[test]
fn every_ending_of_a_job_ends_the_wait() {
    let namespace = Namespace::new();
    apply_and(&namespace, &job("good", "true"), r#"print(k.wait_done("job/good").status.succeeded)"#)
        .succeeds()
        .prints("1");
    apply_and(&namespace, &job("bad", "echo half a file; exit 3"), r#"k.wait_done("job/bad")"#)
        .exits(1)
        .says("BackoffLimitExceeded")
        .says("exit code 3")
        .says("\n  half a file");
    namespace.eval(r#"cluster().wait_done("job/absent")"#).exits(1).says("there is no job/absent");

    apply_and(&namespace, &job("long", IDLE), r#"k.wait_ready("job/long");"#).succeeds();
    let mut waiting = namespace.start(&["eval", r#"cluster().wait_done("job/long")"#]);
    waiting.until("1 active");
    namespace.kubectl(&["delete", "job/long"]).succeeds();
    waiting.finish().exits(1).says("it was deleted");
}

#[test]
fn stateful_sets_and_daemon_sets_become_ready() {
    let namespace = Namespace::new();
    for (kind, name) in [("StatefulSet", "sts"), ("DaemonSet", "ds")] {
        let of_kind = |name: &str, script: &str| {
            let mut workload = probed(name, script);
            workload["kind"] = kind.into();
            workload
        };
        let code = format!(
            r#"k.wait_ready("{name}/{name}"); print(pod_problem(k.list("pods", "app={name}")[0]) == ())"#
        );
        apply_and(&namespace, &of_kind(name, &format!("touch /ready; {IDLE}")), &code)
            .succeeds()
            .prints("true");
        apply_and(&namespace, &of_kind(name, "exit 4"), &code).exits(1).says("gave up").says("exit code 4");
    }
}

#[test]
fn a_closure_may_call_primitives_and_a_time_out_shows_the_last_status() {
    let namespace = Namespace::new();
    let code = r#"let pod = k.wait_for("pod/p", |pod| cluster().list("pods").len() == 1 && pod.status.phase == "Running");
        print(pod.metadata.name);
        k.wait_for("pod/p", |pod| false, #{ timeout: 2 })"#;
    apply_and(&namespace, &pod("p", IDLE), code)
        .exits(1)
        .prints("p")
        .says("timed out")
        .says("its status is {");
    apply_and(
        &namespace,
        &pod("doomed", "exit 5"),
        r#"k.wait_for("pod/p", |pod| false, #{ pods: "app=doomed" })"#,
    )
    .exits(1)
    .says("exit code 5");
}
