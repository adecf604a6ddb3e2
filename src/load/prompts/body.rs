//! The JSON around a prompt, and the tokens that the server adds to it.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use rand::Rng;
use serde_json::json;

use super::vocabulary::Vocabulary;
use crate::load::client::exchange::Prompt;
use crate::load::workload::parse::Workload;
use crate::summary::Api;

/// A user's message opens with a fixed word: some chat templates trim the space from the first one, which
/// would change its count from prompt to prompt.
const USER: &str = r#"{"role":"user","content":"Say"#;
const CLOSING_BYTES: usize = 64;

pub struct Envelope {
    pub vocabulary: Arc<Vocabulary>,
    pub chat: bool,
    opening: String,
    /// Tokens in a prompt of one message, besides its words.
    pub overhead: u64,
    /// Tokens that each reply and the next message add, besides their text.
    pub turn_overhead: u64,
}

pub struct Body<'a> {
    envelope: &'a Envelope,
    bytes: Vec<u8>,
}

impl Envelope {
    pub fn new(workload: &Workload, model: &str, vocabulary: Arc<Vocabulary>) -> Self {
        let chat = workload.api == Api::Chat;
        let mut fields =
            json!({ "model": model, "stream": true, "stream_options": { "include_usage": true } });
        if workload.ignore_eos {
            fields["ignore_eos"] = json!(true);
            if !chat {
                // Past its natural end a model may repeat a special token, which vLLM would send as no text.
                fields["skip_special_tokens"] = json!(false);
            }
        }
        for (key, value) in &workload.extra_body {
            fields[key] = value.clone();
        }
        let mut opening = fields.to_string();
        opening.pop();
        opening += &if chat { format!(r#","messages":[{USER}"#) } else { r#","prompt":""#.to_owned() };
        let (overhead, turn_overhead) = (vocabulary.added_tokens + u64::from(chat), u64::from(chat));
        Self { vocabulary, chat, opening, overhead, turn_overhead }
    }

    /// Starts a body with room for so many words and so many bytes of other text.
    pub fn open(&self, words: u64, text_bytes: usize) -> Body<'_> {
        let room = self.opening.len() + self.vocabulary.room_for(words) + text_bytes + CLOSING_BYTES;
        let mut bytes = Vec::with_capacity(room);
        bytes.extend_from_slice(self.opening.as_bytes());
        Body { envelope: self, bytes }
    }
}

impl Body<'_> {
    /// The most that [`Body::reply`] writes besides the reply.
    pub const REPLY_BYTES: usize = 80;

    pub fn words(mut self, count: u64, random: &mut impl Rng) -> Self {
        self.envelope.vocabulary.append(&mut self.bytes, count, random);
        self
    }

    pub fn text(mut self, escaped: &str) -> Self {
        self.bytes.extend_from_slice(escaped.as_bytes());
        self
    }

    /// Adds what the model said, after which the user speaks again.
    pub fn reply(self, escaped: &str) -> Self {
        match self.envelope.chat {
            true => {
                self.text(r#""},{"role":"assistant","content":""#).text(escaped).text(r#""},"#).text(USER)
            }
            false => self.text(escaped),
        }
    }

    pub fn close(mut self, input_tokens: u64, output_tokens: u64) -> Prompt {
        let closing = if self.envelope.chat { r#""}]"# } else { r#"""# };
        // Writing to a vector cannot fail.
        write!(self.bytes, r#"{closing},"max_tokens":{output_tokens}}}"#).ok();
        Prompt { body: Bytes::from(self.bytes), input_tokens, output_tokens }
    }
}
