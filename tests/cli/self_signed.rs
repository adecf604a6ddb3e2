//! A server whose own certificate is named in `SSL_CERT_FILE`, as curl allows.

use crate::support::{Running, SHORT_WORKLOAD, Sandbox, openssl};

const FOR_LOCALHOST: &str = "-subj /CN=test -addext subjectAltName=DNS:localhost";

/// As most people make one, which marks it as a CA's.
fn self_sign(sandbox: &Sandbox, file: &str, names: &str) {
    let request =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -addext basicConstraints=CA:true";
    openssl(sandbox, &format!("{request} -keyout key.pem -out {file} {names}"));
}

/// Serves with `own.pem`, and gives the URL.
fn serve(sandbox: &Sandbox) -> (Running, String) {
    sandbox.write("server.pem", sandbox.read("own.pem") + &sandbox.read("key.pem"));
    let mut server = sandbox.start(["sim", "--port", "0", "--tls", "server.pem"]);
    let line = server.until("https://");
    let port: String = line.rsplit(':').next().unwrap().chars().take_while(char::is_ascii_digit).collect();
    (server, format!("https://localhost:{port}"))
}

#[test]
fn the_smoke_test_the_load_and_its_metrics_trust_it() {
    for names in [FOR_LOCALHOST, "-subj /CN=localhost"] {
        let sandbox = Sandbox::new().env("SSL_CERT_FILE", "own.pem");
        self_sign(&sandbox, "own.pem", names);
        sandbox.write("short.yaml", SHORT_WORKLOAD);
        let (_server, url) = serve(&sandbox);
        sandbox.run(["run", "-U", &url, "-w", "short.yaml"]).succeeds();
        let summary = sandbox.read_json("llmd-results/latest/summary.json");
        assert_eq!(summary["stages"][0]["requests"]["ok"], 8);
        assert!(summary["stages"][0]["server"].is_object(), "{summary}");
    }
}

#[test]
fn the_hub_and_an_object_store_are_reached_with_it() {
    let mut sandbox = Sandbox::new().env("SSL_CERT_FILE", "own.pem").env("HF_HUB_OFFLINE", "0");
    self_sign(&sandbox, "own.pem", FOR_LOCALHOST);
    let (_server, url) = serve(&sandbox);
    for (name, value) in [
        ("HF_ENDPOINT", &*url),
        ("AWS_ENDPOINT_URL", &url),
        ("AWS_ACCESS_KEY_ID", "KEY"),
        ("AWS_SECRET_ACCESS_KEY", "made-up"),
    ] {
        sandbox.set_env(name, value);
    }
    sandbox.write("run/a", "a");
    // The simulator is neither, so its 404 shows that the request got through.
    sandbox.run(["upload", "run", "s3://b/p"]).exits(1).says("404");
    sandbox.eval(r#"print(model_access("org/model"))"#).succeeds().prints("is not on the Hub");
}

#[test]
fn it_vouches_for_no_other_certificate_name_or_date() {
    let refusal = |prepare: &dyn Fn(&Sandbox), trusted: &str| {
        let sandbox = Sandbox::new().env("SSL_CERT_FILE", trusted);
        prepare(&sandbox);
        let (_server, url) = serve(&sandbox);
        sandbox.eval(&format!(r#"http("{url}/v1/models")"#)).exits(1)
    };
    let another = |sandbox: &Sandbox| {
        ["other.pem", "own.pem"].into_iter().for_each(|file| self_sign(sandbox, file, FOR_LOCALHOST))
    };
    refusal(&another, "other.pem").says("self-signed").says("SSL_CERT_FILE");

    let elsewhere = "-subj /CN=localhost -addext subjectAltName=DNS:elsewhere.test";
    refusal(&|sandbox| self_sign(sandbox, "own.pem", elsewhere), "own.pem").says("elsewhere.test");
    refusal(&|sandbox| self_sign(sandbox, "own.pem", "-subj /CN=localhost.test"), "own.pem")
        .says("subjectAltName");

    let expired = |sandbox: &Sandbox| {
        self_sign(sandbox, "fresh.pem", FOR_LOCALHOST);
        openssl(sandbox, "x509 -in fresh.pem -signkey key.pem -days 0 -out own.pem");
        std::thread::sleep(std::time::Duration::from_secs(2));
    };
    refusal(&expired, "own.pem").says("expired");
}
