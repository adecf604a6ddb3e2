//! Waits end when they should, and say why.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::bad_link::{BadLink, Fault};
use crate::manifests::{IDLE, apply, claim, config_map, deployment, job, pod, widget_definition};
use crate::mishap::{self, Mishap};
use crate::namespace::Namespace;
use crate::simulated::{prepared, start};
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

#[test]
fn a_job_that_is_removed_as_it_ends_has_succeeded_and_a_suspended_one_times_out() {
    let namespace = Namespace::new();
    let mut fleeting = job("fleeting", "true");
    fleeting["spec"]["ttlSecondsAfterFinished"] = 0.into();
    fleeting["spec"]["suspend"] = true.into();
    apply_and(&namespace, &fleeting, r#"k.wait_done("job/fleeting", #{ timeout: 2 })"#)
        .exits(1)
        .says("timed out")
        .says("uspended");
    let mut waiting = namespace
        .start(&["eval", r#"cluster().wait_done("job/fleeting"); cluster().wait_gone("job/fleeting")"#]);
    waiting.until("waiting for");
    namespace.kubectl(&["patch", "job/fleeting", r#"-p={"spec":{"suspend":false}}"#]).succeeds();
    waiting.finish().succeeds();
}

#[test]
fn a_change_is_seen_though_the_watch_expires_or_stalls() {
    for (mishap, times) in
        [(Mishap::ExpireWatch, usize::MAX), (Mishap::Refuse(410), usize::MAX), (Mishap::Stall, 1)]
    {
        let namespace = Namespace::new();
        let link = BadLink::new(&namespace, Fault::Requests { text: "watch=true", mishap, times });
        let mut waiting = link.start_eval(r#"cluster().wait_for("cm/go", |map| true, #{ timeout: 60 });"#);
        waiting.until("it does not exist");
        namespace.create(&config_map("go").to_string());
        waiting.finish().succeeds();
        assert!(link.faults() > 0);
    }
}

#[test]
fn a_claim_is_ready_once_it_is_bound() {
    let namespace = Namespace::new();
    apply_and(&namespace, &claim("data"), r#"k.wait_ready("pvc/data", #{ timeout: 1 })"#)
        .exits(1)
        .says("it is not bound");
    let mut user = pod("user", IDLE);
    user["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    apply_and(&namespace, &user, r#"print(k.wait_ready("pvc/data").status.phase)"#)
        .succeeds()
        .prints("Bound");
}

#[test]
fn a_custom_resource_is_awaited_by_condition_and_its_openshift_group_misleads_nobody() {
    let namespace = Namespace::new();
    let group = format!("{}.openshift.io", namespace.name);
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"},
        "status": {"conditions": [{"type": "Accepted", "status": "False", "reason": "NoListener"}]}});
    let target = format!("widget.{group}/w");
    let wait = |condition| format!(r#"cluster().wait_for("{target}", "{condition}");"#);
    apply_and(&namespace, &json!([widget_definition(&group), widget]), &wait("Accepted=False")).succeeds();
    let platform = namespace.eval("print(cluster().platform)").succeeds().stdout;

    let mut waiting = namespace.start(&["eval", &wait("Accepted")]);
    waiting.until("NoListener");
    let accept = r#"-p={"status":{"conditions":[{"type":"Accepted","status":"True"}]}}"#;
    namespace.kubectl(&["patch", &target, "--type=merge", accept]).succeeds();
    waiting.finish().succeeds();
    namespace.kubectl(&["delete", &format!("crd/widgets.{group}")]).succeeds();
    assert_eq!(namespace.eval("print(cluster().platform)").succeeds().stdout, platform);
}

#[test]
fn the_smoke_test_outlasts_a_route_that_answers_503() {
    let namespace = prepared(Namespace::new());
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = gateway.local_addr().unwrap();
    let smoke = start(&namespace, "smoketest", &["-U", &format!("http://{address}"), "-m", "org/model"]);
    for mut client in gateway.incoming().flatten().take(5) {
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        client.write_all(mishap::answer(503, 503).as_bytes()).unwrap();
    }
    drop(gateway);
    let _server =
        namespace.sandbox.start(["sim", "--model=org/model", &format!("--port={}", address.port())]);
    smoke.finish().succeeds().says("org/model answered");
}
