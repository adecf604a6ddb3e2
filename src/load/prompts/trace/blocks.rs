//! The `hash_ids` of a trace's rows, and how many tokens one of them stands for.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::error::{Error, Result};

/// Mooncake's, Bailian's and Weka's come first.
const USUAL_SIZES: [u32; 13] = [512, 16, 64, 1, 2, 4, 8, 32, 128, 256, 1024, 2048, 4096];

/// The sizes that fit every row so far.
pub struct BlockSizes {
    fitting: Vec<u32>,
    is_given: bool,
    /// Rows that a given size does not fit.
    misfits: u64,
}

impl BlockSizes {
    pub fn new(given: Option<u32>) -> Self {
        Self {
            fitting: given.map_or(USUAL_SIZES.into(), |size| vec![size]),
            is_given: given.is_some(),
            misfits: 0,
        }
    }

    /// A prompt's last tokens may have an id, or be too few for one.
    pub fn narrow(&mut self, ids: usize, input: u32) -> Result<()> {
        let fits = |size: &u32| [input / size, input.div_ceil(*size)].contains(&(ids as u32));
        self.misfits += u64::from(self.is_given && ids > 0 && !fits(&self.fitting[0]));
        self.fitting.retain(|size| self.is_given || ids == 0 || fits(size));
        match self.fitting.is_empty() {
            false => Ok(()),
            true => Err(Error::input(format!(
                "no size of block fits {ids} hash_ids for {input} tokens, and the rows above too"
            ))
            .hint("give the tokens of one block with --block-size or `load.trace.block_size`")),
        }
    }

    pub fn note(&self) -> Option<String> {
        let Self { misfits, fitting, .. } = self;
        (*misfits > 0).then(|| {
            format!(
                "In {misfits} of the trace's rows, blocks of {} tokens do not add up to the prompt's length.",
                fitting[0]
            )
        })
    }

    pub fn likeliest(&self) -> u32 {
        self.fitting[0]
    }
}

/// In a table, the list is the text of a cell.
pub fn ids(value: &Value) -> Result<Vec<u64>> {
    let hashed = |text: &str| {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        hasher.finish()
    };
    let of_text = |text: &str| text.parse().unwrap_or_else(|_| hashed(text));
    let of_item = |item: &Value| match item {
        Value::Number(number) => Some(number.as_u64().unwrap_or_else(|| hashed(&number.to_string()))),
        _ => item.as_str().map(of_text),
    };
    let ids = match value {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(of_item).collect(),
        Value::String(cell) => Some(
            cell.split(|letter: char| !letter.is_alphanumeric() && letter != '-')
                .filter(|id| !id.is_empty())
                .map(of_text)
                .collect(),
        ),
        _ => None,
    };
    ids.ok_or_else(|| Error::input("`hash_ids` must be a list of numbers or texts"))
}
