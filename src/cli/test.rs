//! `llmd test`.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use clap::Args;

use super::script::with_host;
use crate::error::{Context, Error, Kind, Result};
use crate::progress;
use crate::script::{Ending, Flags, Session, Source, scripts_under};

#[derive(Args)]
pub struct Arguments {
    /// A file of tests [default: each .rhai file under ./tests]
    file: Option<PathBuf>,
    /// Use your real cluster, and not the stand-in
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Arguments { file, cluster, mut flags }: Arguments) -> Result<u8> {
    let tests = find(file.map_or_else(|| scripts_under(Path::new("tests")), |file| Ok(vec![file]))?)?;
    // A test's runs are no nights.
    let scratch = tempfile::tempdir().context(Kind::Failed, "cannot make a folder for the tests")?;
    flags.workspace.get_or_insert_with(|| scratch.path().into());
    if flags.endpoint_url.is_none() {
        flags.spec.get_or_insert_with(|| {
            if Path::new("spec.yaml").is_file() { "spec.yaml" } else { "local" }.into()
        });
    }
    (flags.stand_in, flags.test_folder) = (!cluster, Some(scratch.path().into()));
    if !cluster && (flags.context.is_some() || flags.kubeconfig.is_some() || flags.server.is_some()) {
        tracing::warn!("the tests use the stand-in; add --cluster to use the cluster that is named");
    }

    let mut failed = 0;
    for (source, name) in &tests {
        let call = Source { name: source.name.clone(), text: format!("{}\n;{name}();", source.text) };
        let outcome = with_host(flags.clone(), move |host| match Session::run(host, &call)? {
            Ending::Value(_) => Ok(0),
            Ending::Exit(code) => Err(Error::failed(format!("it called exit({code}) before its end"))),
        });
        match outcome {
            Ok(_) => progress::data(format_args!("ok      {}: {name}", source.name)),
            Err(error) if error.kind == Kind::Interrupted => return Err(error),
            Err(error) => {
                tracing::error!("{}", error.report());
                progress::data(format_args!("FAILED  {}: {name}", source.name));
                failed += 1;
            }
        }
    }
    progress::data(format_args!("{} passed, {failed} failed", tests.len() - failed));
    Ok(u8::from(failed > 0))
}

fn find(files: Vec<PathBuf>) -> Result<Vec<(Source, String)>> {
    let (found, tests) = mpsc::channel();
    with_host(Flags::default(), move |host| {
        let session = Session::new(host)?;
        for file in files {
            let source = Source::file(&file)?;
            session.tests_in(&source)?.into_iter().for_each(|name| _ = found.send((source.clone(), name)));
        }
        Ok(0)
    })?;
    let tests = Vec::from_iter(tests);
    if tests.is_empty() {
        return Err(Error::input("there is no test to run")
            .hint("a test is a function whose name starts with test_; `llmd init` writes some"));
    }
    Ok(tests)
}
