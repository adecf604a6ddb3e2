//! The one judge: it gives each stage of any harness its verdict, from the figures.
//!
//! It may be asked again as more becomes known, and takes back no problem that it has found.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::answers::Canaries;
use super::audit::Audit;
use super::figure::Figure;
use super::model::{Flag, Load, Requests, StageSummary, Summary};
use super::observing::Observing;
use super::record::FEWEST_TO_SPREAD;
use super::samples::{Statistics, rounded};
use super::{client_lag, contradictions, shares, token_counts};

/// The share of a stage that the next may overlap.
const MOST_OVERLAP: f64 = 0.05;
/// The share of its requests that another tool may cancel at a stage's end without a warning.
const MOST_CANCELLED: f64 = 0.1;
/// Kubernetes gives times in whole seconds.
const CLOCK_GRAIN_S: f64 = 1.0;

/// A problem that the figures do not show, such as a regression or a tool's exit code.
#[derive(Deserialize)]
pub struct Finding {
    /// From 1. With none, it fails every stage.
    #[serde(default)]
    pub stage: Option<usize>,
    pub problem: String,
}

/// A serving pod that restarted, went away or joined, at a time that may not be known.
#[derive(Deserialize)]
pub struct Restart {
    pub pod: String,
    pub at: Option<jiff::Timestamp>,
    #[serde(default)]
    pub joined: bool,
}

impl Summary {
    pub fn judge(&mut self, error_budget: f64, observing: &Observing) {
        if self.problems.is_empty() && !(self.passed && self.complete) {
            self.problems.push(format!("The harness {} says that the run did not pass.", self.harness));
        }
        self.error_budget = error_budget;
        self.gpus = observing.gpus.or(self.gpus);
        let claimed =
            std::mem::replace(&mut self.requests, self.stages.iter().map(|stage| stage.requests).sum());
        if claimed.failed > self.requests.failed {
            let (of_run, of_stages) = (claimed.failed, self.requests.failed);
            self.note(
                None,
                format!("The run has {of_run} failed requests, and its stages only {of_stages}."),
            );
        }
        let next_starts: Vec<_> =
            self.stages.iter().skip(1).map(|stage| stage.start_s).chain([None]).collect();
        for (index, next_start_s) in next_starts.into_iter().enumerate().take(self.stages.len()) {
            let (number, stage) = (index + 1, &mut self.stages[index]);
            let mut warnings = derive_figures(stage, self.gpus, observing);
            warnings.extend(stage_warnings(stage));
            let mut problems = count_problems(stage.outside_events.as_deref().unwrap_or(stage), error_budget);
            if stage.outside_events.is_some() {
                problems.iter_mut().for_each(|problem| problem.push_str(" That is outside the events."));
            }
            problems.extend(contradictions::problems(stage, self.complete));
            problems.extend(token_counts::problems(stage, self.ignore_eos));
            problems.extend(client_problems(stage, next_start_s));
            problems.extend(stage.canaries.as_ref().and_then(Canaries::problem));
            let mut calm_classes =
                stage.outside_events.iter_mut().flat_map(|calm| std::mem::take(&mut calm.classes));
            for class in &mut stage.classes {
                class.outside_events = calm_classes.next().map(Box::new).or(class.outside_events.take());
                let (name, found) =
                    (class.name.clone().unwrap_or_default(), judge_class(class, self.ignore_eos, observing));
                class.passed = Some(found.is_empty());
                problems.extend(found.iter().map(|problem| format!("the class {name} {problem}")));
                class.problems = found;
            }
            let mut sentences: Vec<String> = stage
                .stopped_early
                .iter()
                .map(|why| format!("Stage {number} was stopped early: {why}."))
                .collect();
            sentences.extend(problems.iter().map(|problem| format!("Stage {number}: {problem}.")));
            if stage.requests.ok == 0 && self.requests.ok > 0 {
                sentences.push(format!("No request of stage {number} succeeded."));
            }
            if !observing.slos_only_report {
                sentences.extend(
                    slo_problems(stage, observing).map(|problem| format!("Stage {number} {problem}.")),
                );
            }
            let mut audit = stage.audit.clone();
            // Counters that are published late give an earlier stage's requests to this one.
            if self.stages[..index]
                .last()
                .and_then(|before| before.audit.as_ref())
                .is_some_and(Audit::is_unaudited)
            {
                audit.iter_mut().for_each(|audit| audit.other_traffic = None);
            }
            sentences.into_iter().for_each(|problem| self.note(Some(number), problem));
            warnings.into_iter().for_each(|warning| self.warn(format!("Stage {number}: {warning}.")));
            audit.into_iter().for_each(|audit| self.take_audit(Some(number), audit, observing));
        }
        self.take_audit(None, self.audit.clone(), observing);
        // With nothing read, whether any request succeeded is unknown.
        if self.requests.ok == 0 && (self.complete || !self.stages.is_empty()) {
            self.note(None, "No request succeeded.".into());
        }
        if let Some(problem) = shares::failed_disaggregation(&self.replicas, self.requests.ok) {
            self.note(None, problem);
        }
        self.conclude();
    }

