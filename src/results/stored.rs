//! Reading a results folder back. What cannot be read is named in `damage`, and the rest still loads.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Context, Error, Kind, Result};
use crate::summary::{Summary, read_json};
use crate::{text, yaml};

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
    pub engine_start: Option<EngineStart>,
    /// The name and text of each file that says how it was set up.
    pub configuration: Vec<(&'static str, String)>,
    pub damage: Vec<String>,
    /// The same for each file that is there and cannot be read.
    pub unreadable: Vec<String>,
}

/// `run.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub stack: String,
    pub method: String,
    pub started: String,
    pub status: Status,
    pub description: Value,
    pub error: Value,
    /// Its harness sends none, so it has no summary.
    pub without_load: bool,
}

/// `standup.json`.
#[derive(Deserialize)]
pub struct Standup {
    pub seconds: f64,
    pub pod: Option<String>,
    pub steps: Vec<Step>,
}

/// `engine_start.json`.
#[derive(Deserialize)]
pub struct EngineStart {
    /// The slowest first.
    pub servers: Vec<ServerStart>,
}

#[derive(Deserialize)]
pub struct ServerStart {
    pub name: String,
    pub seconds: f64,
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
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub status: Status,
    #[serde(default)]
    pub started: String,
    pub headline: Option<String>,
    /// What backs the headline of a study.
    pub evidence: Option<Evidence>,
    pub best: Option<String>,
    pub error: Option<String>,
    pub points: Vec<Point>,
    #[serde(skip)]
    pub damage: Vec<String>,
}

#[derive(Deserialize)]
pub struct Evidence {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    pub plot: Option<Plot>,
}

#[derive(Deserialize)]
pub struct Plot {
    pub x: String,
    /// The figure that is drawn, by its key.
    pub figure: String,
    pub series: BTreeMap<String, Vec<(f64, f64)>>,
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

impl Status {
    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Folder {
    pub fn open(dir: &Path) -> Result<Self> {
        if holds_an_experiment(dir) {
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
    pub fn open(dir: &Path) -> Self {
        let mut run = Self { dir: dir.into(), ..Self::default() };
        // `llmd load --out` leaves neither a spec nor a run.json.
        let of_a_stack = dir.join("spec.yaml").exists() || dir.join("run.json").exists();
        run.record = run.read("run.json", of_a_stack, read_json);
        let status = run.record.as_ref().map(|record| record.status);
        if status == Some(Status::Running) {
            run.damage.push("run.json says `running`: the run is under way, or was killed".into());
        }
        let may_have_failed = status == Some(Status::Failed);
        run.summary = run.read("summary.json", !may_have_failed && !run.is_without_load(), read_json);
        run.engine_start = run.read("engine_start.json", false, read_json);
        run.standup = run.read("standup.json", false, read_json);
        for name in ["spec.yaml", "setup.json", "platform.json", "deployment.json"] {
            let found = run.read(name, of_a_stack && name == "spec.yaml", text::read);
            run.configuration.extend(found.map(|text| (name, text)));
        }
        run
    }

    /// One of the files of its `configuration`. It is null if the folder lacks that.
    pub fn parsed(&self, name: &str) -> Result<Value> {
        match self.configuration.iter().find(|(own, _)| *own == name) {
            None => Ok(Value::Null),
            Some((_, text)) if name.ends_with(".yaml") => yaml::parse(text, name),
            Some((_, text)) => serde_json::from_str(text).context(Kind::Input, name),
        }
    }

    fn read<T>(&mut self, name: &str, needed: bool, read: fn(&Path) -> Result<T>) -> Option<T> {
        let (found, path) = (file(&self.dir, name, needed, read), self.dir.join(name));
        let fault = found.as_ref().err();
        self.unreadable.extend(fault.filter(|_| path.exists()).cloned());
        self.damage.extend(fault.cloned());
        found.ok().flatten()
    }

    fn is_without_load(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.without_load)
    }

    /// Passed only if every file that has a say agrees.
    pub fn status(&self) -> Status {
        match (self.record.as_ref().map(|record| record.status), self.summary.as_ref().map(|own| own.passed))
        {
            (Some(Status::Running), _) => Status::Running,
            (Some(Status::Failed), _) | (_, Some(false)) => Status::Failed,
            (Some(Status::Passed), Some(true)) => Status::Passed,
            (Some(Status::Passed), None) if self.is_without_load() => Status::Passed,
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
    /// Its own file alone, or `None` if the folder is no experiment's.
    pub fn listed(dir: &Path) -> Result<Option<Self>, String> {
        file(dir, EXPERIMENT_FILE, false, read_json)
    }

    fn open(dir: &Path) -> Self {
        let listed = file(dir, EXPERIMENT_FILE, true, read_json);
        let mut damage = Vec::from_iter(listed.as_ref().err().cloned());
        let mut experiment = listed.ok().flatten().unwrap_or_else(|| Self::salvaged(dir));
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

pub fn holds_an_experiment(dir: &Path) -> bool {
    dir.join(EXPERIMENT_FILE).exists() || dir.join("points").is_dir()
}

pub fn holds_a_run(dir: &Path) -> bool {
    RUN_FILES.iter().any(|name| dir.join(name).exists())
}

/// The error says in words what is wrong with the file.
fn file<T>(dir: &Path, name: &str, needed: bool, read: fn(&Path) -> Result<T>) -> Result<Option<T>, String> {
    let path = dir.join(name);
    match path.exists() {
        true => read(&path).map(Some).map_err(|error| error.message.replace(&*path.to_string_lossy(), name)),
        false if needed => Err(format!("{name} is missing")),
        false => Ok(None),
    }
}
