//! Where raw data may go straight to disk although it lies below the committed length.
//!
//! Held data is written up to three times: to the spill, to the journal and to its place. Replacing a large dataset
//! that way took 7 times stock's CPU.

use std::ops::Range;

use super::extents::Extents;
use super::overlay::Overlay;

/// How many ranges may be open to overwriting: more chunks than HDF5's caches usually hold.
const MOST_OVERWRITABLE: usize = 16 << 10;

#[derive(Default)]
pub struct HarmlessRanges {
    /// Unfiltered data of the dataset that is being written. A kill leaves each element old or new.
    overwritable: Extents,
    /// Where the last commit has nothing.
    free: Extents,
}

impl HarmlessRanges {
    pub fn has_whole(&self, range: Range<u64>) -> bool {
        self.overwritable.has_whole(range.clone()) || self.free.has_whole(range)
    }

    /// A range with held bytes is left out: it may have been another object's at the last commit.
    pub fn add_overwritable(&mut self, range: Range<u64>, committed_length: u64, held: &Overlay) {
        if self.overwritable.len() >= MOST_OVERWRITABLE {
            self.forget_overwritable();
        }
        if range.start < range.end.min(committed_length)
            && !self.overwritable.has_whole(range.clone())
            && !held.overlaps(range.clone())
        {
            self.overwritable.insert(range.into());
        }
    }

    pub fn forget_overwritable(&mut self) {
        self.overwritable = Extents::default();
    }

    pub fn add_free(&mut self, range: Range<u64>) {
        self.free.insert(range.into());
    }

    pub fn forget_free(&mut self) {
        self.free = Extents::default();
    }
}
