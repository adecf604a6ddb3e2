//! Reads a stream of server-sent events and decides what it amounts to. An event is parsed in place.

use std::fmt;
use std::time::Duration;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::mould::Mould;
use super::record::{Failure, Outcome, excerpt};

const MAX_LINE_BYTES: usize = 4 << 20;
/// It is parsed again with each of its lines.
const MAX_PARTIAL_EVENT_BYTES: usize = 64 << 10;

/// Times are counted from when the request was sent.
#[derive(Default)]
pub struct Transcript {
    pub first_output: Option<Duration>,
    /// The first output that is not reasoning.
    pub first_answer: Option<Duration>,
    pub last_output: Option<Duration>,
    /// From each event with output to the next.
    pub gaps_us: Vec<u32>,
    pub usage: Usage,
    /// The output, where it is kept for a tokenizer to count.
    pub text: Option<String>,
    /// The server said `[DONE]`.
    pub done: bool,
    finished: bool,
    /// Of the last event that held one piece of text and changed nothing else.
    mould: Mould,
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

#[derive(Default)]
pub struct Usage {
    pub prompt_tokens: Option<u32>,
    pub completion_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
}

/// As one event gives them: maybe only some, and with 0 or -1 for one that is not known.
#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<f64>,
}

impl Usage {
    fn update(&mut self, counts: Counts) {
        let known =
            |count: Option<f64>, least| count.filter(|count| *count >= least).map(|count| count as u32);
        let cached = counts.prompt_tokens_details.and_then(|details| details.cached_tokens);
        self.prompt_tokens = known(counts.prompt_tokens, 1.0).or(self.prompt_tokens);
        self.completion_tokens = known(counts.completion_tokens, 1.0).or(self.completion_tokens);
        self.cached_tokens = known(cached, 0.0).or(self.cached_tokens);
    }
}

type Raw<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    choices: Option<FirstChoice<'a>>,
    usage: Option<Counts>,
    error: Raw<'a>,
    /// FastAPI's word for an error.
    detail: Raw<'a>,
    object: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    text: Raw<'a>,
    delta: Option<Delta<'a>>,
    finish_reason: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    content: Raw<'a>,
    refusal: Raw<'a>,
    tool_calls: Raw<'a>,
    reasoning: Raw<'a>,
    reasoning_content: Raw<'a>,
}

impl Transcript {
    pub fn new(keep_text: bool) -> Self {
        Self { text: keep_text.then(String::new), ..Self::default() }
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
        match self.feed(b"\n", at) {
            Err(failure) if unfinished_event && failure.outcome == Outcome::Malformed => {
                Err(Failure::new(Outcome::Cut, "the stream ended inside an event"))
            }
            Err(failure) => Err(failure),
            Ok(()) if self.announced == Some(Announced::Error) => {
                Err(Failure::new(Outcome::StreamError, "an error event with no data"))
            }
            Ok(()) if serde_json::from_slice(&self.stray).is_ok_and(|body: Event| body.is_error()) => {
                Err(Failure::new(Outcome::StreamError, excerpt(&self.stray)))
            }
            Ok(()) if !self.partial_event.is_empty() => {
                Err(Failure::new(Outcome::Cut, "the stream ended inside an event"))
            }
            Ok(()) if self.first_output.is_some() && (self.done || self.finished) => Ok(()),
            Ok(()) if self.first_output.is_some() => {
                Err(Failure::new(Outcome::Cut, "the stream ended with no finish reason"))
            }
            Ok(()) if self.stray.is_empty() => Err(Failure::new(Outcome::Empty, "the stream held no output")),
            Ok(()) => {
                Err(Failure::new(Outcome::Malformed, format!("not a stream: {}", excerpt(&self.stray))))
            }
        }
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
        self.mould.clear();
    }

