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

/// Repeats are weeded out when the places noted have doubled, and are at least this many.
const LEAST_WEEDING: usize = 256;

pub struct Snapshot {
    /// The newest last.
    recent: VecDeque<Range<u64>>,
    weeded: usize,
    /// The size of stock's cache.
    room: u64,
    frozen: Overlay,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self { recent: VecDeque::new(), weeded: 0, room: STOCK_CACHE_BYTES, frozen: Overlay::default() }
    }
}

impl Snapshot {
    pub fn set_stock_cache_bytes(&mut self, bytes: u64) {
        self.room = bytes;
    }

    /// Metadata has been read or written here.
    pub fn note(&mut self, place: Range<u64>) {
        self.recent.push_back(place);
        if self.recent.len() >= LEAST_WEEDING.max(2 * self.weeded) {
            self.weed();
        }
    }

    fn weed(&mut self) {
        let (mut seen, mut bytes, mut newest) = (FxHashSet::default(), 0, VecDeque::new());
        while let Some(place) = self.recent.pop_back().filter(|_| bytes < self.room) {
            if seen.insert(place.clone()) {
                bytes += place.end - place.start;
                newest.push_front(place);
            }
        }
        (self.weeded, self.recent) = (newest.len(), newest);
    }

    /// This process has written something here.
    #[inline]
    pub fn thaw(&mut self, place: Range<u64>) {
        if !self.frozen.is_empty() {
            self.frozen.remove(place);
        }
    }

    /// `read` gives the file's bytes as this process has written them.
    pub fn freeze(&mut self, mut read: impl FnMut(u64, &mut [u8]) -> Result<()>) -> Result<()> {
        self.weed();
        // It never shrinks otherwise.
        let outgrown = (self.frozen.bytes() > 2 * self.room).then(|| std::mem::take(&mut self.frozen));
        for place in self.recent.iter().filter(|place| place.end - place.start <= self.room) {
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
