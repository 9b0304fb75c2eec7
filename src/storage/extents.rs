//! Ranges of a file that do not overlap, each with the position of its bytes somewhere else.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// In the file.
    pub start: u64,
    pub end: u64,
    /// Where the byte at `start` is kept.
    pub position: u64,
}

impl Extent {
    /// Its part within a range that it overlaps.
    fn within(self, range: &Range<u64>) -> Self {
        let start = self.start.max(range.start);
        Self { start, end: self.end.min(range.end), position: self.position + (start - self.start) }
    }

    pub fn length(self) -> u64 {
        self.end - self.start
    }
}

/// For where only the range matters.
impl From<Range<u64>> for Extent {
    fn from(range: Range<u64>) -> Self {
        Self { start: range.start, end: range.end, position: 0 }
    }
}

/// By their ends, so that one look-up finds the first that reaches into a range.
#[derive(Default)]
pub struct Extents(BTreeMap<u64, Extent>);

impl Extents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = Extent> {
        self.0.values().copied()
    }

    fn first_overlapping(&self, range: &Range<u64>) -> Option<Extent> {
        let (_, &first) = self.0.range(range.start + 1..).next()?;
        (first.start < range.end && !range.is_empty()).then_some(first)
    }

    /// Their parts within a range, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Extent> {
        let (start, end) = (range.start, range.end);
        let overlapping = self.0.range(start + 1..).take_while(move |(_, extent)| extent.start < end && start < end);
        overlapping.map(move |(_, extent)| extent.within(&range))
    }

    /// Whether a single one holds all of a range.
    pub fn has_whole(&self, range: Range<u64>) -> bool {
        self.first_overlapping(&range).is_some_and(|first| first.start <= range.start && range.end <= first.end)
    }

    /// Replaces whatever it overlaps.
    pub fn insert(&mut self, extent: Extent) {
        self.remove(extent.start..extent.end);
        self.0.insert(extent.end, extent);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        while let Some(old) = self.first_overlapping(&range) {
            self.0.remove(&old.end);
            if old.start < range.start {
                self.0.insert(range.start, old.within(&(old.start..range.start)));
            }
            if old.end > range.end {
                self.0.insert(old.end, old.within(&(range.end..old.end)));
            }
        }
    }
}
