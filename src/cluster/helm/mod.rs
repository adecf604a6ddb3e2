//! Charts, through the user's own `helm`: version 3.13 or later, which can label a release.

mod kubeconfig;
mod process;
pub mod release;

use std::time::Duration;

use serde_json::Value;

use self::process::Helm;
use super::{Cluster, manifest};
use crate::error::{Error, Kind, Result};
use crate::yaml;

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_NAME: usize = 53;

/// A chart and its values, under a release's name.
pub struct Chart {
    pub release: String,
    /// A name in `repo`, an `oci://` reference or a path.
    pub reference: String,
    pub repo: Option<String>,
    pub version: Option<String>,
    pub values: Value,
    pub timeout: Duration,
}

/// What only rendering takes.
pub struct Rendering {
    /// With the chart's `crds` folder.
    pub crds: bool,
    /// What the chart is told of the cluster, as its `.Capabilities`.
    pub api_versions: Vec<String>,
    pub kube_version: Option<String>,
}

/// Such as `v4.2.0`, or `None` if there is no helm.
pub async fn version() -> Result<Option<String>> {
    let helm = Helm::new("version", VERSION_TIMEOUT).flag("template", "{{.Version}}");
    match helm.run().await {
        Err(error) if error.kind == Kind::NotFound => Ok(None),
        printed => Ok(printed?.trim().split('+').next().map(String::from)),
    }
}

impl Chart {
    pub fn check(&self) -> Result<()> {
        let is_label = |part: &str| {
            let allowed = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-');
            !part.is_empty() && part.trim_matches('-') == part && part.chars().all(allowed)
        };
        if self.release.len() > LONGEST_NAME || !self.release.split('.').all(is_label) {
            return Err(Error::input(format!("`{}` cannot be the name of a release", self.release))
                .hint("use at most 53 lower-case letters, digits, and inner hyphens or dots"));
        }
        let mut addresses = self.repo.iter().chain([&self.reference]);
        if addresses.any(|address| url::Url::parse(address).is_ok_and(|url| url.password().is_some())) {
            return Err(Error::input(
                "a chart's address holds a password, which helm's arguments would show",
            )
            .hint("log in with `helm repo add` or `helm registry login`, and leave the password out"));
        }
        if !self.values.is_object() {
            return Err(Error::input("a chart's `values` must be a map"));
        }
        Ok(())
    }

    /// A range of versions pins none.
    pub fn pins_another_version(&self, installed: &str) -> bool {
        let pinned = self.version.as_deref().map(|version| version.trim_start_matches('v'));
        let is_exact =
            |version: &&str| version.split(['.', '-', '+']).take(3).flat_map(str::parse::<u64>).count() == 3;
        pinned.filter(is_exact).is_some_and(|version| version != installed.trim_start_matches('v'))
    }

    /// The objects that installing would make. No cluster is asked.
    pub async fn render(&self, namespace: &str, rendering: &Rendering) -> Result<Vec<Value>> {
        let helm = self.helm("template", namespace).flag("skip-tests", "true");
        let helm = helm.flag("include-crds", &rendering.crds.to_string());
        let helm = rendering.api_versions.iter().fold(helm, |helm, name| helm.flag("api-versions", name));
        let helm = rendering.kube_version.iter().fold(helm, |helm, name| helm.flag("kube-version", name));
        let printed = helm.run().await.map_err(|error| self.failed("render", error))?;
        // What helm says about pulling a chart comes before the first document.
        let start = if printed.starts_with("---") { Some(0) } else { printed.find("\n---") };
        let documents = start.map_or("", |start| &printed[start..]);
        manifest::objects(yaml::parse_manifests(documents, "the chart's output")?.into())
    }

    /// Fails if the release exists, so that it cannot take over one made since we looked.
    pub(super) async fn install(&self, cluster: &Cluster, labels: &str) -> Result<()> {
        let helm = self.helm("install", cluster.namespace()).flag("labels", labels);
        helm.on(cluster).run().await.map(drop).map_err(|error| self.failed("install", error))
    }

    pub(super) async fn upgrade(&self, cluster: &Cluster, labels: &str) -> Result<()> {
        // Any revision may be the only one to name an object that teardown must find.
        let helm = self.helm("upgrade", cluster.namespace()).flag("history-max", "0");
        let helm = helm.flag("labels", labels).flag("reset-values", "true");
        helm.on(cluster).run().await.map(drop).map_err(|error| self.failed("upgrade", error))
    }

    fn helm(&self, verb: &'static str, namespace: &str) -> Helm {
        let optional = [("repo", &self.repo), ("version", &self.version)];
        let given = optional.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        given
            .fold(Helm::new(verb, self.timeout), |helm, (name, value)| helm.flag(name, value))
            .flag("namespace", namespace)
            .flag("timeout", &format!("{}s", self.timeout.as_secs() + 1))
            .values(&self.values)
            .operands([&self.release, &self.reference])
    }

    fn failed(&self, action: &str, error: Error) -> Error {
        error.during(format_args!("cannot {action} release {} of the chart {}", self.release, self.reference))
    }
}
