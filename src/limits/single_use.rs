//! Whether a dataset's small chunks are read once and never again, so that caching them only takes memory.
//!
//! Since 2.0, HDF5 keeps up to 8,191 chunks of a dataset, and a small one takes about three times its size there.

use std::hash::BuildHasher;

use crate::hdf5::{Chunking, Region};

/// A dataset is looked at when it has had this many reads, and judged anew after each as many.
pub const READS_PER_VERDICT: u32 = 128;
/// More returns than this in one such run show that the cache is of use.
const FEW_RETURNS: u32 = READS_PER_VERDICT / 8;
/// A cache of fewer chunks is full by the time that we could act, or too small to matter.
const MANY_CHUNKS: u64 = 1024;
const MOST_REMEMBERED: u64 = 16384;

pub struct SingleUse {
    shape: Vec<u64>,
    /// Hashes of the chunks that HDF5's cache would hold if we left it alone.
    recent: Vec<u32>,
    reads: u32,
    returns: u32,
}

/// The program comes back to its chunks, or reads several at a time.
#[derive(Debug, PartialEq)]
pub struct CacheIsUsed;

impl SingleUse {
    /// `capacity` is how many chunks HDF5's cache can hold.
    pub fn follow(chunking: Chunking, capacity: u64) -> Option<Self> {
        let remembered = (MANY_CHUNKS..=MOST_REMEMBERED).contains(&capacity).then_some(capacity as usize)?;
        Some(Self { shape: chunking.shape, recent: vec![0; remembered], reads: 0, returns: 0 })
    }

    /// The first element of the chunk to evict after a read, if it is time to.
    #[inline]
    pub fn read<const N: usize>(&mut self, read: &Region) -> Result<Option<[u64; N]>, CacheIsUsed> {
        let mut corner = [0; N];
        for (axis, &side) in self.shape.iter().enumerate() {
            corner[axis] = read.first[axis] - read.first[axis] % side;
            if read.last[axis] - corner[axis] >= side {
                return Err(CacheIsUsed);
            }
        }
        let hash = rustc_hash::FxBuildHasher.hash_one(&corner[..self.shape.len()]);
        let (slot, tag) = (hash as u32 as usize % self.recent.len(), (hash >> 32) as u32 | 1);
        self.returns += u32::from(std::mem::replace(&mut self.recent[slot], tag) == tag);
        if self.returns > FEW_RETURNS {
            return Err(CacheIsUsed);
        }
        self.reads = self.reads.wrapping_add(1);
        if self.reads.is_multiple_of(READS_PER_VERDICT) {
            self.returns = 0;
        }
        Ok((self.reads > READS_PER_VERDICT).then_some(corner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of these reads of one element were followed by an eviction, before the cache proved of use.
    fn evictions(elements: impl Iterator<Item = u64>) -> usize {
        let mut single_use = SingleUse::follow(Chunking { shape: vec![10], ..Chunking::default() }, 8000).unwrap();
        let read = |at| single_use.read::<1>(&Region { first: [at; 32], last: [at; 32], elements: 1 }).ok();
        elements.map_while(read).flatten().count()
    }

    #[test]
    fn chunks_are_evicted_until_the_program_returns_to_them() {
        assert_eq!(evictions((0..10_000).map(|n| n * 7919 % 1_000_003 * 10)), 10_000 - 128);
        assert_eq!(evictions(0..10_000), 0);
        assert!(evictions((0..2000).map(|n| n * 10).cycle().take(100_000)) < 2100);
    }
}
