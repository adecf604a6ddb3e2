//! A results folder's report, and the standup times that go into it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::results::report;
use crate::script::primitive::{Api, Call};
use crate::sync::lock;

/// A standup may come before the run that reports it has a folder, or have no run at all.
#[derive(Default)]
struct Standups(Mutex<HashMap<String, Value>>);

pub fn declare(api: &mut Api) {
    api.topic("Reports");

    api.declare(
        "write_report(dir)",
        "Writes `report.html` and `summary.csv` in the folder of a run or an experiment. Returns the page's \
         `path`, and in `damage` what was missing or could not be read.",
    )
    .example(r#"write_report("llmd-results/latest").path"#)
    .bind(|call: &Call, dir: PathBuf| {
        if call.dry_run(format_args!("write a report in {}", dir.display())) {
            return Ok(json!({ "path": dir.join("report.html").to_string_lossy(), "damage": [] }));
        }
        let written = report::write(&dir)?;
        Ok(json!({ "path": written.path.to_string_lossy(), "damage": written.damage }))
    });

    api.declare("keep_standup_times(stack, times)", "Keeps a map for `take_standup_times`, in this process.")
        .internal()
        .bind(|call: &Call, stack: Value, times: Value| {
            lock(&call.host.state::<Standups>().0).insert(key(&stack), times);
            Ok(())
        });

    api.declare("take_standup_times(stack)", "What was last kept for the stack, once, and otherwise ().")
        .internal()
        .bind(|call: &Call, stack: Value| {
            let times = lock(&call.host.state::<Standups>().0).remove(&key(&stack));
            Ok(times.unwrap_or_default())
        });
}

fn key(stack: &Value) -> String {
    format!("{} {} {}", stack["namespace"]["name"], stack["name"], stack["method"])
}
