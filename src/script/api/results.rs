//! Where a run's results go.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rhai::Dynamic;
use serde_json::Value;

use crate::error::{Context, Kind};
use crate::machine;
use crate::results::{benchmark_report, folder};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::to_masked_json;
use crate::sync::lock;

const DEFAULT_WORKSPACE: &str = "llmd-results";

#[derive(Default)]
struct Folders(Mutex<HashMap<String, PathBuf>>);

pub fn declare(api: &mut Api) {
    api.topic("Results");

    api.declare(
        "results_folder(stack)",
        "This run's folder for the stack, made on first use under `--workspace`, else `workDir`, else `./llmd-results`. A stack that has a `folder` gets that.",
    )
    .option("separate", "A new folder for some other run's results, which `latest` does not lead to.")
    .example("results_folder(spec().stacks[0])")
    .bind(results_folder);

    api.declare(
        "latest_results(stack)",
        "The folder that `latest` leads to in the stack's workspace, or `()`.",
    )
    .internal()
    .bind(|call: &Call, stack: Value| Ok(workspace(call, &stack).join("latest").canonicalize().ok()));

    api.declare(
        "lock_folder(dir)",
        "Holds a folder until this process ends, however it ends. Throws `conflict` if another process holds it.",
    )
    .internal()
    .bind(|call: &Call, dir: PathBuf| {
        let held = folder::lock(&dir)?;
        call.host.at_exit(async move { drop(held) });
        Ok(())
    });

    api.declare(
        "write_benchmark_reports(dir, facts)",
        "Writes a Benchmark Report v0.2 for each stage of the summary in `dir`. The facts are `engines`, as \
         a census has them, `namespace`, `description`, `keywords` and `profile`.",
    )
    .internal()
    .bind(|call: &Call, dir: PathBuf, facts: Dynamic| {
        let facts = serde_path_to_error::deserialize(to_masked_json(facts)?).context(Kind::Input, "facts")?;
        if !call.dry_run(format_args!("write reports in {}", dir.display())) {
            benchmark_report::write(&dir, &facts)?;
        }
        Ok(())
    });

    api.declare(
        "host_platform()",
        "llmd's version and this machine's user, name, system and processor count.",
    )
    .example("host_platform().os")
    .bind(|_: &Call| Ok(machine::platform()));
}

fn workspace(call: &Call, stack: &Value) -> PathBuf {
    let work_dir = stack["workDir"].as_str().filter(|path| !path.is_empty()).map(expand_home);
    call.host.flags.workspace.clone().or(work_dir).unwrap_or_else(|| DEFAULT_WORKSPACE.into())
}

fn results_folder(call: &Call, stack: Value) -> Outcome<PathBuf> {
    let workspace = workspace(call, &stack);
    if call.host.flags.dry_run {
        return Ok(workspace.join("dry-run"));
    }
    if call.option("separate")?.unwrap_or(false) {
        return Ok(folder::create(&workspace)?);
    }
    if let Some(folder) = stack["folder"].as_str() {
        std::fs::create_dir_all(folder).context(Kind::Failed, format_args!("cannot make {folder}"))?;
        return Ok(folder.into());
    }
    let key = format!("{} {} {}", stack["namespace"]["name"], stack["name"], stack["method"]);
    let folders = call.host.state::<Folders>();
    let mut folders = lock(&folders.0);
    if !folders.contains_key(&key) {
        let folder = folder::create(&workspace)?;
        folder::make_latest(&folder);
        folders.insert(key.clone(), folder);
    }
    Ok(folders[&key].clone())
}

/// No shell has seen a path that was written in a spec.
fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
