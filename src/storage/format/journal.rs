//! The journal's format, version 1. docs/reference/journal.md has it as a table.
//!
//! A journal lies at the very end of its file: entries, padding, and a footer. Each entry is one change within one page,
//! and they are in the order in which they are applied. All numbers are little-endian, and hashes are 64-bit XXH3.
//!
//! It is in the file because a side file is lost by a move or a copy, can go stale, and needs a writable folder.

use std::io::{Error, Result};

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
/// A journal may be larger than memory, so it is read in parts of this size, each of which holds several entries.
const READ_AT_ONCE: u64 = 16 * PAGE;

/// Whether a file of this length is worth a look at its end.
pub fn may_end_at(file_length: u64) -> bool {
    file_length % MODULUS == REMAINDER
}

/// One change. Its first and its last byte differ from the old ones.
pub struct JournalEntry<'a> {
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

impl<'a> JournalEntry<'a> {
    /// `None` unless `journal` begins with a whole entry that lies within one page of a file of this length.
    fn parse(journal: &'a [u8], file_length: u64) -> Option<Self> {
        let (offset, rest) = journal.split_first_chunk()?;
        let (old_hash, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (&old_last_byte, rest) = rest.split_first()?;
        let (offset, length) = (u64::from_le_bytes(*offset), u64::from(u16::from_le_bytes(*length)));
        if length == 0 || offset % PAGE + length > PAGE || offset.checked_add(length)? > file_length {
            return None;
        }
        Some(Self {
            offset,
            bytes: rest.get(..length as usize)?,
            old_hash: u64::from_le_bytes(*old_hash),
            old_last_byte,
        })
    }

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

    /// The file will be no longer than this, unless entries are added or a later end is asked for.
    pub fn latest_end(&self) -> u64 {
        self.start + self.written + (self.unwritten.len() + FOOTER) as u64 + MODULUS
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
pub struct StoredJournal {
    /// Where it begins in its file. No entry reaches past this.
    pub start: u64,
    /// The file's length once it has been applied, which is no more than `start`.
    pub new_length: u64,
    /// Of its entries.
    size: u64,
}

/// Why a file's end is no journal that we can use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoJournal {
    Absent,
    Damaged,
    /// A later h5tame wrote it.
    UnknownVersion(u64),
}

impl StoredJournal {
    pub fn read(file: &impl Device) -> Result<std::result::Result<Self, NoJournal>> {
        let length = file.length()?;
        if !may_end_at(length) {
            return Ok(Err(NoJournal::Absent));
        }
        let footer_start = length - FOOTER as u64;
        let mut footer = [[0; 8]; FOOTER / 8];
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

        let journal = Self { start, new_length, size };
        let mut found = Xxh3Default::new();
        let is_well_formed = journal.walk(file, |_, encoded| {
            found.update(encoded);
            Ok(())
        })?;
        found.update(footer[..3].as_flattened());
        Ok(if is_well_formed && found.digest() == checksum { Ok(journal) } else { Err(NoJournal::Damaged) })
    }

    /// Reads the entries from `file` again, in their order.
    pub fn for_each_entry(&self, file: &impl Device, mut visit: impl FnMut(&JournalEntry) -> Result<()>) -> Result<()> {
        let is_well_formed = self.walk(file, |entry, _| visit(entry))?;
        if is_well_formed { Ok(()) } else { Err(Error::other("its journal has changed while it was being read")) }
    }

    /// Visits each entry with its bytes in the journal, up to the first that is malformed. Says whether none is.
    fn walk(&self, file: &impl Device, mut visit: impl FnMut(&JournalEntry, &[u8]) -> Result<()>) -> Result<bool> {
        let mut buffer = vec![0; self.size.min(READ_AT_ONCE) as usize];
        let mut done = 0;
        while done < self.size {
            let part = &mut buffer[..(self.size - done).min(READ_AT_ONCE) as usize];
            file.read(self.start + done, part)?;
            let mut rest = &*part;
            while let Some(entry) = JournalEntry::parse(rest, self.new_length) {
                let (encoded, after) = rest.split_at(ENTRY_HEAD + entry.bytes.len());
                visit(&entry, encoded)?;
                rest = after;
            }
            if rest.len() == part.len() {
                return Ok(false);
            }
            done += (part.len() - rest.len()) as u64;
        }
        Ok(true)
    }
}
