//! Whether a stage's token counts can be true, and are those of the workload.

use super::model::StageSummary;
use super::record::TokenSource;
use super::samples::Statistics;

/// The share by which mean lengths may be off without remark.
const TOLERANCE: f64 = 0.05;
/// Replies that were to run to their length, and are shorter than this part of it, are another workload.
const SHORTEST_OUTPUT: f64 = 0.75;
/// No two tokenizers disagree by this factor.
const PROMPT_FACTOR: f64 = 3.0;
/// A chat template and its system prompt, which a length may leave out.
const TEMPLATE_TOKENS: f64 = 256.0;

pub fn problems(stage: &StageSummary, ignore_eos: bool) -> Vec<String> {
    let mut problems = Vec::new();
    if let Some((found, asked)) = means(&stage.output_tokens, &stage.asked_output_tokens) {
        // Each event holds a token, so that many were really made, whatever the limit was.
        let gaps = stage.itl_ms.as_ref().and_then(|itl| itl.count).unwrap_or_default();
        let events = 1.0 + gaps as f64 / stage.requests.ok.max(1) as f64;
        let is_reported = stage.output_tokens_from.contains(&TokenSource::Usage);
        if is_reported && found > asked.max(events) * (1.0 + TOLERANCE) + 1.0 {
            problems.push(format!(
                "the server claimed {found:.1} tokens a reply where {asked:.1} were allowed, which cannot be true"
            ));
        } else if ignore_eos && found < asked * SHORTEST_OUTPUT && found + 1.0 < asked {
            let cure = match stage.output_tokens_from.contains(&TokenSource::Events) {
                true => "the server gave no usage, so name a tokenizer if its events hold several tokens",
                false => {
                    "to measure replies of their natural length, set server.ignore_eos to false or --no-ignore-eos"
                }
            };
            problems.push(format!(
                "replies averaged {found:.1} tokens, far short of the {asked:.1} that ignore_eos asked for; {cure}"
            ));
        }
    }
    if let Some((found, asked)) = means(&stage.input_tokens, &stage.asked_input_tokens) {
        if found > asked * PROMPT_FACTOR + TEMPLATE_TOKENS || (found + 1.0) * PROMPT_FACTOR < asked {
            problems.push(format!(
                "the server counted {found:.1} tokens in prompts of {asked:.1}, which cannot be true of the whole prompt"
            ));
        }
        let prompts = found * stage.requests.ok as f64;
        if let Some(cached) = stage.cached_tokens.filter(|cached| *cached as f64 > prompts + 0.5) {
            problems.push(format!(
                "the server claimed {cached} cached tokens of {prompts:.0}, which cannot be true"
            ));
        }
    }
    problems
}

pub fn warnings(stage: &StageSummary) -> Vec<String> {
    let lengths = [
        ("prompts", means(&stage.input_tokens, &stage.asked_input_tokens)),
        ("outputs", means(&stage.output_tokens, &stage.asked_output_tokens)),
    ];
    let off = lengths.into_iter().filter_map(|(what, means)| {
        let (found, asked) = means.filter(|(found, asked)| (found / asked - 1.0).abs() > TOLERANCE)?;
        Some(format!("{what} averaged {found:.1} tokens, not the {asked:.1} asked for"))
    });
    let by_events = stage
        .output_tokens_from
        .contains(&TokenSource::Events)
        .then(|| "with no usage from the server and no tokenizer, events were counted as tokens".to_owned());
    off.chain(by_events).collect()
}

fn means(found: &Option<Statistics>, asked: &Option<Statistics>) -> Option<(f64, f64)> {
    Some((found.as_ref()?.mean, asked.as_ref()?.mean))
}
