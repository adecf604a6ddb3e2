//! Stacks that go by themselves, and what must not go with them.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::manifests::{apply, stack, widget_definition};
use crate::modelservice::{self, chart_flags};
use crate::namespace::Namespace;
use crate::simulated::{NIGHTLY, NOTHING, llmd, prepared, servers, start, statuses};
use crate::support::{SHORT_WORKLOAD, eventually};

const SOON: &str = "--set=control.abandonAfter=6";

/// The nightly stops once its stack is up, until it is killed.
fn pausing() -> Namespace {
    let namespace = prepared(Namespace::new());
    namespace
        .sandbox
        .write("stdlib/hooks.rhai", r#"fn before_smoketest(stack, endpoint) { warn("paused"); sleep(14) }"#);
    namespace
}

#[test]
fn the_stack_of_a_killed_nightly_goes_and_its_claim_stays() {
    let namespace = pausing();
    start(&namespace, NIGHTLY, &[SOON, "--set=storage.extraPvc.name=scratch"]).until("paused");
    assert_eq!(servers(&namespace).len(), 1);
    eventually("the stack to go", || namespace.contents() == ["persistentvolumeclaim/scratch"]);
}

#[test]
fn a_release_and_a_custom_resource_go_too() {
    let namespace = pausing();
    let mut spec = modelservice::spec();
    spec["gateway"] = json!({ "className": "none" });
    namespace.sandbox.write("sim.yaml", spec.to_string());
    start(&namespace, NIGHTLY, &[SOON, "--set", &chart_flags()]).until("paused");
    assert_eq!(servers(&namespace).len(), 1);

    let group = format!("{}.test", namespace.name);
    namespace.eval(&format!("let k = cluster(); {}", apply(&widget_definition(&group)))).succeeds();
    let widget =
        apply(&json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w"}}));
    let code = format!(r#"{} k.keep_alive(3); {widget} warn("paused"); sleep(60)"#, stack("a"));
    namespace.start(&["eval", &code]).until("paused");
    let widgets = format!("widgets.{group}");
    eventually("all to go", || {
        namespace.contents().is_empty() && namespace.get(&widgets)["items"] == json!([])
    });
    namespace.kubectl(&["delete", &format!("crd/{widgets}")]).succeeds();
}

#[test]
fn a_living_process_keeps_its_stack_and_one_that_comes_back_late_fails_clearly() {
    let namespace = pausing();
    llmd(&namespace, NIGHTLY, &[SOON]).succeeds();

    let mut frozen = start(&namespace, NIGHTLY, &[SOON]);
    frozen.until("paused");
    frozen.signal(Signal::SIGSTOP);
    eventually("the stack to go", || namespace.contents().is_empty());
    frozen.signal(Signal::SIGCONT);
    frozen.finish().exits(1).says("has expired").says("control.abandonAfter");
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_load_keeps_its_servers_and_its_results_outlast_them() {
    let namespace = prepared(Namespace::new());
    namespace.sandbox.write("short.yaml", SHORT_WORKLOAD.replace("num_requests: 8", "duration: 16"));
    start(&namespace, NIGHTLY, &[SOON]).until("sending load");
    eventually("the servers to go", || servers(&namespace).is_empty());

    let listed = namespace.run(&["list", "--json"]).succeeds().json()[0].take();
    assert_eq!(
        [&listed["expired"], &listed["load"], &listed["gpus"]],
        [&json!(true), &json!("uncollected"), &json!(0)]
    );
    namespace.run(&["teardown", listed["id"].as_str().unwrap()]).succeeds();
    assert_eq!(statuses(&namespace), ["running", "passed"]);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_stack_that_is_left_up_stays_unless_it_has_a_time_to_live() {
    let namespace = prepared(Namespace::new());
    let script = r#"import "phases" as phases; phases::standup(spec().stacks[0]);"#;
    llmd(&namespace, "standup", &[SOON]).succeeds();
    llmd(&namespace, "eval", &[script, SOON, "--set=name=scripted"]).succeeds();
    llmd(&namespace, "standup", &["--ttl=20s", "--set=name=brief"]).succeeds();
    llmd(&namespace, "standup", &[SOON, "--set=name=brief"]).succeeds().says("keeps the time to live");
    let listed = namespace.run(&["list", "--json"]).succeeds().json();
    let expiring: Vec<_> =
        listed.as_array().unwrap().iter().filter(|stack| stack["expires"].is_string()).collect();
    assert!(expiring.len() == 1 && expiring[0]["name"] == "brief", "{listed:#}");

    eventually("one stack to go", || !namespace.contents().iter().any(|name| name.contains("brief")));
    assert_eq!(servers(&namespace).len(), 2);
}
