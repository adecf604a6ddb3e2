//! Whether a run is worse than its baseline. `docs/how-to/gate-a-nightly.md` has the rules.

mod batches;
mod configuration;
mod deployment;
mod difference;
mod estimate;
mod run;
mod setting;
mod spec;
mod table;
mod workload;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::difference::{Difference, Verdict};
use self::run::Run;
use self::setting::in_words;
pub use self::setting::{Setting, between, shown};
pub use self::table::row;
pub use self::workload::recipe;
use super::stored::{Point, Status};
use crate::error::{Error, Result};
use crate::summary::{Load, StageSummary};

pub const DEFAULT_THRESHOLD: f64 = 0.05;
/// Tools round the rates that they report.
const SAME_RATE: f64 = 0.01;
const LAG_CURE: &str = "give the load more CPU with harness.resources, or more pods with -j";

#[derive(Clone, Copy)]
pub struct Options {
    pub threshold: f64,
    /// B is the caller's own run, so its folder rightly says `running`.
    pub in_progress: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    format: u32,
    pub a: String,
    pub b: String,
    pub threshold: f64,
    pub passed: bool,
    /// Why it did not pass.
    pub problems: Vec<String>,
    /// The same, each with its stage.
    #[serde(default)]
    findings: Vec<Finding>,
    pub points: Vec<Pair>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    /// B's, from 1. None if it concerns the whole run.
    stage: Option<usize>,
    problem: String,
}

/// Two runs side by side. Only the points of experiments have names.
#[derive(Default, Serialize, Deserialize)]
pub struct Pair {
    pub name: Option<String>,
    pub configuration: Vec<Setting>,
    pub notes: Vec<String>,
    pub stages: Vec<StagePair>,
    #[serde(skip)]
    findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
pub struct StagePair {
    /// B's, from 1.
    pub stage: usize,
    pub load: String,
    pub figures: Vec<Difference>,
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
    let mut findings = Vec::new();
    for pair in &points {
        let name = pair.name.as_ref().map(|name| format!("Point {name}: ")).unwrap_or_default();
        let named = |it: &Finding| Finding { stage: it.stage, problem: format!("{name}{}", it.problem) };
        findings.extend(pair.findings.iter().map(named));
    }
    if findings.is_empty() && points.iter().all(|pair| pair.stages.is_empty()) {
        findings.push(Finding { stage: None, problem: "No point was measured in both experiments.".into() });
    }
    let problems = findings.iter().map(|finding| finding.problem.clone()).collect();
    let (a, b) = (a.display().to_string(), b.display().to_string());
    Ok(Comparison { format: 1, a, b, threshold, passed: findings.is_empty(), problems, findings, points })
}

/// What differs in how two runs were set up, and in what really served them.
pub fn differences(a: &Path, b: &Path) -> Result<Vec<Setting>> {
    configuration::differences(&Run::open(a)?, &Run::open(b)?)
}

fn experiments(a: &[Point], b: &[Point], options: Options) -> Vec<Pair> {
    let noted = |note: &str| Pair { notes: vec![note.into()], ..Pair::default() };
    let failed =
        |problem: String| Pair { findings: vec![Finding { stage: None, problem }], ..Pair::default() };
    let only_in_a = a.iter().filter(|point| b.iter().all(|other| other.name != point.name));
    let compared = |name: &String| {
        let [a, b] = [a, b].map(|points| points.iter().find(|point| point.name == *name));
        let baseline = a.filter(|a| a.status == Status::Passed).and_then(|a| a.dir.as_ref());
        let pair = match (baseline, b.map(|b| (b.status, &b.dir))) {
            (Some(a), Some((Status::Passed, Some(b)))) => {
                runs(a, b, options).unwrap_or_else(|error| failed(format!("{error}.")))
            }
            (None, None | Some((Status::Passed | Status::Skipped, _))) => {
                noted("A has no passed run of this point.")
            }
            (None, Some((Status::Failed, _))) if a.is_some_and(|a| a.status == Status::Failed) => {
                noted("It failed in both.")
            }
            (_, Some((status, _))) => {
                failed(format!("B has no passed run of it: its status is {}.", status.word()))
            }
            (Some(_), None) => failed("B lacks it.".into()),
        };
        Pair { name: Some(name.clone()), ..pair }
    };
    b.iter().chain(only_in_a).map(|point| compared(&point.name)).collect()
}

fn runs(a: &Path, b: &Path, options: Options) -> Result<Pair> {
    let (a, b) = (Run::open(a)?, Run::open(b)?);
    let (before, after) = (estimate::records(&a)?, estimate::records(&b)?);
    let mut pair = Pair { configuration: configuration::differences(&a, &b)?, ..Pair::default() };
    pair.judge_as_wholes(&a, &b, options);

    let mut unmatched: Vec<_> = (1..).zip(a.summary.stages.iter().zip(&before)).collect();
    for (number, (stage, after)) in (1..).zip(b.summary.stages.iter().zip(&after)) {
        let Some(found) = unmatched.iter().position(|(_, (other, _))| same_load(&other.load, &stage.load))
        else {
            pair.fail(Some(number), format!("The baseline has no stage at {}.", stage.load));
            continue;
        };
        let (_, (baseline, before)) = unmatched.remove(found);
        let unlike = workload::of_stages([&a, &b], [baseline, stage]);
        if !unlike.is_empty() {
            pair.fail(
                Some(number),
                format!("Stage {number} has another workload than the baseline's: {}.", in_words(&unlike)),
            );
        }
        for shortfall in workload::less_work([baseline, stage], a.summary.ignore_eos && b.summary.ignore_eos)
        {
            pair.fail(
                Some(number),
                format!("Stage {number} did less work than the baseline's: {shortfall}."),
            );
        }
        pair.configuration
            .extend(unlike.into_iter().map(|setting| setting.under(&format!("stage_{number}"))));
        let (before, after) = (estimate::figures(baseline, before, 1), estimate::figures(stage, after, 2));
        pair.add_stage(number, [baseline, stage], difference::all(&before, &after, options.threshold));
    }
    for (number, (stage, _)) in unmatched {
        pair.fail(None, format!("The baseline's stage {number}, at {}, is missing.", stage.load));
    }
    if pair.stages.is_empty() {
        pair.fail(None, "No stage was measured at the same load in both.".into());
    }
    Ok(pair)
}

impl Pair {
    fn fail(&mut self, stage: Option<usize>, problem: String) {
        self.findings.push(Finding { stage, problem });
    }

