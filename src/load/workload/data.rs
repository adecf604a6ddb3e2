//! What a workload's prompts are made of: the `data` section of a profile.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::fields::{Fields, unsupported};
use super::lengths::{Lengths, MAX_TOKENS};
use super::trace_file::TraceFile;
use crate::error::{Error, Result};

const MAX_COUNT: u64 = 1_000_000;
const MAX_TEMPLATE_BYTES: u64 = 16 << 20;
const DEFAULT_CONTEXT: u64 = 225_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Random {
        input: Lengths,
        output: Lengths,
    },
    /// Random prompts of the lengths in the trace.
    Traced,
    SharedPrefix {
        groups: u64,
        per_group: u64,
        prefix: Lengths,
        question: Lengths,
        output: Lengths,
    },
    ShareGpt(Selection),
    Conversations(Box<Conversations>),
    /// The user's own bodies, from a file or from the profile.
    Requests {
        path: Option<PathBuf>,
        bodies: Vec<Value>,
    },
    /// The user's own text, in which `{index}` stands for the request's number.
    Template {
        text: String,
        repeat: usize,
        max_tokens: u64,
    },
}

/// Which of a data set's exchanges to send.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub path: Option<PathBuf>,
    pub input: RangeInclusive<u64>,
    pub output: RangeInclusive<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conversations {
    pub count: u64,
    /// Each group has a system prompt that its conversations share.
    pub groups: u64,
    pub shared: Lengths,
    pub shared_across_stages: bool,
    /// The part of the system prompt that is a conversation's own.
    pub own: Lengths,
    /// With none, a conversation lasts as long as the stage.
    pub turns: Option<Lengths>,
    pub question: Lengths,
    pub output: Lengths,
    pub think_ms: Lengths,
    pub max_model_len: u64,
}

#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "path", "corpus_file_path", "multimodal", "use_chat_template", "otel_trace_replay",
    "weka_trace_replay", "visionarena", "synthetic_agentic",
];
const TYPES: &[&str] =
    &["random", "synthetic", "shared_prefix", "shareGPT", "conversation_replay", "requests", "template"];
#[rustfmt::skip]
pub const TYPES_REFUSED: &[&str] = &[
    "mock", "cnn_dailymail", "infinity_instruct", "billsum_conversations", "otel_trace_replay",
    "weka_trace_replay", "visionarena", "synthetic_agentic",
];
#[rustfmt::skip]
const PREFIX_KEYS: &[&str] = &[
    "num_groups", "num_unique_system_prompts", "num_prompts_per_group", "num_users_per_system_prompt",
    "system_prompt_len", "question_len", "question_distribution", "output_len", "output_distribution", "seed",
    "enable_multi_turn_chat", "max_model_len",
];
#[rustfmt::skip]
const REPLAY_KEYS: &[&str] = &[
    "seed", "num_conversations", "shared_system_prompt_len", "dynamic_system_prompt_len", "max_model_len",
    "turns_per_conversation", "input_tokens_per_turn", "output_tokens_per_turn", "tool_call_latency_sec",
];

impl Data {
    /// Its lengths and its prefixes are then unknown.
    pub fn is_users_own(&self) -> bool {
        matches!(self, Self::Requests { .. } | Self::Template { .. })
    }

    /// `trace` is the file that gives the arrival times, if one does.
    pub fn parse(data: Fields, trace: Option<&Path>) -> Result<Self> {
        match data.choice("type", TYPES, TYPES_REFUSED)? {
            "shareGPT" => {
                let known = ["type", "path", "input_distribution", "output_distribution"];
                let data = data.keys(&known, &REFUSED[1..])?;
                Ok(Self::ShareGpt(Selection {
                    path: data.text("path")?.map(PathBuf::from),
                    input: Lengths::bounds(&data, "input_distribution")?,
                    output: Lengths::bounds(&data, "output_distribution")?,
                }))
            }
            "requests" => {
                let data = data.keys(&["type", "path", "bodies"], &[])?;
                let (path, bodies) = (data.text("path")?.map(PathBuf::from), data.list("bodies")?);
                match path.is_some() == bodies.is_empty() {
                    true => Ok(Self::Requests { path, bodies: bodies.to_vec() }),
                    false => Err(Error::input(format!(
                        "give either `{}` or `{}`",
                        data.name("path"),
                        data.name("bodies")
                    ))),
                }
            }
            "template" => {
                let data = data.keys(&["type", "text", "repeat", "max_tokens"], &[])?;
                let text = data.text("text")?.ok_or_else(|| data.missing("text"))?;
                Ok(Self::Template {
                    repeat: data
                        .count("repeat", 1..=MAX_TEMPLATE_BYTES / text.len().max(1) as u64)?
                        .unwrap_or(1) as usize,
                    max_tokens: data
                        .count("max_tokens", 1..=MAX_TOKENS)?
                        .ok_or_else(|| data.missing("max_tokens"))?,
                    text,
                })
            }
            kind @ "shared_prefix" => shared_prefix(
                data.keys(&["type", kind], REFUSED)?.section(kind).keys(PREFIX_KEYS, &["multimodal"])?,
            ),
            kind @ "conversation_replay" => {
                replay(data.keys(&["type", kind], REFUSED)?.section(kind).keys(REPLAY_KEYS, &[])?)
            }
            _ => random(
                data.keys(&["type", "input_distribution", "output_distribution", "trace"], REFUSED)?,
                trace,
            ),
        }
    }
}

