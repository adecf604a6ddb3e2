//! What decisions across runs are made with.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Context, Kind, Result};
use crate::results::compare::DEFAULT_THRESHOLD;
use crate::results::{history, report, statistics};
use crate::script::primitive::{Api, Call};
use crate::script::value::data;
use crate::summary::in_words;

pub fn declare(api: &mut Api) {
    api.topic("Decisions");

    api.declare(
        "history(dir)",
        "Reads the runs under a folder. Returns what `llmd history --json` prints: the `headline`, the `runs`, their \
         `series`, the `changes` at which a figure stepped, and the folders that are `damaged`.",
    )
    .option("threshold", "The least step, as a share. Default: 0.05.")
    .option("page", "Where to write it as a page. Default: nowhere.")
    .example(r#"history("llmd-results").headline"#)
    .bind(|call: &Call, dir: PathBuf| {
        let found = history::read(&dir, call.option("threshold")?.unwrap_or(DEFAULT_THRESHOLD))?;
        if let Some(page) = call.option::<PathBuf>("page")?
            && !call.dry_run(format_args!("write {}", page.display()))
        {
            report::write_history(&found, &page)?;
        }
        Ok(data(&found)?)
    });

    api.declare(
        "anytime_interval(numbers)",
        "A 98% interval of their mean, as `[low, high]`, that holds however often it is looked at while more numbers \
         come. It is `()` for fewer than four.",
    )
    .example("anytime_interval([0.07, 0.09, 0.08, 0.06, 0.08, 0.09])")
    .bind(|_: &Call, numbers: Value| Ok(json!(statistics::anytime_interval(&typed::<Vec<f64>>(numbers)?))));

    api.declare(
        "step_chances(samples, places)",
        "Each sample is a place, from 0, and a noisy number. If the numbers step up once along the places, this \
         gives each place's chance of being the first after the step.",
    )
    .example("step_chances([[0, 1.0], [0, 1.1], [1, 1.0], [2, 2.0], [2, 2.1]], 3)")
    .bind(|_: &Call, samples: Value, places: usize| Ok(json!(statistics::step_chances(&typed::<Vec<_>>(samples)?, places))));

    api.declare(
        "in_words(text)",
        "The text with each figure's key, and any SLO on it, written out in words.",
    )
    .example(r#"in_words("ttft_ms.p99 < 500")"#)
    .bind(|_: &Call, text: String| Ok(in_words(&text)));
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).context(Kind::Input, "not numbers")
}
