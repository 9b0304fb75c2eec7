//! The blocks of metadata that stock's cache would still hold, as they were read.
//!
//! Our cache is smaller than stock's, so HDF5 loads a block again where stock would not. If another process has
//! changed the file meanwhile, it would then see new nodes of an index beside old ones, and read wrong data. Serving
//! those loads from here gives stock's view for a seventh of its memory, and spares the disk.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// The size that HDF5's cache starts with, unless the program chooses another.
pub const STOCK_CACHE_BYTES: u64 = 2 << 20;
/// HDF5 reads this much for the header of an object, which is mostly about half as large.
const GUESSED_HEADER: usize = 512;

/// A read: its offset and its size.
type Key = (u64, usize);

pub struct KeptBlocks {
    blocks: FxHashMap<Key, Box<[u8]>>,
    /// The oldest first.
    order: VecDeque<Key>,
    /// What stock's cache would charge for them, and its size.
    charged: u64,
    stock_cache_bytes: u64,
    misses: u64,
}

fn charge(size: usize) -> u64 {
    (if size == GUESSED_HEADER { size / 2 } else { size }) as u64
}

impl Default for KeptBlocks {
    fn default() -> Self {
        Self {
            blocks: FxHashMap::default(),
            order: VecDeque::new(),
            charged: 0,
            stock_cache_bytes: STOCK_CACHE_BYTES,
            misses: 0,
        }
    }
}

impl KeptBlocks {
    /// The reads that were not served from here, which stock would have had to make too.
    pub fn misses(&self) -> u64 {
        self.misses
    }

    pub fn set_stock_cache_bytes(&mut self, bytes: u64) {
        self.stock_cache_bytes = bytes;
        self.make_room();
    }

    pub fn get(&self, offset: u64, size: usize) -> Option<&[u8]> {
        self.blocks.get(&(offset, size)).map(|block| &**block)
    }

    /// Our cache makes room for a huge block just as stock's does, so that is not kept.
    pub fn keep(&mut self, offset: u64, block: &[u8]) {
        self.misses += 1;
        let key = (offset, block.len());
        if charge(block.len()) > self.stock_cache_bytes / 2 || self.blocks.contains_key(&key) {
            return;
        }
        self.charged += charge(block.len());
        self.make_room();
        self.blocks.insert(key, block.into());
        self.order.push_back(key);
    }

    fn make_room(&mut self) {
        while self.charged > self.stock_cache_bytes
            && let Some(oldest) = self.order.pop_front()
        {
            self.blocks.remove(&oldest);
            self.charged -= charge(oldest.1);
        }
    }

    /// For when this process writes, or asks HDF5 to load something anew.
    #[inline]
    pub fn forget(&mut self) {
        if !self.order.is_empty() {
            *self = Self { stock_cache_bytes: self.stock_cache_bytes, misses: self.misses, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_blocks_go_once_stock_would_have_no_room() {
        let mut kept = KeptBlocks::default();
        kept.set_stock_cache_bytes(3000);
        for number in 0..4 {
            kept.keep(1000 * number, &[number as u8; 1000]);
        }
        let first_bytes = [0, 1000, 3000].map(|offset| kept.get(offset, 1000).map(|block| block[0]));
        assert_eq!((first_bytes, kept.get(1000, 999)), ([None, Some(1), Some(3)], None));
    }

    #[test]
    fn a_huge_block_is_not_kept_and_forgetting_leaves_the_count_of_misses() {
        let mut kept = KeptBlocks::default();
        kept.set_stock_cache_bytes(3000);
        kept.keep(0, &[1; 1501]);
        kept.keep(2000, &[2; 1500]);
        assert!(kept.get(0, 1501).is_none() && kept.get(2000, 1500).is_some());
        kept.forget();
        assert_eq!((kept.get(2000, 1500), kept.misses()), (None, 2));
    }
}
