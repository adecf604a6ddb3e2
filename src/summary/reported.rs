//! From what a harness's `read` returns to a summary. `docs/plug-ins/harnesses.md` lists the keys.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::assemble::Origin;
use super::model::{Load, Requests, StageSummary, Summary};
use super::record::excerpt;
use super::samples::{Samples, Statistics, rounded};
use crate::error::{Context, Error, Kind, Result};
use crate::tree::without_nulls;

/// By what factor a tool's time per output token may differ from what its other means imply.
const TPOT_LEEWAY: f64 = 1.5;
/// Samples are kept in whole thousandths.
const GRAIN: f64 = 1e3;
/// The tool may have started by another machine's clock.
const CLOCK_SKEW_S: f64 = 600.0;
const MOST_STAGES: usize = 10_000;

/// What is known of a run from outside its files.
pub struct Circumstances {
    pub origin: Origin,
    pub expected_stages: Option<usize>,
    /// The time since the tool started, if that is known.
    pub elapsed_s: Option<f64>,
    /// Such as an exit code, a sentence each.
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Report {
    stages: Vec<Value>,
    records: Vec<Value>,
    version: Option<String>,
    faults: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stage {
    ok: Option<u64>,
    failed: u64,
    cancelled: u64,
    /// The tool's words for one of the failures.
    error: Option<String>,
    records: Option<Vec<Value>>,
    rate: Option<f64>,
    concurrency: Option<u64>,
    duration_s: Option<f64>,
    sent_per_s: Option<f64>,
    requests_per_s: Option<f64>,
    input_tokens_per_s: Option<f64>,
    output_tokens_per_s: Option<f64>,
    ttft_ms: Value,
    tpot_ms: Value,
    itl_ms: Value,
    e2e_ms: Value,
    client_lag_ms: Value,
    input_tokens: Value,
    output_tokens: Value,
    own: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    error: Option<String>,
    start_s: Option<f64>,
    ttft_ms: Option<f64>,
    e2e_ms: Option<f64>,
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
}

/// `found` is a list of stages, or a map with `stages` or `records`.
pub fn summarise(found: Value, circumstances: Circumstances) -> Result<Summary> {
    let Circumstances { mut origin, expected_stages, elapsed_s, mut faults, mut warnings } = circumstances;
    let mut report: Report =
        parse(if found.is_array() { json!({ "stages": found }) } else { found }, "the results")?;
    if !report.records.is_empty() && !report.stages.is_empty() {
        return Err(Error::input(
            "the results have both `stages` and `records`; give each stage its own `records`",
        ));
    } else if !report.records.is_empty() {
        report.stages.push(json!({ "records": report.records }));
    } else if report.stages.len() > MOST_STAGES {
        return Err(Error::input(format!(
            "the results have over {MOST_STAGES} stages; requests go under `records`"
        )));
    }
    warnings.extend(report.warnings);
    let mut stages = Vec::new();
    for (number, stage) in (1..).zip(report.stages) {
        let place = format!("stage {number}");
        let mut stage: Stage = parse(stage, &place)?;
        stage.take_records().map_err(|error| error.during(&place))?;
        let failure = stage.error.take().map(|error| excerpt(error.as_bytes()));
        // Where none succeeded, this is the cause, and there is no table to show a warning under.
        let told = if stage.ok == Some(0) { &mut faults } else { &mut warnings };
        told.extend(failure.map(|error| format!("Stage {number}: a request failed with: {error}")));
        let mut stage = stage.summary().map_err(|error| error.during(&place))?;
        if let Some((reported, implied)) = doubtful_tpot(&stage) {
            warnings.push(format!(
                "Stage {number}: the tool gives {reported:.2} ms per output token, but its other means imply \
                 {implied:.2} ms, so that figure is left out."
            ));
            stage.tpot_ms = None;
        }
        if let Some((seconds, _)) =
            stage.duration_s.zip(elapsed_s).filter(|(own, all)| *own > all.max(0.0) + CLOCK_SKEW_S)
        {
            faults.push(format!(
                "Stage {number}: it lasted {seconds} s, longer than the tool ran, which cannot be true."
            ));
        }
        stages.push(stage);
    }
    let (count, is_explained) = (stages.len(), !report.faults.is_empty());
    faults.extend(report.faults);
    match expected_stages {
        Some(expected) if count < expected && count > 0 && !is_explained => {
            faults.push(format!("The results hold {count} of {expected} stages."))
        }
        _ if count == 0 && faults.is_empty() => faults.push("The results hold no stage.".into()),
        _ => {}
    }
    origin.harness_version = report.version.or(origin.harness_version);
    let mut summary = Summary::judged(origin, stages, faults);
    summary.warnings.extend(warnings);
    Ok(summary)
}

impl Stage {
    /// Works out from its requests each figure that the stage does not give itself.
    fn take_records(&mut self) -> Result<()> {
        let Some(records) = self.records.take() else { return Ok(()) };
        if self.ok.is_some() || self.failed > 0 {
            return Err(Error::input("it has `records`, so llmd counts `ok` and `failed` itself"));
        }
        let numbered =
            (1..).zip(records).map(|(number, record): (usize, _)| parse(record, &format!("record {number}")));
        let all: Vec<Request> = numbered.collect::<Result<_>>()?;
        if let Some(index) =
            all.iter().position(|request| request.error.is_none() && request.e2e_ms.is_none())
        {
            return Err(Error::input(format!("record {} has neither an `error` nor `e2e_ms`", index + 1)));
        }
        let ok: Vec<&Request> = all.iter().filter(|request| request.error.is_none()).collect();
        (self.ok, self.failed) = (Some(ok.len() as u64), (all.len() - ok.len()) as u64);
        self.error = all.iter().find_map(|request| request.error.clone());
        let starts: Option<Vec<f64>> = all.iter().map(|request| request.start_s).collect();
        let first = starts.and_then(|starts| starts.into_iter().reduce(f64::min));
        let ends =
            all.iter().filter_map(|request| Some(request.start_s? + request.e2e_ms.unwrap_or(0.0) / 1e3));
        self.duration_s =
            self.duration_s.or(ends.reduce(f64::max).zip(first).map(|(last, first)| last - first));

        let fill = |figure: &mut Value, of: fn(&Request) -> Option<f64>| {
            if figure.is_null() {
                *figure = ok.iter().filter_map(|request| of(request)).collect();
            }
        };
        fill(&mut self.ttft_ms, |request| request.ttft_ms);
        fill(&mut self.e2e_ms, |request| request.e2e_ms);
        fill(&mut self.input_tokens, |request| request.input_tokens);
        fill(&mut self.output_tokens, |request| request.output_tokens);
        fill(&mut self.tpot_ms, |request| {
            Some(
                (request.e2e_ms? - request.ttft_ms?)
                    / (request.output_tokens.filter(|tokens| *tokens > 1.0)? - 1.0),
            )
        });
        Ok(())
    }

    fn summary(self) -> Result<StageSummary> {
        let ok = self.ok.ok_or_else(|| {
            Error::input("it needs `ok`, the number of requests that succeeded, or their `records`")
        })?;
        let (failed, cancelled) = (self.failed, self.cancelled);
        let duration_s = measured("duration_s", self.duration_s)?;
        let counted_per_s = duration_s.filter(|_| ok > 0).map(|seconds| ok as f64 / seconds);
        let input_tokens = statistics("input_tokens", self.input_tokens)?;
        let output_tokens = statistics("output_tokens", self.output_tokens)?;
        let per_s = |tokens: &Option<Statistics>| Some(rounded(counted_per_s? * tokens.as_ref()?.mean));
        Ok(StageSummary {
            load: Load::reported(measured("rate", self.rate)?, self.concurrency),
            duration_s,
            requests: Requests {
                total: ok.saturating_add(failed).saturating_add(cancelled),
                ok,
                failed,
                cancelled,
                retried: 0,
            },
            sent_per_s: measured("sent_per_s", self.sent_per_s)?,
            requests_per_s: measured("requests_per_s", self.requests_per_s)?.or(counted_per_s.map(rounded)),
            input_tokens_per_s: measured("input_tokens_per_s", self.input_tokens_per_s)?
                .or(per_s(&input_tokens)),
            output_tokens_per_s: measured("output_tokens_per_s", self.output_tokens_per_s)?
                .or(per_s(&output_tokens)),
            ttft_ms: statistics("ttft_ms", self.ttft_ms)?,
            tpot_ms: statistics("tpot_ms", self.tpot_ms)?,
            itl_ms: statistics("itl_ms", self.itl_ms)?,
            e2e_ms: statistics("e2e_ms", self.e2e_ms)?,
            client_lag_ms: statistics("client_lag_ms", self.client_lag_ms)?,
            input_tokens,
            output_tokens,
            more: own_figures(self.own)?,
            ..StageSummary::default()
        })
    }
}

fn parse<T: serde::de::DeserializeOwned>(value: Value, place: &str) -> Result<T> {
    if !value.is_object() {
        return Err(Error::input(format!("{place} must be a map")));
    }
    serde_path_to_error::deserialize(without_nulls(value)).context(Kind::Input, place)
}

/// Tools write 0 for a figure with no samples, and here that becomes absent.
fn measured(name: &str, value: Option<f64>) -> Result<Option<f64>> {
    match value {
        Some(value) if value < 0.0 => Err(Error::input(format!("`{name}` is {value}, which cannot be true"))),
        _ => Ok(value.map(rounded).filter(|value| *value > 0.0)),
    }
}

/// From a mean, from a map of statistics, or from the samples themselves.
fn statistics(name: &str, figure: Value) -> Result<Option<Statistics>> {
    let found: Option<Statistics> = match figure {
        Value::Null => None,
        Value::Array(values) => {
            let mut samples = Samples::default();
            for value in values {
                let number = value
                    .as_f64()
                    .ok_or_else(|| Error::input(format!("`{name}` has {value} among its samples")))?;
                samples.extend([(measured(name, Some(number))?.unwrap_or(0.0) * GRAIN).round() as u64]);
            }
            samples.statistics(GRAIN)
        }
        Value::Object(mut map) => {
            let known = |key: &String| key == "count" || super::STATISTICS.contains(&key.as_str());
            if let Some(key) = map.keys().find(|key| !known(key)) {
                return Err(Error::input(format!(
                    "`{name}` has `{key}`, which is not one of count, {}",
                    super::STATISTICS.join(", ")
                )));
            }
            map.values_mut()
                .filter(|value| value.is_f64())
                .for_each(|value| *value = json!(value.as_f64().map(rounded)));
            (map.keys().any(|key| key != "count")).then(|| parse(map.into(), name)).transpose()?
        }
        mean => Some(parse(json!({ "mean": mean }), name)?),
    };
    Ok(measured(name, found.as_ref().map(|found| found.mean))?.and(found))
}

/// They lie beside llmd's own in the stage, so they may not take those names.
fn own_figures(own: Map<String, Value>) -> Result<Map<String, Value>> {
    for (name, value) in &own {
        let mut probe = json!(StageSummary::default());
        probe[name] = 1.into();
        let is_free =
            serde_json::from_value::<StageSummary>(probe).is_ok_and(|stage| stage.more.contains_key(name));
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_free || !is_plain || !value.is_number() {
            return Err(Error::input(format!(
                "`own.{name}` must be a number, under a name of letters, digits and `_` that llmd does not use"
            )));
        }
    }
    Ok(own)
}

/// A tool that divides by events where it should divide by tokens gives itself away here.
fn doubtful_tpot(stage: &StageSummary) -> Option<(f64, f64)> {
    let [tpot, e2e, ttft, tokens] = [&stage.tpot_ms, &stage.e2e_ms, &stage.ttft_ms, &stage.output_tokens]
        .map(|figure| figure.as_ref().map(|figure| figure.mean));
    let (reported, implied) = (tpot?, (e2e? - ttft?) / (tokens.filter(|tokens| *tokens > 1.0)? - 1.0));
    (reported.max(implied) > reported.min(implied) * TPOT_LEEWAY).then_some((reported, implied))
}
