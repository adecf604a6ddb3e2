//! The runs in a folder as series over time, and the runs at which a figure stepped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::compare::{self, Setting};
use super::statistics::steps;
use super::stored::{Run, Status, holds_a_run, holds_an_experiment};
use crate::error::{Context, Error, Kind, Result};
use crate::summary::{Figure, Flag, StageSummary, Summary, in_words, rounded};

const DEEPEST: usize = 4;
/// Another tool may give only a mean, which then stands in for the median.
const FIGURES: [(Figure, &[&str]); 6] = [
    (Figure::OutputTokens, &[]),
    (Figure::Ttft, &["p50", "mean"]),
    (Figure::Ttft, &["p99"]),
    (Figure::Tpot, &["p50", "mean"]),
    (Figure::E2e, &["p50", "mean"]),
    (Figure::Cost, &[]),
];

#[derive(Default, Serialize)]
pub struct History {
    pub headline: String,
    /// Oldest first.
    pub runs: Vec<Night>,
    pub series: Vec<Series>,
    /// Oldest first.
    pub changes: Vec<Change>,
    /// Each folder that was left out, with the cause.
    pub damaged: Vec<Damage>,
}

#[derive(Serialize)]
pub struct Night {
    pub dir: PathBuf,
    pub started: Timestamp,
    pub stack: String,
    pub status: String,
    /// Its place in `series`. None if its figures do not describe the servers.
    pub series: Option<usize>,
    /// For each stage.
    pub figures: Vec<BTreeMap<String, f64>>,
    /// Why it failed.
    pub reason: Option<String>,
    #[serde(skip)]
    kind: Option<Series>,
}

/// Runs of one stack and one workload.
#[derive(Clone, PartialEq, Serialize)]
pub struct Series {
    pub name: String,
    pub loads: Vec<String>,
    pub simulated: bool,
    #[serde(skip)]
    recipe: Value,
}

#[derive(Serialize)]
pub struct Change {
    /// The first run at the new level, and the one before it.
    pub dir: PathBuf,
    pub previous: PathBuf,
    pub started: Timestamp,
    pub series: usize,
    /// From 1.
    pub stage: usize,
    pub figure: String,
    /// As a share of the level before.
    pub change: f64,
    pub is_worse: bool,
    pub differs: Vec<Setting>,
}

#[derive(Serialize)]
pub struct Damage {
    pub dir: PathBuf,
    pub problem: String,
}

/// A step of less than `threshold` is left out.
pub fn read(dir: &Path, threshold: f64) -> Result<History> {
    if !(0.0..1.0).contains(&threshold) {
        return Err(
            Error::input(format!("the threshold cannot be {threshold}")).hint("it is a share: 0.05 is 5%")
        );
    }
    let mut history = History::default();
    for dir in run_folders(dir)? {
        match Night::read(&dir) {
            Ok(night) => history.runs.push(night),
            Err(problem) => history.damaged.push(Damage { dir, problem }),
        }
    }
    if history.runs.is_empty() {
        let damage = history
            .damaged
            .first()
            .map(|own| format!(" that can be read; in {}, {}", own.dir.display(), own.problem));
        return Err(Error::input(format!("{} holds no run{}", dir.display(), damage.unwrap_or_default()))
            .hint("name the folder that the nightly's results go to"));
    }
    history.runs.sort_by_key(|night| night.started);
    for night in &mut history.runs {
        night.series = night.kind.take().map(|kind| {
            history.series.iter().position(|known| *known == kind).unwrap_or_else(|| {
                history.series.push(kind);
                history.series.len() - 1
            })
        });
    }
    let mut namesakes = BTreeMap::<String, usize>::new();
    for series in &mut history.series {
        let number = namesakes.entry(series.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *number > 1 {
            series.name = format!("{}, workload {number}", series.name);
        }
    }
    history.changes =
        (0..history.series.len()).flat_map(|series| history.changes_of(series, threshold)).collect();
    history.changes.sort_by_key(|change| change.started);
    history.headline = history.headline();
    Ok(history)
}

/// The points of an experiment differ on purpose, so they are no part of a history.
fn run_folders(dir: &Path) -> Result<Vec<PathBuf>> {
    dir.read_dir().context(Kind::Input, format_args!("cannot read {}", dir.display()))?;
    let (mut found, mut walk) =
        (Vec::new(), WalkDir::new(dir).max_depth(DEEPEST).sort_by_file_name().into_iter());
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        if holds_an_experiment(entry.path()) {
            walk.skip_current_dir();
        } else if holds_a_run(entry.path()) {
            walk.skip_current_dir();
            found.push(entry.into_path());
        }
    }
    Ok(found)
}

