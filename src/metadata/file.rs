//! A file's superblock, and the messages in the headers of its objects.

use std::io;

use super::cursor::{Cursor, Result, Unexpected, expect};
use crate::storage::format::superblock::Superblock;

/// The types of the messages that we look for.
pub const LAYOUT: u64 = 0x08;
pub const TREE_SIZES: u64 = 0x13;
pub const CACHE_IMAGE: u64 = 0x18;
const CONTINUATION: u64 = 0x10;

/// Those messages are among a header's first. This ends the search in a damaged header that loops.
const MOST_BLOCKS: usize = 16;
/// Enough for any superblock with addresses of 8 bytes.
const SUPERBLOCK_BYTES: usize = 100;
/// HDF5's default for half the most children of a node in the old chunk index.
const USUAL_HALF_NODE: u64 = 32;

/// The bytes of a file. It reads as zeros beyond its end.
pub trait Blocks {
    fn length(&self) -> io::Result<u64>;
    fn read_block(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    /// For a node of a chunk index, which HDF5 would have read at once too, and kept in its cache.
    fn read_node(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
}

/// What the superblock says of a file that has the usual 8 bytes for addresses and sizes.
#[derive(Clone, Copy)]
pub struct File {
    /// Where the superblock is, behind any user block. Addresses count from there.
    base: u64,
    end: u64,
    half_node: u64,
    /// The address of a header with more about the file.
    extension: Option<u64>,
}

impl File {
    pub fn open(blocks: &dyn Blocks) -> Result<Self> {
        let length = blocks.length().map_err(|_| Unexpected)?;
        let mut bytes = [0; SUPERBLOCK_BYTES];
        let mut base = 0;
        while base < length {
            blocks.read_block(base, &mut bytes).map_err(|_| Unexpected)?;
            if let Some(superblock) = Superblock::parse(&bytes) {
                return Self::described_by(&bytes, base, superblock.end.min(length - base));
            }
            base = (2 * base).max(512);
        }
        Err(Unexpected)
    }

    fn described_by(superblock: &[u8], base: u64, end: u64) -> Result<Self> {
        let version = superblock[8];
        let at = |position: usize| Cursor::new(&superblock[position..]);
        at(if version < 2 { 13 } else { 9 }).expect(&[8, 8])?;
        let half_node = if version == 1 { at(24).number(2)? } else { USUAL_HALF_NODE };
        let extension = if version < 2 { None } else { at(20).address()? };
        Ok(Self { base, end, half_node, extension })
    }

    /// Where so many bytes at an address lie in the file. HDF5 refuses to read beyond its end.
    #[inline]
    pub fn offset_of(&self, address: u64, bytes: u64) -> Result<u64> {
        expect(address <= self.end && bytes <= self.end - address)?;
        Ok(self.base + address)
    }

    pub fn read_block(&self, blocks: &dyn Blocks, address: u64, bytes: u64) -> Result<Vec<u8>> {
        let offset = self.offset_of(address, bytes)?;
        let mut block = vec![0; bytes as usize];
        blocks.read_block(offset, &mut block).map_err(|_| Unexpected)?;
        Ok(block)
    }

    /// The most children of a node in the old chunk index.
    pub fn node_children(&self, blocks: &dyn Blocks) -> Result<u64> {
        let Some(message) = self.extension_message(blocks, TREE_SIZES)? else { return Ok(2 * self.half_node) };
        let mut message = Cursor::new(&message);
        message.expect(&[0])?;
        Ok(2 * message.number(2)?)
    }

    pub fn extension_message(&self, blocks: &dyn Blocks, wanted: u64) -> Result<Option<Vec<u8>>> {
        self.extension.map_or(Ok(None), |header| self.message(blocks, header, wanted))
    }

    /// The body of the first message of a type in the header at this address.
    pub fn message(&self, blocks: &dyn Blocks, header: u64, wanted: u64) -> Result<Option<Vec<u8>>> {
        let prefix = self.read_block(blocks, header, 40.min(self.end.saturating_sub(header)))?;
        let mut cursor = Cursor::new(&prefix);
        let is_new_format = prefix.starts_with(b"OHDR");
        // How many bytes a message has for its type, and between its size and its body.
        let (size, type_bytes, flag_bytes) = if is_new_format {
            let flags = cursor.take(6)?[5];
            let has = |bit: u8, bytes: u64| if flags & bit == 0 { 0 } else { bytes };
            cursor.take(has(0x20, 16) + has(0x10, 4))?;
            (cursor.number(1 << (flags & 3))?, 1, 1 + has(0x04, 2))
        } else {
            (Cursor::new(&cursor.take(16)?[8..]).number(4)?, 2, 4)
        };
        let mut parts = vec![(header + prefix.len() as u64 - cursor.left(), size)];
        for next in 0..MOST_BLOCKS {
            let Some(&(address, size)) = parts.get(next) else { return Ok(None) };
            let block = self.read_block(blocks, address, size)?;
            let mut messages = Cursor::new(&block);
            while messages.left() >= type_bytes + 2 + flag_bytes {
                let kind = messages.number(type_bytes)?;
                let size = messages.number(2)?;
                messages.take(flag_bytes)?;
                let body = messages.take(size)?;
                if kind == wanted {
                    return Ok(Some(body.into()));
                }
                if kind == CONTINUATION {
                    // A block of the new format lies between a signature and a checksum.
                    let frame = if is_new_format { 4 } else { 0 };
                    let mut body = Cursor::new(body);
                    parts.push((body.number(8)?.saturating_add(frame), body.number(8)?.saturating_sub(2 * frame)));
                }
            }
        }
        Err(Unexpected)
    }
}

#[cfg(test)]
impl Blocks for Vec<u8> {
    fn length(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_block(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        for (position, byte) in (offset as usize..).zip(into) {
            *byte = self.get(position).copied().unwrap_or(0);
        }
        Ok(())
    }

    fn read_node(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_block(offset, into)
    }
}
