//! Bytes that stand in for parts of a file: every read of the file is patched from them.
//!
//! They are kept in the order of their arrival. The older ones may have been spilled to a temporary file.

use std::fs::File;
use std::io::{Read, Result, Seek};
use std::ops::Range;
use std::path::Path;

use super::extents::{Extent, Extents, split_at_multiples};
use super::format::device::Device;
use crate::sys::bytes::Buffer;
use crate::sys::resources::check_file_size;

/// Memory up to this size outlasts a commit, so that a flush after every row allocates nothing.
const KEPT_BLOCK: usize = 16 << 10;
/// Enough to dwarf a system call, and little enough to stay in the processor's cache.
const COPIED_AT_ONCE: u64 = 64 << 10;

/// A file without a name, which holds the positions below `length`.
struct SpillFile {
    file: File,
    length: u64,
}

#[derive(Default)]
pub struct Overlay {
    extents: Extents,
    spill: Option<SpillFile>,
    /// The positions that follow the spill's. No extent lies partly in each.
    memory: Buffer,
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.extents.is_empty()
    }

    /// The room that it takes, which includes bytes that have been replaced or removed.
    pub fn bytes(&self) -> u64 {
        self.spilled() + self.bytes_in_memory()
    }

    fn spilled(&self) -> u64 {
        self.spill.as_ref().map_or(0, |spill| spill.length)
    }

    pub fn bytes_in_memory(&self) -> u64 {
        self.memory.len() as u64
    }

    pub(super) fn extents(&self) -> &Extents {
        &self.extents
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        self.extents.within(range).next().is_some()
    }

    pub fn covers(&self, range: Range<u64>) -> bool {
        self.extents.within(range.clone()).map(Extent::length).sum::<u64>() == range.end - range.start
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let range = offset..offset + bytes.len() as u64;
        match self.position_in_memory(range.clone()) {
            Some(position) => self.memory[position..][..bytes.len()].copy_from_slice(bytes),
            None => {
                let position = self.memory.len();
                let needed = position + bytes.len();
                if needed > self.memory.capacity() {
                    self.memory.reserve(needed.max(2 * position))?;
                }
                self.memory.extend(bytes)?;
                self.extents.insert(Extent {
                    start: offset,
                    end: range.end,
                    position: self.spilled() + position as u64,
                });
            }
        }
        Ok(())
    }

    /// Where a range is in `memory`, if it is there in one piece.
    fn position_in_memory(&self, range: Range<u64>) -> Option<usize> {
        let first = self.extents.within(range.clone()).next()?;
        let position = first.position.checked_sub(self.spilled())?;
        ((first.start..first.end) == range).then_some(position as usize)
    }

    pub fn remove(&mut self, range: Range<u64>) {
        self.extents.remove(range);
    }

    /// `bytes` are the file's from `offset` on.
    pub fn patch(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        for extent in self.extents.within(offset..offset + bytes.len() as u64) {
            debug_assert!(self.is_in_one_place(extent), "{extent:?}");
            let into = &mut bytes[(extent.start - offset) as usize..(extent.end - offset) as usize];
            match (self.in_memory(extent), &self.spill) {
                (Some(held), _) => into.copy_from_slice(held),
                (None, Some(spill)) => spill.file.read(extent.position, into)?,
                (None, None) => unreachable!("nothing is spilled without a file"),
            }
        }
        Ok(())
    }

    /// The invariant of each extent: its bytes are all in the spill, or all in memory.
    fn is_in_one_place(&self, extent: Extent) -> bool {
        let end = extent.position + extent.length();
        end <= self.spilled() || extent.position >= self.spilled() && end <= self.bytes()
    }

    /// An extent's bytes, unless they have been spilled.
    pub(super) fn in_memory(&self, extent: Extent) -> Option<&[u8]> {
        debug_assert!(self.is_in_one_place(extent), "{extent:?}");
        Some(&self.memory[extent.position.checked_sub(self.spilled())? as usize..][..extent.length() as usize])
    }

    pub fn write_to(&self, file: &impl Device) -> Result<()> {
        let mut buffer = vec![0; COPIED_AT_ONCE as usize];
        for part in self.extents.all().flat_map(|extent| split_at_multiples(extent.start..extent.end, COPIED_AT_ONCE)) {
            let bytes = &mut buffer[..(part.end - part.start) as usize];
            self.patch(part.start, bytes)?;
            file.write(part.start, bytes)?;
        }
        Ok(())
    }

    /// A small block stays for the next writes.
    pub fn clear(&mut self) {
        let mut memory = std::mem::take(self).memory;
        if memory.capacity() <= KEPT_BLOCK {
            memory.clear();
            self.memory = memory;
        }
    }

    pub fn has_spilled(&self) -> bool {
        self.spilled() > 0
    }

    /// Copies the spill to another folder. After an error, nothing has changed.
    pub fn move_spill(&mut self, folder: &Path) -> Result<()> {
        if let Some(spill) = &mut self.spill {
            let mut new = tempfile::tempfile_in(folder)?;
            // Nothing else uses a spill's position, and a failed copy has moved it.
            spill.file.rewind()?;
            std::io::copy(&mut (&spill.file).take(spill.length), &mut new)?;
            spill.file = new;
        }
        Ok(())
    }

    /// Takes the spill back into memory. After an error, nothing has changed.
    pub fn unspill(&mut self) -> Result<()> {
        if let Some(spill) = &self.spill {
            let mut all = Buffer::zeroed(self.bytes() as usize)?;
            let (older, newer) = all.split_at_mut(spill.length as usize);
            spill.file.read(0, older)?;
            newer.copy_from_slice(&self.memory);
            self.spill = None;
            self.memory = all;
        }
        Ok(())
    }

    /// Moves what is in memory to a file without a name in `folder`. After an error, nothing has changed.
    pub fn spill(&mut self, folder: &Path) -> Result<()> {
        let length = self.bytes();
        check_file_size(length)?;
        if let Some(spill) = &mut self.spill {
            spill.file.write(spill.length, &self.memory)?;
            spill.length = length;
        } else {
            let file = tempfile::tempfile_in(folder)?;
            file.write(0, &self.memory)?;
            self.spill = Some(SpillFile { file, length });
        }
        self.memory.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file of eight dots, as it reads through an overlay.
    fn seen(overlay: &Overlay) -> [u8; 8] {
        let mut bytes = [b'.'; 8];
        overlay.patch(0, &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn the_latest_write_shows_and_one_in_place_takes_no_more_room() {
        let mut overlay = Overlay::default();
        overlay.write(1, b"aaaa").unwrap();
        overlay.write(2, b"bb").unwrap();
        assert_eq!(overlay.bytes(), 4);
        overlay.write(4, b"ccc").unwrap();
        assert!(overlay.covers(1..7) && !overlay.covers(0..7));
        overlay.remove(5..6);
        assert_eq!(&seen(&overlay), b".abbc.c.");
    }

    #[test]
    fn bytes_read_the_same_wherever_they_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let mut overlay = Overlay::default();
        for (offset, bytes) in [(0, b"aaa"), (2, b"bbb")] {
            overlay.write(offset, bytes).unwrap();
            overlay.spill(folder.path()).unwrap();
        }
        overlay.write(4, b"ccc").unwrap();
        assert_eq!((&seen(&overlay), overlay.bytes_in_memory()), (b"aabbccc.", 3));
        assert!(overlay.move_spill(&folder.path().join("missing")).is_err());
        overlay.move_spill(folder.path()).unwrap();
        assert_eq!(&seen(&overlay), b"aabbccc.");
        overlay.unspill().unwrap();
        assert_eq!((&seen(&overlay), overlay.bytes_in_memory()), (b"aabbccc.", 9));
    }
}
