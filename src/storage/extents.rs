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
        debug_assert!(extent.start < extent.end, "an empty extent would replace the one that ends there");
        self.remove(extent.start..extent.end);
        self.0.insert(extent.end, extent);
        debug_assert!(self.is_in_order_around(extent.end));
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
            debug_assert!(self.is_in_order_around(old.end));
        }
    }

    /// The invariant, near one offset: none is empty, each is filed under its end, and none overlaps the next.
    fn is_in_order_around(&self, offset: u64) -> bool {
        let before = self.0.range(..offset).next_back();
        let near = before.into_iter().chain(self.0.range(offset..).take(2));
        near.clone().all(|(&end, extent)| extent.start < end && end == extent.end)
            && near.is_sorted_by(|(_, first), (_, next)| first.end <= next.start)
    }
}

/// The parts of a range, cut at each multiple of `unit`.
pub fn split_at_multiples(mut rest: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let part = rest.start..rest.end.min((rest.start / unit + 1) * unit);
        rest.start = part.end;
        if part.is_empty() { None } else { Some(part) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(extents: impl Iterator<Item = Extent>) -> Vec<(Range<u64>, u64)> {
        extents.map(|extent| (extent.start..extent.end, extent.position)).collect()
    }

    /// 10..50, whose middle has been replaced.
    fn three() -> Extents {
        let mut extents = Extents::default();
        extents.insert(Extent { start: 10, end: 50, position: 100 });
        extents.insert(Extent { start: 20, end: 30, position: 200 });
        extents
    }

    #[test]
    fn what_is_left_of_an_extent_keeps_its_positions() {
        let mut extents = three();
        assert_eq!(listed(extents.all()), [(10..20, 100), (20..30, 200), (30..50, 120)]);
        extents.remove(15..35);
        assert_eq!(listed(extents.all()), [(10..15, 100), (35..50, 125)]);
    }

    #[test]
    fn a_look_up_gives_only_what_lies_in_its_range() {
        assert_eq!(listed(three().within(20..35)), [(20..30, 200), (30..35, 120)]);
        for outside in [0..10, 25..25, 50..60] {
            assert_eq!(listed(three().within(outside)), []);
        }
        assert!(three().has_whole(20..30) && !three().has_whole(19..30));
    }

    #[test]
    fn a_range_is_split_at_multiples_and_not_by_its_own_start() {
        assert_eq!(Vec::from_iter(split_at_multiples(5..21, 10)), [5..10, 10..20, 20..21]);
    }
}
