//! Each source of credentials, against stand-ins for the services that issue them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::store::{ODD_NAMES, Request, Store, noise, reply};

fn keys(id: &str) -> Value {
    json!({
        "Version": 1, "Code": "Success", "AccessKeyId": id, "SecretAccessKey": "secret-canary",
        "Token": "session-canary", "Expiration": "2999-01-01T00:00:00Z",
    })
}

/// Uploads, and returns the last request that the bucket got.
#[track_caller]
fn last_request(store: &Store, sandbox: &Sandbox, destination: &str) -> Request {
    sandbox.run(["upload", "run", destination]).succeeds();
    store.state().requests.last().unwrap().clone()
}

#[track_caller]
fn assert_signed_by(store: &Store, sandbox: &Sandbox, text: &str) {
    let request = last_request(store, sandbox, "s3://b");
    assert!(request.header("authorization").contains(text), "{request:?}");
}

#[test]
fn a_metadata_service_is_asked_only_when_chosen() {
    let store = Store::start(|request| match request.path.as_str() {
        "/latest/api/token" => reply(200, "imds-canary"),
        path if path.starts_with("/latest")
            && request.header("x-aws-ec2-metadata-token") != "imds-canary" =>
        {
            reply(401, "")
        }
        "/latest/meta-data/iam/security-credentials/" => reply(200, "role"),
        "/latest/meta-data/iam/security-credentials/role" => reply(200, keys("INSTANCE")),
        "/container" => reply(200, keys("CONTAINER")),
        path if path.starts_with("/computeMetadata") => reply(
            200,
            json!({ "access_token": "of-the-machine", "expires_in": 3599, "token_type": "Bearer" }),
        ),
        _ => None,
    });
    let in_container =
        store.sandbox().env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/container", store.url));
    for sandbox in [&store.sandbox(), &in_container] {
        sandbox.run(["upload", "run", "s3://b"]).exits(1).says("found no AWS credentials");
        sandbox.eval(r#"check_upload("gs://b")"#).exits(1).says("found no Google credentials");
    }
    assert!(store.state().requests.is_empty());

    let sandbox = store.sandbox().env("LLMD_UPLOAD_METADATA", "true");
    assert_signed_by(&store, &sandbox, "=INSTANCE/");
    assert_eq!(last_request(&store, &sandbox, "gs://b").header("authorization"), "Bearer of-the-machine");
    assert_signed_by(&store, &in_container.env("LLMD_UPLOAD_METADATA", "true"), "=CONTAINER/");
}

#[test]
fn aws_profiles_give_keys_a_region_and_an_endpoint() {
    let store = Store::start(|_| None);
    let mut sandbox = store.sandbox().env("AWS_ENDPOINT_URL", "");
    let url = &store.url;
    sandbox.write(
        ".aws/credentials",
        "\u{feff}[default]\r\naws_access_key_id = FILE\r\naws_secret_access_key=x\r\n",
    );
    sandbox.write("the keys", keys("PROCESS").to_string());
    let config = format!(
        "[default]\nendpoint_url = {url}\n# region = no\ns3 =\n  region = nested\nregion = eu-west-3\n\
         [profile tool]\ncredential_process = /bin/cat \"the keys\"\nservices = mine\n\
         [services mine]\ns3 =\n  endpoint_url = {url}\n\
         [profile sso]\nsso_session = work\nendpoint_url = {url}\n"
    );
    sandbox.write(".aws/config", config);
    assert_signed_by(&store, &sandbox, "=FILE/");
    assert_signed_by(&store, &sandbox, "/eu-west-3/");

    sandbox.set_env("AWS_PROFILE", "tool");
    assert_signed_by(&store, &sandbox, "=PROCESS/");

    sandbox.set_env("AWS_PROFILE", "sso");
    sandbox.set_env("PATH", sandbox.path("bin").to_str().unwrap());
    sandbox.run(["upload", "run", "s3://b"]).exits(1).says("needs the AWS CLI");
    let cli =
        sandbox.write("bin/aws", format!("#!/bin/sh\necho '{}'\n", keys("CLI-'$AWS_EC2_METADATA_DISABLED'")));
    fs::set_permissions(cli, Permissions::from_mode(0o755)).unwrap();
    assert_signed_by(&store, &sandbox, "=CLI-true/");

    sandbox.set_env("AWS_PROFILE", "typo");
    sandbox.run(["upload", "run", "s3://b"]).exits(2).says("profile `typo`");
}

#[test]
fn a_web_identity_is_exchanged_for_keys() {
    let store = Store::start(|request| {
        let answer = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
            <AccessKeyId>WEB</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
            <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
            </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>";
        (request.path == "/" && request.form()["WebIdentityToken"] == "jwt-canary")
            .then(|| reply(200, answer))?
    });
    let sandbox = store.sandbox().env("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt").env("AWS_ROLE_ARN", "arn:role");
    sandbox.write("jwt", "jwt-canary\n");
    assert_signed_by(&store, &sandbox, "=WEB/");
    assert_eq!(last_request(&store, &sandbox, "s3://b").header("x-amz-security-token"), "t");
}

fn google(store: &Store, credentials: &Value) -> Sandbox {
    let sandbox = store.sandbox().env("GOOGLE_APPLICATION_CREDENTIALS", "google.json");
    sandbox.write("google.json", credentials.to_string());
    sandbox
}

#[test]
fn a_service_account_uploads_any_file_to_google() {
    let store = Store::start(|request| {
        (!request.header("authorization").starts_with("Bearer ey")).then(|| reply(401, ""))?
    });
    let key =
        String::from_utf8(Command::new("openssl").args(["genrsa", "2048"]).output().unwrap().stdout).unwrap();
    let account = json!({ "type": "service_account", "client_email": "a@b", "private_key": key, "private_key_id": "1" });
    let sandbox = google(&store, &account);
    let mut files: Vec<_> = ODD_NAMES.iter().map(|name| (*name, name.as_bytes().to_vec())).collect();
    files.extend([("empty", Vec::new()), ("big", noise(9 << 20))]);
    for (name, content) in &files {
        sandbox.write(&format!("run/{name}"), content);
    }
    sandbox.run(["upload", "run", "gs://b/p"]).succeeds().says("8 uploaded");
    for (name, content) in &files {
        assert!(store.state().objects[&format!("/b/p/{name}")] == *content, "{name}");
    }
    sandbox.run(["upload", "run", "gs://b/p"]).succeeds().says("8 already there");
}

#[test]
fn a_users_token_is_renewed_when_it_expires_and_a_refusal_shows_no_secret() {
    let body = |request: &Request| serde_json::from_slice::<Value>(&request.body).unwrap();
    let issued = AtomicUsize::new(0);
    let store = Store::start(move |request| match (request.path == "/token").then(|| body(request))? {
        form if form["refresh_token"] == "good-canary" => {
            let count = issued.fetch_add(1, Ordering::SeqCst);
            reply(
                200,
                json!({ "access_token": format!("user-{count}"), "expires_in": if count < 2 { 0 } else { 3600 } }),
            )
        }
        form => reply(400, json!({ "error": "invalid_grant", "error_description": form.to_string() })),
    });
    let user = |refresh_token: &str| {
        let token_uri = format!("{}/token", store.url);
        let file = json!({ "type": "authorized_user", "client_id": "c", "client_secret": "client-canary", "refresh_token": refresh_token, "token_uri": token_uri });
        google(&store, &file)
    };
    assert_eq!(last_request(&store, &user("good-canary"), "gs://b").header("authorization"), "Bearer user-2");
    let refused = user("bad-canary").run(["upload", "run", "gs://b"]).exits(1).says("invalid_grant");
    assert!(!refused.stderr.contains("canary"), "{}", refused.stderr);
}

#[test]
fn a_federated_identity_is_exchanged_and_may_impersonate() {
    let store = Store::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/oidc", "Bearer runner") => reply(200, json!({ "value": "from-url" })),
        ("/sts", _) => {
            reply(200, json!({ "access_token": format!("sts-{}", request.form()["subject_token"]) }))
        }
        ("/impersonate", "Bearer sts-from-url") => {
            reply(200, json!({ "accessToken": "robot", "expireTime": "2999-01-01T00:00:00Z" }))
        }
        _ => None,
    });
    let url = |path: &str| format!("{}/{path}", store.url);
    let mut account = json!({
        "type": "external_account", "audience": "pool", "subject_token_type": "jwt", "token_url": url("sts"),
        "credential_source": { "file": "jwt" },
    });
    let sandbox = google(&store, &account);
    sandbox.write("jwt", "from-file\n");
    assert_eq!(last_request(&store, &sandbox, "gs://b").header("authorization"), "Bearer sts-from-file");

    account["service_account_impersonation_url"] = url("impersonate").into();
    account["credential_source"] = json!({
        "url": url("oidc"), "headers": { "Authorization": "Bearer runner" },
        "format": { "type": "json", "subject_token_field_name": "value" },
    });
    assert_eq!(
        last_request(&store, &google(&store, &account), "gs://b").header("authorization"),
        "Bearer robot"
    );

    account["credential_source"]["environment_id"] = "aws1".into();
    google(&store, &account).run(["upload", "run", "gs://b"]).exits(2).says("only a `file` or `url`");
}
