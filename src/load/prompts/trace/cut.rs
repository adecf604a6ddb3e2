//! Takes the part of a trace that is to be sent, at the speed and within the context asked for.

use super::Trace;
use crate::error::{Error, Result};
use crate::load::workload::trace_file::Cut;

impl Trace {
    pub fn cut(mut self, cut: Cut) -> Result<Self> {
        self.prefixes.finish();
        let (all, start_us) = (self.arrivals.len(), cut.start.as_micros() as i64);
        let end_us = cut.duration.map_or(i64::MAX, |duration| start_us + duration.as_micros() as i64);
        let last_s = self.arrivals.last().map_or(0, |last| last.at_us) as f64 / 1e6;
        self.arrivals.retain(|arrival| (start_us..end_us).contains(&arrival.at_us));
        let in_window = self.arrivals.len();
        self.arrivals.truncate(cut.requests.map_or(all, |most| most as usize));
        let (kept, Some(first)) = (self.arrivals.len(), self.arrivals.first().copied()) else {
            return Err(Error::input(format!(
                "no request of the trace is in that window; the last is at {last_s:.1} s"
            )));
        };
        if kept < all {
            self.notes.push(format!("The trace was cut to {kept} of its {all} requests."));
        }
        for arrival in &mut self.arrivals {
            arrival.at_us = ((arrival.at_us - first.at_us) as f64 / cut.speed).round() as i64;
        }
        let fills_window = kept == in_window && end_us as f64 / 1e6 <= last_s;
        self.span_us = if fills_window {
            ((end_us - start_us) as f64 / cut.speed) as i64
        } else {
            self.arrivals[kept - 1].at_us
        };
        self.sessions.retain(|steps| steps[0].arrival < kept);
        for steps in &mut self.sessions {
            steps.retain(|step| step.arrival < kept);
            steps.iter_mut().for_each(|step| step.pause = step.pause.div_f64(cut.speed));
        }
        cut.max_context.into_iter().for_each(|context| self.fit(context));
        Ok(self)
    }

    /// A prompt keeps its start, which is what others share. A reply keeps up to half of the context.
    fn fit(&mut self, context: u32) {
        let (mut shortened, mut lost) = (0, 0);
        for arrival in self.arrivals.iter_mut().filter(|own| own.tokens() > context.into()) {
            (shortened, lost) = (shortened + 1, lost + arrival.tokens() - u64::from(context));
            arrival.output =
                arrival.output.max(1).min(context.saturating_sub(arrival.input.max(1)).max(context / 2));
            arrival.input = context - arrival.output;
        }
        if shortened > 0 {
            let all = self.arrivals.len();
            self.notes.push(format!(
                "{shortened} of the trace's {all} requests were shortened to fit a context of {context}, by {lost} tokens in all."
            ));
        }
    }

    /// Such requests would only be refused, once the GPUs were held.
    pub fn require_fit(&self, context: u64) -> Result<()> {
        let over = self.arrivals.iter().map(|arrival| arrival.tokens()).filter(|tokens| *tokens > context);
        let Some(longest) = over.clone().max() else { return Ok(()) };
        let (over, all) = (over.count(), self.arrivals.len());
        Err(Error::input(format!(
            "{over} of the trace's {all} requests do not fit the server's context of {context} tokens; the longest has {longest}"
        ))
        .hint(format!("shorten them with --max-context {context} or `load.trace.max_context`, or give the server a longer context")))
    }
}
