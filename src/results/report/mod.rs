//! The pages, and `summary.csv`, made from results folders alone.

mod chart;
mod comparison;
mod configuration;
mod experiment;
mod front;
mod history;
mod page;
mod row;
mod run;
mod sheet;
mod traffic;
mod traffic_charts;

use std::path::{Path, PathBuf};

use self::page::Head;
use super::compare::Comparison;
use super::history::History;
use super::stored::{Folder, Status};
use crate::error::Result;
use crate::files;
use crate::summary::read_json;

pub struct Written {
    pub path: PathBuf,
    /// What was missing from the folder or could not be read, a sentence each.
    pub damage: Vec<String>,
}

pub fn write(dir: &Path) -> Result<Written> {
    let folder = Folder::open(dir)?;
    let (rows, (page, damage)) = match &folder {
        Folder::Run(run) => {
            (row::of_run(run), run::page(run, read_json(&dir.join("comparison.json")).ok().as_ref())?)
        }
        Folder::Experiment(experiment) => (row::of_experiment(experiment), experiment::page(experiment)?),
    };
    let path = dir.join("report.html");
    files::write_whole(&path, page.into_string().as_bytes())?;
    files::write_whole(&dir.join("summary.csv"), &sheet::csv(&rows)?)?;
    Ok(Written { path, damage })
}

/// Of two runs, it is the page that B would have had with A as its baseline.
pub fn write_comparison(comparison: &Comparison, path: &Path) -> Result<()> {
    let page = match Folder::open(comparison.b.as_ref()) {
        Ok(Folder::Run(run)) => run::page(&run, Some(comparison))?.0,
        _ => {
            let head = Head {
                title: &comparison.b,
                status: Some(if comparison.passed { Status::Passed } else { Status::Failed }),
                headline: comparison::headline(comparison),
                facts: Vec::new(),
                simulated: false,
                damage: &[],
            };
            page::document(&head, comparison::section(comparison))
        }
    };
    files::write_whole(path, page.into_string().as_bytes())
}

pub fn write_history(history: &History, path: &Path) -> Result<()> {
    files::write_whole(path, history::page(history)?.into_string().as_bytes())
}
