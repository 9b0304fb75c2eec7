//! A model of the chunk cache that HDF5 gives a dataset, which says what each visit to a chunk would cost in stock.
//!
//! As in HDF5, a chunk has one slot, from which another with the same hash evicts it. When the bytes run out the
//! oldest leaves; HDF5 moves a chunk up by only one place for each hit.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// The distances are in visits since the chunk's previous one, and no more than the chunks that are known.
#[derive(Debug, PartialEq)]
pub enum Visit {
    First,
    Hit {
        distance: u32,
    },
    /// It was evicted, or never fitted.
    Again {
        distance: u32,
    },
    /// It would have been a hit, had the dataset stayed open.
    Reopened {
        distance: u32,
    },
    /// It was last used before the dataset was closed, and would have been evicted anyway.
    Later,
}

struct Chunk {
    visited: u32,
    /// The visit at which it entered the cache, while it is there.
    entered: Option<u32>,
}

pub struct StockCache {
    /// How many chunks fit.
    capacity: usize,
    slots: u64,
    chunks: FxHashMap<u64, Chunk>,
    occupants: FxHashMap<u64, u64>,
    /// Chunks and when they entered, oldest first. Some have lost their slot since.
    queue: VecDeque<(u64, u32)>,
    visits: u32,
    /// The visits before the dataset was last opened.
    opened: u32,
}

impl StockCache {
    pub fn new(capacity: u64, slots: u64) -> Self {
        let (chunks, occupants, queue) = Default::default();
        Self { capacity: capacity.min(slots) as usize, slots, chunks, occupants, queue, visits: 0, opened: 0 }
    }

    pub fn known_chunks(&self) -> usize {
        self.chunks.len()
    }

    /// Whether its clock is about to wrap around.
    pub fn is_spent(&self) -> bool {
        self.visits > u32::MAX / 2
    }

    pub fn reopened(&mut self) {
        self.opened = self.visits;
    }

    /// `key` is HDF5's hash of the chunk's coordinates, before it is divided by the number of slots.
    #[inline]
    pub fn visit(&mut self, key: u64) -> Visit {
        self.visits += 1;
        let (now, known) = (self.visits, self.chunks.len() as u32);
        let chunk = self.chunks.entry(key).or_insert(Chunk { visited: 0, entered: None });
        let before = std::mem::replace(&mut chunk.visited, now);
        let distance = (now - before).min(known);
        let visit = match (before, chunk.entered, before > self.opened) {
            (0, ..) => Visit::First,
            (_, Some(_), true) => return Visit::Hit { distance },
            (_, Some(_), false) => return Visit::Reopened { distance },
            (_, None, true) => Visit::Again { distance },
            (_, None, false) => Visit::Later,
        };
        if self.capacity > 0 {
            chunk.entered = Some(now);
            self.admit(key);
        }
        visit
    }

    fn admit(&mut self, key: u64) {
        let Self { chunks, occupants, queue, .. } = self;
        if let Some(displaced) = occupants.insert(key % self.slots, key).and_then(|other| chunks.get_mut(&other)) {
            displaced.entered = None;
        }
        queue.push_back((key, self.visits));
        while occupants.len() > self.capacity
            && let Some((oldest, entered)) = queue.pop_front()
        {
            if let Some(chunk) = chunks.get_mut(&oldest).filter(|chunk| chunk.entered == Some(entered)) {
                chunk.entered = None;
                occupants.remove(&(oldest % self.slots));
            }
        }
        if queue.len() > 2 * occupants.len() {
            queue.retain(|(key, entered)| chunks[key].entered == Some(*entered));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many visits miss in the tenth pass over these chunks.
    fn misses(mut cache: StockCache, keys: &[u64]) -> usize {
        let mut pass = || keys.iter().filter(|&&key| !matches!(cache.visit(key), Visit::Hit { .. })).count();
        let misses = std::iter::repeat_with(&mut pass).nth(9).unwrap();
        assert!(cache.queue.len() <= 2 * keys.len());
        misses
    }

    #[test]
    fn a_loop_misses_everywhere_once_it_is_one_chunk_too_long() {
        let keys = Vec::from_iter(0..6);
        assert_eq!([6, 5, 0].map(|capacity| misses(StockCache::new(capacity, 521), &keys)), [0, 6, 6]);
    }

    #[test]
    fn chunks_that_share_a_slot_evict_only_each_other() {
        assert_eq!(misses(StockCache::new(4, 521), &[0, 1, 2, 521]), 2);
    }

    #[test]
    fn a_close_is_told_from_an_eviction() {
        let mut cache = StockCache::new(1, 521);
        assert_eq!([0, 1].map(|key| cache.visit(key)), [Visit::First, Visit::First]);
        cache.reopened();
        let visits = [Visit::Reopened { distance: 1 }, Visit::Later, Visit::Again { distance: 2 }];
        assert_eq!([1, 0, 1].map(|key| cache.visit(key)), visits);
    }
}
