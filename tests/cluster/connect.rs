//! Finding the cluster, logging in, and getting through a bad network.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::bad_link::{BadLink, Fault};
use crate::manifests::{IDLE, apply, config_map, deployment, job, stack};
use crate::mishap::Mishap;
use crate::namespace::{Namespace, kubeconfig, llmd_image};
use crate::support::{Outcome, Sandbox};

/// The test cluster's address and certificate authority.
fn endpoint(namespace: &Namespace) -> Value {
    let config = namespace.kubectl(&["config", "view", "--minify", "--flatten", "--output=json"]).succeeds();
    config.json()["clusters"][0]["cluster"].take()
}

/// A token for an account with rights in this namespace and nowhere else.
fn tenant_token(namespace: &Namespace) -> String {
    let account = format!("--serviceaccount={}:default", namespace.name);
    let resources = "--resource=configmaps,pods,deployments.apps";
    namespace.kubectl(&["create", "role", "tenant", "--verb=*", resources]).succeeds();
    namespace.kubectl(&["create", "rolebinding", "tenant", "--role=tenant", &account]).succeeds();
    namespace.kubectl(&["create", "token", "default"]).succeeds().stdout.trim().into()
}

fn eval_as(sandbox: &Sandbox, cluster: Value, user: Value, namespace: &str, code: &str) -> Outcome {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u", "namespace": namespace}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    sandbox.write(".kube/config", config.to_string());
    sandbox.eval(code)
}

#[test]
fn a_closed_port_and_a_silent_one_are_named_with_a_fix() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for address in [closed, silent.local_addr().unwrap()] {
        let cluster = json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true});
        eval_as(&Sandbox::new(), cluster, json!({}), "default", r#"cluster().list("pods")"#)
            .exits(1)
            .says(&format!("cannot reach the cluster at https://{address}"))
            .says("--context");
    }
}

#[test]
fn a_broken_kubeconfig_is_an_error_that_quotes_none_of_it() {
    let sandbox = Sandbox::new();
    sandbox.write(".kube/config", "users:\n- name: u\n  user: {token: canary-token\nclusters: [\n");
    let outcome = sandbox.eval("cluster().version").exits(2).says(".kube/config").says("not valid at line");
    assert!(!outcome.stderr.contains("canary"), "{}", outcome.stderr);
    sandbox.run(["eval", "cluster().version", "--kubeconfig", "absent"]).exits(2).says("kubeconfig absent");
    Namespace::unmade()
        .run(&["eval", "cluster().version", "--context", "nope"])
        .exits(2)
        .says("no context `nope`");
}

#[test]
fn the_kubeconfig_is_read_once() {
    let sandbox = Sandbox::new();
    sandbox.write(".kube/config", fs::read(kubeconfig()).unwrap());
    let code = r#"cluster().context; write_text(".kube/config", "{"); print(cluster().version)"#;
    sandbox.eval(code).succeeds().prints("v1.");
}

