//! Prefix-cache accounting, by whole blocks as in vLLM.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

pub const BLOCK_TOKENS: usize = 16;

#[derive(Default)]
pub struct PrefixCache {
    last_used: HashMap<u64, u64>,
    by_age: BTreeMap<u64, u64>,
    clock: u64,
    blocks: usize,
}

impl PrefixCache {
    pub fn new(tokens: usize) -> Self {
        Self { blocks: tokens / BLOCK_TOKENS, ..Self::default() }
    }

    /// Stores these tokens, and returns how many of the first were there already.
    pub fn admit(&mut self, tokens: &[impl Hash]) -> usize {
        let mut prefix = DefaultHasher::new();
        let key = |block: &[_]| {
            block.hash(&mut prefix);
            prefix.finish()
        };
        let keys: Vec<u64> = tokens.chunks_exact(BLOCK_TOKENS).map(key).collect();
        let cached = keys.iter().take_while(|key| self.last_used.contains_key(key)).count();
        // A request's end is dropped before its start.
        for key in keys.into_iter().rev() {
            self.clock += 1;
            self.last_used.insert(key, self.clock).map(|before| self.by_age.remove(&before));
            self.by_age.insert(self.clock, key);
        }
        while self.by_age.len() > self.blocks
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.last_used.remove(&oldest);
        }
        cached * BLOCK_TOKENS
    }

    pub fn clear(&mut self) {
        self.last_used.clear();
        self.by_age.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_leading_blocks_hit_and_old_ones_are_evicted() {
        let mut cache = PrefixCache::new(256);
        let mut prompt: Vec<u32> = (0..70).collect();
        assert_eq!(cache.admit(&prompt), 0);
        assert_eq!(cache.admit(&prompt), 64);
        prompt[20] = 999;
        assert_eq!(cache.admit(&prompt), 16);
        cache.admit(&(1000..1256).collect::<Vec<u32>>());
        assert_eq!(cache.admit(&prompt), 0);
    }
}
