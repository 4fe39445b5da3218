//! Hands out address ranges, best fit first.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Space {
    by_address: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
}

impl Space {
    pub fn new(start: u64, length: u64) -> Space {
        let mut space = Space::default();
        space.give(start, length);
        space
    }

    pub fn take(&mut self, length: u64) -> Option<u64> {
        let (found, start) = *self.by_length.range((length, 0)..).next()?;
        self.remove(start);
        if found > length {
            self.insert(start + length, found - length);
        }
        Some(start)
    }

    /// Makes a range free, and returns the free range that it has become part of.
    pub fn give(&mut self, mut start: u64, mut length: u64) -> (u64, u64) {
        length += self.remove(start + length);
        if let Some((&before, _)) = self.by_address.range(..start).next_back().filter(|(at, size)| *at + *size == start)
        {
            length += self.remove(before);
            start = before;
        }
        self.insert(start, length);
        (start, length)
    }

    /// Withdraws the free range at `start`, and returns its length.
    pub fn remove(&mut self, start: u64) -> u64 {
        let length = self.by_address.remove(&start).unwrap_or(0);
        self.by_length.remove(&(length, start));
        length
    }

    fn insert(&mut self, start: u64, length: u64) {
        self.by_address.insert(start, length);
        self.by_length.insert((length, start));
    }
}