    fn data(&mut self, data: &[u8], at: Duration) -> Result<(), Failure> {
        if let Some(text) = self.mould.filling(data) {
            self.output([text], at);
            return Ok(());
        }
        self.mould.clear();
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

    fn event(&mut self, event: Event, data: &[u8], at: Duration) -> Result<(), Failure> {
        let is_error = event.is_error();
        let choice = event.choices.and_then(|first| first.0).unwrap_or_default();
        let finish_reason = filled(choice.finish_reason);
        if is_error || finish_reason.is_some_and(is_broken_off) {
            return Err(Failure::new(Outcome::StreamError, excerpt(data)));
        }
        self.finished |= finish_reason.is_some();
        let delta = choice.delta.unwrap_or_default();
        let answer =
            [choice.text, delta.content, delta.refusal, delta.tool_calls].into_iter().find_map(filled);
        let reasoning = filled(delta.reasoning).or(filled(delta.reasoning_content));
        if answer.is_some() {
            self.first_answer.get_or_insert(at);
        }
        if answer.or(reasoning).is_some() {
            let texts = [reasoning, answer].map(|raw| raw?.strip_prefix('"')?.strip_suffix('"'));
            if let (None, [Some(text), None] | [None, Some(text)]) = (&event.usage, texts) {
                self.mould.take(data, text);
            }
            self.output(texts.into_iter().flatten(), at);
            // A count from before this output is no longer the total.
            self.usage.completion_tokens = None;
        }
        if let Some(counts) = event.usage {
            self.usage.update(counts);
        }
        Ok(())
    }

    fn output<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>, at: Duration) {
        self.first_output.get_or_insert(at);
        if let Some(previous) = self.last_output.replace(at) {
            self.gaps_us.push(at.saturating_sub(previous).as_micros().try_into().unwrap_or(u32::MAX));
        }
        if let Some(text) = &mut self.text {
            // Still escaped as JSON: it is decoded once, and only if the server reports no usage.
            text.extend(texts);
        }
    }
}

impl Event<'_> {
    fn is_error(&self) -> bool {
        filled(self.error).is_some_and(|error| error != "false")
            || filled(self.object) == Some("\"error\"")
            || (filled(self.detail).is_some() && self.choices.is_none())
    }
}

/// vLLM and SGLang say `abort`, and TensorRT-LLM `cancelled` or `timeout`. Some wrap the word in an object.
fn is_broken_off(finish_reason: &str) -> bool {
    ["\"error\"", "\"abort\"", "\"cancelled\"", "\"timeout\""].iter().any(|word| finish_reason.contains(word))
}

fn filled(raw: Raw<'_>) -> Option<&str> {
    raw.map(RawValue::get).filter(|json| !matches!(*json, "\"\"" | "[]"))
}

/// The one choice that was asked for, without a `Vec` to hold it.
struct FirstChoice<'a>(Option<Choice<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for FirstChoice<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstChoice(None))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for FirstChoice<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of choices")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut choices: A) -> Result<Self, A::Error> {
        let first = choices.next_element()?;
        while choices.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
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
        let mut transcript = Transcript::new(true);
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
            (r#"{"tool_calls":[{"index":0}]}"#, 2),
        ] {
            let role = delta(r#"{"role":"assistant","content":"","tool_calls":[]}"#);
            let usage = "data: {\"choices\":[],\"usage\":{\"completion_tokens\":7}}\n\n";
            let pieces = [&role, ": ping\n", &delta(first), &delta("{}"), TOKEN, LAST, usage, DONE];
            let (transcript, outcome) = read(pieces.map(str::as_bytes));
            let times = [transcript.first_output, transcript.first_answer, transcript.last_output];
            assert_eq!(times.map(|time| time.unwrap().as_millis()), [2, first_answer, 4]);
            assert_eq!((outcome, transcript.gaps_us), (Outcome::Ok, vec![2000]));
            assert_eq!(transcript.usage.completion_tokens, Some(7));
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
            let (Transcript { usage, .. }, outcome) = read(pieces.map(str::as_bytes));
            let found = (outcome, usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens);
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
        let mut transcript = Transcript::new(true);
        let fed = (0..)
            .zip(events)
            .try_for_each(|(at, event)| feed(&mut transcript, event, Duration::from_millis(at)));
        let failure = fed.and_then(|()| transcript.close(Duration::from_secs(1))).err();
        let Transcript { first_output, first_answer, last_output, gaps_us, usage, text, .. } = transcript;
        let failure = failure.map(|failure| (failure.outcome, failure.message));
        format!(
            "{:?}",
            (failure, first_output, first_answer, last_output, gaps_us, usage.completion_tokens, text)
        )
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
                transcript.mould = Mould::default();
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
        assert_eq!(transcript.mould.filling(next), Some(" next"));
    }
}
