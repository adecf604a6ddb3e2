//! The JSON of one event of a completion, read in place.

use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::usage::Counts;

type Raw<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Chunk<'a> {
    choices: Option<FirstChoice<'a>>,
    pub usage: Option<Counts>,
    error: Raw<'a>,
    /// FastAPI's word for an error.
    detail: Raw<'a>,
    object: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Choice<'a> {
    text: Raw<'a>,
    delta: Option<Delta<'a>>,
    finish_reason: Raw<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    role: Raw<'a>,
    content: Raw<'a>,
    refusal: Raw<'a>,
    tool_calls: Raw<'a>,
    function_call: Raw<'a>,
    reasoning: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning_text: Raw<'a>,
    reasoning_details: Raw<'a>,
    thinking: Raw<'a>,
}

/// An item of content that comes as a list, as Mistral's does.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    r#type: &'a str,
    text: Raw<'a>,
    thinking: Raw<'a>,
    summary: Raw<'a>,
}

/// Each is JSON: a string, or for a tool call a list or an object.
pub struct Output<'a> {
    pub reasoning: Option<&'a str>,
    pub answer: Option<&'a str>,
}

impl<'a> Chunk<'a> {
    pub fn choice(&self) -> Option<&Choice<'a>> {
        self.choices.as_ref()?.0.as_ref()
    }

    pub fn is_error(&self) -> bool {
        filled(self.error).is_some_and(|error| error != "false")
            || filled(self.object) == Some("\"error\"")
            || (filled(self.detail).is_some() && self.choices.is_none())
            || self.choice().and_then(|choice| filled(choice.finish_reason)).is_some_and(is_broken_off)
    }
}

impl<'a> Choice<'a> {
    pub fn is_last(&self) -> bool {
        filled(self.finish_reason).is_some()
    }

    pub fn has_role(&self) -> bool {
        self.delta.is_some_and(|delta| delta.role.is_some())
    }

    pub fn output(&self) -> Output<'a> {
        let delta = self.delta.unwrap_or_default();
        let content = Output::of(delta.content);
        let thoughts = [
            delta.reasoning,
            delta.reasoning_content,
            delta.reasoning_text,
            delta.thinking,
            delta.reasoning_details,
        ];
        let others = [self.text, delta.refusal, delta.tool_calls, delta.function_call];
        Output {
            reasoning: content.reasoning.or_else(|| thoughts.into_iter().find_map(any_text)),
            answer: content.answer.or_else(|| others.into_iter().find_map(filled)),
        }
    }
}

impl<'a> Output<'a> {
    fn of(content: Raw<'a>) -> Self {
        let content = filled(content);
        let list = content.filter(|json| json.starts_with('['));
        let Some(parts) = list.and_then(|json| serde_json::from_str::<Vec<Part>>(json).ok()) else {
            return Self { reasoning: None, answer: content };
        };
        let first = |is_thought: bool| {
            let of_kind = parts.iter().filter(|part| {
                (part.r#type == "thinking" || part.r#type.starts_with("reasoning")) == is_thought
            });
            of_kind.flat_map(|part| [part.text, part.thinking, part.summary]).find_map(any_text)
        };
        Self { reasoning: first(true), answer: first(false) }
    }
}

fn any_text(content: Raw<'_>) -> Option<&str> {
    let output = Output::of(content);
    output.reasoning.or(output.answer)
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
