//! Whether a run is worse than its baseline. `docs/compare.md` gives the method.

mod batches;
mod configuration;
mod difference;
mod estimate;
mod run;
mod table;

use std::path::Path;

use serde::Serialize;

use self::difference::{Difference, Verdict};
use self::run::{Point, Run};
use crate::error::{Error, Result};
use crate::load::Load;

pub const DEFAULT_THRESHOLD: f64 = 0.05;
/// Tools round the rates that they report.
const SAME_RATE: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Options {
    pub threshold: f64,
    /// B is the caller's own run, so its folder rightly says `running`.
    pub in_progress: bool,
}

#[derive(Serialize)]
pub struct Comparison {
    format: u32,
    a: String,
    b: String,
    threshold: f64,
    pub passed: bool,
    /// Why it did not pass.
    pub problems: Vec<String>,
    points: Vec<Pair>,
}

/// Two runs side by side. Only the points of experiments have names.
#[derive(Default, Serialize)]
struct Pair {
    name: Option<String>,
    configuration: Vec<configuration::Setting>,
    notes: Vec<String>,
    stages: Vec<StagePair>,
    #[serde(skip)]
    problems: Vec<String>,
}

#[derive(Serialize)]
struct StagePair {
    /// B's, from 1.
    stage: usize,
    load: String,
    figures: Vec<Difference>,
}

pub fn compare(a: &Path, b: &Path, options: Options) -> Result<Comparison> {
    let threshold = options.threshold;
    if !(0.0..=1.0).contains(&threshold) {
        return Err(Error::input(format!("the threshold {threshold} is not between 0 and 1"))
            .hint("write 5% as 0.05"));
    }
    let points = match (run::points(a)?, run::points(b)?) {
        (None, None) => vec![runs(a, b, options)?],
        (Some(a), Some(b)) => experiments(&a, &b, options),
        _ => {
            return Err(Error::input("an experiment cannot be compared with a single run")
                .hint("name the folder of one of its points"));
        }
    };
    let mut problems = Vec::new();
    for pair in &points {
        let name = pair.name.as_ref().map(|name| format!("Point {name}: ")).unwrap_or_default();
        problems.extend(pair.problems.iter().map(|problem| format!("{name}{problem}")));
    }
    if problems.is_empty() && points.iter().all(|pair| pair.stages.is_empty()) {
        problems.push("No point was measured in both experiments.".into());
    }
    let (a, b) = (a.display().to_string(), b.display().to_string());
    Ok(Comparison { format: 1, a, b, threshold, passed: problems.is_empty(), problems, points })
}

fn experiments(a: &[Point], b: &[Point], options: Options) -> Vec<Pair> {
    let noted = |note: &str| Pair { notes: vec![note.into()], ..Pair::default() };
    let failed = |problem: String| Pair { problems: vec![problem], ..Pair::default() };
    let only_in_a = a.iter().filter(|point| b.iter().all(|other| other.name != point.name));
    let compared = |name: &String| {
        let [a, b] = [a, b].map(|points| points.iter().find(|point| point.name == *name));
        let baseline = a.filter(|a| a.status == "passed").and_then(|a| a.dir.as_ref());
        let pair = match (baseline, b.map(|b| (b.status.as_str(), &b.dir))) {
            (Some(a), Some(("passed", Some(b)))) => {
                runs(a, b, options).unwrap_or_else(|error| failed(format!("{error}.")))
            }
            (None, None | Some(("passed" | "skipped", _))) => noted("A has no passed run of this point."),
            (None, Some(("failed", _))) if a.is_some_and(|a| a.status == "failed") => {
                noted("It failed in both.")
            }
            (_, Some((status, _))) => failed(format!("B has no passed run of it: its status is {status}.")),
            (Some(_), None) => failed("B lacks it.".into()),
        };
        Pair { name: Some(name.clone()), ..pair }
    };
    b.iter().chain(only_in_a).map(|point| compared(&point.name)).collect()
}

fn runs(a: &Path, b: &Path, options: Options) -> Result<Pair> {
    let (a, b) = (Run::open(a)?, Run::open(b)?);
    let mut pair = Pair { configuration: configuration::differences(&a, &b)?, ..Pair::default() };
    pair.problems.extend(b.fault(options.in_progress).map(|fault| format!("B {fault}")));
    let of_baseline = if a.summary.complete { &mut pair.notes } else { &mut pair.problems };
    of_baseline.extend(a.fault(false).map(|fault| format!("A {fault}")));
    for (side, run) in [("A", &a), ("B", &b)] {
        if run.summary.simulated {
            pair.notes.push(format!("{side} is SIMULATED: its figures describe no model and no GPU."));
        }
        pair.notes.extend(run.summary.warnings.iter().map(|warning| format!("{side}: {warning}")));
    }

    let (before, after) = (estimate::stages(&a, 1)?, estimate::stages(&b, 2)?);
    let mut unmatched: Vec<_> = a.summary.stages.iter().zip(&before).collect();
    for (number, (stage, after)) in (1..).zip(b.summary.stages.iter().zip(&after)) {
        let Some(found) = unmatched.iter().position(|(other, _)| same_load(&other.load, &stage.load)) else {
            pair.notes.push(format!("Only B has a stage at {}.", stage.load));
            continue;
        };
        let figures = difference::all(unmatched.remove(found).1, after, options.threshold);
        let regressed = figures.iter().filter(|figure| figure.verdict == Verdict::Regressed);
        let regressed: Vec<String> = regressed.map(table::brief).collect();
        if !regressed.is_empty() {
            pair.problems.push(format!("Stage {number} regressed: {}.", regressed.join(", ")));
        }
        if figures.iter().any(|figure| figure.figure != estimate::ERROR_RATE) {
            pair.stages.push(StagePair { stage: number, load: stage.load.to_string(), figures });
        }
    }
    pair.notes.extend(unmatched.iter().map(|(stage, _)| format!("Only A has a stage at {}.", stage.load)));
    if pair.stages.is_empty() {
        pair.problems.push("No stage was measured at the same load in both.".into());
    }
    Ok(pair)
}

/// The rate offered, or else the number of streams. A flood has neither.
fn level(load: &Load) -> (Option<f64>, Option<u64>) {
    let load = serde_json::json!(load);
    let rate = load["rate"].as_f64();
    (rate, load["concurrency"].as_u64().filter(|_| rate.is_none()))
}

fn same_load(a: &Load, b: &Load) -> bool {
    match (level(a), level(b)) {
        ((Some(a), _), (Some(b), _)) => (a - b).abs() <= SAME_RATE * a,
        (a, b) => a == b,
    }
}
