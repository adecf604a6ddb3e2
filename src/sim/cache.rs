//! Prefix-cache accounting, by whole blocks as in vLLM.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

pub const BLOCK_TOKENS: usize = 16;

/// Two generations stand in for least-recently-used: when the young one fills, the old one goes.
pub struct PrefixCache {
    young: HashSet<u64>,
    old: HashSet<u64>,
    generation_blocks: usize,
}

impl PrefixCache {
    pub fn new(tokens: usize) -> Self {
        Self { young: HashSet::new(), old: HashSet::new(), generation_blocks: tokens / BLOCK_TOKENS / 2 }
    }

    /// Stores a prompt, and returns how many of its leading tokens were there already.
    pub fn admit(&mut self, tokens: &[impl Hash]) -> usize {
        let mut prefix = DefaultHasher::new();
        let mut cached = 0;
        for (position, block) in tokens.chunks_exact(BLOCK_TOKENS).enumerate() {
            block.hash(&mut prefix);
            let key = prefix.finish();
            let known = !self.young.insert(key) || self.old.contains(&key);
            if known && cached == position {
                cached += 1;
            }
            if self.young.len() >= self.generation_blocks {
                self.old = std::mem::take(&mut self.young);
            }
        }
        cached * BLOCK_TOKENS
    }

    pub fn clear(&mut self) {
        self.young.clear();
        self.old.clear();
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
