//! Puts this very program into a pod, so that no image has to be published first.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::process::Command;

use super::Pod;
use super::attempts::Attempts;
use super::copy::{Content, Entry, Tree, absolute};
use super::input::Input;
use crate::error::{Context, Error, Kind, Result};

const VERSION: &str = concat!("llmd ", env!("CARGO_PKG_VERSION"));
const HINT: &str =
    concat!("set harness.image to an image with llmd ", env!("CARGO_PKG_VERSION"), " on its PATH");
const PROBE: &str =
    r#"echo "$(uname -m)"; echo "$SSL_CERT_FILE"; echo "$(llmd --version)"; echo "$(cat "$1/carrier")""#;
/// Before version 2.34, glibc opens these only when it resolves a name.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

/// Tells a copy that this process made from one of another build.
static CARRIER: LazyLock<String> = LazyLock::new(|| format!("{:016x}", rand::random::<u64>()));

impl Pod {
    /// The arguments that start this version of llmd in the pod. Only `folder` is written to.
    pub async fn carry_llmd(&self, folder: &str) -> Result<Vec<String>> {
        self.carry(folder).await.map_err(|error| error.during(format_args!("carrying llmd into {self}")))
    }

    async fn carry(&self, folder: &str) -> Result<Vec<String>> {
        let home = format!("{}/llmd-carried", absolute(folder)?.trim_end_matches('/'));
        let probe = Attempts::run(async || self.shell(PROBE, &[&home], Input::None).await);
        let (probe, libraries) = tokio::join!(probe, libraries());
        let probe = probe?;
        let [machine, own_roots, version, carrier] =
            probe.lines().collect::<Vec<_>>()[..].first_chunk().copied().unwrap_or_default();
        if version == VERSION {
            return Ok(vec!["llmd".into()]);
        }
        if OS != "linux" || machine != ARCH {
            let message = format!("this llmd is built for {OS} on {ARCH}, and the pod is linux on {machine}");
            return Err(Error::input(message).hint(HINT));
        }

        let Libraries { loader, named } = libraries?;
        let mut entries = vec![Entry::file("llmd", Path::new("/proc/self/exe"))?];
        for (name, path) in &named {
            entries.push(Entry::file(name, path)?);
        }
        let mut argv = Vec::new();
        if own_roots.is_empty() {
            entries.push(Entry::new("roots.pem", 0o644, Content::Made(trusted_roots().into())));
            argv.extend(["env".into(), format!("SSL_CERT_FILE={home}/roots.pem")]);
        }
        if let Some(loader) = loader {
            entries.push(Entry::file("ld.so", &loader)?);
            argv.extend([format!("{home}/ld.so"), "--library-path".into(), home.clone()]);
        }
        argv.push(format!("{home}/llmd"));
        if carrier == *CARRIER {
            return Ok(argv);
        }

        entries.push(Entry::new("carrier", 0o644, Content::Made(CARRIER.clone().into())));
        let trial = [&argv[..], &["--version".into()]].concat();
        match self.send_tree(Tree::of(entries), &home, &trial).await {
            Ok(()) => Ok(argv),
            Err(error) if error.kind == Kind::Failed => {
                Err(error.hint(format!("{folder} must be writable and allow programs to run; or {HINT}")))
            }
            Err(error) => Err(error),
        }
    }
}

/// Both are empty for a static build.
#[derive(Default)]
struct Libraries {
    loader: Option<PathBuf>,
    named: Vec<(String, PathBuf)>,
}

/// Asks the loader, as `ldd` does.
async fn libraries() -> Result<Libraries> {
    let mut command = Command::new("/proc/self/exe");
    command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").env_remove("LD_PRELOAD");
    let listed = command.output().await.context(Kind::Failed, "cannot list this program's libraries")?;
    let mut libraries = Libraries::default();
    for line in String::from_utf8_lossy(&listed.stdout).lines() {
        let Some((library, _address)) = line.trim().rsplit_once(" (0x") else { continue };
        let (name, path) = library.split_once(" => ").unwrap_or((library, library));
        if name.starts_with('/') {
            libraries.loader = Some(path.into());
        } else if path.starts_with('/') {
            libraries.named.push((name.into(), path.into()));
        }
    }
    if let Some((_, libc)) = libraries.named.iter().find(|(name, _)| name == "libc.so.6").cloned() {
        let resolvers = RESOLVERS.map(|name| (name.to_owned(), libc.with_file_name(name)));
        libraries.named.extend(resolvers.into_iter().filter(|(_, path)| path.exists()));
    }
    libraries.named.sort();
    libraries.named.dedup_by(|a, b| a.0 == b.0);
    Ok(libraries)
}

/// This machine's certificate authorities, since a small image has none.
fn trusted_roots() -> String {
    let mut pem = String::new();
    for root in rustls_native_certs::load_native_certs().certs {
        let lines: Vec<_> = root.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        pem += &format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
    }
    pem
}
