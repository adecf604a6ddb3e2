use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rand::{RngCore, SeedableRng, rngs::StdRng};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::bad_link::{BadLink, Fault};
use crate::namespace::{Namespace, llmd_image};
use crate::shell_pod::{IDLE, caught, interrupt, manifest, sized, with_handles};

const ROUND_TRIP: &str = r#"pod.copy_to("tree", "-new/it's $(x)"); pod.copy_from("-new/it's $(x)", "back");"#;

fn noise(length: usize) -> Vec<u8> {
    let mut data = vec![0; length];
    StdRng::seed_from_u64(1).fill_bytes(&mut data);
    data
}

fn make_odd_tree(namespace: &Namespace) -> PathBuf {
    let long = "long".repeat(50);
    for name in ["a b", "-rf", "$(touch x)", "line\nend\n", "back\\slash*", "..dots", "ü/.hidden", &long] {
        namespace.sandbox.write(&format!("tree/{name}"), name);
    }
    namespace.sandbox.write("tree/locked/noise", noise(200_001));
    namespace.sandbox.write("tree/run", "");
    let tree = namespace.sandbox.path("tree");
    fs::write(tree.join(OsStr::from_bytes(b"latin\xe9")), "1").unwrap();
    fs::create_dir(tree.join("empty")).unwrap();
    symlink("../nowhere", tree.join("link")).unwrap();
    for (name, mode) in [("run", 0o751), ("a b", 0o600), ("empty", 0o700), ("locked", 0o555)] {
        fs::set_permissions(tree.join(name), Permissions::from_mode(mode)).unwrap();
    }
    tree
}

/// Every name under `folder`, with its mode and content.
fn describe(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, found) = (entry.path(), entry.metadata().unwrap());
        let content = if found.is_dir() {
            format!("{:?}", describe(&path))
        } else if found.is_symlink() {
            format!("{:?}", fs::read_link(&path).unwrap())
        } else {
            format!("{:x}", Sha256::digest(fs::read(&path).unwrap()))
        };
        all.insert(entry.file_name().into(), format!("{:o} {content}", found.permissions().mode()));
    }
    all
}

