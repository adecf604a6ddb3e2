//! The results of other load generators.

use std::path::PathBuf;

use rhai::{Array, Dynamic, Map};
use serde_json::Value;

use super::load::{BUDGET_OPTION, JUDGING_OPTIONS, error_budget, judging, parsed};
use crate::error::{Context, Error, Kind, Result};
use crate::load::DEFAULT_ERROR_BUDGET;
use crate::results::tool_json;
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{FromScript, MAX_DEPTH, data, too_deep};
use crate::summary::{self, Circumstances, Origin};

pub fn declare(api: &mut Api) {
    api.declare(
        "read_tool_json(path)",
        "Reads a JSON file of any size that a load tool wrote. Python's `NaN` and `Infinity` become `()`.",
    )
    .option("only", "Dotted paths, which lead through lists. All that is not under one of them is passed over.")
    .example(r#"write_text("out.json", `{"p99": NaN, "prompts": []}`); read_tool_json("out.json", #{ only: ["p99"] })"#)
    .bind(|call: &Call, path: PathBuf| Ok(tool_json::read(&path, call.option("only")?)?));

    api.declare(
        "write_summary(dir, found)",
        "Builds summary.json from stages or records, as a harness's `read` returns them, judges it, and returns it. \
         A dry run returns `()`.",
    )
    .option("harness", "The name of what sent the load.")
    .option("model", "The model that was asked for.")
    .option("url", "Where the load went.")
    .option("started", "When the tool started, in RFC 3339. Default: now.")
    .option("version", "The tool's version, should its files not say.")
    .option("simulated", "The server was `llmd sim`.")
    .option("stages", "How many stages there should be.")
    .option("unreported", "How many requests the tool sends that its results leave out, or `unknown`.")
    .option("faults", "Sentences on what else went wrong, such as an exit code. Any fails the verdict.")
    .option("warnings", "Sentences for the summary's warnings.")
    .options(&[BUDGET_OPTION])
    .options(JUDGING_OPTIONS)
    .example(r#"write_summary("converted", [#{ ok: 10, duration_s: 2.0, e2e_ms: #{ mean: 80.0 } }]).passed"#)
    .bind(write_summary);
}

fn write_summary(call: &Call, out: PathBuf, found: Dynamic) -> Outcome<Option<Value>> {
    refuse_non_finite(&found, 0)?;
    let found = Value::from_script(found)?;
    let started = call.option::<String>("started")?.map(|text| text.parse()).transpose();
    let (started, now) = (started.context(Kind::Input, "option `started`")?, jiff::Timestamp::now());
    let origin = Origin {
        harness: call.option("harness")?.unwrap_or_else(|| "unknown".into()),
        harness_version: call.option("version")?,
        url: call.option("url")?.unwrap_or_default(),
        model: call.option("model")?.unwrap_or_default(),
        api: None,
        seed: None,
        simulated: call.option("simulated")?.unwrap_or(false),
        shards: 1,
        started: started.unwrap_or(now),
        ignore_eos: false,
        unreported_requests: parsed(call, "unreported")?,
        error_budget: error_budget(call)?.unwrap_or(DEFAULT_ERROR_BUDGET),
        observing: judging(call)?,
    };
    let circumstances = Circumstances {
        origin,
        expected_stages: call.option("stages")?,
        elapsed_s: started.map(|started| now.duration_since(started).as_secs_f64()),
        faults: call.option("faults")?.unwrap_or_default(),
        warnings: call.option("warnings")?.unwrap_or_default(),
    };
    if call.dry_run(format_args!("write a summary in {}", out.display())) {
        return Ok(None);
    }
    let summary = summary::summarise(found, circumstances)?;
    summary.write(&out)?;
    Ok(Some(data(&summary)?))
}

/// As JSON these would be null, and an SLO would be judged on the other samples alone.
fn refuse_non_finite(value: &Dynamic, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        Err(too_deep())
    } else if let Some(items) = value.read_lock::<Array>() {
        items.iter().try_for_each(|item| refuse_non_finite(item, depth + 1))
    } else if let Some(map) = value.read_lock::<Map>() {
        map.iter()
            .try_for_each(|(key, item)| refuse_non_finite(item, depth + 1).map_err(|error| error.during(key)))
    } else if value.as_float().is_ok_and(|number| !number.is_finite()) {
        Err(Error::input(format!("{value} is no measurement")))
    } else {
        Ok(())
    }
}
