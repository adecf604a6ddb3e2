//! The servers' number over a run in which it changed.

use serde::{Deserialize, Serialize};

use super::model::Summary;
use super::samples::rounded;

/// It holds until the next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fleet {
    /// From the start of the run, as a stage's `start_s` is.
    pub at_s: f64,
    /// Those that are not on their way out.
    pub pods: u64,
    pub ready: u64,
    /// Those of every pod on a node, ready or not.
    pub gpus: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Scaling {
    pub timeline: Vec<Fleet>,
    pub rises: Vec<Rise>,
    /// From the first stage's start to the last one's end.
    pub gpu_seconds: f64,
}

/// More pods were asked for.
#[derive(Serialize, Deserialize)]
pub struct Rise {
    pub at_s: f64,
    pub pods: u64,
    /// None if so many never were.
    pub ready_after_s: Option<f64>,
}

impl Summary {
    /// `timeline` is in order, and begins before the load.
    pub fn take_timeline(&mut self, mut timeline: Vec<Fleet>) {
        timeline.dedup_by_key(|fleet| (fleet.pods, fleet.ready, fleet.gpus));
        timeline.iter_mut().for_each(|fleet| fleet.at_s = rounded(fleet.at_s.max(0.0)));
        let gpu_seconds = |from: f64, to: f64| {
            let ends = timeline.iter().skip(1).map(|next| next.at_s).chain([f64::MAX]);
            let parts = timeline
                .iter()
                .zip(ends)
                .map(|(own, end)| own.gpus as f64 * (end.min(to) - own.at_s.max(from)).max(0.0));
            rounded(parts.sum())
        };
        let (mut first, mut last) = (f64::MAX, 0.0);
        for stage in &mut self.stages {
            if let Some((start, seconds)) = stage.start_s.zip(stage.duration_s) {
                stage.gpu_seconds = Some(gpu_seconds(start, start + seconds));
                (first, last) = (first.min(start), start + seconds);
            }
        }
        // Pods are made one by one, so those within a second of each other are one rise.
        let mut rises = Vec::<Rise>::new();
        for (place, fleet) in
            timeline.iter().enumerate().skip(1).filter(|(place, own)| own.pods > timeline[place - 1].pods)
        {
            let at_s = rises.pop_if(|rise| fleet.at_s - rise.at_s < 1.0).map_or(fleet.at_s, |rise| rise.at_s);
            let ready = timeline[place..].iter().find(|later| later.ready >= fleet.pods);
            rises.push(Rise {
                at_s,
                pods: fleet.pods,
                ready_after_s: ready.map(|later| rounded(later.at_s - at_s)),
            });
        }
        self.scaling = Some(Scaling { gpu_seconds: gpu_seconds(first, last), timeline, rises });
    }
}

impl Scaling {
    /// Sentences without their full stops.
    pub fn outcome(&self) -> impl Iterator<Item = String> {
        let ready = || self.timeline.iter().map(|fleet| fleet.ready);
        let range = ready().min().zip(ready().max());
        let whole = range.map(|(least, most)| {
            let count = if least == most {
                format!("stayed at {most}")
            } else {
                format!("ranged from {least} to {most}")
            };
            format!("The ready serving pods {count}, and the load took {:.0} GPU-seconds", self.gpu_seconds)
        });
        whole.into_iter().chain(self.rises.iter().map(|Rise { at_s, pods, ready_after_s }| {
            let ready = ready_after_s.map_or("which were never all ready".into(), |seconds| {
                format!("and they were ready {seconds:.1} s later")
            });
            format!("At {at_s:.1} s the pods rose to {pods}, {ready}")
        }))
    }
}
