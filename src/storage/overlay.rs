//! Bytes that stand in for parts of a file: every read of the file is patched from them.
//!
//! They are kept in the order of their arrival. The older ones may have been spilled to a temporary file.

use std::fs::File;
use std::io::{ErrorKind, Read, Result, Seek};
use std::ops::Range;
use std::path::Path;

use super::commit::split_at_multiples;
use super::extents::{Extent, Extents};
use super::format::device::Device;
use crate::sys::bytes::Buffer;
use crate::sys::resources::check_file_size;

const KEPT_BLOCK: usize = 16 << 10;
const COPIED_AT_ONCE: u64 = 64 << 10;

#[derive(Default)]
pub struct Overlay {
    extents: Extents,
    /// Holds the positions below `spilled`, and `memory` the others.
    spill: Option<File>,
    spilled: u64,
    memory: Buffer,
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.extents.is_empty()
    }

    /// With those that have been replaced since.
    pub fn bytes(&self) -> u64 {
        self.spilled + self.bytes_in_memory()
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
        let position = match self.position_in_memory(range.clone()) {
            Some(position) => position,
            None => {
                let (position, needed) = (self.memory.len(), self.memory.len() + bytes.len());
                if needed > self.memory.capacity() {
                    self.memory.reserve(needed.max(2 * position)).ok_or(ErrorKind::OutOfMemory)?;
                }
                self.memory.resize(needed).ok_or(ErrorKind::OutOfMemory)?;
                self.extents.insert(Extent { start: offset, end: range.end, position: self.spilled + position as u64 });
                position
            }
        };
        self.memory[position..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    /// Where a range is in `memory`, if it is there in one piece.
    fn position_in_memory(&self, range: Range<u64>) -> Option<usize> {
        let first = self.extents.within(range.clone()).next()?;
        let position = first.position.checked_sub(self.spilled)?;
        ((first.start..first.end) == range).then_some(position as usize)
    }

    pub fn remove(&mut self, range: Range<u64>) {
        self.extents.remove(range);
    }

    /// `bytes` are the file's from `offset` on.
    pub fn patch(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        for extent in self.extents.within(offset..offset + bytes.len() as u64) {
            let into = &mut bytes[(extent.start - offset) as usize..(extent.end - offset) as usize];
            match (self.in_memory(extent), &self.spill) {
                (Some(held), _) => into.copy_from_slice(held),
                (None, Some(spill)) => spill.read(extent.position, into)?,
                (None, None) => unreachable!("nothing is spilled without a file"),
            }
        }
        Ok(())
    }

    /// An extent's bytes, unless they have been spilled.
    pub(super) fn in_memory(&self, extent: Extent) -> Option<&[u8]> {
        Some(&self.memory[extent.position.checked_sub(self.spilled)? as usize..][..extent.length() as usize])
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
        self.spilled > 0
    }

    /// Copies the spill to another folder. After an error, nothing has changed.
    pub fn move_spill(&mut self, folder: &Path) -> Result<()> {
        if let Some(old) = &self.spill {
            // Nothing else uses a spill's position, and a failed copy has moved it.
            let (mut old, mut new) = (old, tempfile::tempfile_in(folder)?);
            old.rewind()?;
            std::io::copy(&mut old.take(self.spilled), &mut new)?;
            self.spill = Some(new);
        }
        Ok(())
    }

    /// Takes the spill back into memory. After an error, nothing has changed.
    pub fn unspill(&mut self) -> Result<()> {
        if let Some(spill) = &self.spill {
            let mut all = Buffer::of(self.bytes() as usize).ok_or(ErrorKind::OutOfMemory)?;
            let (older, newer) = all.split_at_mut(self.spilled as usize);
            spill.read(0, older)?;
            newer.copy_from_slice(&self.memory);
            (self.spill, self.spilled, self.memory) = (None, 0, all);
        }
        Ok(())
    }

    /// Moves what is in memory to a file without a name in `folder`. After an error, nothing has changed.
    pub fn spill(&mut self, folder: &Path) -> Result<()> {
        check_file_size(self.bytes())?;
        let spill = match self.spill.take() {
            Some(spill) => spill,
            None => tempfile::tempfile_in(folder)?,
        };
        let outcome = spill.write(self.spilled, &self.memory);
        // A part of a first spill would take room for nothing.
        self.spill = (outcome.is_ok() || self.has_spilled()).then_some(spill);
        outcome?;
        self.spilled += self.memory.len() as u64;
        self.memory.clear();
        Ok(())
    }
}
