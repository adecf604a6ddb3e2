//! A prefix cache on paper, which drops what was least recently used.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A key and a number of tokens. After the same start, two with one key are the same text as far as both go.
pub type Segment = (u64, u32);

pub struct CacheModel {
    capacity: u64,
    held: u64,
    /// For each text, how far it was read and when. The longest and oldest reading is first.
    readings: HashMap<u64, VecDeque<(u32, u64)>>,
    /// Texts and times, oldest first. A later reading may have replaced one.
    order: VecDeque<(u64, u64)>,
    clock: u64,
}

impl CacheModel {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, held: 0, readings: HashMap::new(), order: VecDeque::new(), clock: 0 }
    }

    /// Stores a request of so many `tokens`, and returns how many of its first were there already.
    pub fn admit(&mut self, prefix: &[Segment], tokens: u64) -> u64 {
        self.clock += 1;
        let (mut chain, mut found, mut passed) = (DefaultHasher::new(), 0, 0);
        let rest = tokens.saturating_sub(prefix.iter().map(|(_, length)| u64::from(*length)).sum());
        // Nothing ever drops out of an endless cache, so what nobody shares need not go in.
        let own = (self.capacity < u64::MAX).then_some((!self.clock, rest as u32));
        let mut read = Vec::with_capacity(prefix.len() + 1);
        for (key, length) in prefix.iter().copied().chain(own).filter(|(_, length)| *length > 0) {
            key.hash(&mut chain);
            read.push((chain.finish(), self.clock));
            let known = self.read(chain.finish(), length);
            found += if found == passed { u64::from(known) } else { 0 };
            passed += u64::from(length);
            length.hash(&mut chain);
        }
        // As in vLLM, a request's end goes before its start.
        self.order.extend(read.into_iter().rev().filter(|_| own.is_some()));
        self.evict();
        found
    }

    fn read(&mut self, text: u64, length: u32) -> u32 {
        let readings = self.readings.entry(text).or_default();
        let known = readings.front().map_or(0, |(longest, _)| length.min(*longest));
        while readings.back().is_some_and(|(earlier, _)| *earlier <= length) {
            readings.pop_back();
        }
        readings.push_back((length, self.clock));
        self.held += u64::from(length - known);
        known
    }

    fn evict(&mut self) {
        while self.held > self.capacity
            && let Some((text, time)) = self.order.pop_front()
        {
            let Some(readings) = self.readings.get_mut(&text).filter(|own| own[0].1 == time) else {
                continue;
            };
            let only_its = u64::from(readings[0].0 - readings.get(1).map_or(0, |(later, _)| *later));
            let dropped = only_its.min(self.held - self.capacity);
            self.held -= dropped;
            if dropped < only_its {
                readings[0].0 -= dropped as u32;
                self.order.push_front((text, time));
            } else if readings.len() == 1 {
                self.readings.remove(&text);
            } else {
                readings.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_cache_that_keeps_each_token() {
        let mut random = StdRng::seed_from_u64(1);
        for capacity in [10, 40, 200] {
            let (mut model, mut recent) = (CacheModel::new(capacity), Vec::<Vec<Segment>>::new());
            for number in 100..600 {
                let mut prefix: Vec<Segment> = (0..random.random_range(0..4))
                    .map(|_| (random.random_range(0..2), random.random_range(1..4)))
                    .collect();
                let found = model.admit(&prefix, prefix.iter().map(|own| u64::from(own.1)).sum::<u64>() + 2);
                prefix.push((number, 2));
                // A token is known by all that leads up to it.
                let tokens: Vec<_> = (0..prefix.len())
                    .flat_map(|at| (1..=prefix[at].1).map(move |length| (at, length)))
                    .map(|(at, length)| [&prefix[..at], &[(prefix[at].0, length)]].concat())
                    .collect();
                assert_eq!(found as usize, tokens.iter().take_while(|token| recent.contains(token)).count());
                recent.retain(|token| !tokens.contains(token));
                recent.splice(0..0, tokens);
                recent.truncate(capacity as usize);
            }
        }
    }
}
