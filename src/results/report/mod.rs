//! `report.html` and `summary.csv`, made from a results folder alone.

mod chart;
mod experiment;
mod front;
mod page;
mod row;
mod run;
mod sheet;
mod traffic;

use std::path::{Path, PathBuf};

use super::stored::Folder;
use crate::error::Result;
use crate::files;

pub struct Written {
    pub path: PathBuf,
    /// What was missing from the folder or could not be read, a sentence each.
    pub damage: Vec<String>,
}

pub fn write(dir: &Path) -> Result<Written> {
    let folder = Folder::open(dir)?;
    let (rows, (page, damage)) = match &folder {
        Folder::Run(run) => (row::of_run(run), run::page(run)?),
        Folder::Experiment(experiment) => (row::of_experiment(experiment), experiment::page(experiment)?),
    };
    let path = dir.join("report.html");
    files::write_whole(&path, page.into_string().as_bytes())?;
    files::write_whole(&dir.join("summary.csv"), &sheet::csv(&rows)?)?;
    Ok(Written { path, damage })
}