    fn judge_as_wholes(&mut self, a: &Run, b: &Run, options: Options) {
        let mut problems = Vec::from_iter(b.fault(options.in_progress).map(|fault| format!("B {fault}")));
        let of_baseline = if a.summary.complete { &mut self.notes } else { &mut problems };
        of_baseline.extend(a.fault(false).map(|fault| format!("A {fault}")));
        match (a.summary.simulated, b.summary.simulated) {
            (true, false) => problems.push("The baseline is simulated, and the run is not.".into()),
            (false, true) => problems.push("The run is simulated, and the baseline is not.".into()),
            _ => {}
        }
        for (what, unlike) in [("model", workload::of_models(a, b)), ("workload", workload::of_runs(a, b))] {
            if !unlike.is_empty() {
                problems.push(format!("The {what} is not the baseline's: {}.", in_words(&unlike)));
            }
            self.configuration.extend(unlike);
        }
        problems.into_iter().for_each(|problem| self.fail(None, problem));

        for (side, run) in [("A", a), ("B", b)] {
            if run.summary.simulated {
                self.notes.push(format!("{side} is SIMULATED: its figures describe no model and no GPU."));
            }
            self.notes.extend(run.summary.warnings.iter().map(|warning| format!("{side}: {warning}")));
        }
    }

    fn add_stage(&mut self, number: usize, [a, b]: [&StageSummary; 2], figures: Vec<Difference>) {
        let listed = |verdict| {
            let found: Vec<String> =
                figures.iter().filter(|it| it.verdict == verdict).map(table::brief).collect();
            (!found.is_empty()).then(|| found.join(", "))
        };
        if let Some(list) = listed(Verdict::Regressed) {
            self.fail(Some(number), format!("Stage {number} regressed: {list}."));
        }
        if let Some([before, after]) = difference::stutter(a, b) {
            self.fail(
                Some(number),
                format!("Stage {number} stutters: itl_ms.p99 went from {before:.1} to {after:.1}."),
            );
        }
        if let Some(list) = listed(Verdict::ClientLagged) {
            let lagged = match [a, b].map(estimate::client_lagged) {
                [true, true] => "the clients of both runs",
                [true, false] => "the baseline's client",
                _ => "the client",
            };
            self.fail(
                Some(number),
                format!("Stage {number}: {lagged} lagged enough to hide or to cause a change in {list}; {LAG_CURE}."),
            );
        }
        if figures.iter().any(|figure| figure.figure != estimate::ERROR_RATE) {
            self.stages.push(StagePair { stage: number, load: b.load.to_string(), figures });
        } else {
            self.fail(Some(number), format!("Stage {number} has no figure that the baseline has too."));
        }
    }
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
