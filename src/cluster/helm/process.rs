//! One run of helm, which never outlives llmd's interest in it.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::kubeconfig;
use crate::cluster::Cluster;
use crate::error::{Cause, Context, Error, Kind, Result};
use crate::secret::mask;
use crate::watchdog::Watchdog;

/// Variables that would change the cluster, the identity or the store of releases, or print values.
const OVERRULED: [&str; 4] = ["HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_DEBUG"];

pub struct Helm {
    verb: &'static str,
    flags: Vec<String>,
    operands: Vec<String>,
    input: String,
    cluster: Option<Cluster>,
    timeout: Duration,
}

impl Helm {
    pub fn new(verb: &'static str, timeout: Duration) -> Self {
        Self { verb, flags: Vec::new(), operands: Vec::new(), input: String::new(), cluster: None, timeout }
    }

    pub fn flag(mut self, name: &str, value: &str) -> Self {
        self.flags.push(format!("--{name}={value}"));
        self
    }

    pub fn operands(self, operands: [&str; 2]) -> Self {
        Self { operands: operands.map(String::from).into(), ..self }
    }

    pub fn values(self, values: &Value) -> Self {
        // Helm 4 drops a last line that has no end and fills its 4 KiB buffer, and then renders with no values.
        Self { input: format!("{values}\n"), ..self }.flag("values", "-")
    }

    /// Without this, helm is given an empty kubeconfig.
    pub fn on(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    /// What helm printed. `NotFound` means that there is no helm.
    pub async fn run(self) -> Result<String> {
        let mut kubeconfig = NamedTempFile::with_prefix("llmd-helm-")
            .context(Kind::Failed, "cannot make a temporary file for helm")?;
        // It leads helm's group, which after `kill -9` would otherwise go on installing behind the next teardown.
        let watchdog = Watchdog::start(r#"rm -f -- "$1"; kill -s KILL 0"#, kubeconfig.path())?;
        if let Some(cluster) = &self.cluster {
            if cluster.credentials().stand_in().is_some() {
                return Err(Error::input("helm cannot reach the stand-in")
                    .hint("test the release in the method's plan"));
            }
            let text = kubeconfig::of(&cluster.present_credentials().config)?.to_string();
            kubeconfig.write_all(text.as_bytes()).context(Kind::Failed, "cannot write helm's kubeconfig")?;
        }
        let mut helm = self.start(kubeconfig.path(), &watchdog)?;
        let stdin = helm.stdin.take();
        let feed = async {
            // If helm does not read its input, its exit status says why.
            let _ = stdin?.write_all(self.input.as_bytes()).await;
            Some(())
        };
        let finished = async { tokio::join!(helm.wait_with_output(), feed).0 };
        let output = tokio::time::timeout(self.timeout, finished).await.map_err(|_| {
            let limit = humantime::format_duration(self.timeout);
            Error::new(Kind::Timeout, format!("helm did not finish in {limit}"))
                .hint("check that the chart's repository answers and that its hooks end, or raise `timeout`")
        })?;
        let output = output.context(Kind::Failed, "cannot read helm's output")?;
        if !output.status.success() {
            return Err(complaint(&output));
        }
        String::from_utf8(output.stdout).context(Kind::Failed, "cannot read helm's output")
    }

    fn start(&self, kubeconfig: &Path, watchdog: &Watchdog) -> Result<Child> {
        let mut command = Command::new("helm");
        command.arg(self.verb).args(&self.flags).arg("--kubeconfig").arg(kubeconfig);
        command.arg("--").args(&self.operands);
        let is_overruled =
            |name: &OsString| OVERRULED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix));
        for name in std::env::vars_os().map(|(name, _)| name).filter(is_overruled) {
            command.env_remove(name);
        }
        tracing::debug!("helm {} {} {}", self.verb, self.operands.join(" "), self.flags.join(" "));
        command.process_group(watchdog.group()).kill_on_drop(true);
        match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::new(Kind::NotFound, "there is no `helm` on the PATH")
                    .hint("install Helm 3.13 or later: https://helm.sh/docs/intro/install/"))
            }
            started => started.context(Kind::Failed, "cannot start helm"),
        }
    }
}

fn complaint(output: &Output) -> Error {
    let said = String::from_utf8_lossy(&output.stderr);
    let said = mask(said.trim());
    let Some((_, complaint)) = said.split_once("Error: ") else {
        return Error::failed(format!("helm ended with {}", output.status)).detail(said);
    };
    let (cause, rest) = complaint.split_once('\n').unwrap_or((complaint, ""));
    let cause = cause.trim_start_matches("INSTALLATION FAILED: ").trim_start_matches("UPGRADE FAILED: ");
    let signs = [
        ("is forbidden", Kind::Forbidden, None),
        ("cluster unreachable", Kind::Unreachable, None),
        ("invalid ownership metadata", Kind::Conflict, None),
        ("name that is still in use", Kind::Conflict, Some(Cause::Race)),
        ("release: already exists", Kind::Conflict, Some(Cause::Race)),
    ];
    // helm has only words to tell its errors by.
    let (_, kind, known) =
        signs.into_iter().find(|(sign, ..)| cause.contains(sign)).unwrap_or(("", Kind::Failed, None));
    let error = Error { cause: known, ..Error::new(kind, cause) };
    match rest.trim() {
        _ if cause == "unknown flag: --labels" => error.hint("install Helm 3.13 or later"),
        "" => error,
        rest => error.detail(rest),
    }
}
