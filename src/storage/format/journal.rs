//! The journal's format, version 1. docs/commits.md has it as a table.
//!
//! A journal lies at the very end of its file: entries, padding, and a footer. Each entry is one change within one page,
//! and they are in the order in which they are applied. All numbers are little-endian.

use std::io::{ErrorKind, Result};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::device::Device;

/// The kernel writes this much in one step, so a kill does not split it.
pub const PAGE: u64 = 4096;

const MAGIC: [u8; 8] = *b"h5tameJL";
const VERSION: u64 = 1;
/// An offset, the hash of the old bytes, a length, and the last of the old bytes.
const ENTRY_HEAD: usize = 8 + 8 + 2 + 1;
/// The journal's start, the size of its entries, the file's new length, a checksum, the version and the magic number.
const FOOTER: usize = 6 * 8;
/// A journal is padded so that its file's length leaves this remainder. Then nearly every other file is known to
/// have none without a read.
const MODULUS: u64 = 256;
const REMAINDER: u64 = 0xa7;

/// Whether a file of this length is worth a look at its end.
pub fn may_end_at(file_length: u64) -> bool {
    file_length % MODULUS == REMAINDER
}

/// One change. Its first and its last byte differ from the old ones.
pub struct Entry<'a> {
    pub offset: u64,
    pub bytes: &'a [u8],
    old_hash: u64,
    old_last_byte: u8,
}

/// How far an entry has been applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Applied,
    Begun,
    NotBegun,
    /// The file holds something else.
    Foreign,
}

impl Entry<'_> {
    /// `found` is what the file holds in its place.
    pub fn progress(&self, found: &[u8]) -> Progress {
        if found == self.bytes {
            Progress::Applied
        } else if xxh3_64(found) == self.old_hash {
            Progress::NotBegun
        } else if found.first() == self.bytes.first() && found.last() == Some(&self.old_last_byte) {
            Progress::Begun
        } else {
            Progress::Foreign
        }
    }
}

/// Writes a journal, in one call unless [`write_out`](Self::write_out) is used to save memory.
#[allow(dead_code, reason = "the command only reads journals")]
pub struct Writer {
    start: u64,
    written: u64,
    unwritten: Vec<u8>,
    checksum: Xxh3Default,
}

#[allow(dead_code, reason = "the command only reads journals")]
impl Writer {
    /// `start` lies past all that the file holds, before and after the commit.
    pub fn new(start: u64) -> Self {
        Self { start, written: 0, unwritten: Vec::with_capacity(1024), checksum: Xxh3Default::new() }
    }

    /// `old` and `new` have the same length, lie within one page, and differ in their first and last bytes.
    pub fn add(&mut self, offset: u64, old: &[u8], new: &[u8]) {
        self.unwritten.extend(offset.to_le_bytes());
        self.unwritten.extend(xxh3_64(old).to_le_bytes());
        self.unwritten.extend((new.len() as u16).to_le_bytes());
        self.unwritten.extend(old.last());
        self.unwritten.extend_from_slice(new);
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.len()
    }

    pub fn write_out(&mut self, file: &impl Device) -> Result<()> {
        file.write(self.start + self.written, &self.unwritten)?;
        self.checksum.update(&self.unwritten);
        self.written += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }

    /// Writes the rest and the footer, which ends at `least_end` or later. Gives the file's length with the journal.
    pub fn finish(mut self, file: &impl Device, new_length: u64, least_end: u64) -> Result<u64> {
        let entries = self.written + self.unwritten.len() as u64;
        let numbers = [self.start, entries, new_length].map(u64::to_le_bytes);
        self.checksum.update(&self.unwritten);
        self.checksum.update(numbers.as_flattened());

        let unpadded_end = least_end.max(self.start + entries + FOOTER as u64);
        let end = unpadded_end + (MODULUS + REMAINDER - unpadded_end % MODULUS) % MODULUS;
        let offset = self.start + self.written;
        self.unwritten.resize((end - offset) as usize - FOOTER, 0);
        self.unwritten.extend(numbers.as_flattened());
        self.unwritten.extend([self.checksum.digest().to_le_bytes(), VERSION.to_le_bytes(), MAGIC].as_flattened());
        file.write(offset, &self.unwritten)?;
        Ok(end)
    }
}

/// A whole, undamaged journal.
pub struct Journal {
    /// Where it begins in its file. No entry reaches past this.
    pub start: u64,
    /// The file's length once it has been applied, which is no more than `start`.
    pub new_length: u64,
    entries: Vec<u8>,
}

/// Why a file's end is no journal that we can use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoJournal {
    Absent,
    Damaged,
    /// A later h5tame wrote it.
    UnknownVersion(u64),
}

impl Journal {
    /// Takes no more memory than the file has bytes.
    pub fn read(file: &impl Device) -> Result<std::result::Result<Self, NoJournal>> {
        let length = file.length()?;
        if !may_end_at(length) {
            return Ok(Err(NoJournal::Absent));
        }
        let (footer_start, mut footer) = (length - FOOTER as u64, [[0; 8]; FOOTER / 8]);
        file.read(footer_start, footer.as_flattened_mut())?;
        let [start, size, new_length, checksum, version, magic] = footer.map(u64::from_le_bytes);
        if magic.to_le_bytes() != MAGIC {
            return Ok(Err(NoJournal::Absent));
        }
        if version != VERSION {
            return Ok(Err(NoJournal::UnknownVersion(version)));
        }
        if new_length > start || start > footer_start || size > footer_start - start {
            return Ok(Err(NoJournal::Damaged));
        }

        let mut entries = Vec::new();
        entries.try_reserve_exact(size as usize).map_err(|_| ErrorKind::OutOfMemory)?;
        entries.resize(size as usize, 0);
        file.read(start, &mut entries)?;
        let mut found = Xxh3Default::new();
        found.update(&entries);
        found.update(footer[..3].as_flattened());
        let journal = Self { start, new_length, entries };
        let parsed: usize = journal.entries().map(|entry| ENTRY_HEAD + entry.bytes.len()).sum();
        Ok(if found.digest() == checksum && parsed as u64 == size { Ok(journal) } else { Err(NoJournal::Damaged) })
    }

    /// Up to the first that is malformed, of which a journal that has been read has none.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.entries[..];
        std::iter::from_fn(move || {
            let (offset, after) = rest.split_first_chunk()?;
            let (old_hash, after) = after.split_first_chunk()?;
            let (length, after) = after.split_first_chunk()?;
            let (&old_last_byte, after) = after.split_first()?;
            let (offset, length) = (u64::from_le_bytes(*offset), u64::from(u16::from_le_bytes(*length)));
            if length == 0 || offset % PAGE + length > PAGE || offset.checked_add(length)? > self.new_length {
                return None;
            }
            let (bytes, after) = after.split_at_checked(length as usize)?;
            rest = after;
            Some(Entry { offset, bytes, old_hash: u64::from_le_bytes(*old_hash), old_last_byte })
        })
    }
}
