//! Kubeconfigs that kubectl connects with.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::support::{Outcome, Sandbox, openssl};

fn config(cluster: Value, user: Value) -> Value {
    json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    })
}

/// How kubectl fares in reading `path`, and llmd in running `code`.
fn both(sandbox: &Sandbox, config: &Value, path: &str, code: &str) -> [Outcome; 2] {
    let file = sandbox.write("config", config.to_string());
    let kubectl = Command::new("kubectl").arg("--kubeconfig").arg(file).args(["get", "--raw", path]).output();
    [kubectl.unwrap().into(), sandbox.run(["eval", code, "--kubeconfig", "config"])]
}

#[test]
fn what_kubectl_connects_with_llmd_does_too() {
    let namespace = Namespace::new();
    let sandbox = &namespace.sandbox;
    let (server, token) = namespace.editor_login();
    let address = server.trim_start_matches("https://");
    sandbox.write("token", format!("{}\n", token.trim()));
    sandbox.write("shown", openssl(sandbox, &format!("s_client -connect {address}")).stdout);
    openssl(sandbox, "x509 -in shown -out server.crt");
    let wrapped = openssl(sandbox, "base64 -in ca.crt").stdout;

    let cluster = json!({"server": server, "certificate-authority": "ca.crt"});
    let user = json!({"token": token.trim()});
    let with_unused = |list: &str, entry: Value| {
        let mut config = config(cluster.clone(), user.clone());
        config[list].as_array_mut().unwrap().push(entry);
        config
    };
    for config in [
        config(json!({"server": server, "certificate-authority": "server.crt"}), user.clone()),
        config(json!({"server": server, "certificate-authority-data": wrapped}), user.clone()),
        config(json!({"server": server, "certificate-authority": "ca.crt", "proxy-url": ""}), user.clone()),
        config(cluster.clone(), json!({"tokenFile": "token", "client-certificate-data": ""})),
        with_unused("contexts", json!({"name": "half", "context": {"namespace": "x"}})),
        with_unused("users", json!({"name": "half", "user": {"exec": {"args": null}}})),
    ] {
        let path = format!("/api/v1/namespaces/{}/pods", namespace.name);
        let code = format!(r#"connect(#{{ namespace: "{}" }}).list("pods")"#, namespace.name);
        for outcome in both(sandbox, &config, &path, &code) {
            assert_eq!(outcome.code, Some(0), "{}\n{}", config["clusters"], outcome.stderr);
        }
    }

    // kubectl would speak plain HTTP here, and be refused.
    let no_scheme = config(json!({"server": address, "certificate-authority": "ca.crt"}), user);
    sandbox.write("config", no_scheme.to_string());
    sandbox.run(["eval", "cluster().version", "--kubeconfig", "config"]).succeeds().prints("v1.");
}

#[test]
fn a_client_certificate_of_version_1_is_shown_to_the_server() {
    let sandbox = Sandbox::new();
    let new = "req -newkey rsa:2048 -nodes";
    openssl(
        &sandbox,
        &format!("{new} -x509 -keyout ca.key -out ca.crt -subj /CN=ca -addext subjectAltName=IP:127.0.0.1"),
    );
    // From 3.2 on, OpenSSL makes version 1 only when it is asked to.
    let asked = if openssl(&sandbox, "req -help").stderr.contains("-x509v1") { "-x509v1" } else { "-x509" };
    let signed = "-CA ca.crt -CAkey ca.key -keyout client.key -out client.crt -subj /CN=user";
    openssl(&sandbox, &format!("{new} {asked} -config /dev/null {signed}"));
    openssl(&sandbox, "x509 -in client.crt -text").prints("Version: 1");

    let fields = [
        "major",
        "minor",
        "gitVersion",
        "gitCommit",
        "gitTreeState",
        "buildDate",
        "goVersion",
        "compiler",
        "platform",
    ];
    sandbox
        .write("version", fields.into_iter().map(|field| (field, "v9.9.9")).collect::<Value>().to_string());
    let serve = "s_server -accept 127.0.0.1:0 -cert ca.crt -key ca.key -CAfile ca.crt -Verify 1 -verify_return_error -WWW";
    let mut server = Command::new("openssl");
    server.args(serve.split(' ')).current_dir(sandbox.path("")).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = server.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();

    let cluster = json!({"server": format!("https://{address}"), "certificate-authority": "ca.crt"});
    let user = json!({"client-certificate": "client.crt", "client-key": "client.key"});
    let outcomes = both(&sandbox, &config(cluster, user), "/version", "cluster().version");
    server.kill().unwrap();
    server.wait().unwrap();
    for outcome in outcomes {
        outcome.succeeds().prints("v9.9.9");
    }
}

#[test]
fn what_cannot_work_is_named_by_its_field() {
    let namespace = Namespace::new();
    let sandbox = &namespace.sandbox;
    let (server, token) = namespace.editor_login();
    openssl(sandbox, "req -x509 -newkey rsa:2048 -nodes -keyout other.key -out other.crt -subj /CN=other");
    let trusting = |file| json!({"server": server, "certificate-authority": file});
    let user = json!({"token": token.trim()});
    for (config, field) in [
        (config(trusting("other.crt"), user.clone()), "`certificate-authority`"),
        (config(trusting("other.key"), user.clone()), "`certificate-authority` holds no PEM certificate"),
        (config(trusting("ca.crt"), json!({"client-certificate": "other.crt"})), "`client-key`"),
        (config(trusting("ca.crt"), json!({"tokenFile": "absent"})), "`tokenFile`"),
        (config(json!({"server": "https://a b"}), user.clone()), "`server` is not a URL"),
    ] {
        let [kubectl, llmd] = both(sandbox, &config, "/version", "cluster().version");
        kubectl.exits(1);
        assert!(matches!(llmd.says(field).code, Some(1 | 2)));
    }
}
