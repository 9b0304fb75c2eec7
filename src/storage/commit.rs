//! Puts an overlay's bytes in their file so that a kill at any moment leaves all of them, none, or a journal.
//!
//! 1. Compare what is held with the disk, and keep the bytes that differ. Give those that lie in holes their blocks.
//! 2. Write them as a journal past the file's end. A change within one page needs none.
//! 3. Write them in their places, from the file's end to its start.
//!
//! The caller then cuts the journal off.

use std::io::{ErrorKind, Result};
use std::ops::Range;

use super::extents::split_at_multiples;
use super::format::device::Device;
use super::format::journal::{self, PAGE};
use super::overlay::Overlay;
use crate::sys::bytes::Buffer;
use crate::sys::resources::check_file_size;

/// The file is read and written in spans of at most this size, which stay in the processor's cache.
const SPAN: u64 = 128 << 10;
/// Copying a gap of this size costs about as much as another system call.
const GAP: u64 = 4 << 10;
/// A larger journal is written in parts, so that a commit of any size takes little memory.
const JOURNAL_IN_MEMORY: usize = 1 << 20;

static ZEROS: [u8; PAGE as usize] = [0; PAGE as usize];

pub struct Commit<'a, D> {
    pub file: &'a D,
    pub overlay: &'a Overlay,
    /// The file's length afterwards. The overlay lies within it.
    pub new_length: u64,
    /// Where the journal goes, and where the file ends now. Between them lies at most a journal that has been applied.
    pub journal_start: u64,
    pub file_end: u64,
    /// Whether nobody else can be writing the file, so that bytes between two changes may be written back with them.
    pub is_alone: bool,
}

/// What has to be written.
pub struct CommitPlan {
    /// From the end of the file to its start, which leaves the fewest files torn: the superblock comes last.
    writes: Vec<Range<u64>>,
    /// The file's length with its journal, if it has got one.
    pub end_of_journal: Option<u64>,
}

impl<D: Device> Commit<'_, D> {
    /// Finds the bytes that differ and writes the journal. Nothing that the file means has changed yet.
    pub fn prepare(&self) -> Result<CommitPlan> {
        debug_assert!(self.new_length <= self.journal_start, "the journal would lie in the file");
        debug_assert!(!self.overlay.overlaps(self.new_length..u64::MAX), "bytes are held past the file's end");
        let mut journal = Ok(journal::Writer::new(self.journal_start));
        let mut writes = Vec::new();
        let mut holes = Vec::new();
        let (mut old, mut new) = (Buffer::default(), Buffer::default());
        for span in self.spans() {
            let (old, new) = (scratch(&mut old, &span)?, scratch(&mut new, &span)?);
            self.file.read(span.start, old)?;
            let changes = self.changes(&span, old, new)?;
            let in_span = |range: &Range<u64>| relative(range, &span);
            for write in changes.chunk_by(|before, after| self.may_join(before.end..after.start)).rev() {
                writes.push(write[0].start..write[write.len() - 1].end);
                for change in write {
                    if let Ok(journal) = &mut journal {
                        journal.add(change.start, &old[in_span(change)], &new[in_span(change)]);
                    }
                    let page_start = change.start / PAGE * PAGE;
                    let page = page_start.max(span.start)..(page_start + PAGE).min(span.end);
                    if old[in_span(&page)] == ZEROS[..(page.end - page.start) as usize] {
                        holes.push(change.clone());
                    }
                }
            }
            journal = journal.and_then(|journal| self.keep_small(journal));
        }

        // Programs such as make go by the time of the last write, which stock's would have changed.
        if let Some(first) = self.overlay.extents().all().next().filter(|_| writes.is_empty()) {
            return Ok(CommitPlan {
                writes: vec![Range { start: first.start, end: first.start + 1 }],
                end_of_journal: None,
            });
        }
        // The kernel writes one page whole. An earlier journal must not outlive a change, though.
        let is_atomic = matches!(&writes[..], [write] if write.start / PAGE == (write.end - 1) / PAGE);
        if writes.is_empty() || is_atomic && self.file_end <= self.journal_start {
            return Ok(CommitPlan { writes, end_of_journal: None });
        }
        let end_of_journal = journal.and_then(|journal| {
            self.check_length(&journal)?;
            self.fill_holes(&holes)?;
            journal.finish(self.file, self.new_length, self.file_end)
        });
        match end_of_journal {
            Ok(end) => Ok(CommitPlan { writes, end_of_journal: Some(end) }),
            // With no room for the journal, the commit is still better made than not.
            Err(error) if is_lack_of_room(error.kind()) => {
                self.file.set_length(self.journal_start)?;
                self.fill_holes(&holes)?;
                Ok(CommitPlan { writes, end_of_journal: None })
            }
            Err(error) => Err(error),
        }
    }

    /// Changes the file. After an error it may be torn, and then needs its journal.
    pub fn apply(&self, plan: &CommitPlan) -> Result<()> {
        debug_assert!(plan.writes.is_sorted_by(|first, next| next.end <= first.start), "not in the journal's order");
        debug_assert!(plan.end_of_journal.is_none_or(journal::may_end_at), "recovery would miss the journal");
        let mut buffer = Buffer::default();
        for write in &plan.writes {
            let bytes = scratch(&mut buffer, write)?;
            if !self.overlay.covers(write.clone()) {
                self.file.read(write.start, bytes)?;
            }
            self.overlay.patch(write.start, bytes)?;
            self.file.write(write.start, bytes)?;
        }
        Ok(())
    }

    /// Ranges that cover the overlay, from the last to the first.
    fn spans(&self) -> Vec<Range<u64>> {
        let mut spans: Vec<Range<u64>> = Vec::new();
        for extent in self.overlay.extents().all() {
            for part in split_at_multiples(extent.start..extent.end, SPAN) {
                match spans.last_mut() {
                    Some(last) if part.start - last.end <= GAP && part.start / SPAN == last.start / SPAN => {
                        last.end = part.end;
                    }
                    _ => spans.push(part),
                }
            }
        }
        spans.reverse();
        spans
    }

    /// What differs in a span, in order and page by page. Those parts of `new` are filled in.
    fn changes(&self, span: &Range<u64>, old: &[u8], new: &mut [u8]) -> Result<Vec<Range<u64>>> {
        let mut changes = Vec::new();
        for extent in self.overlay.extents().within(span.clone()) {
            let place = extent.start..extent.end;
            let in_memory = self.overlay.in_memory(extent);
            if in_memory.is_none() {
                self.overlay.patch(place.start, &mut new[relative(&place, span)])?;
            }
            for part in split_at_multiples(place.clone(), PAGE) {
                let held = in_memory.map_or(&new[relative(&part, span)], |held| &held[relative(&part, &place)]);
                let Some(differing) = difference(&old[relative(&part, span)], held) else { continue };
                let change = part.start + differing.start as u64..part.start + differing.end as u64;
                if let Some(held) = in_memory {
                    new[relative(&change, span)].copy_from_slice(&held[relative(&change, &place)]);
                }
                changes.push(change);
            }
        }
        Ok(changes)
    }

    /// Whether the changes on either side of a gap are better written in one call.
    fn may_join(&self, gap: Range<u64>) -> bool {
        gap.end - gap.start <= GAP && (self.is_alone || self.overlay.covers(gap))
    }

    fn keep_small(&self, mut journal: journal::Writer) -> Result<journal::Writer> {
        if journal.unwritten_bytes() > JOURNAL_IN_MEMORY {
            self.check_length(&journal)?;
            journal.write_out(self.file)?;
        }
        Ok(journal)
    }

    fn check_length(&self, journal: &journal::Writer) -> Result<()> {
        check_file_size(journal.latest_end().max(self.file_end))
    }

    /// A page of zeros may have no block on the disk. Writing zeros gives it one, so that applying cannot lack room.
    fn fill_holes(&self, holes: &[Range<u64>]) -> Result<()> {
        let mut buffer = Buffer::default();
        let are_together =
            |before: &Range<u64>, after: &Range<u64>| before.end == after.start && !after.start.is_multiple_of(SPAN);
        for together in holes.chunk_by(are_together) {
            let hole = together[0].start..together[together.len() - 1].end;
            let zeros = scratch(&mut buffer, &hole)?;
            zeros.fill(0);
            self.file.write(hole.start, zeros)?;
        }
        Ok(())
    }
}

