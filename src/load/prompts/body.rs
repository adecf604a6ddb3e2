//! The JSON around a prompt, and the tokens that the server adds to it.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use rand::Rng;
use serde_json::{Value, json};

use super::own_requests::OwnRequest;
use super::vocabulary::Vocabulary;
use crate::load::client::exchange::Prompt;
use crate::load::workload::parse::Workload;
use crate::summary::Api;

/// A user's message opens with a fixed word: some chat templates trim the space from the first one, which
/// would change its count from prompt to prompt.
const USER: &str = r#"{"role":"user","content":"Say"#;
const CLOSING_BYTES: usize = 64;
/// In tokens, of a request that sets no limit.
const LONGEST_REPLY: u64 = 1 << 20;

pub struct Envelope {
    pub vocabulary: Arc<Vocabulary>,
    pub chat: bool,
    class: Option<usize>,
    pub model: String,
    /// A class's model beats that of the user's own request.
    is_class_model: bool,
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
    /// For the requests of a class, or of none.
    pub fn new(workload: &Workload, class: Option<usize>, model: &str, vocabulary: Arc<Vocabulary>) -> Self {
        let chat = workload.api == Api::Chat;
        let of_class = class.and_then(|own| workload.classes[own].model.as_deref());
        let model = of_class.unwrap_or(model);
        let mut fields = measuring(model);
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
        Self {
            vocabulary,
            chat,
            class,
            model: model.into(),
            is_class_model: of_class.is_some(),
            opening,
            overhead,
            turn_overhead,
        }
    }

    pub fn for_class(&self, workload: &Workload, class: Option<usize>) -> Self {
        let Self { overhead, turn_overhead, .. } = *self;
        Self { overhead, turn_overhead, ..Self::new(workload, class, &self.model, self.vocabulary.clone()) }
    }

    pub fn api(&self) -> Api {
        if self.chat { Api::Chat } else { Api::Completions }
    }

    pub fn wrap(&self, request: &OwnRequest) -> Prompt {
        let model = request.model.as_deref().filter(|_| !self.is_class_model).unwrap_or(&self.model);
        let mut body = measuring(model).to_string();
        body.pop();
        body.extend([",", &request.fields]);
        let most_tokens = request.max_tokens.unwrap_or(LONGEST_REPLY);
        Prompt {
            body: body.into(),
            api: request.api,
            class: self.class,
            input_tokens: 0,
            output_tokens: request.max_tokens.filter(|_| request.ignores_eos).unwrap_or(0),
            most_tokens,
            prefix: Vec::new(),
        }
    }

    /// Starts a body with room for so many words and so many bytes of other text.
    /// The part of the overhead that stands before the words. The rest ends the turn, so no longer prompt shares it.
    pub fn opening(&self) -> u64 {
        self.overhead.saturating_sub(self.turn_overhead)
    }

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
        let (api, class) = (self.envelope.api(), self.envelope.class);
        Prompt {
            body: Bytes::from(self.bytes),
            api,
            class,
            input_tokens,
            output_tokens,
            most_tokens: output_tokens,
            prefix: Vec::new(),
        }
    }
}

fn measuring(model: &str) -> Value {
    json!({ "model": model, "stream": true, "stream_options": { "include_usage": true } })
}
