//! A recorded trace of arrival times and lengths, as JSON or CSV.

use std::path::Path;

use super::blocks::{self, BlockSizes};
use super::columns::Columns;
use super::notation::NOTATIONS;
use super::prefixes::Place;
use super::rows::{Row, Rows};
use super::{Arrival, Trace};
use crate::error::{Error, Result};
use crate::load::prompts::file;
use crate::load::workload::trace_file::TraceFile;

const MAX_SPAN_US: i64 = 31 * 86_400 * 1_000_000;

/// It has at least one request.
pub fn read(source: &TraceFile) -> Result<Trace> {
    let path = source.path.display();
    let mut rows = Rows::new(file::open(&source.path)?).map_err(|error| error.during(&path))?;
    let mut readings = Readings::default();
    let (mut trace, mut sizes) = (Trace::new(), BlockSizes::new(source.block_size));
    readings
        .take(&mut rows, source.unit_us, &mut trace, &mut sizes)
        .map_err(|error| rows.locate(error, &source.path))?;
    let arrivals = readings.settle(&source.path)?;
    match arrivals.last() {
        None => Err(Error::input(format!("the trace {path} has no requests"))),
        Some(last) if last.at_us > MAX_SPAN_US => {
            Err(Error::input(format!("the trace {path} spans over 31 days"))
                .hint("check the unit of its times"))
        }
        Some(_) => Ok(Trace {
            arrivals,
            block_size: sizes.likeliest(),
            notes: Vec::from_iter(sizes.note()),
            ..trace
        }),
    }
}

/// A file read in every notation at once, since only a later row may show what `1,250` or `05/11/2024` means.
#[derive(Default)]
struct Readings {
    arrivals: Vec<Arrival>,
    ruled_out: [bool; NOTATIONS.len()],
    /// The places in `arrivals` that depend on the notation, with what each makes of them.
    disputed: Vec<(usize, [Option<Arrival>; NOTATIONS.len()])>,
    /// The line and the values of the first of those.
    example: Option<(u64, String)>,
}

impl Readings {
    fn take(
        &mut self,
        rows: &mut Rows,
        unit_us: Option<f64>,
        trace: &mut Trace,
        sizes: &mut BlockSizes,
    ) -> Result<()> {
        let mut known: Option<Columns> = None;
        while let Some(row) = rows.next()? {
            trace.check_size(self.arrivals.len())?;
            let columns = match known.take().filter(|columns| columns.are_in(&row)) {
                Some(columns) => columns,
                None => Columns::of(&row, unit_us, rows.has_semicolons())?,
            };
            let ids = columns.hash_ids(&row).map(blocks::ids).transpose()?.unwrap_or_default();
            let prefix = trace.prefixes.insert(Place::default(), &ids);
            sizes.narrow(ids.len(), self.add(&columns, &row, rows.line, prefix)?.input)?;
            known = Some(columns);
        }
        Ok(())
    }

    fn add(&mut self, columns: &Columns, row: &Row, line: u64, prefix: Place) -> Result<Arrival> {
        let mut found = [None; NOTATIONS.len()];
        let fitting = (0..NOTATIONS.len()).filter(|index| !self.ruled_out[*index]);
        let attempts = fitting.map(|index| {
            columns.arrival(row, NOTATIONS[index], prefix).inspect(|arrival| found[index] = Some(*arrival))
        });
        let first = attempts.reduce(Result::or).expect("a row that no notation fits ends the reading")?;
        self.ruled_out = found.map(|arrival| arrival.is_none());
        if found.iter().flatten().any(|other| *other != first) {
            self.disputed.push((self.arrivals.len(), found));
            self.example.get_or_insert_with(|| (line, columns.values(row)));
        }
        self.arrivals.push(first);
        Ok(first)
    }

    /// Fails unless the notations that fit the whole file agree on the load.
    fn settle(self, path: &Path) -> Result<Vec<Arrival>> {
        let Some((line, values)) = &self.example else { return Ok(from_zero(self.arrivals)) };
        let mut loads = (0..NOTATIONS.len()).filter(|index| !self.ruled_out[*index]).map(|notation| {
            let mut arrivals = self.arrivals.clone();
            for (place, found) in &self.disputed {
                arrivals[*place] = found[notation].unwrap_or(arrivals[*place]);
            }
            from_zero(arrivals)
        });
        let first = loads.next().unwrap_or_default();
        if loads.any(|other| other != first) {
            return Err(Error::input(format!(
                "{}, line {line}: {values} can be read in two ways",
                path.display()
            ))
            .hint("write dates as in 2024-05-10 09:30:00, and numbers as in 1250 or 1.25"));
        }
        Ok(first)
    }
}

fn from_zero(mut arrivals: Vec<Arrival>) -> Vec<Arrival> {
    arrivals.sort_by_key(|arrival| arrival.at_us);
    let start = arrivals.first().map_or(0, |first| first.at_us);
    arrivals.iter_mut().for_each(|arrival| arrival.at_us -= start);
    arrivals
}

#[cfg(test)]
#[path = "arrivals_tests.rs"]
mod tests;
