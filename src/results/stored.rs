//! Reading a results folder back. What cannot be read is named in `damage`, and the rest still loads.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::load::{Summary, read_json};
use crate::text;

const EXPERIMENT_FILE: &str = "experiment.json";
const RUN_FILES: [&str; 5] = ["run.json", "summary.json", "spec.yaml", "setup.json", "requests.jsonl"];

pub enum Folder {
    Run(Box<Run>),
    Experiment(Box<Experiment>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    Passed,
    Failed,
    Skipped,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Default)]
pub struct Run {
    pub dir: PathBuf,
    pub record: Option<RunRecord>,
    pub summary: Option<Summary>,
    pub standup: Option<Standup>,
    /// The name and text of each file that says how it was set up.
    pub configuration: Vec<(&'static str, String)>,
    pub damage: Vec<String>,
}

/// `run.json`.
#[derive(Deserialize)]
pub struct RunRecord {
    pub stack: String,
    pub method: String,
    pub started: String,
    pub status: Status,
    #[serde(default)]
    pub description: Value,
    #[serde(default)]
    pub error: Value,
}

/// `standup.json`.
#[derive(Deserialize)]
pub struct Standup {
    pub seconds: f64,
    pub pod: Option<String>,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
pub struct Step {
    pub name: String,
    pub seconds: f64,
}

/// `experiment.json`.
#[derive(Default, Deserialize)]
pub struct Experiment {
    pub kind: String,
    pub name: String,
    pub status: Status,
    pub started: String,
    pub headline: Option<String>,
    pub best: Option<String>,
    pub error: Option<String>,
    pub points: Vec<Point>,
    #[serde(skip)]
    pub damage: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Point {
    pub name: String,
    pub dir: Option<PathBuf>,
    pub setup: Option<String>,
    #[serde(default)]
    pub settings: Map<String, Value>,
    pub status: Status,
    pub reason: Option<String>,
    pub seconds: Option<f64>,
    #[serde(skip)]
    pub run: Run,
}

impl Folder {
    pub fn open(dir: &Path) -> Result<Self> {
        if dir.join(EXPERIMENT_FILE).exists() || dir.join("points").is_dir() {
            Ok(Self::Experiment(Box::new(Experiment::open(dir))))
        } else if holds_a_run(dir) {
            Ok(Self::Run(Box::new(Run::open(dir))))
        } else {
            let message = format!("{} is not a results folder", dir.display());
            Err(Error::input(message).hint("name a folder with a run.json, summary.json or experiment.json"))
        }
    }
}

impl Run {
    fn open(dir: &Path) -> Self {
        let mut run = Self { dir: dir.into(), ..Self::default() };
        // `llmd load --out` leaves neither a spec nor a run.json.
        let of_a_stack = dir.join("spec.yaml").exists() || dir.join("run.json").exists();
        run.record = json(dir, "run.json", of_a_stack, &mut run.damage);
        let status = run.record.as_ref().map(|record| record.status);
        if status == Some(Status::Running) {
            run.damage.push("run.json says `running`: the run is under way, or was killed".into());
        }
        run.summary = json(dir, "summary.json", status != Some(Status::Failed), &mut run.damage);
        run.standup = json(dir, "standup.json", false, &mut run.damage);
        for (name, needed) in [("spec.yaml", of_a_stack), ("setup.json", false), ("platform.json", false)] {
            let found = file(dir, name, needed, text::read, &mut run.damage);
            run.configuration.extend(found.map(|text| (name, text)));
        }
        run
    }

    /// Passed only if every file that has a say agrees.
    pub fn status(&self) -> Status {
        match (self.record.as_ref().map(|record| record.status), self.summary.as_ref().map(|own| own.passed))
        {
            (Some(Status::Running), _) => Status::Running,
            (Some(Status::Failed), _) | (_, Some(false)) => Status::Failed,
            (Some(Status::Passed), Some(true)) => Status::Passed,
            (None, Some(true)) if self.damage.is_empty() => Status::Passed,
            _ => Status::Unknown,
        }
    }

    /// It failed for something that its summary does not know of, such as a hook or a teardown.
    pub fn failed_otherwise(&self) -> bool {
        self.status() == Status::Failed && self.summary.as_ref().is_some_and(|summary| summary.passed)
    }

    /// Why it failed, a sentence each.
    pub fn reasons(&self) -> Vec<String> {
        let mut reasons = self.summary.as_ref().map(|summary| summary.problems.clone()).unwrap_or_default();
        if let Some(message) = self.record.as_ref().and_then(|record| record.error["message"].as_str()) {
            reasons.retain(|problem| !message.contains(problem));
            reasons.insert(0, message.into());
        }
        reasons
    }
}

impl Experiment {
    fn open(dir: &Path) -> Self {
        let mut damage = Vec::new();
        let mut experiment =
            json(dir, EXPERIMENT_FILE, true, &mut damage).unwrap_or_else(|| Self::salvaged(dir));
        if experiment.status == Status::Running {
            damage.push("experiment.json says `running`: it is under way, or was killed".into());
        }
        experiment.points.iter_mut().for_each(|point| point.open(dir));
        Self { damage, ..experiment }
    }

    /// With no list of points, their folders are the list.
    fn salvaged(dir: &Path) -> Self {
        let entries = dir.join("points").read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        let point = |name| Point { dir: Some(Path::new("points").join(&name)), name, ..Point::default() };
        let points = names.into_iter().map(point).collect();
        Self { kind: "experiment".into(), name: "Experiment".into(), points, ..Self::default() }
    }
}

impl Point {
    fn open(&mut self, parent: &Path) {
        let inside = |dir: &&PathBuf| dir.components().all(|part| matches!(part, Component::Normal(_)));
        match self.dir.as_ref().filter(inside).map(|dir| parent.join(dir)).filter(|dir| holds_a_run(dir)) {
            Some(dir) => self.run = Run::open(&dir),
            None if self.status == Status::Passed => self.run.damage.push("its folder is missing".into()),
            None => {}
        }
        if matches!(self.status, Status::Passed | Status::Unknown) {
            self.status = self.run.status();
        }
    }
}

fn holds_a_run(dir: &Path) -> bool {
    RUN_FILES.iter().any(|name| dir.join(name).exists())
}

fn json<T: DeserializeOwned>(dir: &Path, name: &str, needed: bool, damage: &mut Vec<String>) -> Option<T> {
    file(dir, name, needed, read_json, damage)
}

fn file<T>(
    dir: &Path,
    name: &str,
    needed: bool,
    read: fn(&Path) -> Result<T>,
    damage: &mut Vec<String>,
) -> Option<T> {
    let path = dir.join(name);
    if !path.exists() {
        damage.extend(needed.then(|| format!("{name} is missing")));
        return None;
    }
    read(&path).map_err(|error| damage.push(error.message.replace(&*path.to_string_lossy(), name))).ok()
}
