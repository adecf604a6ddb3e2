//! The results of other load generators.

use std::path::PathBuf;

use serde_json::Value;

use super::load::{BUDGET_OPTION, JUDGING_OPTIONS, error_budget, judging, parsed};
use crate::error::{Context, Kind};
use crate::load::{DEFAULT_ERROR_BUDGET, Origin};
use crate::results::foreign::{self, Run};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::data;

pub fn declare(api: &mut Api) {
    api.declare(
        "read_results(tool, folder, out_dir)",
        "Reads the files of `inference-perf`, `guidellm`, `genai-bench`, `vllm-benchmark`, `genai-perf` or `aiperf` into summary.json, and \
         returns it. A missing or damaged file fails the verdict and does not throw. A dry run returns `()`.",
    )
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
    .example(r#"read_results("aiperf", "artifacts", "converted", #{ model: "sim" }).problems"#)
    .bind(read_results);
}

fn read_results(call: &Call, tool: String, folder: PathBuf, out: PathBuf) -> Outcome<Option<Value>> {
    let started = call.option::<String>("started")?.map(|text| text.parse()).transpose();
    let origin = Origin {
        harness: tool,
        harness_version: call.option("version")?,
        url: call.option("url")?.unwrap_or_default(),
        model: call.option("model")?.unwrap_or_default(),
        api: None,
        seed: None,
        simulated: call.option("simulated")?.unwrap_or(false),
        shards: 1,
        started: started.context(Kind::Input, "option `started`")?.unwrap_or_else(jiff::Timestamp::now),
        ignore_eos: false,
        unreported_requests: parsed(call, "unreported")?,
        error_budget: error_budget(call)?.unwrap_or(DEFAULT_ERROR_BUDGET),
        observing: judging(call)?,
    };
    let run = Run {
        origin,
        expected_stages: call.option("stages")?,
        faults: call.option("faults")?.unwrap_or_default(),
        warnings: call.option("warnings")?.unwrap_or_default(),
    };
    if call.dry_run(format_args!("read the results in {}", folder.display())) {
        return Ok(None);
    }
    let summary = foreign::summarise(&folder, run)?;
    summary.write(&out)?;
    Ok(Some(data(&summary)?))
}
