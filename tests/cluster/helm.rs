//! Releases, with real helm and a chart that each test writes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::manifests::{IDLE, apply, claim, config_map, deployment, job, stack, template};
use crate::namespace::{Namespace, kubeconfig};
use crate::support::{Outcome, Running, Sandbox, eventually};

const INSTALL: &str = r#"k.helm("web", "./chart");"#;
const SHARE: &str = r#"k.helm("web", "./chart", #{ share: true });"#;
const NOTHING: [&str; 0] = [];

/// The ConfigMap `settings`, with the value `word`, and these objects. `stall` adds a hook that never ends.
fn write_chart(sandbox: &Sandbox, objects: &[Value]) {
    sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: tiny, version: 0.1.0}");
    let settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  \
                    word: {{ .Values.word | default .Release.Namespace | toJson }}\n";
    let mut hook = job("stall", IDLE);
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install,post-upgrade"});
    sandbox.write("chart/templates/settings.yaml", settings);
    sandbox.write("chart/templates/hook.yaml", format!("{{{{ if .Values.stall }}}}\n{hook}\n{{{{ end }}}}"));
    let documents: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    sandbox.write("chart/templates/objects.yaml", documents);
}

fn with_chart(objects: &[Value]) -> Namespace {
    let namespace = Namespace::new();
    write_chart(&namespace.sandbox, objects);
    namespace
}

fn on_stack(namespace: &Namespace, name: &str, code: &str) -> Outcome {
    namespace.eval(&format!("{} {code}", stack(name)))
}

/// Also checks that the inventory foretold it.
fn teardown(namespace: &Namespace, name: &str, deep: bool) -> Value {
    let code =
        format!("let how = #{{ deep: {deep} }}; print(json_text([k.inventory(how), k.teardown(how)]))");
    let mut both = on_stack(namespace, name, &code).succeeds().json();
    assert_eq!(both[0], both[1]);
    both[1].take()
}

fn helm(namespace: &Namespace, arguments: &[&str]) -> Outcome {
    let mut helm = Command::new("helm");
    helm.args(arguments).args(["--kubeconfig", &kubeconfig(), "--namespace", &namespace.name]);
    Outcome::from(helm.current_dir(namespace.sandbox.path("")).output().expect("helm is on the path"))
        .succeeds()
}

fn status(namespace: &Namespace) -> Value {
    helm(namespace, &["status", "web", "--output=json"]).json()["info"]["status"].take()
}

