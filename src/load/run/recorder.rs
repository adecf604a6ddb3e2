//! Appends each record as its request ends, keeps the running figures and reports progress.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use crate::error::{Context, Kind, Result};
use crate::load::prompts::source::WARM_UP;
use crate::load::prompts::vocabulary::Vocabulary;
use crate::progress;
use crate::summary::{
    Canaries, Gauges, Record, Requests, SETUP_FILE, Setup, StageSummary, StageTally, Summary, TokenSource,
    create_records, json_line, write_json,
};

const STATUS_EVERY: Duration = Duration::from_secs(1);
/// Records are taken in batches, so that the sending thread never has to wake this one.
const BATCH_EVERY: Duration = Duration::from_millis(20);

pub struct Finished {
    pub record: Record,
    /// The output, escaped as JSON, if a tokenizer is to count it.
    pub text: Option<String>,
}

/// What the sending thread is doing now, which records tell only once their requests have ended.
pub struct Activity {
    stage: AtomicUsize,
    in_flight: AtomicUsize,
}

impl Activity {
    pub fn begin(&self, stage: usize) {
        self.stage.store(stage, Relaxed);
        self.in_flight.fetch_add(1, Relaxed);
    }

    pub fn end(&self) {
        self.in_flight.fetch_sub(1, Relaxed);
    }
}

pub struct Recorder<'a> {
    pub activity: Arc<Activity>,
    setup: &'a Setup,
    simulated: bool,
    output: Option<(PathBuf, BufWriter<File>)>,
    vocabulary: Arc<Vocabulary>,
    earlier: Vec<StageSummary>,
    current: StageTally<'a>,
    /// The median of the last period in which a request of this stage succeeded.
    shown_ttft_us: Option<u64>,
}

impl<'a> Recorder<'a> {
    pub fn new(setup: &'a Setup, dir: Option<PathBuf>, vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let mut output = None;
        if let Some(dir) = dir {
            let records = create_records(&dir)?;
            write_json(&dir.join(SETUP_FILE), setup)?;
            output = Some((dir, BufWriter::with_capacity(1 << 16, records)));
        }
        Ok(Self {
            current: StageTally::new(setup),
            simulated: setup.simulated,
            setup,
            output,
            vocabulary,
            earlier: Vec::new(),
            activity: Arc::new(Activity { stage: WARM_UP.into(), in_flight: 0.into() }),
            shown_ttft_us: None,
        })
    }

    /// Returns when the last sender has gone.
    pub fn take_all(&mut self, records: Receiver<Finished>) -> Result<()> {
        let (mut since, mut recent_ttft_us) = (Instant::now(), Vec::new());
        loop {
            match records.try_recv() {
                Ok(finished) => {
                    let record = self.count_tokens(finished);
                    recent_ttft_us.extend(record.ttft_us.filter(|_| record.error.is_none()));
                    self.add(&record)?;
                }
                Err(TryRecvError::Empty) => {
                    self.write(Write::flush)?;
                    std::thread::sleep(BATCH_EVERY);
                }
                Err(TryRecvError::Disconnected) => return self.write(Write::flush),
            }
            if since.elapsed() >= STATUS_EVERY {
                self.report(std::mem::take(&mut recent_ttft_us), since.elapsed());
                since = Instant::now();
            }
        }
    }

    pub fn finish(
        mut self,
        complete: bool,
        readings: &BTreeMap<usize, Gauges>,
        mut stops: BTreeMap<usize, String>,
        canaries: Vec<Option<Canaries>>,
    ) -> Result<Summary> {
        if self.current.requests().total > 0 {
            self.close_stage();
        }
        self.earlier.iter_mut().zip(canaries).for_each(|(stage, own)| stage.canaries = own);
        // The servers count the requests of all shards, so only the merged run is held against them.
        for (stage, gauges) in
            self.earlier.iter_mut().zip(readings.values()).filter(|_| self.setup.shards == 1)
        {
            stage.take_readings(gauges, self.setup);
        }
        for (number, stage) in self.earlier.iter_mut().enumerate() {
            stage.stopped_early = stops.remove(&number);
        }
        let gaps = if complete { Vec::new() } else { vec!["The run was interrupted.".to_owned()] };
        let summary =
            Summary::new(Setup { simulated: self.simulated, ..self.setup.clone() }, self.earlier, gaps);
        if let Some((dir, _)) = &self.output {
            summary.write(dir)?;
        }
        Ok(summary)
    }

    fn count_tokens(&self, Finished { record, text }: Finished) -> Record {
        let text = text.and_then(|escaped| serde_json::from_str::<String>(&format!("\"{escaped}\"")).ok());
        match text.and_then(|text| self.vocabulary.count(&text)) {
            Some(output_tokens @ 1..) => {
                Record { output_tokens, output_tokens_from: Some(TokenSource::Tokenizer), ..record }
            }
            _ => record,
        }
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        while self.earlier.len() < record.stage {
            self.close_stage();
        }
        self.current.add(record);
        if self.output.is_none() {
            return Ok(());
        }
        let line = json_line(record)?;
        self.write(|file| file.write_all(&line))
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>) -> Result<()> {
        let Some((dir, file)) = &mut self.output else { return Ok(()) };
        write(file).context(Kind::Failed, format_args!("cannot write records to {}", dir.display()))
    }

    fn close_stage(&mut self) {
        let tally = std::mem::replace(&mut self.current, StageTally::new(self.setup));
        self.shown_ttft_us = None;
        self.simulated |= tally.simulated;
        self.earlier.push(tally.finish(self.setup.stages[self.earlier.len()]));
    }

    fn report(&mut self, mut recent_ttft_us: Vec<u64>, period: Duration) {
        let (stage, in_flight) = (self.activity.stage.load(Relaxed), self.activity.in_flight.load(Relaxed));
        if stage == WARM_UP {
            return;
        }
        recent_ttft_us.sort_unstable();
        self.shown_ttft_us = recent_ttft_us.get(recent_ttft_us.len() / 2).copied().or(self.shown_ttft_us);
        let rate = recent_ttft_us.len() as f64 / period.as_secs_f64();
        let (Requests { ok, failed, .. }, rate, ttft_us) = match stage == self.earlier.len() {
            true => (self.current.requests(), rate, self.shown_ttft_us),
            false => Default::default(),
        };
        let ttft = ttft_us.map(|ttft| format!(", TTFT {:.0} ms", ttft as f64 / 1e3)).unwrap_or_default();
        let (stage, stages) = (stage + 1, self.setup.stages.len());
        progress::status(format_args!(
            "stage {stage} of {stages}: {ok} ok, {failed} failed, {in_flight} open, {rate:.1} requests/s{ttft}"
        ));
    }
}