    pub fn add_finding(&mut self, Finding { stage, problem }: Finding) {
        self.note(stage, problem);
        self.conclude();
    }

    /// Fails the stage that the restart fell in or came just before, or all if times are unknown.
    pub fn note_restart(&mut self, restart: &Restart) {
        let at_s = restart.at.map(|at| at.duration_since(self.started).as_secs_f64());
        let event = if restart.joined { "joined the others" } else { "restarted or went away" };
        let mut previous_end_s = f64::NEG_INFINITY;
        for number in 1..=self.stages.len() {
            let stage = &mut self.stages[number - 1];
            let falls_in = |(at_s, end_s): (f64, f64)| {
                at_s <= end_s && (restart.joined || at_s >= previous_end_s - CLOCK_GRAIN_S)
            };
            let is_tainted = at_s.zip(stage.end_s).is_none_or(falls_in);
            previous_end_s = stage.end_s.unwrap_or(previous_end_s);
            if is_tainted {
                stage.flags.insert(Flag::ServerRestarted);
                self.note(
                    Some(number),
                    format!("Stage {number} is tainted: the serving pod {} {event}.", restart.pod),
                );
            }
        }
        self.conclude();
    }

    /// A summary that was stored with no verdict for each stage is judged by what it has.
    pub fn stage_passed(&self, stage: &StageSummary) -> bool {
        stage.passed.unwrap_or_else(|| {
            self.complete
                && stage.requests.ok > 0
                && count_problems(stage, self.error_budget).is_empty()
                && (self.passed || stage.slos.iter().all(|slo| slo.met))
                && !stage.flags.contains(&Flag::ServerRestarted)
        })
    }

    fn take_audit(&mut self, stage: Option<usize>, audit: Audit, observing: &Observing) {
        let span = stage.map_or("Over the whole run".into(), |number| format!("Stage {number}"));
        audit.problems.iter().for_each(|problem| self.note(stage, format!("{span}: {problem}.")));
        let Some(surplus) = audit.other_traffic else { return };
        let found = format!("{span}: there was traffic from elsewhere: {surplus}");
        let problem = format!("{found}; if that is meant, set harness.sharedServer or --shared-server.");
        if observing.shared_server {
            // A harness need not know what the spec declares.
            self.problems.retain(|known| *known != problem);
            self.stages.iter_mut().for_each(|stage| stage.problems.retain(|known| *known != problem));
            self.warn(format!("{found}."));
        } else {
            self.note(stage, problem);
        }
    }

    fn note(&mut self, stage: Option<usize>, problem: String) {
        if let Some(stage) = stage.and_then(|number| self.stages.get_mut(number.checked_sub(1)?)) {
            push_new(&mut stage.problems, problem.clone());
        }
        push_new(&mut self.problems, problem);
    }

    fn warn(&mut self, warning: String) {
        push_new(&mut self.warnings, warning);
    }

    fn conclude(&mut self) {
        let of_stages: BTreeSet<String> =
            self.stages.iter().flat_map(|stage| stage.problems.clone()).collect();
        let fails_all = self.problems.iter().any(|problem| !of_stages.contains(problem));
        self.stages.iter_mut().for_each(|stage| stage.passed = Some(!fails_all && stage.problems.is_empty()));
        self.flags.extend(self.stages.iter().flat_map(|stage| &stage.flags));
        self.passed = self.problems.is_empty() && of_stages.is_empty();
    }
}

fn push_new(sentences: &mut Vec<String>, sentence: String) {
    if !sentences.contains(&sentence) {
        sentences.push(sentence);
    }
}

/// Works out the figures that follow from others, and removes those that cannot be right. Returns why.
fn derive_figures(stage: &mut StageSummary, gpus: Option<u64>, observing: &Observing) -> Vec<String> {
    let mut removed = Vec::new();
    if came_whole(stage) {
        (stage.tpot_ms, stage.itl_ms) = (None, None);
        removed.push(
            "most replies came all at once, as through a proxy that buffers, so TTFT includes decoding and there \
             is no time per token"
                .into(),
        );
    }
    let held = stage.gpu_seconds.zip(stage.duration_s).map(|(held, seconds)| held / seconds);
    let per_gpu =
        stage.output_tokens_per_s.zip(held.or(gpus.map(|gpus| gpus as f64)).filter(|gpus| *gpus > 0.0));
    let per_gpu = per_gpu.map(|(tokens, gpus)| tokens / gpus);
    stage.output_tokens_per_s_per_gpu = per_gpu.map(rounded);
    let cost = per_gpu.zip(observing.gpu_hour).map(|(tokens, price)| rounded(price / 3600.0 / tokens * 1e6));
    stage.cost_per_million_output_tokens = cost.or(stage.cost_per_million_output_tokens);
    let ended = stage.requests.ok + stage.requests.failed;
    stage.error_rate = (ended > 0).then(|| rounded(stage.requests.failed as f64 / ended as f64));
    stage.flags.extend(client_lag::flags(stage));

    let mut figures = json!(stage);
    // A rate is over the whole stage, events and all.
    if let Some(calm) = &mut stage.outside_events {
        derive_figures(calm, None, &Observing::default());
        let calm = json!(calm);
        for figure in Figure::LATENCIES.into_iter().chain([Figure::ErrorRate, Figure::GoodShare]) {
            figures[figure.name()] = calm[figure.name()].clone();
        }
    }
    let earlier = stage.slos.iter().map(|result| &result.slo).filter(|slo| !observing.slos.contains(slo));
    stage.slos = earlier.chain(&observing.slos).map(|slo| slo.judge(&figures)).collect();
    removed
}

