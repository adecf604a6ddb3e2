//! Joins shards by tallying their records again, so no percentile is ever averaged.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::iter::Peekable;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::gauges::{Gauges, READINGS_FILE, Reading};
use super::model::Summary;
use super::record::{
    RECORDS_FILE, Record, create_records, json_line, json_lines, micros, read_json, write_json,
};
use super::setup::{SETUP_FILE, Setup};
use super::tally::StageTally;
use crate::error::{Context, Error, Kind, Result};

struct Shard<'a> {
    dir: &'a Path,
    /// In order of stage.
    records: Peekable<Box<dyn Iterator<Item = Record>>>,
    taken: u64,
    /// How much later than the run its clock starts.
    late_us: u64,
}

/// Writes the records and summary of the whole run. What is missing fails the verdict; the rest is kept.
pub fn merge(dirs: &[PathBuf], out: &Path) -> Result<Summary> {
    let setup = common_setup(dirs)?;
    let mut shards: Vec<Shard> = dirs.iter().map(|dir| Shard::open(dir, setup.started)).collect();
    let mut merged = BufWriter::new(create_records(out)?);
    let action = format!("cannot write records to {}", out.display());
    let (mut stages, mut simulated) = (Vec::new(), setup.simulated);
    for (number, load) in setup.stages.iter().enumerate() {
        if shards.iter_mut().all(|shard| shard.records.peek().is_none()) {
            break;
        }
        let mut tally = StageTally::new(&setup);
        for shard in &mut shards {
            while let Some(record) = shard.records.next_if(|record| record.stage == number) {
                tally.add(&record);
                shard.taken += 1;
                merged.write_all(&json_line(&record)?).context(Kind::Failed, &action)?;
            }
        }
        simulated |= tally.simulated;
        stages.push(tally.finish(*load));
    }
    merged.flush().context(Kind::Failed, &action)?;
    for own in dirs.iter().filter_map(|dir| Summary::read(dir).ok()) {
        for (stage, part) in stages.iter_mut().zip(own.stages) {
            stage.stopped_early = stage.stopped_early.take().or(part.stopped_early);
            stage.canaries = stage.canaries.take().or(part.canaries);
        }
    }
    for (number, gauges) in merge_readings(&shards, out)? {
        stages.get_mut(number).into_iter().for_each(|stage| stage.take_readings(&gauges, &setup));
    }
    let mut gaps: Vec<String> = shards.iter().filter_map(Shard::gap).collect();
    if (dirs.len() as u64) < setup.shards {
        gaps.push(format!("Only {} of {} shards were collected.", dirs.len(), setup.shards));
    }
    write_json(&out.join(SETUP_FILE), &setup)?;
    let summary = Summary::new(Setup { simulated, ..setup }, stages, gaps);
    summary.write(out)?;
    Ok(summary)
}

fn merge_readings(shards: &[Shard], out: &Path) -> Result<BTreeMap<usize, Gauges>> {
    let path = out.join(READINGS_FILE);
    let action = format!("cannot write {}", path.display());
    let mut merged = BufWriter::new(File::create(&path).context(Kind::Failed, &action)?);
    let mut stages = BTreeMap::<usize, Gauges>::new();
    for shard in shards {
        for reading in json_lines::<Reading>(&shard.dir.join(READINGS_FILE)) {
            let reading = Reading { at_us: reading.at_us + shard.late_us, ..reading };
            stages.entry(reading.stage).or_default().add(&reading);
            merged.write_all(&json_line(&reading)?).context(Kind::Failed, &action)?;
        }
    }
    merged.flush().context(Kind::Failed, &action).map(|()| stages)
}

fn common_setup(dirs: &[PathBuf]) -> Result<Setup> {
    let files = dirs.iter().map(|dir| dir.join(SETUP_FILE)).filter(|file| file.exists());
    let (setups, unreadable): (Vec<_>, Vec<_>) =
        files.map(|file| read_json::<Setup>(&file)).partition(Result::is_ok);
    let setups: Vec<Setup> = setups.into_iter().flatten().collect();
    let Some(first) = setups.iter().min_by_key(|setup| setup.started) else {
        let none = Error::failed("no shard left any results").hint("the load pods' logs say why");
        return Err(unreadable.into_iter().find_map(Result::err).unwrap_or(none));
    };
    let mut seen = BTreeSet::new();
    for setup in &setups {
        if (setup.seed, &setup.stages) != (first.seed, &first.stages) {
            return Err(Error::input("these shards are not of one run: their seeds or stages differ"));
        } else if !seen.insert(setup.shard) {
            return Err(Error::input(format!("shard {} is given twice", setup.shard)));
        }
    }
    let (simulated, spread) = (setups.iter().any(|own| own.simulated), setups.iter().all(|own| own.spread));
    Ok(Setup { simulated, spread, ..first.clone() })
}

impl<'a> Shard<'a> {
    fn open(dir: &'a Path, run_started: Timestamp) -> Self {
        let started = read_json::<Setup>(&dir.join(SETUP_FILE)).map_or(run_started, |setup| setup.started);
        let late_us = micros(started.duration_since(run_started).unsigned_abs());
        let records = json_lines(&dir.join(RECORDS_FILE)).map(move |record: Record| Record {
            scheduled_us: record.scheduled_us + late_us,
            sent_us: record.sent_us.map(|sent| sent + late_us),
            ended_us: record.ended_us + late_us,
            ..record
        });
        Self {
            dir,
            records: (Box::new(records) as Box<dyn Iterator<Item = _>>).peekable(),
            taken: 0,
            late_us,
        }
    }

    fn gap(&self) -> Option<String> {
        let taken = self.taken;
        let fault = match Summary::read(self.dir) {
            Ok(summary) if summary.requests.total != taken => {
                format!("has {taken} readable records of its {}", summary.requests.total)
            }
            Ok(summary) if summary.complete => return None,
            Ok(_) => format!("was interrupted after {taken} requests"),
            Err(_) if taken == 0 => "left no results".to_owned(),
            Err(_) => format!("did not finish; its {taken} records are kept"),
        };
        Some(format!("The shard in {} {fault}.", self.dir.display()))
    }
}
