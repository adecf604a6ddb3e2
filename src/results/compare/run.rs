//! Opens what a path names: a run or an experiment.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Context, Error, Kind, Result};
use crate::load::{Summary, read_json};
use crate::{text, yaml};

pub struct Run {
    path: PathBuf,
    /// None for a summary that was saved under another name, whose neighbours are not its own.
    dir: Option<PathBuf>,
    pub summary: Summary,
    status: Option<String>,
    /// Each of these is null if the folder lacks its file.
    pub spec: Value,
    pub platform: Value,
    pub deployment: Value,
    /// The `workload` of setup.json, which only llmd's own load has.
    pub workload: Value,
}

#[derive(Deserialize)]
pub struct Point {
    pub name: String,
    pub dir: Option<PathBuf>,
    pub status: String,
}

impl Run {
    pub fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct State {
            status: String,
        }
        let file = if path.is_dir() { path.join("summary.json") } else { path.into() };
        let dir = file.parent().filter(|_| file.ends_with("summary.json")).map(Path::to_owned);
        let summary = read_json(&file).map_err(|error| damaged(path, error))?;
        let tree = |name: &str| {
            let file = dir.as_ref().map(|dir| dir.join(name)).filter(|file| file.exists());
            let tree = file.map_or(Ok(Value::Null), |file| match name.ends_with(".yaml") {
                true => yaml::parse(&text::read(&file)?, name),
                false => parse(&file),
            });
            tree.map_err(|error| damaged(path, error))
        };
        let (spec, platform, deployment) =
            (tree("spec.yaml")?, tree("platform.json")?, tree("deployment.json")?);
        let workload = tree("setup.json")?["workload"].clone();
        let mut run =
            Self { path: path.into(), dir, summary, status: None, spec, platform, deployment, workload };
        if run.file("spec.yaml").is_some() && run.file("run.json").is_none() {
            return Err(run.damaged("run.json is missing"));
        }
        let state = run.file("run.json").map(|file| parse::<State>(&file)).transpose();
        run.status = state.map_err(|error| run.damaged(error))?.map(|state| state.status);
        Ok(run)
    }

    pub fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.dir.as_ref()?.join(name)).filter(|file| file.exists())
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        damaged(&self.path, cause)
    }

    /// What keeps it from being a passed run, as the rest of a sentence.
    pub fn fault(&self, in_progress: bool) -> Option<String> {
        let problems = self.summary.problems.join(" ");
        match self.status.as_deref() {
            _ if !self.summary.complete => Some(format!("is incomplete. {problems}")),
            _ if !self.summary.passed => Some(format!("failed. {problems}")),
            None | Some("passed") => None,
            Some("running") if in_progress => None,
            Some(status) => Some(format!("did not pass: its run.json says {status}.")),
        }
    }
}

/// None unless the path is an experiment's folder.
pub fn points(path: &Path) -> Result<Option<Vec<Point>>> {
    #[derive(Deserialize)]
    struct Experiment {
        kind: Option<String>,
        points: Vec<Point>,
    }
    path.metadata().context(Kind::Input, format_args!("cannot open {}", path.display()))?;
    let file = path.join("experiment.json");
    if !file.exists() {
        return Ok(None);
    }
    let Experiment { kind, points } = read_json(&file).map_err(|error| damaged(path, error))?;
    if kind.as_deref() == Some("search") {
        return Err(Error::input(format!(
            "{} is a search, and each search tries other loads",
            path.display()
        ))
        .hint("read the two headlines, or compare runs at one load"));
    }
    let placed = |point: Point| Point { dir: point.dir.map(|dir| path.join(dir)), ..point };
    Ok(Some(points.into_iter().map(placed).collect()))
}

fn parse<T: DeserializeOwned>(file: &Path) -> Result<T> {
    serde_json::from_str(&text::read(file)?).context(Kind::Input, file.display())
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(format!("{} is damaged or unfinished: {cause}", path.display()))
}
