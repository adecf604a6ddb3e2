//! A stored run that is whole enough to be compared, and the points of an experiment.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Context, Error, Kind, Result};
use crate::results::stored::{self, Experiment, Point, Status};
use crate::summary::{Summary, read_json};

pub struct Run {
    path: PathBuf,
    /// None for a summary that was saved under another name, whose neighbours are not its own.
    dir: Option<PathBuf>,
    pub summary: Summary,
    status: Option<Status>,
    /// Each of these is null if the folder lacks its file.
    pub spec: Value,
    pub platform: Value,
    pub deployment: Value,
    /// The `workload` of setup.json, which only llmd's own load has.
    pub workload: Value,
}

impl Run {
    pub fn open(path: &Path) -> Result<Self> {
        let dir =
            if path.is_dir() { Some(path) } else { path.parent().filter(|_| path.ends_with("summary.json")) };
        let mut stored = dir.map(stored::Run::open).unwrap_or_default();
        if let Some(cause) = stored.unreadable.first() {
            return Err(damaged(path, cause));
        }
        let summary = match (stored.summary.take(), dir) {
            (Some(summary), _) => summary,
            (None, Some(_))
                if stored.record.as_ref().is_some_and(|record| record.status == Status::Passed)
                    && stored.parsed("spec.yaml").is_ok_and(|spec| spec["harness"]["name"] == "nop") =>
            {
                return Err(Error::input(format!(
                    "{} had no load to compare: its harness was nop",
                    path.display()
                )));
            }
            (None, Some(_)) => return Err(damaged(path, "summary.json is missing")),
            (None, None) => read_json(path).map_err(|error| damaged(path, error))?,
        };
        let parsed = |name| stored.parsed(name).map_err(|error| damaged(path, error));
        let (spec, status) = (parsed("spec.yaml")?, stored.record.as_ref().map(|record| record.status));
        if status.is_none() && dir.is_some_and(|dir| dir.join("spec.yaml").exists()) {
            return Err(damaged(path, "run.json is missing"));
        }
        Ok(Self {
            path: path.into(),
            dir: dir.map(Path::to_owned),
            summary,
            status,
            spec,
            platform: parsed("platform.json")?,
            deployment: parsed("deployment.json")?,
            workload: parsed("setup.json")?["workload"].clone(),
        })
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
        match self.status {
            _ if !self.summary.complete => Some(format!("is incomplete. {problems}")),
            _ if !self.summary.passed => Some(format!("failed. {problems}")),
            None | Some(Status::Passed) => None,
            Some(Status::Running) if in_progress => None,
            Some(Status::Running) => Some("did not pass: its run.json says running.".into()),
            Some(status) => Some(format!("did not pass: its run.json says {}.", status.word())),
        }
    }
}

/// None unless the path is an experiment's folder.
pub fn points(path: &Path) -> Result<Option<Vec<Point>>> {
    path.metadata().context(Kind::Input, format_args!("cannot open {}", path.display()))?;
    let Some(experiment) = Experiment::listed(path).map_err(|cause| damaged(path, cause))? else {
        return Ok(None);
    };
    if experiment.kind == "search" {
        return Err(Error::input(format!(
            "{} is a search, and each search tries other loads",
            path.display()
        ))
        .hint("read the two headlines, or compare runs at one load"));
    }
    let placed = |point: Point| Point { dir: point.dir.map(|dir| path.join(dir)), ..point };
    Ok(Some(experiment.points.into_iter().map(placed).collect()))
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(format!("{} is damaged or unfinished: {cause}", path.display()))
}
