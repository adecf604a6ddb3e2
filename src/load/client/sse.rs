//! Reads a stream of server-sent events and decides what it amounts to. An event is parsed in place.

use std::time::Duration;

use super::chunk::{Choice, Chunk, Output};
use super::event_template::EventTemplate;
use super::timeline::Timeline;
use super::usage::{Generated, Usage};
use crate::summary::{Failure, Outcome, excerpt};

const MAX_LINE_BYTES: usize = 4 << 20;
/// It is parsed again with each of its lines.
const MAX_PARTIAL_EVENT_BYTES: usize = 64 << 10;
/// A reply is cut after this many events for each token asked for, and the spare ones. Some servers send a letter at a time.
const EVENTS_PER_TOKEN: u64 = 8;
const SPARE_EVENTS: u64 = 256;
/// So much text counts as one more event.
const BYTES_PER_EVENT: usize = 64;

/// Times are counted from when the request was sent.
#[derive(Default)]
pub struct Transcript {
    pub timeline: Timeline,
    /// The first output that is not reasoning.
    pub first_answer: Option<Duration>,
    pub usage: Usage,
    /// As the server counted. Known once the stream is closed.
    pub generated: Option<Generated>,
    /// The output, where it is kept for a tokenizer to count.
    pub text: Option<String>,
    /// The server said `[DONE]`.
    pub done: bool,
    finished: bool,
    /// An event with a choice has come.
    opened: bool,
    /// Those with output, before the first answer.
    reasoning_events: u32,
    max_tokens: u64,
    events_left: u64,
    /// Of the last event that held one piece of text and changed nothing else.
    template: EventTemplate,
    partial_line: Vec<u8>,
    /// The data so far of an event that goes on over several lines.
    partial_event: Vec<u8>,
    /// What an `event:` line said of the data that follows.
    announced: Option<Announced>,
    /// The start of whatever in the body is not events.
    stray: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Announced {
    Error,
    Ping,
}

impl Transcript {
    pub fn new(keep_text: bool, max_tokens: u64) -> Self {
        let events_left = max_tokens.saturating_mul(EVENTS_PER_TOKEN).saturating_add(SPARE_EVENTS);
        Self { text: keep_text.then(String::new), max_tokens, events_left, ..Self::default() }
    }

