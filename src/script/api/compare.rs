//! Results against a baseline.

use std::path::PathBuf;

use serde_json::json;

use crate::error::{Context, Kind};
use crate::results::compare::{DEFAULT_THRESHOLD, Options, compare};
use crate::script::primitive::{Api, Call};

pub fn declare(api: &mut Api) {
    api.topic("Comparing");

    api.declare(
        "compare(a, b)",
        "Judges the results `b` against the baseline `a`. Returns what `llmd compare --json` prints, with \
         `passed`, `problems` and `findings` (each a `problem` and its `stage`, from 1, or `()` for the whole run), \
         and its text as `table`. A regression does not throw.",
    )
    .option("threshold", "How much worse a figure may get. Default: 0.05.")
    .option("in_progress", "`b` is this script's own run, so its `run.json` may still say `running`.")
    .option("verdict", "With false, `table` has the figures alone.")
    .example(r#"print(compare("baseline", "llmd-results/latest").table)"#)
    .bind(|call: &Call, a: PathBuf, b: PathBuf| {
        let options = Options {
            threshold: call.option("threshold")?.unwrap_or(DEFAULT_THRESHOLD),
            in_progress: call.option("in_progress")?.unwrap_or(false),
        };
        let comparison = compare(&a, &b, options)?;
        let mut value = json!(comparison);
        let with_verdict = call.option("verdict")?.unwrap_or(true);
        value["table"] = if with_verdict { comparison.table() } else { comparison.figures() }.into();
        Ok(value)
    });

    api.declare("real_path(path)", "Where a path leads now, through any link such as `latest`.")
        .internal()
        .bind(|_: &Call, path: PathBuf| Ok(path.canonicalize().context(Kind::Input, path.display())?));
}
