//! Uploads to folders, and to a stand-in store that goes wrong.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::store::{Store, noise, reply};
use crate::support::{Sandbox, files_under};

const TO_S3: [&str; 3] = ["upload", "run", "s3://b/p"];
const TWO_PARTS: usize = (8 << 20) + 1;

#[test]
fn a_folder_is_copied_once_and_a_link_out_of_it_is_not_followed() {
    let sandbox = Sandbox::new();
    sandbox.write("run/deep/line\nbreak", "one");
    sandbox.write("run/empty", "");
    symlink("deep/line\nbreak", sandbox.path("run/inside")).unwrap();
    symlink(sandbox.write("private", "x"), sandbox.path("run/outside")).unwrap();
    symlink(".", sandbox.path("run/loop")).unwrap();

    sandbox.run(["upload", "run", "out"]).succeeds().says("3 uploaded").says(r#"left out "outside""#);
    assert_eq!((sandbox.read("out/inside").as_str(), files_under(&sandbox.path("out")).len()), ("one", 3));

    sandbox.write("out/inside", "two");
    let again =
        sandbox.eval(&format!(r#"json_text(upload("run", "file://{}"))"#, sandbox.path("out").display()));
    assert_eq!(again.succeeds().json(), json!({ "uploaded": 1, "skipped": 2, "bytes": 3 }));
    assert_eq!(sandbox.read("out/inside"), "one");
}

#[test]
fn the_source_is_never_written_to() {
    let sandbox = Sandbox::new();
    sandbox.write("run/a", "outer");
    sandbox.write("run/run/a", "inner");
    symlink("run", sandbox.path("alias")).unwrap();
    for inside in ["run/copy", "alias/copy", "missing/../run/copy"] {
        sandbox.run(["upload", "run", inside]).exits(2).says("inside the folder");
    }
    sandbox.run(["upload", "run", "."]).exits(1).says("would land in the folder");
    sandbox.run(["upload", "run", "run"]).succeeds().says("2 already there");
    assert_eq!((sandbox.read("run/a").as_str(), files_under(&sandbox.path("run")).len()), ("outer", 2));
}

#[test]
fn bad_input_is_refused_and_a_dry_run_sends_nothing() {
    let store = Store::start(|_| None);
    let sandbox = store.sandbox_with_keys();
    for destination in ["", "s3://", "s3:/b", "az://b", "s3://b/../c", "s3://u@b/c", "file://host/a"] {
        sandbox.run(["upload", "run", destination]).exits(2).says("is not a destination");
    }
    sandbox.run(["upload", "nowhere", "s3://b"]).exits(2).says("cannot upload nowhere");
    sandbox.run(["--dry-run", "upload", "run", "s3://b"]).succeeds().says("would upload");
    sandbox
        .run(["eval", "-n", r#"check_upload("s3://b"); upload("run", "s3://b")"#])
        .succeeds()
        .says("would check");
    assert!(store.state().requests.is_empty());
}

#[test]
fn a_check_proves_writing_and_leaves_nothing() {
    let store =
        Store::start(|request| request.path.starts_with("/locked").then(|| reply(403, "AccessDenied"))?);
    let sandbox = store.sandbox_with_keys();
    sandbox.eval(r#"check_upload("s3://b/p"); check_upload("new/folder")"#).succeeds();
    assert_eq!(store.state().requests[0].method, "PUT");
    assert!(store.state().objects.is_empty() && !sandbox.path("new").exists());
    sandbox.eval(r#"check_upload("s3://locked")"#).exits(1).says("AccessDenied");
    sandbox.eval(r#"check_upload("run/a/b")"#).exits(1).says("cannot write in");
}

#[test]
fn the_phase_uploads_under_the_folders_name() {
    let store = Store::start(|_| None);
    let code = r#"import "phases/upload" as upload;
        for output in ["local", "s3://b/p/", "s3://b"] { upload::check(#{ output: output }); upload::phase(#{ output: output }, absolute_path("run")); }"#;
    let sandbox = store.sandbox_with_keys();
    sandbox.eval(code).succeeds();
    assert_eq!(store.state().objects.keys().collect::<Vec<_>>(), ["/b/p/run/a", "/b/run/a"]);
    assert!(!sandbox.path("local").exists());
}

#[test]
fn files_that_fail_are_named_and_a_repeat_sends_only_those() {
    let is_mended = std::sync::Arc::new(AtomicBool::new(false));
    let mended = is_mended.clone();
    let store = Store::start(move |request| {
        if ["x-amz-trailer", "x-amz-sdk-checksum-algorithm"]
            .iter()
            .any(|name| !request.header(name).is_empty())
        {
            return reply(400, "no such checksums here");
        }
        let is_spoilt =
            request.path == "/b/p/7" || request.query.get("partNumber").is_some_and(|part| part == "2");
        (is_spoilt && !mended.load(Ordering::SeqCst)).then(|| reply(500, "secret-canary"))?
    });
    let sandbox = store.sandbox_with_keys();
    for index in 0..8 {
        sandbox.write(&format!("run/{index}"), "x");
    }
    sandbox.write("run/big", noise(TWO_PARTS));
    let failed = sandbox.run(TO_S3).exits(1).says("2 of 10 files").says(r#"  "7": "#).says(r#"  "big": "#);
    assert!(!failed.says("llmd upload run s3://b/p").stderr.contains("secret-canary"));
    assert!(store.state().open.is_empty());

    is_mended.store(true, Ordering::SeqCst);
    sandbox.run(TO_S3).succeeds().says("2 uploaded").says("8 already there");
    assert!(store.state().objects["/b/p/big"] == noise(TWO_PARTS));
}

#[test]
fn damage_is_found_whatever_the_etags_are() {
    for has_opaque_etags in [false, true] {
        let store = Store::start(|request| {
            if request.method == "PUT" && request.path.ends_with("bad") {
                request.body[0] ^= 1;
            }
            None
        });
        store.state().has_opaque_etags = has_opaque_etags;
        let sandbox = store.sandbox_with_keys();
        sandbox.write("run/bad", "bad");
        sandbox.run(TO_S3).exits(1).says("1 of 2 files").says("another checksum");
        sandbox.run(TO_S3).exits(1).says("1 of 2 files");
        sandbox.env("LLMD_UPLOAD_VERIFY", "size").run(TO_S3).succeeds();
    }
}

#[test]
fn credentials_that_cannot_read_are_enough_unless_reading_is_asked_for() {
    let store = Store::start(|request| (request.method != "PUT").then(|| reply(403, ""))?);
    let sandbox = store.sandbox_with_keys();
    sandbox.run(TO_S3).succeeds();
    sandbox.run(TO_S3.iter().chain(&["--verify", "read"])).exits(1).says("cannot read it back");
}

#[test]
fn an_interrupt_aborts_the_multipart_upload() {
    let (arrived, arrival) = mpsc::channel();
    let store = Store::start(move |request| {
        while request.query.contains_key("partNumber") {
            let _ = arrived.send(());
            thread::park();
        }
        None
    });
    let sandbox = store.sandbox_with_keys();
    sandbox.write("run/big", noise(TWO_PARTS));
    for arguments in [&TO_S3[..], &["eval", r#"upload("run", "s3://b/p")"#]] {
        let running = sandbox.start(arguments);
        assert_eq!(arrival.iter().take(2).count(), 2);
        assert_eq!(store.state().open.len(), 1);
        running.signal(Signal::SIGTERM);
        running.finish().exits(143);
        assert!(store.state().open.is_empty());
    }
}