fn stalled(namespace: &Namespace) -> Running {
    let code = format!(r#"{} k.helm("web", "./chart", #{{ values: #{{ stall: true }} }})"#, stack("a"));
    let running = namespace.start(&["eval", &code]);
    namespace.kubectl(&["wait", "--for=create", "job/stall", "--timeout=60s"]).succeeds();
    running
}

fn await_no_helm(namespace: &Namespace) {
    let script = r#"while ps -A -ww -o args | grep -q -- "^helm .*--namespace=$0"; do sleep 0.1; done"#;
    let ended = Command::new("timeout").args(["20", "sh", "-c", script, &namespace.name]).status().unwrap();
    assert!(ended.success(), "helm is still running");
}

#[test]
fn a_chart_renders_with_no_cluster_and_faults_are_named() {
    let sandbox = Sandbox::new();
    write_chart(&sandbox, &[]);
    let render =
        |options: &str| format!(r#"print(json_text(helm_template("web", "./chart", #{{ {options} }})))"#);
    let word = |options| sandbox.eval(&render(options)).succeeds().json()[0]["data"]["word"].take();
    assert_eq!(word(r#"namespace: "there""#), "there");
    assert_eq!(word(r#"values: #{ word: "a,b={{ c }} $(d)" }"#), "a,b={{ c }} $(d)");
    sandbox.eval(r#"helm_template("--help", "./chart")"#).exits(2).says("name of a release");
    sandbox.eval(r#"helm_template("web", "./absent")"#).exits(1).says("not found");
    sandbox.eval(&render(r#"repo: "https://me:word@127.0.0.1""#)).exits(2).says("holds a password");

    sandbox.write("chart/templates/fail.yaml", "{{ fail .Values.word }}");
    let failed = sandbox.eval(&render(r#"values: #{ word: secret("canary" + "-value") }"#)).exits(1);
    assert!(!failed.says("fail.yaml").stderr.contains("canary-value"));

    let sandbox = sandbox.env("PATH", "/absent");
    sandbox.eval(&render("")).exits(1).says("no `helm` on the PATH");
    sandbox.eval("print(helm_version() == ())").succeeds().prints("true");
}

#[test]
fn a_chart_from_a_repository_has_its_version_and_may_repeat_a_key() {
    let namespace = with_chart(&[]);
    for version in ["0.1.0", "0.2.0"] {
        let repeats =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: repeats}, data: {a: first, a: vVERSION}}";
        namespace.sandbox.write(
            "chart/templates/repeats.yaml",
            format!("# twice\n{}", repeats.replace("VERSION", version)),
        );
        helm(&namespace, &["package", "chart", "--version", version, "--destination=repo"]);
    }
    helm(&namespace, &["repo", "index", "repo"]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, folder) = (listener.local_addr().unwrap(), namespace.sandbox.path("repo"));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let file = fs::read(folder.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
            stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &file[..]].concat()).unwrap();
        }
    });
    let chart = format!(r#""web", "tiny", #{{ repo: "http://{address}", version: "0.1.0" }}"#);
    on_stack(&namespace, "a", &format!("print(helm_template({chart})); k.helm({chart})"))
        .succeeds()
        .prints("v0.1.0");
    assert_eq!(namespace.get("configmap/repeats")["data"]["a"], "v0.1.0");
    teardown(&namespace, "a", false);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_release_is_installed_upgraded_and_removed_with_its_pods_even_without_helm() {
    let mut namespace = with_chart(&[deployment("web", "trap 'sleep 2; exit' TERM; sleep 600 & wait")]);
    namespace
        .run(&["eval", &format!("{} {INSTALL}", stack("a")), "--dry-run"])
        .succeeds()
        .says("would install");
    assert_eq!(namespace.contents(), NOTHING);

    let first = r#"k.helm("web", "./chart", #{ values: #{ word: "first" } }); k.wait_ready("deploy/web");"#;
    on_stack(&namespace, "a", &format!("{} {first}", apply(&config_map("older")))).succeeds();
    assert_eq!(namespace.get("configmap/settings")["data"]["word"], "first");
    on_stack(&namespace, "a", INSTALL).succeeds();
    assert_eq!(namespace.get("configmap/settings")["data"]["word"], namespace.name);

    namespace.sandbox.set_env("PATH", "/absent");
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["release/web", "configmap/older"]));
    assert_eq!(namespace.contents(), NOTHING);
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!([]));
}

#[test]
fn what_is_somebody_elses_is_neither_upgraded_nor_removed() {
    let namespace = with_chart(&[]);
    on_stack(&namespace, "a", INSTALL).succeeds();
    on_stack(&namespace, "b", INSTALL).exits(1).says("belongs to another stack");
    helm(&namespace, &["uninstall", "web"]);
    helm(&namespace, &["install", "web", "./chart", "--set=word=theirs"]);
    let state = || ["configmap/settings", "secret/sh.helm.release.v1.web.v1"].map(|name| namespace.get(name));
    let before = state();
    on_stack(&namespace, "a", INSTALL).exits(1).says("is not this stack's");
    on_stack(&namespace, "a", SHARE).exits(1).says("differs in its values");
    let alike = SHARE.replace("share: true", r#"share: true, values: #{ word: "theirs" }"#);
    on_stack(&namespace, "a", &alike.replace("share", r#"version: "9.9.9", share"#))
        .exits(1)
        .says("differs in its chart's version");
    on_stack(&namespace, "a", &alike).succeeds();
    assert_eq!(teardown(&namespace, "a", true)["deleted"], json!([]));
    assert_eq!(state(), before);

    helm(&namespace, &["uninstall", "web"]);
    on_stack(&namespace, "a", INSTALL).succeeds();
    namespace.kubectl(&["delete", "configmap/settings"]).succeeds();
    namespace.create(&config_map("settings").to_string());
    teardown(&namespace, "a", true);
    assert_eq!(namespace.contents(), ["configmap/settings"]);
}

#[test]
fn helm_ends_with_llmd_and_the_next_standup_recovers_the_release() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let namespace = with_chart(&[]);
        let running = stalled(&namespace);
        running.signal(signal);
        running.finish();
        await_no_helm(&namespace);
        assert_eq!(status(&namespace), "pending-install");
        on_stack(&namespace, "a", INSTALL).succeeds().says("was left pending-install");
        assert_eq!(status(&namespace), "deployed");

        drop(stalled(&namespace));
        assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["release/web"]));
        assert_eq!(namespace.contents(), NOTHING);
    }
}

#[test]
fn a_failed_release_is_recovered_and_a_slow_one_times_out() {
    let mut invalid = deployment("web", IDLE);
    invalid["spec"]["replicas"] = json!(-1);
    let namespace = with_chart(&[invalid]);
    on_stack(&namespace, "a", INSTALL).exits(1).says("spec.replicas");
    write_chart(&namespace.sandbox, &[]);
    on_stack(&namespace, "a", INSTALL).succeeds().says("was left failed");
    let slow = r#"k.helm("web", "./chart", #{ values: #{ stall: true }, timeout: "2s" })"#;
    on_stack(&namespace, "a", slow).exits(1).says("did not finish in 2s");
    await_no_helm(&namespace);
    teardown(&namespace, "a", false);
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn what_is_stuck_is_named_and_teardown_can_be_repeated() {
    let mut stuck = config_map("stuck");
    stuck["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let namespace = with_chart(&[stuck, deployment("web", IDLE)]);
    on_stack(&namespace, "a", INSTALL).succeeds();
    let failed = on_stack(&namespace, "a", r#"k.teardown(#{ timeout: "3s" })"#).exits(1);
    failed.says("release/web").says("configmap/stuck").says("example.com/hold");
    namespace.kubectl(&["wait", "--for=delete", "deployment/web"]).succeeds();
    namespace
        .kubectl(&["patch", "configmap/stuck", r#"--patch={"metadata":{"finalizers":null}}"#])
        .succeeds();
    assert_eq!(teardown(&namespace, "a", false)["deleted"], json!(["release/web"]));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn claims_outlive_a_release_until_a_deep_teardown() {
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "selector": {"matchLabels": {"app": "db"}}, "template": template("db", IDLE),
        "volumeClaimTemplates": [claim("data")]}});
    let namespace = with_chart(&[claim("weights"), set]);
    let claims = ["persistentvolumeclaim/weights", "persistentvolumeclaim/data-db-0"];
    on_stack(&namespace, "a", &format!(r#"{INSTALL} k.wait_for("pod/db-0", |pod| true);"#)).succeeds();
    assert_eq!(teardown(&namespace, "a", false)["kept"], json!(claims));
    on_stack(&namespace, "a", INSTALL).succeeds();
    assert_eq!(teardown(&namespace, "a", true)["deleted"], json!(["release/web", claims[0], claims[1]]));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn a_shared_release_goes_with_its_last_stack() {
    let namespace = with_chart(&[]);
    let at_once = ["a", "b"].map(|name| namespace.start(&["eval", &format!("{} {SHARE}", stack(name))]));
    for running in at_once {
        running.finish().succeeds();
    }
    assert_eq!(teardown(&namespace, "a", false)["in_use"], json!(["release/web"]));
    on_stack(&namespace, "b", SHARE).succeeds();
    assert_eq!(teardown(&namespace, "b", false)["deleted"], json!(["release/web"]));
    assert_eq!(namespace.contents(), NOTHING);
}

#[test]
fn helm_acts_as_llmd_does_whatever_the_environment_says() {
    let mut namespace = with_chart(&[]);
    let (server, token) = namespace.editor_login();
    let temporary = namespace.sandbox.write("tmp/marker", "").with_file_name("");
    for (name, value) in [
        ("LLMD_CLUSTER_TOKEN", token.as_str()),
        ("TMPDIR", temporary.to_str().unwrap()),
        ("KUBECONFIG", &kubeconfig()),
        ("HELM_KUBECONTEXT", "absent"),
        ("HELM_KUBETOKEN", "wrong"),
        ("HELM_KUBEASUSER", "somebody"),
        ("HELM_DRIVER", "memory"),
    ] {
        namespace.sandbox.set_env(name, value);
    }
    let server = &server;
    let as_editor = |code: &str| {
        let flags = ["-v", "-p", &namespace.name, "--server", server, "--certificate-authority", "ca.crt"];
        namespace.sandbox.run(["eval", &format!("{} {code}", stack("a"))].iter().chain(&flags))
    };
    assert!(!as_editor(INSTALL).succeeds().stderr.contains(token.trim()));
    assert_eq!(status(&namespace), "deployed");

    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "for-admins"}});
    write_chart(&namespace.sandbox, &[quota]);
    as_editor(INSTALL).exits(1).says("is forbidden").says(&format!("{}:default", namespace.name));

    // What the editor may not even read does not keep the rest from going.
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "hidden"}});
    write_chart(&namespace.sandbox, &[role, deployment("web", IDLE)]);
    let account = format!("{}:default", namespace.name);
    let make_admin = |is_admin: bool| {
        let grant = ["create", "rolebinding", "admin", "--clusterrole=admin", "--serviceaccount", &account];
        namespace.kubectl(if is_admin { &grant } else { &["delete", "rolebinding", "admin"] }).succeeds();
        let ask = ["auth", "can-i", "get", "roles", &format!("--as=system:serviceaccount:{account}")];
        eventually("the rights to change", || (namespace.kubectl(&ask).code == Some(0)) == is_admin);
    };
    make_admin(true);
    as_editor(INSTALL).succeeds();
    make_admin(false);
    as_editor("k.teardown()").exits(1).says("role/hidden");
    assert!(
        !namespace.contents().iter().any(|name| name.starts_with("pod/") || name.starts_with("deployment"))
    );
    make_admin(true);
    as_editor("k.teardown()").succeeds();
    make_admin(false);
    assert_eq!(namespace.contents(), NOTHING);
    assert_eq!(temporary.read_dir().unwrap().count(), 1);
}

#[test]
fn every_missing_prerequisite_is_named_at_once() {
    let mut namespace = Namespace::unmade();
    let check = |class: &str| {
        format!(
            r#"import "methods/modelservice/prerequisites" as prerequisites;
            prerequisites::check(cluster(), merge(spec("cicd/kind").stacks[0], #{{ gateway: #{{ className: "{class}" }} }}))"#
        )
    };
    namespace.eval(&check("none")).succeeds();
    namespace.sandbox.set_env("PATH", "/absent");
    let failed = namespace.eval(&check("unheard-of")).exits(1);
    failed.says("needs helm, ").says("kubernetes-helm").says("the GatewayClass unheard-of");
}

#[test]
fn values_that_just_fill_helms_buffer_reach_the_chart() {
    let sandbox = crate::support::Sandbox::new();
    sandbox.write("chart/Chart.yaml", "{ apiVersion: v2, name: chart, version: 0.1.0 }");
    let template = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: n{{ len .Values.a }} } }";
    sandbox.write("chart/templates/map.yaml", template);
    for length in [4087, 4088] {
        let code =
            format!(r#"helm_template("web", "./chart", #{{ values: #{{ a: "{}" }} }})"#, "x".repeat(length));
        sandbox.eval(&code).succeeds().prints(&format!("name: n{length}"));
    }
}
