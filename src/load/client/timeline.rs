//! When each token of a reply arrived.
//!
//! An event with no text may be a token, such as a special one or part of a character. It may as well be a
//! keep-alive, or only carry the finish reason. The server's count decides, so that the tokens and the time of a
//! reply cover the same span.

use std::time::Duration;

use super::usage::Generated;

/// Times are counted from when the request was sent.
#[derive(Debug, Default)]
pub struct Timeline {
    pub first: Option<Duration>,
    pub last: Option<Duration>,
    /// From each event with a token to the next.
    pub gaps_us: Vec<u32>,
    /// Events with no text: before the first that had some, after it, and the one with the finish reason.
    leading: Vec<Duration>,
    inner: Vec<Duration>,
    finish: Option<Duration>,
}

impl Timeline {
    pub fn events(&self) -> u32 {
        self.gaps_us.len() as u32 + u32::from(self.first.is_some())
    }

    pub fn output(&mut self, at: Duration) {
        self.first.get_or_insert(at);
        if let Some(previous) = self.last.replace(at) {
            self.gaps_us.push(at.saturating_sub(previous).as_micros().try_into().unwrap_or(u32::MAX));
        }
    }

    /// No more than `max_tokens` of these can be tokens, so keep-alives neither fill memory nor hide a stall for long.
    pub fn blank(&mut self, at: Duration, max_tokens: u64) {
        let blanks = if self.first.is_some() { &mut self.inner } else { &mut self.leading };
        if blanks.len() as u64 <= max_tokens {
            blanks.push(at);
        }
    }

    pub fn blank_finish(&mut self, at: Duration) {
        self.finish = Some(at);
    }

    /// When the last of what may be tokens arrived, once there has been text.
    pub fn last_progress(&self) -> Option<Duration> {
        self.last.max(self.inner.last().copied())
    }

    /// Takes in as many events with no text as there are tokens without an event.
    /// Returns how many tokens came before the timeline begins.
    pub fn settle(&mut self, generated: Generated) -> u32 {
        let (leading, inner) = (std::mem::take(&mut self.leading), std::mem::take(&mut self.inner));
        let hidden = if leading.len() >= generated.hidden as usize { 0 } else { generated.hidden };
        let mut missing = (generated.tokens - hidden).saturating_sub(self.events()) as usize;
        let inner = last_of(&inner, missing);
        missing -= inner.len();
        // A keep-alive taken for the first token would flatter the server, so here the count must match.
        let is_exact = missing == leading.len() + usize::from(self.finish.is_some())
            || (missing == leading.len() && missing > 1);
        let leading = last_of(&leading, if is_exact || self.first.is_none() { missing } else { 0 });
        missing -= leading.len();
        let finish = self.finish.take().filter(|_| missing > 0);
        self.insert([leading, inner, finish.filter(|_| missing == 1).as_slice()].concat());
        // Where more are missing, it is not known that this event held one, only that all were made by then.
        self.last = self.last.map(|last| last.max(finish.unwrap_or(last)));
        hidden
    }

    fn insert(&mut self, mut times: Vec<Duration>) {
        if times.is_empty() {
            return;
        }
        let Self { first, gaps_us, .. } = std::mem::take(self);
        if let Some(mut time) = first {
            times.extend([0].iter().chain(&gaps_us).map(|gap| {
                time += Duration::from_micros(u64::from(*gap));
                time
            }));
        }
        times.sort();
        times.into_iter().for_each(|time| self.output(time));
    }
}

fn last_of(times: &[Duration], most: usize) -> &[Duration] {
    &times[times.len().saturating_sub(most)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_with_no_text_are_tokens_as_far_as_the_count_says() {
        // One character for each millisecond: `t` has text, `.` has none, and `f` has only the finish reason.
        for (stream, tokens, hidden, expected) in [
            ("tt..f", 5, 0, (0, 4, 5, 0)),
            ("tt..f", 4, 0, (0, 3, 4, 0)),
            ("tt..f", 2, 0, (0, 1, 2, 0)),
            ("t.t.t", 5, 0, (0, 4, 5, 0)),
            ("..ttf", 5, 0, (0, 4, 5, 0)),
            ("..ttf", 4, 0, (0, 3, 4, 0)),
            ("..ttf", 2, 0, (2, 3, 2, 0)),
            (".tttf", 4, 0, (1, 4, 4, 0)),
            ("..ttf", 9, 0, (2, 4, 2, 0)),
            ("....f", 5, 0, (0, 4, 5, 0)),
            ("    f", 1, 0, (4, 4, 1, 0)),
            ("  ttf", 4, 2, (2, 3, 2, 2)),
            ("..ttf", 4, 2, (0, 3, 4, 0)),
        ] {
            let mut timeline = Timeline::default();
            for (at, kind) in (0..).map(Duration::from_millis).zip(stream.chars()) {
                match kind {
                    't' => timeline.output(at),
                    '.' => timeline.blank(at, 100),
                    'f' => timeline.blank_finish(at),
                    _ => {}
                }
            }
            let before = timeline.settle(Generated { tokens, hidden });
            let [first, last] = [timeline.first, timeline.last].map(|time| time.unwrap().as_millis());
            assert_eq!((first, last, timeline.events(), before), expected, "`{stream}` of {tokens} tokens");
        }
    }
}