#[test]
fn a_server_and_token_are_used_only_over_verified_tls() {
    let namespace = Namespace::new();
    let (endpoint, token) = (endpoint(&namespace), tenant_token(&namespace));
    let authority = BASE64_STANDARD.decode(endpoint["certificate-authority-data"].as_str().unwrap()).unwrap();
    namespace.sandbox.write("ca.crt", authority);
    let list = |more| {
        let options = format!(r#"server: {}, token: "{token}", {more}"#, endpoint["server"]);
        namespace.eval(&format!(r#"print(connect(#{{ {options} }}).list("pods").len())"#))
    };
    list(r#"certificate_authority: "ca.crt""#).succeeds().prints("0");
    let refused = list("").exits(1).says("certificate");
    assert!(!refused.stderr.contains(&token));
}

#[test]
fn rights_in_one_namespace_are_enough() {
    let namespace = Namespace::new();
    let user = json!({"token": tenant_token(&namespace)});
    let run =
        |code: &str| eval_as(&namespace.sandbox, endpoint(&namespace), user.clone(), &namespace.name, code);
    let (bind, web) = (stack("a"), apply(&deployment("web", IDLE)));
    run(&format!(r#"{bind} {web} k.wait_ready("deploy/web"); k.platform; print(k.teardown().deleted)"#))
        .succeeds()
        .prints("deployment/web");
    assert_eq!(namespace.contents(), [""; 0]);
    run(r#"cluster().list("secrets")"#).exits(1).says("cannot list secrets").says("forbidden");
}

#[test]
fn a_credential_plugin_is_asked_again_when_its_token_is_revoked() {
    let namespace = Namespace::new();
    let credential = |token: &str| json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    namespace.sandbox.write("good", credential(&tenant_token(&namespace)).to_string());
    let plugin = namespace.sandbox.write("plugin", "#!/bin/sh\ncat current && cp current given\n");
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": plugin}});
    let run =
        |code: &str| eval_as(&namespace.sandbox, endpoint(&namespace), user.clone(), &namespace.name, code);

    run("cluster().version").exits(1).says("credential plugin");

    let bound = ["create", "token", "default", "--bound-object-kind=Secret", "--bound-object-name=anchor"];
    namespace.kubectl(&["create", "secret", "generic", "anchor"]).succeeds();
    namespace
        .sandbox
        .write("current", credential(namespace.kubectl(&bound).succeeds().stdout.trim()).to_string());
    // The API server goes on accepting a token that it has seen for 10 s.
    run(&format!(
        r#"let k = cluster(); k.list("pods");
        write_text("current", read_text("good"));
        connect(#{{ kubeconfig: {}, namespace: k.namespace }}).delete("secret/anchor");
        sleep(11);
        k.list("pods");"#,
        json!(kubeconfig())
    ))
    .succeeds();
    assert_eq!(namespace.sandbox.read("given"), namespace.sandbox.read("good"));
}

/// A CONNECT proxy, for `proxy-url` and breaks inside TLS, that cuts every tunnel after a few answers.
/// Gives its URL and a count of cuts.
fn flaky_proxy(server: &str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (server, cuts) = (server.trim_start_matches("https://").to_string(), Arc::new(AtomicUsize::new(0)));
    let counted = cuts.clone();
    thread::spawn(move || {
        for (index, mut client) in listener.incoming().flatten().enumerate() {
            let (mut upstream, cuts) = (TcpStream::connect(&server).unwrap(), counted.clone());
            thread::spawn(move || -> io::Result<()> {
                let (mut head, mut byte) = (Vec::new(), [0]);
                while !head.ends_with(b"\r\n\r\n") {
                    client.read_exact(&mut byte)?;
                    head.extend(byte);
                }
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                let (mut from, mut to) = (client.try_clone()?, upstream.try_clone()?);
                thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
                let allowance = 3000 + 1100 * (index as u64 % 12);
                if io::copy(&mut (&mut upstream).take(allowance), &mut client)? == allowance {
                    cuts.fetch_add(1, Ordering::SeqCst);
                }
                client.shutdown(Shutdown::Both)
            });
        }
    });
    (url, cuts)
}

#[test]
fn a_stack_comes_and_goes_through_a_proxy_that_keeps_cutting_connections() {
    let namespace = Namespace::new();
    let mut endpoint = endpoint(&namespace);
    let (proxy, cuts) = flaky_proxy(endpoint["server"].as_str().unwrap());
    endpoint["proxy-url"] = proxy.into();
    let maps: String = (0..8).map(|index| apply(&config_map(&format!("map-{index}")))).collect();
    let (bind, web) = (stack("a"), apply(&deployment("web", IDLE)));
    let code =
        format!(r#"{bind} {maps} {web} k.wait_ready("deploy/web"); print(k.teardown().deleted.len())"#);
    let user = json!({"token": tenant_token(&namespace)});
    eval_as(&namespace.sandbox, endpoint, user, &namespace.name, &code).succeeds().prints("9");
    assert!(cuts.load(Ordering::SeqCst) > 3);
    assert_eq!(namespace.contents(), [""; 0]);
}

#[test]
fn no_proxy_is_honoured() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server: url::Url = endpoint(&Namespace::unmade())["server"].as_str().unwrap().parse().unwrap();
    let proxied =
        || Sandbox::new().env("KUBECONFIG", &kubeconfig()).env("HTTPS_PROXY", &format!("http://{closed}"));
    proxied().eval("cluster().version").exits(1).says("through the proxy").says("NO_PROXY");
    proxied().env("NO_PROXY", server.host_str().unwrap()).eval("cluster().version").succeeds();
}

#[test]
fn a_token_that_expires_in_a_quiet_spell_is_replaced() {
    let namespace = Namespace::new();
    namespace.kubectl(&["create", "serviceaccount", "powerless"]).succeeds();
    // The first token earns a 403 and never a 401, so only its expiry can make llmd ask again.
    let first = namespace.kubectl(&["create", "token", "powerless"]).succeeds().stdout;
    namespace.sandbox.write("token", first.trim());
    namespace.sandbox.write("next", tenant_token(&namespace));
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s", "expirationTimestamp": "%s"}});
    let plugin = format!(r#"printf '{credential}' "$(cat token)" "$(date -u -d '5 seconds' +%FT%TZ)""#);
    let user = json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", plugin]}});
    let code =
        r#"let k = cluster(); k.version; write_text("token", read_text("next")); sleep(6); k.list("pods");"#;
    eval_as(&namespace.sandbox, endpoint(&namespace), user, &namespace.name, code).succeeds();
}

#[test]
fn a_pod_logs_in_with_its_own_account() {
    let namespace = Namespace::new();
    tenant_token(&namespace);
    let mut inside = job(
        "inside",
        r#"llmd eval 'let k = cluster(); print(`${k.context} ${k.namespace} ${k.list("pods").len()}`)'"#,
    );
    inside["spec"]["template"]["spec"]["containers"][0]["image"] = llmd_image().into();
    namespace
        .eval(&format!(r#"let k = cluster(); {} k.wait_done("job/inside");"#, apply(&inside)))
        .succeeds();
    namespace.kubectl(&["logs", "job/inside"]).succeeds().prints(&format!("in-cluster {} 1", namespace.name));
}

#[test]
fn a_server_that_is_busy_at_first_contact_is_waited_for() {
    let namespace = Namespace::unmade();
    let link =
        BadLink::new(&namespace, Fault::Requests { text: "/version", mishap: Mishap::Refuse(429), times: 5 });
    link.start_eval("print(cluster().version)").finish().succeeds().prints("v1.");
}
