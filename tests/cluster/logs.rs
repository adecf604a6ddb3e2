use serde_json::json;

use crate::bad_link::{BadLink, Fault};
use crate::namespace::Namespace;
use crate::shell_pod::{IDLE, caught, interrupt, manifest, with_handles};

#[test]
fn logs_are_read_and_saved_by_pod_and_by_selector() {
    let namespace = Namespace::with_pod(&format!("echo one; echo two hf_log_canary; echo three; {IDLE}"));
    namespace.on_pod(r#"pod.follow_logs(|line| line != "three")"#).succeeds();
    let code =
        r#"print(json_text([pod.logs(#{ tail: 1 }), k.logs("app=cli", #{ tail: 1 }), k.logs("app=none")]))"#;
    assert_eq!(namespace.on_pod(code).json(), json!(["three\n", { "cli": "three\n" }, {}]));

    namespace.on_pod(r#"secret("hf_log_canary"); pod.save_logs("logs/cli.log")"#).succeeds();
    namespace.on_pod(&caught(r#"pod.save_logs("logs/cli.log", #{ previous: true })"#)).prints("not_found");
    assert_eq!(namespace.sandbox.read("logs/cli.log"), "one\ntwo ********\nthree\n");
    assert_eq!(namespace.sandbox.path("logs").read_dir().unwrap().count(), 1);
    namespace.on_pod(&caught("pod.follow_logs(|line| (), #{ timeout: 0.5 })")).prints("timeout");

    let mut running = namespace.start(&["eval", &with_handles("pod.follow_logs(|line| warn(line))")]);
    running.until("three");
    interrupt(running);
}

#[test]
fn a_followed_log_has_each_line_once_across_cuts() {
    let namespace = Namespace::new();
    let script = "for n in $(seq 0 29); do seq ${n}000 ${n}099; sleep 0.1; done; printf last";
    namespace.create(&manifest("cli", script).to_string());
    let link = BadLink::new(&namespace, Fault::Cut { after: 30_000, times: 3 });
    let lines = (0..30).flat_map(|n| (0..100).map(move |i| format!("{}\n", n * 1000 + i)));
    let expected = lines.collect::<String>() + "last";
    let followed = link.on_pod("pod.follow_logs(|line| print(line));").succeeds();
    assert!(followed.stdout.trim_end() == expected && link.faults() == 3, "{}", followed.stdout);

    let link = BadLink::new(&namespace, Fault::Cut { after: 15_000, times: 2 });
    link.on_pod(r#"pod.save_logs("cli.log")"#).succeeds();
    assert!(namespace.sandbox.read("cli.log").trim_end() == expected && link.faults() == 2);
}

#[test]
fn following_ends_with_the_run_and_previous_reads_it_again() {
    let namespace = Namespace::new();
    let script =
        format!("[ -e stop ] && {{ {IDLE}; }}; echo first; until [ -e stop ]; do sleep 0.1; done; echo bye");
    let mut pod = manifest("cli", &script);
    pod["spec"]["restartPolicy"] = "Always".into();
    namespace.start_pod(&pod);
    let stop = r#"if line == "first" { cluster().pod("cli").exec(["touch", "stop"], #{ check: false }); }"#;
    let followed = namespace.on_pod(&format!("pod.follow_logs(|line| {{ print(line); {stop} }});"));
    assert_eq!(followed.succeeds().stdout, "first\nbye\n");
    let restarted = "--for=jsonpath={.status.containerStatuses[0].restartCount}=1";
    namespace.kubectl(&["wait", restarted, "--timeout=180s", "pod/cli"]).succeeds();
    namespace.on_pod("pod.logs(#{ previous: true, timestamps: true })").prints("Z bye\n");
}

#[test]
fn the_logs_of_a_selector_are_followed_together() {
    let namespace = Namespace::new();
    for name in ["a", "b"] {
        let mut pod = manifest(name, &format!("echo from {name}; {IDLE}"));
        pod["metadata"]["labels"]["app"] = "web".into();
        namespace.create(&pod.to_string());
    }
    let follow = |selector| {
        format!(
            r#"let n = 0; cluster().follow_logs("{selector}", |pod, line| {{ print(`${{pod}}: ${{line}}`); n += 1; n < 2 }})"#
        )
    };
    namespace.eval(&follow("app=web")).succeeds().prints("a: from a").prints("b: from b");
    namespace.eval(&follow("app=none")).exits(1).says("no pod has");
}
