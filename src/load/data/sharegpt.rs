//! Takes a sample of a ShareGPT file, reading one conversation at a time and no further than needed.

use std::io::{BufRead, Read};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selection;
use crate::error::{Context, Error, Kind, Result};
use crate::hub::Hub;
use crate::load::vocabulary::Vocabulary;

/// The file that inference-perf reads.
const HUB_ID: &str = "anon8231489123/ShareGPT_Vicuna_unfiltered";
const HUB_FILE: &str = "ShareGPT_V3_unfiltered_cleaned_split.json";
/// About a tenth of it.
const HUB_BYTES: u64 = 64 << 20;
/// Random words ahead of each prompt keep it out of the prefix cache when it is sent again.
pub const TAG_WORDS: u64 = 4;
const MAX_SAMPLES: u64 = 20_000;
/// Escaped once more, they still fit in a packed plan.
const MAX_SAMPLE_BYTES: usize = 6 << 20;
const MAX_CONVERSATION_BYTES: u64 = 16 << 20;
/// For English, when there is no tokenizer.
const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    /// Starts with a space, and is escaped as JSON.
    pub text: String,
    pub input: u64,
    pub output: u64,
}

#[derive(Deserialize)]
struct Conversation {
    conversations: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(alias = "role")]
    from: Option<String>,
    #[serde(alias = "content")]
    value: Option<String>,
}

/// The first `wanted` exchanges that fit, of which there is at least one.
pub async fn sample(
    hub: &Hub,
    selection: &Selection,
    wanted: u64,
    vocabulary: &Vocabulary,
) -> Result<Vec<Sample>> {
    let path = match &selection.path {
        Some(folder) if folder.is_dir() => folder.join(HUB_FILE),
        Some(file) => file.clone(),
        None => hub.dataset_start(HUB_ID, HUB_FILE, HUB_BYTES).await.map_err(|error| {
            let hint = format!("download {HUB_FILE} from the data set {HUB_ID}, and name it in `data.path`");
            error.during("cannot fetch ShareGPT").hint(hint)
        })?,
    };
    let mut reader = super::open(&path)?;
    let (mut samples, mut bytes, mut seen) = (Vec::new(), 0, 0);
    while (samples.len() as u64) < wanted.min(MAX_SAMPLES) && bytes < MAX_SAMPLE_BYTES {
        let next = next(&mut reader, selection.path.is_none())
            .map_err(|error| error.during(format!("{}, conversation {}", path.display(), seen + 1)));
        let Some(conversation) = next? else { break };
        seen += 1;
        if let Some(sample) = first_exchange(conversation, vocabulary)
            && selection.input.contains(&(sample.input + TAG_WORDS + vocabulary.added_tokens))
            && selection.output.contains(&sample.output)
        {
            bytes += sample.text.len();
            samples.push(sample);
        }
    }
    if samples.is_empty() {
        return Err(Error::input(format!("none of the {seen} conversations in {} can be used", path.display()))
            .hint("each needs `conversations` with a `human` turn and its answer, within the distributions' min and max"));
    }
    tracing::debug!("took {} of the first {seen} conversations in {}", samples.len(), path.display());
    Ok(samples)
}

/// Steps over what stands between objects, which makes a JSON array and JSON Lines the same.
fn next(reader: &mut impl BufRead, may_be_cut: bool) -> Result<Option<Conversation>> {
    loop {
        match reader.fill_buf().context(Kind::Input, "cannot read it")?.first() {
            None => return Ok(None),
            Some(byte) if b"[], \t\r\n".contains(byte) => reader.consume(1),
            Some(_) => break,
        }
    }
    let mut limited = reader.take(MAX_CONVERSATION_BYTES);
    match Conversation::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited)) {
        Err(_) if limited.limit() == 0 => Err(Error::input("it is over the limit of 16 MiB")),
        Err(error) if error.is_eof() && may_be_cut => Ok(None),
        read => read.map(Some).context(Kind::Input, "not in ShareGPT's format"),
    }
}

fn first_exchange(conversation: Conversation, vocabulary: &Vocabulary) -> Option<Sample> {
    let is_user = |message: &Message| {
        let from = message.from.as_deref().unwrap_or_default().trim();
        from.eq_ignore_ascii_case("human") || from.eq_ignore_ascii_case("user")
    };
    // Some of the published messages are strings that hold their JSON.
    let read = |message: Value| match message {
        Value::String(json) => serde_json::from_str(&json).ok(),
        message => serde_json::from_value(message).ok(),
    };
    let messages: Vec<Message> = conversation.conversations?.into_iter().map_while(read).collect();
    let pair = messages.windows(2).find(|pair| is_user(&pair[0]) && !is_user(&pair[1]))?;
    let [question, answer] = [&pair[0], &pair[1]].map(|message| message.value.as_deref().map(str::trim));
    let (question, answer) = (format!(" {}", question.filter(|text| !text.is_empty())?), answer?);
    let estimate = |text: &str| (text.len() as u64).div_ceil(BYTES_PER_TOKEN);
    let input = vocabulary.count_after_word(&question).unwrap_or_else(|| estimate(&question));
    let output = vocabulary.count(answer).unwrap_or_else(|| estimate(answer));
    let quoted = serde_json::to_string(&question).ok()?;
    (output > 0).then(|| Sample { text: quoted[1..quoted.len() - 1].to_owned(), input, output })
}