impl Night {
    fn read(dir: &Path) -> Result<Self, String> {
        let run = Run::open(dir);
        if !run.damage.is_empty() {
            return Err(run.damage.join("; "));
        }
        let (record, summary) = (run.record.as_ref(), run.summary.as_ref());
        let started =
            record.and_then(|record| record.started.parse().ok()).or(summary.map(|own| own.started));
        let stack =
            record.map_or("llmd load".into(), |record| format!("{} ({})", record.stack, record.method));
        let recipe = compare::recipe(&run.parsed("setup.json").map_err(|error| error.message)?["workload"]);
        // A run that missed an SLO or its baseline is just what a history is for.
        let is_sound = |own: &&Summary| {
            own.complete
                && own.requests.ok > 0
                && own.events.is_empty()
                && !own.flags.contains(&Flag::ServerRestarted)
                && own.stages.iter().all(|stage| stage.stopped_early.is_none())
        };
        let kind = summary.filter(is_sound).map(|summary| Series {
            name: format!("{stack}, {}", summary.model),
            loads: summary.stages.iter().map(|stage| stage.load.to_string()).collect(),
            simulated: summary.simulated,
            recipe: json!([summary.harness, summary.api, recipe]),
        });
        Ok(Self {
            dir: dir.into(),
            started: started.ok_or("run.json does not say when it started")?,
            status: run.status().word(),
            series: None,
            figures: summary.iter().flat_map(|summary| &summary.stages).map(figures).collect(),
            reason: run.reasons().into_iter().next().filter(|_| run.status() == Status::Failed),
            stack,
            kind,
        })
    }
}

fn figures(stage: &StageSummary) -> BTreeMap<String, f64> {
    let found = FIGURES.into_iter().filter_map(|(figure, statistics)| match stage.latency(figure) {
        Some(latency) => {
            statistics.iter().find_map(|name| Some((figure.path(Some(name)), json!(latency)[name].as_f64()?)))
        }
        None => Some((figure.path(None), stage.rate(figure)?)),
    });
    found.filter(|(_, value)| *value > 0.0).collect()
}

impl History {
    /// Each figure of each stage of a series, with its runs and their values.
    pub fn trends(&self, series: usize) -> BTreeMap<(usize, &str), Vec<(&Night, f64)>> {
        let mut trends = BTreeMap::<_, Vec<_>>::new();
        for night in self.runs.iter().filter(|night| night.series == Some(series)) {
            for (stage, figures) in (1..).zip(&night.figures) {
                figures.iter().for_each(|(name, value)| {
                    trends.entry((stage, name.as_str())).or_default().push((night, *value))
                });
            }
        }
        trends
    }

    fn changes_of(&self, series: usize, threshold: f64) -> Vec<Change> {
        let (mut changes, mut known) = (Vec::new(), BTreeMap::new());
        for ((stage, figure), values) in self.trends(series) {
            let logs: Vec<f64> = values.iter().map(|(_, value)| value.ln()).collect();
            for (place, step) in steps(&logs).into_iter().filter(|(_, step)| step.exp_m1().abs() >= threshold)
            {
                let (before, after) = (values[place - 1].0, values[place].0);
                let differs = known
                    .entry([&before.dir, &after.dir])
                    .or_insert_with(|| compare::differences(&before.dir, &after.dir));
                changes.push(Change {
                    dir: after.dir.clone(),
                    previous: before.dir.clone(),
                    started: after.started,
                    series,
                    stage,
                    figure: figure.into(),
                    change: rounded(step.exp_m1()),
                    is_worse: (step > 0.0) != (figure == Figure::OutputTokens.name()),
                    differs: differs.clone().unwrap_or_default(),
                });
            }
        }
        changes
    }

    fn headline(&self) -> String {
        let failed = self.runs.iter().filter(|night| night.reason.is_some()).count();
        let failures = if failed > 0 { format!(", though {failed} failed") } else { String::new() };
        let worse = self.changes.iter().filter(|change| change.is_worse);
        let Some(last) =
            worse.max_by(|a, b| a.started.cmp(&b.started).then(a.change.abs().total_cmp(&b.change.abs())))
        else {
            let runs = if self.runs.len() == 1 { "run" } else { "runs" };
            return format!("No figure stepped for the worse in {} {runs}{failures}.", self.runs.len());
        };
        let cause = match &last.differs[..] {
            [] => "nothing that llmd records had changed".into(),
            [first, rest @ ..] => {
                first.in_words()
                    + &*if rest.is_empty() {
                        String::new()
                    } else {
                        format!(", among {} differences", rest.len() + 1)
                    }
            }
        };
        let (day, name) = (last.started.strftime("%Y-%m-%d"), &self.series[last.series].name);
        format!("{name} last got worse on {day}, when its {}; {cause}.", last.in_words())
    }
}

impl Change {
    pub fn in_words(&self) -> String {
        format!(
            "{} {} by {:.1}%",
            in_words(&self.figure),
            if self.change > 0.0 { "rose" } else { "fell" },
            self.change.abs() * 100.0
        )
    }
}
