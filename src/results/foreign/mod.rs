//! Other load generators' result files, read into llmd's own summary. `docs/harnesses.md` maps the figures.

mod aiperf;
mod figures;
mod genai_bench;
mod genai_perf;
mod guidellm;
mod inference_perf;
mod python_json;
mod vllm_benchmark;

use std::path::Path;

use crate::error::{Error, Result};
use crate::load::{Origin, StageSummary, Summary};

/// A reader adds stages as it goes, so those before a damaged one are kept.
type Reader = fn(&Path, &mut Reading) -> Result<()>;

const READERS: [(&str, Reader); 6] = [
    ("aiperf", aiperf::read),
    ("genai-bench", genai_bench::read),
    ("genai-perf", genai_perf::read),
    ("guidellm", guidellm::read),
    ("inference-perf", inference_perf::read),
    ("vllm-benchmark", vllm_benchmark::read),
];

/// By what factor a tool's time per output token may differ from what its other means imply.
const TPOT_LEEWAY: f64 = 1.5;

#[derive(Default)]
struct Reading {
    version: Option<String>,
    stages: Vec<StageSummary>,
    /// What is missing from the results, a sentence each.
    gaps: Vec<String>,
    warnings: Vec<String>,
}

impl Reading {
    /// Takes a stage, with the tool's words for one of its failures.
    fn add(&mut self, mut stage: StageSummary, failure: Option<&str>) {
        let number = self.stages.len() + 1;
        if let Some(failure) = failure {
            let excerpt = crate::load::excerpt(failure.as_bytes());
            self.warnings.push(format!("Stage {number}: a request failed with: {excerpt}"));
        }
        if let Some((reported, implied)) = doubtful_tpot(&stage) {
            self.warnings.push(format!(
                "Stage {number}: the tool gives {reported:.2} ms per output token, but its other means imply \
                 {implied:.2} ms, so that figure is left out."
            ));
            stage.tpot_ms = None;
        }
        self.stages.push(stage);
    }
}

/// What is known of a run from outside its files.
pub struct Run {
    pub origin: Origin,
    pub expected_stages: Option<usize>,
    /// Such as an exit code, a sentence each.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

/// Only an unknown tool is an error. A missing or damaged file gives a summary that fails and names it.
pub fn summarise(folder: &Path, run: Run) -> Result<Summary> {
    let Run { mut origin, expected_stages, faults, warnings } = run;
    let tool = origin.harness.as_str();
    let (_, read) = READERS.iter().find(|(name, _)| *name == tool).ok_or_else(|| {
        Error::input(format!("there is no reader for `{tool}`")).suggest(tool, READERS.map(|(name, _)| name))
    })?;

    let mut reading = Reading { gaps: faults, warnings, ..Reading::default() };
    let outcome = read(folder, &mut reading);
    let found = reading.stages.len();
    if let Err(error) = outcome {
        reading.gaps.push(format!("The results are incomplete: {error}."));
    } else if let Some(expected) = expected_stages.filter(|expected| found < *expected) {
        reading.gaps.push(format!("{} holds {found} of {expected} stages.", folder.display()));
    }
    origin.harness_version = reading.version.or(origin.harness_version);
    let mut summary = Summary::judged(origin, reading.stages, reading.gaps);
    summary.warnings.extend(reading.warnings);
    Ok(summary)
}

/// A tool that divides by events where it should divide by tokens gives itself away here.
fn doubtful_tpot(stage: &StageSummary) -> Option<(f64, f64)> {
    let [tpot, e2e, ttft, tokens] = [&stage.tpot_ms, &stage.e2e_ms, &stage.ttft_ms, &stage.output_tokens]
        .map(|figure| figure.as_ref().map(|figure| figure.mean));
    let (reported, implied) = (tpot?, (e2e? - ttft?) / (tokens.filter(|tokens| *tokens > 1.0)? - 1.0));
    (reported.max(implied) > reported.min(implied) * TPOT_LEEWAY).then_some((reported, implied))
}
