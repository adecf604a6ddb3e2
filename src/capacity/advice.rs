//! What would fit. Each suggestion has been through the same checks as the question.

use super::assess::{LoadedModel, judge};
use super::budget::Budget;
use super::facts::{GPUS, Gpu};
use super::report::{Need, Report, Verdict};
use super::server::{Length, Server};

const WIDEST_TP: u64 = 32;
const FEWEST_SEQUENCES: u64 = 16;
const LENGTH_STEP: u64 = 256;

pub fn changes(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Vec<String> {
    let mut advice = Vec::new();
    let mut suggest = |change: String, report: Report| {
        advice.push(if report.verdict == Verdict::Tight { format!("{change} (tight)") } else { change });
    };
    if let Some(report) = smallest_tp(subject, server, gpu, 1) {
        let gpus = Server { tp: report.tp, ..server.clone() }.gpus_needed();
        suggest(format!("TP {}, with {gpus} {} in each pod", report.tp, gpu.name), report);
    }
    let longest = longest_context(subject, server, gpu);
    let plain = longest.as_ref().map_or(0, |(length, _)| *length);
    if let Some((length, report)) = longest {
        suggest(format!("a context of {length} tokens (--max-model-len {length})"), report);
    }
    if let Some((sequences, report)) = most_sequences(subject, server, gpu) {
        suggest(format!("batches of {sequences} requests (--max-num-seqs {sequences})"), report);
    }
    let with_fp8 = Server { kv_cache_dtype: "fp8".into(), ..server.clone() };
    if let Some(report) = passing(subject, &with_fp8, gpu) {
        suggest("an FP8 cache (--kv-cache-dtype fp8)".into(), report);
    } else if let Some((length, report)) =
        longest_context(subject, &with_fp8, gpu).filter(|(length, _)| *length > plain)
    {
        suggest(
            format!("an FP8 cache and {length} tokens (--kv-cache-dtype fp8 --max-model-len {length})"),
            report,
        );
    }
    advice
}

pub fn needs(subject: &LoadedModel, server: &Server) -> Vec<Need> {
    let need = |gpu: &Gpu| {
        let found = smallest_tp(subject, server, gpu, server.tp);
        let (tp, report) = (found.as_ref().map(|report| report.tp), found.unwrap_or_default());
        let Report { weights_gib, kv_gib, kv_tokens, max_concurrency, .. } = report;
        let verdict = tp.map_or(Verdict::No, |_| report.verdict);
        Need {
            gpu: gpu.name.clone(),
            gpu_gib: gpu.gib,
            verdict,
            tp,
            weights_gib,
            kv_gib,
            kv_tokens,
            max_concurrency,
        }
    };
    GPUS.iter().map(need).collect()
}

/// The report, if the estimate itself has room and not only its margin.
fn passing(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Option<Report> {
    let report = judge(subject, server, gpu).ok()?;
    (report.verdict <= Verdict::Tight && report.max_concurrency >= Some(1.0)).then_some(report)
}

fn smallest_tp(subject: &LoadedModel, server: &Server, gpu: &Gpu, least: u64) -> Option<Report> {
    (least..=WIDEST_TP.max(least))
        .find_map(|tp| passing(subject, &Server { tp, gpus: None, ..server.clone() }, gpu))
}

/// Only for a hybrid, whose requests each need a block.
fn most_sequences(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Option<(u64, Report)> {
    let asked = subject.architecture.has_states().then(|| server.batch(gpu).sequences)?;
    let halved = (1..=asked.ilog2()).map(|halvings| asked >> halvings);
    halved.take_while(|sequences| *sequences >= FEWEST_SEQUENCES).find_map(|sequences| {
        let smaller = Server { max_num_seqs: Some(sequences), ..server.clone() };
        Some((sequences, passing(subject, &smaller, gpu)?))
    })
}

fn longest_context(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Option<(u64, Report)> {
    let budget = Budget::new(subject, server, gpu).ok()?;
    let asked = budget.length(subject, server);
    let most = asked.min(subject.context.limit.unwrap_or(asked));
    let longest = [budget.margin, 0.0].into_iter().find_map(|spare| {
        let longest = budget.longest(most, spare, server)?;
        Some(if longest == most { most } else { longest / LENGTH_STEP * LENGTH_STEP })
            .filter(|length| *length > 0)
    })?;
    let shorter = Server { max_model_len: Some(Length::Tokens(longest)), ..server.clone() };
    Some((longest, passing(subject, &shorter, gpu)?))
}