fn random(data: Fields, trace: Option<&Path>) -> Result<Data> {
    if let Some(source) = TraceFile::of(&data)? {
        return match trace == Some(&source.path) {
            true => Ok(Data::Traced),
            false => Err(unsupported("data.trace without the same load.trace")),
        };
    }
    if trace.is_some() && data.get("input_distribution").or(data.get("output_distribution")).is_none() {
        return Ok(Data::Traced);
    }
    let lengths =
        |key| Lengths::read(&data, key)?.map(Lengths::starting_at_min).ok_or_else(|| data.missing(key));
    Ok(Data::Random { input: lengths("input_distribution")?, output: lengths("output_distribution")? })
}

fn shared_prefix(fields: Fields) -> Result<Data> {
    let count = |key, alias| -> Result<u64> {
        Ok(fields.count(key, 1..=MAX_COUNT)?.or(fields.count(alias, 1..=MAX_COUNT)?).unwrap_or(10))
    };
    let lengths = |key, alias| -> Result<Lengths> {
        Ok(Lengths::read(&fields, alias)?.or(Lengths::read(&fields, key)?).unwrap_or(Lengths::fixed(50)))
    };
    let groups = count("num_groups", "num_unique_system_prompts")?;
    let per_group = count("num_prompts_per_group", "num_users_per_system_prompt")?;
    if groups * per_group > MAX_COUNT {
        let name = fields.name("num_groups");
        return Err(Error::input(format!(
            "`{name}` times num_prompts_per_group must be at most {MAX_COUNT}"
        )));
    }
    let prefix = Lengths::read(&fields, "system_prompt_len")?.unwrap_or(Lengths::fixed(100));
    let question = lengths("question_len", "question_distribution")?;
    let output = lengths("output_len", "output_distribution")?;
    if fields.flag("enable_multi_turn_chat")? != Some(true) {
        return match fields.get("max_model_len") {
            None => Ok(Data::SharedPrefix { groups, per_group, prefix, question, output }),
            Some(_) => {
                Err(Error::input(format!("`{}` needs enable_multi_turn_chat", fields.name("max_model_len"))))
            }
        };
    }
    Ok(Data::Conversations(Box::new(Conversations {
        count: groups * per_group,
        groups,
        shared: prefix,
        shared_across_stages: true,
        own: Lengths::fixed(0),
        turns: None,
        question,
        think_ms: Lengths::fixed(0),
        max_model_len: context(&fields, &output)?,
        output,
    })))
}

fn replay(fields: Fields) -> Result<Data> {
    let lengths =
        |key, otherwise| Lengths::read(&fields, key).map(|read| read.unwrap_or(Lengths::fixed(otherwise)));
    let output = lengths("output_tokens_per_turn", 256)?;
    Ok(Data::Conversations(Box::new(Conversations {
        count: fields.count("num_conversations", 1..=MAX_COUNT)?.unwrap_or(200),
        groups: 1,
        shared: lengths("shared_system_prompt_len", 8359)?,
        shared_across_stages: false,
        own: lengths("dynamic_system_prompt_len", 0)?,
        turns: Some(lengths("turns_per_conversation", 10)?),
        question: lengths("input_tokens_per_turn", 512)?,
        think_ms: Lengths::milliseconds(&fields, "tool_call_latency_sec")?.unwrap_or(Lengths::fixed(0)),
        max_model_len: context(&fields, &output)?,
        output,
    })))
}

fn context(fields: &Fields, output: &Lengths) -> Result<u64> {
    let context = fields.count("max_model_len", 1..=MAX_TOKENS)?.unwrap_or(DEFAULT_CONTEXT);
    if output.max() >= context {
        let name = fields.name("max_model_len");
        return Err(Error::input(format!(
            "`{name}`: {context} leaves no room for a prompt beside an output of {}",
            output.max()
        )));
    }
    Ok(context)
}
