//! A generation as OpenAI's API words it, streamed or whole.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use hyper::body::Frame;
use serde_json::{Value, json};

use super::engine::Generation;

pub const TOKEN: &str = " token";

pub struct Reply {
    chat: bool,
    envelope: Value,
    generation: Generation,
}

impl Reply {
    pub fn new(model: &str, chat: bool, generation: Generation) -> Self {
        let envelope = json!({
            "id": format!("{}-{:032x}", if chat { "chatcmpl" } else { "cmpl" }, rand::random::<u128>()),
            "object": if chat { "chat.completion" } else { "text_completion" },
            "created": jiff::Timestamp::now().as_second(),
            "model": model,
        });
        Self { chat, envelope, generation }
    }

    pub async fn whole(mut self) -> Value {
        while self.generation.remaining > 0 {
            self.generation.next_token().await;
        }
        let text = TOKEN.repeat(self.generation.output_tokens as usize);
        let (key, output) = match self.chat {
            true => ("message", json!({ "role": "assistant", "content": text })),
            false => ("text", json!(text)),
        };
        self.envelope["choices"] = choices(key, output, Some("length"));
        self.envelope["usage"] = self.usage();
        self.envelope
    }

    /// The events are written once, so a token costs a timer and a write.
    pub fn streamed(mut self, with_usage: bool) -> impl Stream<Item = Result<Frame<Bytes>, Infallible>> {
        let (mut opening, mut key, mut output) = (None, "text", json!(TOKEN));
        if self.chat {
            self.envelope["object"] = json!("chat.completion.chunk");
            (key, output) = ("delta", json!({ "content": TOKEN }));
            opening = Some(self.event(choices(key, json!({ "role": "assistant", "content": "" }), None)));
        }
        let token = Bytes::from(self.event(choices(key, output.clone(), None)));
        let mut closing = self.event(choices(key, output, Some("length")));
        if with_usage {
            self.envelope["usage"] = self.usage();
            closing += &self.event(json!([]));
        }
        let closing = Bytes::from(closing + "data: [DONE]\n\n");
        let tokens = stream::unfold(Some(self.generation), |generation| async {
            let mut generation = generation?;
            generation.next_token().await;
            let last = generation.remaining == 0;
            Some((last, (!last).then_some(generation)))
        });
        stream::iter(opening.map(Bytes::from))
            .chain(tokens.map(move |last| if last { closing.clone() } else { token.clone() }))
            .map(|event| Ok(Frame::data(event)))
    }

    fn event(&mut self, choices: Value) -> String {
        self.envelope["choices"] = choices;
        format!("data: {}\n\n", self.envelope)
    }

    fn usage(&self) -> Value {
        let Generation { prompt_tokens, cached_tokens, output_tokens, .. } = self.generation;
        json!({
            "prompt_tokens": prompt_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": prompt_tokens + output_tokens,
            "prompt_tokens_details": { "cached_tokens": cached_tokens },
        })
    }
}

fn choices(key: &str, output: Value, finish_reason: Option<&str>) -> Value {
    json!([{ "index": 0, key: output, "logprobs": null, "finish_reason": finish_reason }])
}
