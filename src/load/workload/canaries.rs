//! The `canaries` section of a profile: questions with known answers.

use super::fields::Fields;
use crate::error::{Error, Result};

/// With so many, a fifth of wrong replies is found 19 times in 20.
const USUAL_COUNT: u64 = 48;
const MAX_COUNT: u64 = 10_000;

#[derive(Clone, Debug)]
pub struct Canaries {
    /// How many are asked in each stage.
    pub count: u64,
    pub max_tokens: Option<u64>,
    /// With none, llmd makes them up.
    pub questions: Vec<Question>,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub prompt: String,
    /// What a right reply holds.
    pub answer: String,
}

impl Canaries {
    pub fn of(root: &Fields) -> Result<Option<Self>> {
        if root.get("canaries").is_none_or(|value| !value.is_object()) {
            let usual = Self { count: USUAL_COUNT, max_tokens: None, questions: Vec::new() };
            return Ok((root.flag("canaries")? == Some(true)).then_some(usual));
        }
        let fields = root.section("canaries").keys(&["count", "max_tokens", "questions"], &[])?;
        let question = |item: Fields| {
            let item = item.keys(&["prompt", "answer"], &[])?;
            let text = |key| item.text(key)?.ok_or_else(|| item.missing(key));
            match text("answer")? {
                answer if answer.contains(char::is_alphanumeric) => {
                    Ok(Question { prompt: text("prompt")?, answer })
                }
                _ => Err(Error::input(format!("`{}` needs a word or a number", item.name("answer")))),
            }
        };
        Ok(Some(Self {
            count: fields.count("count", 1..=MAX_COUNT)?.unwrap_or(USUAL_COUNT),
            max_tokens: fields.count("max_tokens", 1..=100_000)?,
            questions: fields.items("questions")?.into_iter().map(question).collect::<Result<_>>()?,
        }))
    }
}
