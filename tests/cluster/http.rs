use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::namespace::{Namespace, kubeconfig};
use crate::shell_pod::{caught, manifest, sized, with_handles};

const SERVER: &str = r#"
    mkdir cgi-bin; hostname >name
    cat >cgi-bin/echo <<'END'
#!/bin/sh
printf 'Content-Type: application/json\r\n\r\n'
echo "{\"method\": \"$REQUEST_METHOD\", \"token\": \"$HTTP_X_TOKEN\", \"sent\": $(head -c "$CONTENT_LENGTH")}"
END
    chmod +x cgi-bin/echo; exec httpd -f -p 8000"#;

fn start_server(namespace: &Namespace, name: &str) {
    let mut pod = manifest(name, SERVER);
    pod["metadata"]["labels"]["app"] = "web".into();
    pod["spec"]["containers"][0]["ports"] = json!([{ "name": "http", "containerPort": 8000 }]);
    pod["spec"]["containers"][0]["readinessProbe"] =
        json!({ "tcpSocket": { "port": 8000 }, "periodSeconds": 1 });
    namespace.start_pod(&pod);
    let listed = format!("--for=jsonpath={{.subsets[0].addresses[0].targetRef.name}}={name}");
    namespace.kubectl(&["wait", &listed, "--timeout=180s", "endpoints/web"]).succeeds();
}

fn with_service() -> Namespace {
    let namespace = Namespace::new();
    let spec = json!({ "selector": { "app": "web" }, "ports": [{ "port": 80, "targetPort": "http" }] });
    let service =
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "web" }, "spec": spec });
    namespace.create(&service.to_string());
    namespace
}

/// Writes `editor.yaml`, a kubeconfig with the `edit` role in this namespace and nothing else.
fn write_editor_kubeconfig(namespace: &Namespace) {
    let account = format!("--serviceaccount={}:default", namespace.name);
    namespace.kubectl(&["create", "rolebinding", "edit", "--clusterrole=edit", &account]).succeeds();
    let token = namespace.kubectl(&["create", "token", "default"]).succeeds().stdout;
    let mut config: Value = namespace.kubectl(&["config", "view", "--minify", "--flatten", "-o=json"]).json();
    config["users"][0]["user"] = json!({ "token": token.trim() });
    namespace.sandbox.write("editor.yaml", config.to_string());
}

#[test]
fn an_editor_reaches_a_service_and_tells_no_answer_from_a_status() {
    let namespace = with_service();
    write_editor_kubeconfig(&namespace);
    let eval = |code: &str| {
        namespace.sandbox.run([
            "eval",
            &with_handles(code),
            "--kubeconfig",
            "editor.yaml",
            "-p",
            &namespace.name,
        ])
    };
    eval(&caught(r#"k.http("svc/web:80", "/name")"#)).prints("unreachable").prints("no ready endpoints");
    start_server(&namespace, "cli");

    let post = r#"k.http("svc/web:80", "/cgi-bin/echo", #{ json: [1], headers: #{ "X-Token": "t" } }).json"#;
    let echoed = eval(&format!("print(json_text({post}))")).succeeds().json();
    assert_eq!(echoed, json!({ "method": "POST", "token": "t", "sent": [1] }));
    let plain = eval(r#"print(json_text(k.http("pod/cli:http", "name")))"#).json();
    assert_eq!(plain, json!({ "status": 200, "body": "cli\n", "json": null }));
    eval(r#"k.http("svc/web", "/absent", #{ check: false }).status"#).prints("404");
    eval(r#"k.http("svc/web", "/absent")"#).exits(1).says("answered HTTP 404");
    eval(&caught(r#"k.http("pod/cli:81", "/")"#)).prints("unreachable").prints("connection refused");
    eval(&caught(r#"k.http("svc/absent:80", "/")"#)).prints("not_found");
    eval(r#"k.http("svc/web:8000", "/")"#).exits(2).says("it declares: 80");
}

#[test]
fn a_forward_outlives_abandoned_connections_and_its_pod() {
    let namespace = with_service();
    start_server(&namespace, "first");
    let mut running = namespace.start(&["eval", r#"warn(cluster().forward("svc/web:80").url); sleep(600)"#]);
    let line = running.until("http://127.0.0.1:");
    let address = line.trim().rsplit("http://").next().unwrap();
    let ask = || {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"GET /name HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };

    let stalled: Vec<_> = (0..sized(30, 300)).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert!(ask().ends_with("first\n"));
    drop(stalled);
    namespace.kubectl(&["delete", "pod/first"]).succeeds();
    start_server(&namespace, "second");
    assert!(ask().ends_with("second\n"));
}

#[test]
fn loopback_bypasses_a_proxy_and_a_closed_forward_is_unreachable() {
    let namespace = with_service();
    start_server(&namespace, "cli");
    let closed = caught("http(forward.url)");
    let code = format!(
        r#"let forward = cluster().forward("svc/web:80");
           print(http(forward.url + "/name").body); forward.close(); {closed}"#
    );
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command =
        namespace.sandbox.command(["eval", &code, "--kubeconfig", &kubeconfig(), "-p", &namespace.name]);
    command.env("HTTP_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    crate::support::Outcome::from(command.output().unwrap()).succeeds().prints("cli\n").prints("unreachable");
}
