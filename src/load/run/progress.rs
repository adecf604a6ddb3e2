//! Passes on what the client says of each request: to the recorder's thread, and to the watch for a hopeless stage.

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::early_stop::EarlyStop;
use super::recorder::{Activity, Finished};
use crate::load::client::exchange::Observer;
use crate::load::prompts::source::WARM_UP;
use crate::summary::Record;
use crate::sync::lock;

pub struct Progress {
    pub activity: Arc<Activity>,
    pub early_stop: Mutex<EarlyStop>,
    /// The recorder ends when this is taken away.
    pub finished: Mutex<Option<SyncSender<Finished>>>,
}

impl Observer for Progress {
    fn began(&self, stage: usize) {
        if stage != WARM_UP {
            self.activity.begin(stage);
        }
    }

    fn sent(&self, record: &Record, scheduled: Instant, sent: Instant) {
        if record.stage != WARM_UP {
            lock(&self.early_stop).sent(record.index, scheduled, sent);
        }
    }

    fn heard_output(&self, record: &Record) {
        if record.stage != WARM_UP {
            lock(&self.early_stop).heard(record.index);
        }
    }

    fn ended(&self, record: Record, text: Option<String>) {
        if record.stage != WARM_UP {
            self.activity.end();
            lock(&self.early_stop).ended(&record);
            // The recorder leaves early only with an error of its own, which ends the run.
            if let Some(finished) = lock(&self.finished).as_ref() {
                _ = finished.send(Finished { record, text });
            }
        }
    }
}
