//! Passes on what the client says of each request: to the recorder's thread, and to the watch for a hopeless stage.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use tokio::time::Instant;

use super::early_stop::EarlyStop;
use super::recorder::{Activity, Finished};
use crate::load::client::exchange::Observer;
use crate::summary::Record;

pub struct Progress {
    pub activity: Arc<Activity>,
    pub early_stop: RefCell<EarlyStop>,
    /// Off while warming up, when requests leave no record.
    pub recording: Cell<bool>,
    /// The recorder ends when this is taken away.
    pub finished: RefCell<Option<SyncSender<Finished>>>,
}

impl Observer for Progress {
    fn began(&self, stage: usize) {
        self.activity.begin(stage);
    }

    fn sent(&self, index: u64, scheduled: Instant, sent: Instant) {
        self.early_stop.borrow_mut().sent(index, scheduled, sent);
    }

    fn heard_output(&self, index: u64) {
        self.early_stop.borrow_mut().heard(index);
    }

    fn ended(&self, record: Record, text: Option<String>) {
        self.activity.end();
        if let Some(finished) = self.finished.borrow().as_ref().filter(|_| self.recording.get()) {
            self.early_stop.borrow_mut().ended(&record);
            // The recorder leaves early only with an error of its own, which ends the run.
            finished.send(Finished { record, text }).ok();
        }
    }
}