    /// Takes the bytes that arrived at time `at`, wherever they were split.
    pub fn feed(&mut self, mut bytes: &[u8], at: Duration) -> Result<(), Failure> {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            if self.partial_line.is_empty() {
                self.line(&bytes[..end], at)?;
            } else {
                let mut line = std::mem::take(&mut self.partial_line);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, at)?;
                line.clear();
                self.partial_line = line;
            }
            bytes = &bytes[end + 1..];
        }
        if self.partial_line.len() + bytes.len() > MAX_LINE_BYTES {
            return Err(Failure::new(Outcome::Malformed, "an event is over the limit of 4 MiB"));
        }
        self.partial_line.extend_from_slice(bytes);
        Ok(())
    }

    /// Judges a stream that has ended in good order.
    pub fn close(&mut self, at: Duration) -> Result<(), Failure> {
        let unfinished_event = self.partial_line.starts_with(b"data:");
        let fed = self.feed(b"\n", at);
        self.count_tokens();
        let has_output = self.timeline.first.is_some();
        match fed {
            Err(failure) if unfinished_event && failure.outcome == Outcome::Malformed => {
                Err(Failure::new(Outcome::Cut, "the stream ended inside an event"))
            }
            Err(failure) => Err(failure),
            Ok(()) if self.announced == Some(Announced::Error) => {
                Err(Failure::new(Outcome::StreamError, "an error event with no data"))
            }
            Ok(()) if serde_json::from_slice(&self.stray).is_ok_and(|body: Chunk| body.is_error()) => {
                Err(Failure::new(Outcome::StreamError, excerpt(&self.stray)))
            }
            Ok(()) if !self.partial_event.is_empty() => {
                Err(Failure::new(Outcome::Cut, "the stream ended inside an event"))
            }
            Ok(()) if has_output && (self.done || self.finished) => Ok(()),
            Ok(()) if has_output => Err(Failure::new(Outcome::Cut, "the stream ended with no finish reason")),
            Ok(()) if self.stray.is_empty() => Err(Failure::new(Outcome::Empty, "the stream held no output")),
            Ok(()) => {
                Err(Failure::new(Outcome::Malformed, format!("not a stream: {}", excerpt(&self.stray))))
            }
        }
    }

    fn count_tokens(&mut self) {
        let events = self.timeline.events();
        let reasoning_events = if self.first_answer.is_some() { self.reasoning_events } else { events };
        let generated = self.usage.generated(events, reasoning_events);
        self.generated = generated.map(|count| Generated { hidden: self.timeline.settle(count), ..count });
    }

    fn line(&mut self, line: &[u8], at: Duration) -> Result<(), Failure> {
        if self.done || line.is_empty() {
            return Ok(());
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (field, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        match (field, rest.get(1..).unwrap_or_default().trim_ascii()) {
            (b"data", b"[DONE]") => self.done = true,
            (b"error", _) => return Err(Failure::new(Outcome::StreamError, excerpt(line))),
            (b"event", b"error") => self.announce(Announced::Error),
            (b"event", b"ping") => self.announce(Announced::Ping),
            (b"data", b"") | (b"" | b"event" | b"id" | b"retry", _) => {}
            (b"data", data) => self.data(data, at)?,
            _ => self.stray.extend(line.iter().take(4096 - self.stray.len())),
        }
        Ok(())
    }

    fn announce(&mut self, kind: Announced) {
        self.announced = Some(kind);
        self.template.clear();
    }

    fn data(&mut self, data: &[u8], at: Duration) -> Result<(), Failure> {
        if let Some(text) = self.template.filling(data) {
            return self.output([text], at);
        }
        self.template.clear();
        match self.announced.take() {
            Some(Announced::Error) => return Err(Failure::new(Outcome::StreamError, excerpt(data))),
            Some(Announced::Ping) if !data.starts_with(b"{") => return Ok(()),
            _ => {}
        }
        let mut joined = std::mem::take(&mut self.partial_event);
        let data = if joined.is_empty() {
            data
        } else {
            joined.push(b'\n');
            joined.extend_from_slice(data);
            &joined
        };
        match serde_json::from_slice(data) {
            Ok(event) => self.event(event, data, at),
            Err(error) if error.is_eof() && data.len() < MAX_PARTIAL_EVENT_BYTES => {
                self.partial_event = data.to_vec();
                Ok(())
            }
            Err(error) => Err(Failure::new(Outcome::Malformed, format!("{error}: {}", excerpt(data)))),
        }
    }

    fn event(&mut self, event: Chunk, data: &[u8], at: Duration) -> Result<(), Failure> {
        if event.is_error() {
            return Err(Failure::new(Outcome::StreamError, excerpt(data)));
        }
        if let Some(choice) = event.choice() {
            let Output { reasoning, answer } = choice.output();
            if answer.is_some() && self.first_answer.is_none() {
                self.first_answer = Some(at);
                self.reasoning_events = self.timeline.events() + u32::from(reasoning.is_some());
            }
            if answer.or(reasoning).is_some() {
                let texts = [reasoning, answer].map(|raw| raw?.strip_prefix('"')?.strip_suffix('"'));
                if let (None, [Some(text), None] | [None, Some(text)]) = (&event.usage, texts) {
                    self.template.take(data, text);
                }
                self.output(texts.into_iter().flatten(), at)?;
                self.usage.outdate();
            } else {
                self.blank(choice, at);
            }
            self.opened = true;
            self.finished |= choice.is_last();
        }
        if let Some(counts) = event.usage {
            self.usage.update(counts);
        }
        Ok(())
    }

    fn blank(&mut self, choice: &Choice, at: Duration) {
        let is_greeting = choice.has_role() && !self.opened;
        match (self.finished, choice.is_last()) {
            (false, true) => self.timeline.blank_finish(at),
            (false, false) if !is_greeting => self.timeline.blank(at, self.max_tokens),
            _ => {}
        }
    }

    fn output<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>, at: Duration) -> Result<(), Failure> {
        self.timeline.output(at);
        let mut events = 1;
        for text in texts {
            events += text.len() / BYTES_PER_EVENT;
            if let Some(kept) = &mut self.text {
                // Still escaped as JSON: it is decoded once, and only if the server reports no usage.
                kept.push_str(text);
            }
        }
        self.events_left = self.events_left.checked_sub(events as u64).ok_or_else(|| {
            let asked = self.max_tokens;
            Failure::new(Outcome::Overrun, format!("the reply went on far past the {asked} tokens asked for"))
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TOKEN: &str = "data: {\"choices\":[{\"text\":\"é\\n\",\"finish_reason\":null}]}\n\n";
    const LAST: &str = "data: {\"choices\":[{\"text\":\"\",\"finish_reason\":\"length\"}]}\n\n";
    const DONE: &str = "data: [DONE]\n\n";

    fn delta(json: &str) -> String {
        format!("data:{{\"choices\":[{{\"delta\":{json}}}]}}\r\n\r\n")
    }

    /// Piece N arrives at N ms.
    fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Transcript, Outcome) {
        let mut transcript = Transcript::new(true, 100);
        let fed =
            (0..).zip(pieces).try_for_each(|(at, piece)| transcript.feed(piece, Duration::from_millis(at)));
        let result = fed.and_then(|()| transcript.close(Duration::from_secs(1)));
        (transcript, result.map_or_else(|failure| failure.outcome, |()| Outcome::Ok))
    }

    #[test]
    fn only_events_with_output_are_timed_and_any_channel_counts() {
        for (first, first_answer) in [
            (r#"{"reasoning":"hm"}"#, 4),
            (r#"{"reasoning_content":"hm","content":null}"#, 4),
            (r#"{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]}"#, 4),
            (r#"{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":""}]}"#, 4),
            (r#"{"reasoning_details":[{"type":"reasoning.text","text":"hm"}]}"#, 4),
            (r#"{"content":[{"type":"text","text":"yes"}]}"#, 2),
            (r#"{"tool_calls":[{"index":0}]}"#, 2),
        ] {
            let role = delta(r#"{"role":"assistant","content":"","tool_calls":[]}"#);
            let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":2}}\n\n";
            let pieces = [&role, ": ping\n", &delta(first), &delta("{}"), TOKEN, LAST, usage, DONE];
            let (transcript, outcome) = read(pieces.map(str::as_bytes));
            let times = [transcript.timeline.first, transcript.first_answer, transcript.timeline.last];
            assert_eq!(times.map(|time| time.unwrap().as_millis()), [2, first_answer, 4]);
            assert_eq!((outcome, transcript.timeline.gaps_us), (Outcome::Ok, vec![2000]));
            assert_eq!(transcript.generated.unwrap().tokens, 2);
        }
    }

    #[test]
    fn each_ending_has_its_class_wherever_the_bytes_are_split() {
        for (pieces, expected) in [
            (&[TOKEN, TOKEN, LAST][..], Outcome::Ok),
            (&[TOKEN, "data: [DONE]"], Outcome::Ok),
            (&[TOKEN, "data: {\"error\":{\"message\":\"oom\"}}\n\n", DONE], Outcome::StreamError),
            (&[TOKEN, "data: {\"object\":\"error\"}\n\n", DONE], Outcome::StreamError),
            (&[TOKEN, &LAST.replace("length", "abort"), DONE], Outcome::StreamError),
            (&[TOKEN, "event: error\ndata: {}\n\n", DONE], Outcome::StreamError),
            (&[TOKEN, "event: error\n\n", DONE], Outcome::StreamError),
            (&[TOKEN, &LAST.replace("length", "cancelled"), DONE], Outcome::StreamError),
            (&[TOKEN, &LAST.replace("\"length\"", r#"{"type":"abort"}"#), DONE], Outcome::StreamError),
            (&[TOKEN, "data: {\"detail\":\"oom\"}\n\n", DONE], Outcome::StreamError),
            (&[TOKEN, "{\"error\":\"oom\"}\n", DONE], Outcome::StreamError),
            (&[TOKEN, "data: {\"error\":false}\n\n", DONE], Outcome::Ok),
            (&[TOKEN, "event: ping\ndata: 2025-01-01 10:00\n\n", TOKEN, DONE], Outcome::Ok),
            (&["event: ping\n\n", TOKEN, DONE], Outcome::Ok),
            (&[&TOKEN.replace('[', "\r\ndata: ["), DONE], Outcome::Ok),
            (&[TOKEN, "data: {\"choices\":\n\n", TOKEN, DONE], Outcome::Malformed),
            (&[TOKEN, "data: {\"choices\":\n\n", DONE], Outcome::Cut),
            (&["{\n \"error\": \"oom\"\n}"], Outcome::StreamError),
            (&[DONE], Outcome::Empty),
            (&[LAST, DONE], Outcome::Empty),
            (&[LAST, "data: {\"usage\":{\"completion_tokens\":50}}\n\n", DONE], Outcome::Empty),
            (&[TOKEN, TOKEN], Outcome::Cut),
            (&[TOKEN, "data: {\"choi"], Outcome::Cut),
            (&[TOKEN, "data: nonsense\n\n", DONE], Outcome::Malformed),
            (&["<html>Sign in</html>"], Outcome::Malformed),
        ] {
            let stream = pieces.concat();
            for size in 1..=stream.len() {
                assert_eq!(read(stream.as_bytes().chunks(size)).1, expected, "{stream} in pieces of {size}");
            }
        }
    }

    #[test]
    fn usage_is_put_together_from_its_parts_and_a_count_that_output_follows_is_void() {
        let usage = |counts: &str| format!("data: {{\"usage\":{{{counts}}}}}\n\n");
        let opening = usage(r#""prompt_tokens":8,"completion_tokens":1"#);
        for (closing, expected) in [
            (r#""completion_tokens":5.0"#, Some(5)),
            (r#""prompt_tokens":0,"completion_tokens":0"#, None),
            (r#""prompt_tokens_details":{"cached_tokens":-1}"#, None),
        ] {
            let pieces = [TOKEN, &opening, TOKEN, &usage(closing), &usage(""), DONE];
            let (Transcript { usage, generated, .. }, outcome) = read(pieces.map(str::as_bytes));
            let found =
                (outcome, usage.prompt_tokens, generated.map(|count| count.tokens), usage.cached_tokens);
            assert_eq!(found, (Outcome::Ok, Some(8), expected, None), "{closing}");
        }
    }

    /// `@` stands for a text.
    const SHAPES: &[&str] = &[
        r#"{"id":"a","choices":[{"text":"@","finish_reason":null}],"usage":null}"#,
        r#"{"choices":[{"delta":{"content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"so","content":"@"}}]}"#,
        r#"{"choices":[{"delta":{"reasoning":"@","tool_calls":[{}]}}]}"#,
        r#"{"choices":[{"delta":{"content":[{"type":"thinking","thinking":[{"text":"@"}]}]}}]}"#,
        r#"{"choices":[{"text":"@","finish_reason":"stop"}]}"#,
        r#"{"choices":[{"text":"@"}],"usage":{"completion_tokens":3}}"#,
        r#"{"choices":[{"text":"@"}],"usage":{"completion_tokens":4}}"#,
    ];
    const TEXTS: &[&[u8]] = &[b"", b" the", b"a", b"\xc3\xa9", br"\n", br#"\""#, br#"a","index":""#];
    const BROKEN_TEXTS: &[&[u8]] = &[b"\"", b"\\", b"\t", b"\xc3", br#"a"}],"error":[{"a":""#];

    /// Runs of events of one shape, as servers send them.
    fn events() -> impl Strategy<Value = Vec<Vec<u8>>> {
        let text = prop_oneof![30 => select(TEXTS), 1 => select(BROKEN_TEXTS)];
        let run = (select(SHAPES), select(&["\n\n", "\r\n\r\n"][..]), prop::collection::vec(text, 1..5));
        let run = run.prop_map(|(shape, end, texts)| {
            let (before, after) = shape.split_once('@').unwrap();
            let event =
                |text| [b"data: ", before.as_bytes(), text, after.as_bytes(), end.as_bytes()].concat();
            texts.into_iter().map(event).collect::<Vec<_>>()
        });
        prop::collection::vec(run, 1..6).prop_map(|runs| runs.concat())
    }

    /// All that a stream amounts to, when event N arrives at N ms and `feed` hands it over.
    fn findings(
        events: &[Vec<u8>],
        mut feed: impl FnMut(&mut Transcript, &[u8], Duration) -> Result<(), Failure>,
    ) -> String {
        let mut transcript = Transcript::new(true, 100);
        let fed = (0..)
            .zip(events)
            .try_for_each(|(at, event)| feed(&mut transcript, event, Duration::from_millis(at)));
        let failure = fed.and_then(|()| transcript.close(Duration::from_secs(1))).err();
        let Transcript { timeline, first_answer, generated, text, .. } = transcript;
        let failure = failure.map(|failure| (failure.outcome, failure.message));
        format!("{:?}", (failure, timeline, first_answer, generated, text))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn neither_the_mould_nor_any_split_changes_what_the_full_parser_finds(
            events in events(),
            sizes in prop::collection::vec(1..120_usize, 1..8),
        ) {
            let parsed = findings(&events, |transcript, event, at| {
                transcript.template = EventTemplate::default();
                transcript.feed(event, at)
            });
            let mut sizes = sizes.iter().cycle();
            let split = findings(&events, |transcript, mut rest, at| {
                while !rest.is_empty() {
                    let size = rest.len().min(*sizes.next().unwrap());
                    transcript.feed(rest.split_off(..size).unwrap(), at)?;
                }
                Ok(())
            });
            prop_assert_eq!(split, parsed);
        }
    }

    #[test]
    fn the_next_token_fits_the_mould_of_the_last() {
        let (transcript, _) = read([TOKEN.as_bytes()]);
        let next = br#"{"choices":[{"text":" next","finish_reason":null}]}"#;
        assert_eq!(transcript.template.filling(next), Some(" next"));
    }
}