fn is_lack_of_room(error: ErrorKind) -> bool {
    matches!(error, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

fn scratch<'a>(buffer: &'a mut Buffer, range: &Range<u64>) -> Result<&'a mut [u8]> {
    Ok(buffer.renew((range.end - range.start) as usize)?)
}

fn relative(range: &Range<u64>, span: &Range<u64>) -> Range<usize> {
    (range.start - span.start) as usize..(range.end - span.start) as usize
}

/// From the first byte that differs to the last.
fn difference(old: &[u8], new: &[u8]) -> Option<Range<usize>> {
    // Large blocks take a call of `memcmp` each, and words one comparison.
    let blocks = narrow::<128>(old, new, 0..old.len())?;
    let words = narrow::<8>(old, new, blocks)?;
    narrow::<1>(old, new, words)
}

/// Takes the equal blocks off both ends of a range. `None` if all of it is equal.
fn narrow<const BLOCK: usize>(old: &[u8], new: &[u8], range: Range<usize>) -> Option<Range<usize>> {
    let (old, new) = (&old[range.clone()], &new[range.clone()]);
    let is_equal = |(old, new): &(&[u8; BLOCK], &[u8; BLOCK])| old == new;
    let head = BLOCK * old.as_chunks().0.iter().zip(new.as_chunks().0).take_while(is_equal).count();
    let (old, new) = (&old[head..], &new[head..]);
    if old.len() < BLOCK && old == new {
        return None;
    }
    let tail =
        BLOCK * old.as_rchunks().1.iter().rev().zip(new.as_rchunks().1.iter().rev()).take_while(is_equal).count();
    Some(range.start + head..range.end - tail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_reaches_from_the_first_changed_byte_to_the_last() {
        for length in [0, 1, 7, 8, 127, 128, 300] {
            let old = vec![0; length];
            assert_eq!(difference(&old, &old), None);
            for (first, last) in (0..length).flat_map(|first| (first..length).map(move |last| (first, last))) {
                let mut new = old.clone();
                (new[first], new[last]) = (1, 1);
                assert_eq!(difference(&old, &new), Some(first..last + 1));
            }
        }
    }
}
