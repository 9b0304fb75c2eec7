//! The metadata of a writable file that stock's cache would hold, frozen when the process forks.
//!
//! Parent and child each get a copy of HDF5's cache, and so are safe from what the other writes, as far as that cache
//! reaches. Ours is smaller. So the places of recent metadata are noted, and read at a fork. From then on each process
//! sees those bytes there, until it writes others itself.

use std::collections::VecDeque;
use std::io::Result;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::kept::STOCK_CACHE_BYTES;
use super::overlay::Overlay;

/// Repeats and old places are pruned when the list has doubled. One shorter than this is not worth a hash table.
const LEAST_TO_PRUNE: usize = 256;

pub struct Snapshot {
    /// The newest last.
    recent: VecDeque<Range<u64>>,
    length_after_pruning: usize,
    stock_cache_bytes: u64,
    frozen: Overlay,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            length_after_pruning: 0,
            stock_cache_bytes: STOCK_CACHE_BYTES,
            frozen: Overlay::default(),
        }
    }
}

impl Snapshot {
    pub fn set_stock_cache_bytes(&mut self, bytes: u64) {
        self.stock_cache_bytes = bytes;
    }

    /// Metadata has been read or written here.
    pub fn note(&mut self, place: Range<u64>) {
        self.recent.push_back(place);
        if self.recent.len() >= LEAST_TO_PRUNE.max(2 * self.length_after_pruning) {
            self.prune();
        }
    }

    fn prune(&mut self) {
        let mut seen = FxHashSet::default();
        let mut bytes = 0;
        let mut newest = VecDeque::new();
        while let Some(place) = self.recent.pop_back().filter(|_| bytes < self.stock_cache_bytes) {
            if seen.insert(place.clone()) {
                bytes += place.end - place.start;
                newest.push_front(place);
            }
        }
        self.length_after_pruning = newest.len();
        self.recent = newest;
    }

    /// This process has written something here.
    #[inline]
    pub fn note_write(&mut self, place: Range<u64>) {
        if !self.frozen.is_empty() {
            self.frozen.remove(place);
        }
    }

    /// `read` gives the file's bytes as this process has written them.
    pub fn freeze(&mut self, mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
        self.prune();
        // It never shrinks otherwise.
        let mut outgrown = None;
        if self.frozen.bytes() > 2 * self.stock_cache_bytes {
            outgrown = Some(std::mem::take(&mut self.frozen));
        }
        for place in self.recent.iter().filter(|place| place.end - place.start <= self.stock_cache_bytes) {
            if !self.frozen.covers(place.clone()) {
                let mut bytes = vec![0; (place.end - place.start) as usize];
                read(place.start, &mut bytes)?;
                outgrown.as_ref().unwrap_or(&self.frozen).patch(place.start, &mut bytes)?;
                self.frozen.write(place.start, &bytes)?;
            }
        }
        Ok(())
    }

    /// For metadata that has just been read from the file.
    pub fn patch(&self, offset: u64, bytes: &mut [u8]) {
        self.frozen.patch(offset, bytes).expect("nothing of it is spilled");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At a fork, when every byte of the file has this value.
    fn freeze(snapshot: &mut Snapshot, value: u8) {
        let read = |_, bytes: &mut [u8]| {
            bytes.fill(value);
            Ok(())
        };
        snapshot.freeze(read).unwrap();
    }

    /// The bytes that are seen once another process has filled the file with nines.
    fn seen(snapshot: &Snapshot) -> [u8; 6] {
        let mut bytes = [9; 6];
        snapshot.patch(0, &mut bytes);
        bytes
    }

    #[test]
    fn recent_metadata_is_kept_until_this_process_overwrites_it() {
        let mut snapshot = Snapshot::default();
        snapshot.set_stock_cache_bytes(4);
        for place in [0..2, 2..4, 4..6, 4..6] {
            snapshot.note(place);
        }
        freeze(&mut snapshot, 1);
        snapshot.note_write(5..6);
        assert_eq!(seen(&snapshot), [9, 9, 1, 1, 1, 9]);
    }

    #[test]
    fn a_second_fork_leaves_what_the_first_has_frozen() {
        let mut snapshot = Snapshot::default();
        snapshot.note(0..2);
        freeze(&mut snapshot, 1);
        snapshot.note(1..4);
        freeze(&mut snapshot, 2);
        assert_eq!(seen(&snapshot), [1, 1, 2, 2, 9, 9]);
    }
}
