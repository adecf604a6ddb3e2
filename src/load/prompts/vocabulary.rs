//! Words that are one token each, so that a prompt of N words is N tokens with no tokenizing.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;

use rand::Rng;
use serde::{Deserialize, Serialize};
use tokenizers::{EncodeOptions, Tokenizer};

use crate::error::{Error, Result};

/// Common enough to be single tokens, after a space, in any vocabulary trained on English.
const COMMON_WORDS: &str = "the of and to in is that for it as with was on be by at this have from or one had \
    not but what all were when we there can an your which their said if do will each about how up out them \
    then she many some so these would other into has more her two like him see time could no make than first \
    been its who now people my made over did down only way find use may water long little very after words \
    called just where most know get through back much before go good new write our used me man too any day \
    same right look think also around another came come work three word must because does part even place \
    well such here take why things help put years different away again off went old number great tell men \
    say small every found still between name should home big give air line set own under read last never us \
    left end along while might next sound below saw something thought both few those always show large often \
    together asked house world going want school important until form food keep children land side without";

const MOST_WORDS: usize = 4096;
const SLOT_BYTES: usize = 16;
const FEWEST_WORDS: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Vocabulary {
    /// Each starts with a space, and none needs escaping in JSON.
    words: Vec<String>,
    /// The same, padded to one size and with their lengths, which makes them several times quicker to copy.
    #[serde(skip)]
    slots: OnceLock<Vec<([u8; SLOT_BYTES], u8)>>,
    /// A little over their mean length.
    word_bytes: usize,
    pub tokenizer_file: Option<PathBuf>,
    /// Read again at the first count, which a server that reports usage never needs.
    #[serde(skip)]
    tokenizer: Arc<OnceLock<Option<Tokenizer>>>,
    /// Tokens that the tokenizer adds to any prompt, such as the one that begins a sequence.
    pub added_tokens: u64,
}

impl Vocabulary {
    pub fn common() -> Self {
        Self::of(COMMON_WORDS.split(' ').map(|word| format!(" {word}")).collect(), None, 0)
    }

    /// Parsing leaves tens of megabytes with its thread's allocator. The next thread reuses them once that one ends.
    pub fn load(path: &Path) -> Result<Self> {
        let chosen = thread::scope(|scope| scope.spawn(|| Self::choose(path)).join());
        chosen.map_err(|_| Error::input(format!("the tokenizer {} crashed its reader", path.display())))?
    }

    fn choose(path: &Path) -> Result<Self> {
        let unusable =
            |cause: String| Error::input(format!("cannot use the tokenizer {}: {cause}", path.display()));
        let tokenizer = tokenizers::from_file(path).map_err(|error| unusable(error.to_string()))?;
        let length = |text: &str| length(&tokenizer, text, EncodeOptions::default());
        let words: Vec<String> = (0..tokenizer.get_vocab_size(false) as u32)
            .filter_map(|id| tokenizer.id_to_token(id))
            .filter_map(|token| Some(format!(" {}", token.strip_prefix(['Ġ', '▁'])?)))
            .filter(|word| {
                (3..=SLOT_BYTES).contains(&word.len())
                    && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
            })
            .filter(|word| length(word).is_some_and(|once| length(&word.repeat(2)) == Some(once + 1)))
            .take(MOST_WORDS)
            .collect();
        if words.len() < FEWEST_WORDS {
            return Err(unusable(format!("only {} of its tokens are whole words", words.len()))
                .hint("leave the tokenizer out"));
        }
        let added_tokens = length(&words[0]).map_or(0, |length| length.saturating_sub(1));
        Ok(Self::of(words, Some(path.into()), added_tokens))
    }

    fn of(words: Vec<String>, tokenizer_file: Option<PathBuf>, added_tokens: u64) -> Self {
        let word_bytes = words.iter().map(String::len).sum::<usize>().div_ceil(words.len()) + 1;
        Self {
            words,
            slots: OnceLock::new(),
            word_bytes,
            tokenizer_file,
            tokenizer: Arc::default(),
            added_tokens,
        }
    }

    /// Bytes that so many words all but never exceed.
    pub fn room_for(&self, words: u64) -> usize {
        words as usize * self.word_bytes
    }

    pub fn append(&self, text: &mut Vec<u8>, tokens: u64, random: &mut impl Rng) {
        let slots = self.slots.get_or_init(|| {
            let slot = |word: &String| {
                (std::array::from_fn(|at| *word.as_bytes().get(at).unwrap_or(&0)), word.len() as u8)
            };
            self.words.iter().map(slot).collect()
        });
        // Whole slots are copied, since a copy of fixed size needs no call.
        let (mut batch, mut end, mut bits) = ([0; 512], 0, 0);
        for token in 0..tokens {
            bits = if token % 4 == 0 { random.random::<u64>() } else { bits >> 16 };
            let (bytes, length) = &slots[(usize::from(bits as u16) * slots.len()) >> 16];
            if end + bytes.len() > batch.len() {
                text.extend_from_slice(&batch[..end]);
                end = 0;
            }
            *batch[end..].first_chunk_mut().expect("there is room") = *bytes;
            end += usize::from(*length);
        }
        text.extend_from_slice(&batch[..end]);
    }

    pub fn can_count(&self) -> bool {
        self.tokenizer_file.is_some()
    }

    /// For a caller that cannot wait at its first count.
    pub fn prepare_to_count(&self) {
        self.tokenizer();
    }

    fn tokenizer(&self) -> Option<&Tokenizer> {
        self.tokenizer.get_or_init(|| tokenizers::from_file(self.tokenizer_file.as_ref()?).ok()).as_ref()
    }

    pub fn count(&self, text: &str) -> Option<u64> {
        length(self.tokenizer()?, text, EncodeOptions::no_specials())
    }

    /// The tokens that `text` adds in the middle of a prompt, where it may split otherwise than alone.
    pub fn count_after_word(&self, text: &str) -> Option<u64> {
        let word = &self.words[0];
        Some(self.count(&format!("{word}{text}"))?.saturating_sub(self.count(word)?))
    }
}

fn length(tokenizer: &Tokenizer, text: &str, options: EncodeOptions) -> Option<u64> {
    let encodings = tokenizer.encode(text, &options.without_padding().without_truncation()).wait().ok()?;
    Some(encodings.first()?.len() as u64)
}
