//! The blocks that a trace's prompts are made of, as a tree in which each shared start stands once.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// At 8 bytes each, this bounds the memory that they take.
pub const MAX_BLOCKS: usize = 100_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Prefixes {
    branches: Vec<Branch>,
    /// The branch that leaves a place with a block. It is needed only while the tree grows.
    #[serde(skip)]
    forks: HashMap<(Place, u64), u32>,
    #[serde(skip)]
    pub blocks: usize,
}

/// A run of blocks with no choice in it.
#[derive(Serialize, Deserialize)]
struct Branch(Option<Place>, Vec<u64>);

/// A branch, and how many of its blocks lie before the place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place(u32, u32);

impl Prefixes {
    /// Starts a tree whose ids mean other text than the same ids elsewhere. The first is `Place::default()`.
    pub fn root(&mut self) -> Place {
        self.branches.push(Branch(None, Vec::new()));
        Place(self.branches.len() as u32 - 1, 0)
    }

    /// Returns where these blocks lead from the root.
    pub fn insert(&mut self, root: Place, ids: &[u64]) -> Place {
        ids.iter().fold(root, |place @ Place(branch, passed), &id| {
            let next = self.branches.len() as u32;
            let own = &mut self.branches[branch as usize].1;
            match own.get(passed as usize) {
                Some(known) if *known == id => return Place(branch, passed + 1),
                Some(_) => {}
                None => {
                    own.push(id);
                    self.blocks += 1;
                    return Place(branch, passed + 1);
                }
            }
            let fork = *self.forks.entry((place, id)).or_insert(next);
            if fork == next {
                self.branches.push(Branch(Some(place), vec![id]));
                self.blocks += 1;
            }
            Place(fork, 1)
        })
    }

    pub fn finish(&mut self) {
        self.forks = HashMap::new();
    }

    /// Each branch on the way to a place, from the root, with the ids that are passed in it.
    pub fn path(&self, end: Place) -> Vec<(u32, &[u64])> {
        let places = std::iter::successors(Some(end), |Place(branch, _)| self.branches[*branch as usize].0);
        let mut path: Vec<_> = places
            .map(|Place(branch, passed)| (branch, &self.branches[branch as usize].1[..passed as usize]))
            .collect();
        path.reverse();
        path
    }
}
