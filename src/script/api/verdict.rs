//! The judge of a run, and the servers' counters that it takes as evidence.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::load::{
    BUDGET_OPTION, JUDGING_OPTIONS, NAMES_OPTION, REPLICAS_OPTION, ROUTED_OPTION, auditing, error_budget,
    parsed, slos,
};
use crate::error::{Context, Kind, Result};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::data;
use crate::summary::{Counters, Event, Finding, Fleet, Pages, Restart, Summary};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Readings {
    before: Pages,
    after: Pages,
    seconds: f64,
    #[serde(default)]
    late: bool,
}

pub fn declare(api: &mut Api) {
    api.topic("Verdicts");

    api.declare(
        "judge_run(dir)",
        "Gives each stage of the summary in `dir` its verdict, whichever harness wrote it, and returns the summary. \
         It takes back no problem that is already there. A dry run returns `()`.",
    )
    .options(&[(BUDGET_OPTION.0, "The share of each stage's requests that may fail. Default: the summary's.")])
    .options(JUDGING_OPTIONS)
    .options(&[REPLICAS_OPTION, ROUTED_OPTION])
    .option(
        "counters",
        "What to audit the run by: `before` and `after` map each server's name to its `parse_metrics`, and were read \
         `seconds` apart. With `late`, the load had ended long before.",
    )
    .internal()
    .bind(judge_run);

    api.declare(
        "note_findings(dir, findings)",
        "Fails the summary in `dir` for what its figures do not show. Each finding has a `problem`, and may name the \
         one `stage` that it fails, from 1.",
    )
    .example(r#"note_findings("results", [#{ stage: 1, problem: "Stage 1 gave wrong answers." }])"#)
    .bind(|call: &Call, dir: PathBuf, findings: Value| {
        let findings: Vec<Finding> = serde_path_to_error::deserialize(findings).context(Kind::Input, "findings")?;
        amend(call, dir, |summary| findings.into_iter().for_each(|finding| summary.add_finding(finding)))?;
        Ok(())
    });

    api.declare(
        "note_restarts(dir, restarts)",
        "Flags and fails the stages of the summary in `dir` during which a serving pod restarted. Each restart has \
         `pod` and `at`, an RFC 3339 time or `()`. With `joined`, the pod is one more than the load began with.",
    )
    .internal()
    .bind(|call: &Call, dir: PathBuf, restarts: Value| {
        let restarts: Vec<Restart> = serde_path_to_error::deserialize(restarts).context(Kind::Input, "restarts")?;
        amend(call, dir, |summary| restarts.iter().for_each(|restart| summary.note_restart(restart)))?;
        Ok(())
    });

    api.declare(
        "note_course(dir, events, timeline)",
        "Gives the summary in `dir` what its planned events cost, and its servers' number over time. Each event has \
         `at_s`, `do` and `pods`, and each entry of the timeline `at_s`, `pods`, `ready` and `gpus`.",
    )
    .internal()
    .bind(|_: &Call, dir: PathBuf, events: Value, timeline: Value| {
        let (events, timeline): (Vec<Event>, Vec<Fleet>) =
            serde_path_to_error::deserialize(Value::from([events, timeline])).context(Kind::Input, "note_course")?;
        let mut summary = Summary::read(&dir)?;
        if !events.is_empty() {
            summary.take_events(&dir, events)?;
        }
        if !timeline.is_empty() {
            summary.take_timeline(timeline);
        }
        Ok(summary.write(&dir)?)
    });

    api.declare(
        "judge_slos(stage, slos)",
        "Judges a stage of a summary. Returns `slo`, `found` and `met` for each.",
    )
    .example(r#"judge_slos(#{ ttft_ms: #{ p99: 80 } }, ["ttft_ms.p99 < 500"])[0].met"#)
    .bind(|_: &Call, stage: Value, texts: Vec<String>| {
        Ok(data(&slos(texts)?.iter().map(|slo| slo.judge(&stage)).collect::<Vec<_>>())?)
    });

    api.declare(
        "summary_table(summary)",
        "A summary as text: its figures, and then its verdict with the reasons.",
    )
    .option("verdict", "With false, the figures alone.")
    .example(r#"summary_table(load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }))"#)
    .bind(|call: &Call, summary: Value| {
        let summary: Summary =
            serde_path_to_error::deserialize(summary).context(Kind::Input, "not a summary")?;
        Ok(match call.option("verdict")?.unwrap_or(true) {
            true => format!(
                "{}\n{}",
                crate::summary::table(&summary),
                crate::summary::verdict_line(&summary, true)
            ),
            false => crate::summary::table(&summary),
        })
    });

    api.declare(
        "parse_metrics(page)",
        "What llmd follows on a Prometheus page, under the same names for every engine: `requests`, `input_tokens`, \
         `output_tokens`, `running` and more. It is empty unless the page is a model server's.",
    )
    .options(&[NAMES_OPTION])
    .example(r#"parse_metrics("vllm:num_requests_running 2").running"#)
    .bind(|call: &Call, page: String| Ok(data(&crate::summary::parse_page(&page, &parsed(call, NAMES_OPTION.0)?.unwrap_or_default()))?));

    api.declare(
        "metric_sum(page, selector)",
        "The sum of the series of a Prometheus page that `name` or `name{label=\"value\"}` matches, or `()` if none does.",
    )
    .example(r#"metric_sum("hits 2", "hits")"#)
    .bind(|_: &Call, page: String, selector: String| Ok(data(&crate::summary::metric_sum(&page, &selector))?));
}

fn judge_run(call: &Call, dir: PathBuf) -> Outcome<Option<Value>> {
    let (budget, observing) = (error_budget(call)?, auditing(call)?);
    let readings: Option<Readings> = parsed(call, "counters")?;
    let judged = amend(call, dir, |summary| {
        if let Some(Readings { before, after, seconds, late }) = readings {
            summary.take_counters(&Counters::between(&before, &after, seconds), &observing, late);
        }
        summary.judge(budget.unwrap_or(summary.error_budget), &observing);
    })?;
    Ok(judged.as_ref().map(data).transpose()?)
}

fn amend(call: &Call, dir: PathBuf, change: impl FnOnce(&mut Summary)) -> Result<Option<Summary>> {
    if call.dry_run(format_args!("judge the run in {}", dir.display())) {
        return Ok(None);
    }
    let mut summary = Summary::read(&dir)?;
    change(&mut summary);
    summary.write(&dir).map(|()| Some(summary))
}