/// Returns each problem as the rest of a sentence.
fn judge_class(class: &mut StageSummary, ignore_eos: bool, observing: &Observing) -> Vec<String> {
    derive_figures(class, None, &Observing::default());
    let mut problems: Vec<_> = token_counts::problems(class, ignore_eos)
        .iter()
        .map(|problem| format!("is in doubt: {problem}"))
        .collect();
    // The error budget is the stage's, within which a small class could fail whole.
    if class.requests.ok == 0 {
        problems.push(format!("had no request that succeeded, of {}", class.requests.total));
    }
    let own = Observing {
        slos: class.slos.iter().map(|result| result.slo.clone()).collect(),
        ..Observing::default()
    };
    problems.extend(slo_problems(class, &own).filter(|_| !observing.slos_only_report));
    problems
}

/// Of llmd's own stages only: another tool's results may simply lack the time per token.
fn came_whole(stage: &StageSummary) -> bool {
    let median = |figure: &Option<Statistics>| figure.as_ref()?.p50;
    matches!(stage.load, Load::Own(_))
        && median(&stage.output_tokens).is_some_and(|tokens| tokens >= FEWEST_TO_SPREAD as f64)
        && median(&stage.ttft_ms).is_some_and(|ttft| ttft > super::record::NOTABLE_LAG_MS)
        && stage
            .tpot_ms
            .as_ref()
            .is_none_or(|tpot| tpot.count.is_some_and(|timed| timed * 2 < stage.requests.ok))
}

fn count_problems(stage: &StageSummary, budget: f64) -> Vec<String> {
    let Requests { total, ok, failed, cancelled, .. } = stage.requests;
    let (ended, mut problems) = (ok.saturating_add(failed), Vec::new());
    let share = failed as f64 / ended.max(1) as f64;
    if share > budget {
        let [share, budget] = [share, budget].map(|share| (share * 1e5).round() / 1e3);
        problems.push(format!(
            "{failed} of {ended} requests failed ({share}%), over the error budget of {budget}%"
        ));
    }
    if ended.saturating_add(cancelled) != total {
        problems.push(format!(
            "{ok} successes, {failed} failures and {cancelled} cancellations are not its {total} requests"
        ));
    }
    problems
}

fn client_problems(stage: &StageSummary, next_start_s: Option<f64>) -> Vec<String> {
    let overwhelmed = client_lag::overwhelmed(stage)
        .map(|evidence| format!("{evidence}, so the figures are the client's; {}", client_lag::CURE));
    let overlap = stage.end_s.zip(next_start_s).map(|(end_s, next_s)| end_s - next_s);
    let overlap = overlap.filter(|overlap| stage.duration_s.is_some_and(|own| *overlap > own * MOST_OVERLAP));
    let overlap = overlap.map(|overlap| {
        format!("some pods began the next stage {overlap:.1} s before others ended this one; let them reach each other")
    });
    overwhelmed.into_iter().chain(overlap).collect()
}

fn slo_problems<'a>(stage: &'a StageSummary, observing: &'a Observing) -> impl Iterator<Item = String> + 'a {
    let binding = stage.slos.iter().filter(|result| observing.slos.contains(&result.slo));
    binding.filter_map(|result| match client_lag::may_have_met(stage, result) {
        Some(lag) => Some(format!(
            "{result}, but the client ran {lag:.0} ms late, which may have decided it; {}",
            client_lag::CURE
        )),
        None => (!result.met).then(|| result.to_string()),
    })
}

fn stage_warnings(stage: &StageSummary) -> Vec<String> {
    let signs = client_lag::signs(stage).into_iter();
    let mut warnings: Vec<String> = signs
        .map(|(_, evidence)| format!("{evidence}, so it may have limited the result; {}", client_lag::CURE))
        .collect();
    warnings.extend(token_counts::warnings(stage));
    warnings.extend(stage.canaries.as_ref().and_then(Canaries::warning));
    let Requests { total, cancelled, .. } = stage.requests;
    if matches!(stage.load, Load::Reported(_)) && cancelled as f64 > total as f64 * MOST_CANCELLED {
        warnings.push(format!(
            "{cancelled} of {total} requests were cancelled, so the latencies leave out the slowest"
        ));
    }
    if let retried @ 1.. = stage.requests.retried {
        warnings.push(format!(
            "{retried} requests were sent again because the server had closed their connection"
        ));
    }
    warnings
}
