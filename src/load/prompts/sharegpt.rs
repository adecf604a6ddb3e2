//! Takes a sample of a ShareGPT file, reading one conversation at a time and no further than needed.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::file;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::load::workload::data::Selection;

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
/// For English, when there is no tokenizer.
const BYTES_PER_TOKEN: u64 = 4;
const MESSAGES_KEYS: &[&str] = &["conversations", "messages", "conversation"];
const USERS: &[&str] = &["human", "user"];
/// Whatever follows a user is the answer, unless it is from one of these.
const BYSTANDERS: &[&str] = &["system", "developer", "tool", "function", "observation"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    /// Starts with a space, and is escaped as JSON.
    pub text: String,
    pub input: u64,
    pub output: u64,
}

struct Message {
    role: String,
    text: String,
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
    let (mut lines, is_hubs) = (file::open(&path)?, selection.path.is_none());
    let (mut samples, mut bytes, mut seen, mut unanswered) = (Vec::new(), 0, 0, 0);
    while (samples.len() as u64) < wanted.min(MAX_SAMPLES) && bytes < MAX_SAMPLE_BYTES {
        if !lines.seek_object().map_err(|error| error.during(path.display()))? {
            break;
        }
        let place = format!("{}, conversation {}, line {}", path.display(), seen + 1, lines.number);
        let messages = match lines.object() {
            // Only the start of the Hub's file is fetched, and its user cannot mend what is odd in it.
            Err(_) if is_hubs && lines.ended => break,
            Ok(conversation) if is_hubs => messages(&conversation).unwrap_or_default(),
            read => {
                read.and_then(|conversation| messages(&conversation)).map_err(|error| error.during(place))?
            }
        };
        seen += 1;
        match first_exchange(&messages, vocabulary) {
            Some(sample) if selection.admits(&sample, vocabulary) => {
                bytes += sample.text.len();
                samples.push(sample);
            }
            Some(_) => {}
            None => unanswered += usize::from(!messages.is_empty()),
        }
    }
    let (path, taken) = (path.display(), samples.len());
    let needs =
        "each needs a turn of `human` or `user` and its answer, within the distributions' min and max";
    if taken == 0 {
        return Err(
            Error::input(format!("none of the {seen} conversations in {path} can be used")).hint(needs)
        );
    }
    if !is_hubs && unanswered * 2 > seen {
        let lacking = format!(
            "{unanswered} of the first {seen} conversations in {path} have no question with an answer"
        );
        return Err(Error::input(lacking).hint(needs));
    }
    if taken < seen {
        let unfit = seen - taken - unanswered;
        tracing::info!(
            "took {taken} of the first {seen} conversations in {path}: {unanswered} have no question with an \
             answer, and {unfit} are empty or outside the lengths"
        );
    }
    Ok(samples)
}

impl Selection {
    fn admits(&self, sample: &Sample, vocabulary: &Vocabulary) -> bool {
        self.input.contains(&(sample.input + TAG_WORDS + vocabulary.added_tokens))
            && self.output.contains(&sample.output)
    }
}

fn messages(conversation: &Map<String, Value>) -> Result<Vec<Message>> {
    let list = MESSAGES_KEYS.iter().find_map(|key| conversation.get(*key)?.as_array()).ok_or_else(|| {
        let keys: Vec<&str> = conversation.keys().map(String::as_str).collect();
        Error::input(format!(
            "it has no list under `conversations` or `messages`; its keys are {}",
            keys.join(", ")
        ))
    })?;
    let read = |(index, value)| {
        message(value).ok_or_else(|| {
            Error::input(format!("message {} cannot be read", index + 1))
                .hint("a message has `from` and `value`, or `role` and `content`")
        })
    };
    list.iter().enumerate().map(read).collect()
}

fn message(value: &Value) -> Option<Message> {
    // Some of the published messages are strings that hold their JSON.
    if let Some(json) = value.as_str() {
        return message(&serde_json::from_str::<Map<String, Value>>(json).ok()?.into());
    }
    let field = |keys: [&str; 2]| keys.iter().find_map(|key| value.get(key).filter(|field| !field.is_null()));
    let text = match field(["value", "content"]) {
        Some(Value::Array(parts)) => parts
            .iter()
            .filter_map(|part| part.as_str().or(part["text"].as_str()))
            .collect::<Vec<_>>()
            .join("\n"),
        Some(text) => text.as_str()?.to_owned(),
        // A call of a tool has no text.
        None => {
            ["value", "content", "tool_calls"].iter().find_map(|key| value.get(key)).map(|_| String::new())?
        }
    };
    let role = field(["from", "role"]).and_then(Value::as_str).unwrap_or_default();
    Some(Message { role: role.trim().to_lowercase(), text: text.trim().to_owned() })
}

fn first_exchange(messages: &[Message], vocabulary: &Vocabulary) -> Option<Sample> {
    let is_user = |message: &Message| USERS.contains(&message.role.as_str());
    let is_spoken =
        |message: &&Message| !message.text.is_empty() && !BYSTANDERS.contains(&message.role.as_str());
    let spoken: Vec<&Message> = messages.iter().filter(is_spoken).collect();
    let pair = spoken.windows(2).find(|pair| is_user(pair[0]) && !is_user(pair[1]))?;
    let (question, answer) = (format!(" {}", pair[0].text), &pair[1].text);
    let estimate = |text: &str| (text.len() as u64).div_ceil(BYTES_PER_TOKEN);
    let input = vocabulary.count_after_word(&question).unwrap_or_else(|| estimate(&question));
    let output = vocabulary.count(answer).unwrap_or_else(|| estimate(answer));
    let quoted = serde_json::to_string(&question).ok()?;
    (output > 0).then(|| Sample { text: quoted[1..quoted.len() - 1].to_owned(), input, output })
}
