//! Maps and sets of ids that keep neighbours together.
//!
//! HDF5 counts its ids up, and programs use them in about that order. A hash that scatters them makes nearly every
//! look-up in a large table miss the processor's cache.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use super::Id;

pub type IdMap<T> = HashMap<Id, T, BuildHasherDefault<IdHasher>>;
pub type IdSet = HashSet<Id, BuildHasherDefault<IdHasher>>;

/// This many consecutive ids get consecutive places, from a start that is scattered as usual.
const RUN: u64 = 16;
/// The standard table tells the entries of one place apart by these bits of their hashes.
const TAG: u64 = 0x7f << 57;
const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is one number");
    }

    #[inline]
    fn write_i64(&mut self, id: i64) {
        self.0 = id as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        let start = (self.0 / RUN).wrapping_mul(ODD_MULTIPLIER) >> u32::BITS;
        (start + self.0 % RUN) | self.0.wrapping_mul(ODD_MULTIPLIER) & TAG
    }
}