#[test]
fn a_tree_keeps_its_modes_and_odd_names_on_both_protocols() {
    let namespace = Namespace::with_pod(IDLE);
    let (tree, back) = (make_odd_tree(&namespace), namespace.sandbox.path("back"));
    namespace.on_pod(ROUND_TRIP).succeeds();
    assert_eq!(describe(&back), describe(&tree));
    assert_eq!(
        namespace.in_pod("ls -A . ./-new; stat -c %a ./-new/*/run"),
        ".:\n-new\n\n./-new:\nit's $(x)\n751\n"
    );

    let link = BadLink::new(&namespace, Fault::OnlyV4);
    link.on_pod(r#"pod.copy_to("tree", "v4"); pod.copy_to("tree/run", "v4/run"); pod.copy_from("v4", "v4")"#)
        .succeeds();
    assert_eq!(describe(&namespace.sandbox.path("v4")), describe(&tree));
    assert!(link.faults() > 0);
}

#[test]
fn what_is_already_there_is_merged_with_or_refused() {
    let namespace = Namespace::with_pod(IDLE);
    namespace.sandbox.write("tree/sub/new", "new");
    namespace.sandbox.write("back/sub/mine", "mine");
    namespace.in_pod("mkdir sub; echo old >sub/new; echo kept >sub/theirs; ln sub/theirs hard");
    namespace.on_pod(r#"pod.copy_to("tree", "/work/"); pod.copy_from("/work", "back")"#).succeeds();
    let read = |name| namespace.sandbox.read(format!("back/{name}"));
    assert_eq!(["sub/new", "sub/theirs", "sub/mine", "hard"].map(read), ["new", "kept\n", "mine", "kept\n"]);
    assert_eq!(describe(&namespace.sandbox.path("back")).len(), 2);

    for (code, error) in [
        (r#"pod.copy_to("tree/sub/new", "sub")"#, "input"),
        (r#"pod.copy_to("tree", "hard")"#, "input"),
        (r#"pod.copy_to("absent", "a")"#, "input"),
        (r#"pod.copy_to("tree", "/bin/a")"#, "Read-only file system"),
        (r#"pod.copy_from("hard", "back")"#, "input"),
        (r#"pod.copy_from("sub", "back/hard")"#, "input"),
        (r#"pod.copy_from("absent", "a")"#, "not_found"),
    ] {
        namespace.on_pod(&caught(code)).prints(error);
    }
    namespace.in_pod("chmod 0 sub/new");
    namespace.on_pod(r#"pod.copy_from("sub", "a")"#).exits(1).says("Permission denied");
    assert!(!namespace.sandbox.path("a").exists());
}

#[test]
fn a_cut_copy_is_finished_or_leaves_nothing() {
    let namespace = Namespace::with_pod(IDLE);
    let data = noise(6_000_000);
    namespace.sandbox.write("tree/big", &data);
    for (source, name, file) in [("tree/big", "file", "file"), ("tree", "folder", "folder/big")] {
        let link = BadLink::new(&namespace, Fault::Cut { after: 2_500_000, times: 2 });
        link.on_pod(&format!(r#"pod.copy_to("{source}", "{name}")"#)).succeeds();
        assert_eq!(link.faults(), 2);
        let link = BadLink::new(&namespace, Fault::Cut { after: 2_500_000, times: usize::MAX });
        link.on_pod(&format!(r#"pod.copy_from("{name}", "{name}")"#)).succeeds();
        assert!(fs::read(namespace.sandbox.path(file)).unwrap() == data);
        assert!(link.faults() == 2 && link.bytes() < 7_000_000, "it did not resume");
    }
    let link = BadLink::new(&namespace, Fault::Cut { after: 500_000, times: usize::MAX });
    link.on_pod(&caught(r#"pod.copy_to("tree/big", "never")"#)).prints("unreachable");
    assert_eq!(namespace.in_pod("ls"), "file\nfolder\n");
}

#[test]
fn a_download_cut_near_its_end_keeps_its_tail() {
    let namespace = Namespace::with_pod(IDLE);
    let size = sized(4_000_000, 500_000_000);
    let digest = namespace.in_pod(&format!("head -c {size} /dev/urandom >big; sha256sum big"));
    let link = BadLink::new(&namespace, Fault::Cut { after: size / 100 * 95, times: 1 });
    link.on_pod(r#"pod.copy_from("big", "big")"#).succeeds();
    let copy = fs::read(namespace.sandbox.path("big")).unwrap();
    assert_eq!(format!("{:x}  big\n", Sha256::digest(copy)), digest);
    assert!(link.faults() == 1 && link.bytes() < size / 10 * 12, "it did not resume");
}

/// An archive that stops between two entries looks whole. Here the pod's first `tar` stops there,
/// with the code that stands for a lost connection.
#[test]
fn a_tree_cut_between_two_entries_is_never_taken_for_whole() {
    let namespace = pod_with_few_tools();
    let size = sized(1 << 20, 250_000_384);
    namespace
        .in_pod(&format!("mkdir tree; for name in a b; do head -c {size} /dev/urandom >tree/$name; done"));
    let boundary = 2 * 512 + size;
    namespace.in_pod(&format!(
        r#"ln -s /bin/tail /bin/sha256sum bin/
        echo '#!/bin/sh
        [ -e cut ] && exec /bin/tar "$@"
        : >cut; /bin/tar "$@" 2>/dev/null | /bin/head -c {boundary}; exit 82' >bin/tar; chmod +x bin/tar"#
    ));
    namespace.on_pod(r#"pod.copy_from("tree", "tree")"#).succeeds();
    let digest =
        |name| format!("{:x}  {name}\n", Sha256::digest(fs::read(namespace.sandbox.path(name)).unwrap()));
    assert_eq!(["tree/a", "tree/b"].map(digest).concat(), namespace.in_pod("[ -e cut ]; sha256sum tree/*"));
}

#[test]
fn a_tree_of_many_results_arrives_whole() {
    let namespace = Namespace::with_pod(IDLE);
    let files = sized(200, 20_000);
    namespace
        .in_pod(&format!("mkdir results; for n in $(seq {files}); do printf %100000s $n >results/$n; done"));
    namespace.on_pod(r#"pod.copy_from("results", "results")"#).succeeds();
    assert_eq!(namespace.sandbox.path("results").read_dir().unwrap().count(), files);
    for name in (1..=files).map(|n| n.to_string()) {
        let expected = " ".repeat(100_000 - name.len()) + &name;
        assert!(namespace.sandbox.read(format!("results/{name}")) == expected, "{name}");
    }
}

#[test]
fn an_interrupted_copy_leaves_nothing_on_either_side() {
    const ENDLESS: u64 = 20 << 30;
    let namespace = Namespace::with_pod(IDLE);
    let out = namespace.sandbox.path("out");
    fs::create_dir(&out).unwrap();
    namespace.in_pod(&format!("mkdir in; dd if=/dev/null of=sparse bs=1 seek={ENDLESS}"));
    let running = namespace.start(&["eval", &with_handles(r#"pod.copy_from("sparse", "out/copy")"#)]);
    let has_begun = || {
        out.read_dir().unwrap().any(|stage| {
            stage.unwrap().path().join("copy").metadata().is_ok_and(|copy| copy.len() > 20_000_000)
        })
    };
    assert!((0..6000).any(|_| {
        sleep(Duration::from_millis(10));
        has_begun()
    }));
    interrupt(running);
    assert_eq!(out.read_dir().unwrap().count(), 0);

    fs::File::create(namespace.sandbox.path("sparse")).unwrap().set_len(ENDLESS).unwrap();
    let running = namespace.start(&["eval", &with_handles(r#"pod.copy_to("sparse", "in/copy")"#)]);
    let wait_until =
        |test| namespace.in_pod(&format!("for _ in $(seq 600); do {test} && exit; sleep 0.1; done; exit 1"));
    wait_until("[ -s in/.llmd-*/copy ]");
    interrupt(running);
    wait_until(r#"[ -z "$(ls -A in)" ]"#);
}

#[test]
fn a_source_that_changes_during_a_cut_is_not_spliced() {
    let rewrite = "while :; do n=$((n + 1)); yes $n | head -c 400000 >next; mv next file; sleep 0.01; done";
    let namespace = Namespace::with_pod(rewrite);
    let link = BadLink::new(&namespace, Fault::Cut { after: 200_000, times: 1 });
    link.on_pod(r#"pod.copy_from("file", "file")"#).succeeds();
    let text = namespace.sandbox.read("file");
    let line = text.split_inclusive('\n').next().unwrap();
    assert!(link.faults() == 1 && text == line.repeat(400_000)[..400_000]);
}

/// Busybox's shell finds its own programs whatever the PATH, so this pod gets this machine's `sh`.
fn pod_with_few_tools() -> Namespace {
    let namespace = Namespace::new();
    let mut pod = manifest("cli", IDLE);
    pod["spec"]["containers"][0]["env"] = json!([{ "name": "PATH", "value": "/work/bin" }]);
    let libraries = String::from_utf8(Command::new("ldd").arg("/bin/sh").output().unwrap().stdout).unwrap();
    for path in libraries.split_whitespace().filter(|word| word.starts_with('/')).chain(["/bin/sh"]) {
        let copy = namespace.sandbox.write(&format!("lib/{}", path.rsplit('/').next().unwrap()), "");
        fs::copy(path, copy).unwrap();
    }
    namespace.start_pod(&pod);
    namespace.in_pod("mkdir bin; ln -s /bin/sh bin/");
    namespace.on_pod(r#"pod.copy_to("lib", "lib")"#).succeeds();
    namespace.in_pod(
        r#"rm bin/sh; ln -s /bin/cat bin/
        printf '#!/bin/sh\nexec %s --library-path /work/lib /work/lib/sh "$@"' /work/lib/ld-* >bin/sh
        chmod +x bin/sh"#,
    );
    namespace
}

#[test]
fn an_image_without_tar_works_or_is_told_what_it_lacks() {
    let namespace = pod_with_few_tools();
    let tree = make_odd_tree(&namespace);
    namespace.in_pod("mkdir -p d/e; echo one >'d/e/.a b'");
    namespace.on_pod(r#"pod.copy_from("d", "d"); pod.copy_from("d/e/.a b", "one")"#).succeeds();
    assert_eq!([namespace.sandbox.read("d/e/.a b"), namespace.sandbox.read("one")], ["one\n", "one\n"]);
    namespace.on_pod(ROUND_TRIP).exits(1).says("the image lacks: mkdir mv rm chmod");
    namespace.on_pod(r#"pod.exec(["cat"], #{ stdin: "without head" }).stdout"#).prints("without head");

    namespace.in_pod("for tool in mkdir mv rm chmod dd ln stat readlink; do ln -s /bin/$tool bin/; done");
    namespace.on_pod(ROUND_TRIP).succeeds();
    assert_eq!(describe(&namespace.sandbox.path("back")), describe(&tree));

    namespace.in_pod("rm bin/sh");
    namespace.on_pod(ROUND_TRIP).exits(1).says(r#""sh": executable file not found"#);
}

#[test]
fn carried_llmd_runs_and_resolves_services_in_busybox() {
    let namespace = Namespace::with_pod("echo hello >index.html; exec httpd -f -p 8000");
    namespace.kubectl(&["expose", "pod/cli", "--name=web", "--port=8000"]).succeeds();
    namespace.in_pod("for _ in $(seq 300); do wget -qO- http://web:8000 && exit; sleep 0.2; done; exit 1");
    let code = r##"pod.exec(pod.carry_llmd("/work") + ["eval", #"http("http://web:8000").body"#]).stdout"##;
    namespace.on_pod(code).succeeds().prints("hello");
    namespace.on_pod(r#"pod.carry_llmd("/bin")"#).exits(1).says("harness.image");
}

#[test]
fn an_image_with_llmd_is_sent_nothing() {
    let namespace = Namespace::new();
    let mut pod = manifest("cli", IDLE);
    pod["spec"]["containers"][0]["image"] = llmd_image().into();
    namespace.start_pod(&pod);
    assert_eq!(namespace.on_pod(r#"print(json_text(pod.carry_llmd("/work")))"#).json(), json!(["llmd"]));
    assert_eq!(namespace.in_pod("ls -A"), "");
}
