//! bitshuffle: transposes the bits of each block of elements, and may then compress the block with LZ4 or Zstandard.
//! Compressed blocks are framed as in lz4.rs. The last elements that make no group of eight follow as they are.
//!
//! The parameters are two numbers of its version, the size of an element, the elements in a block, the compressor and
//! its level. We walk the blocks ourselves, since the library's own loop checks no size, and may start OpenMP's threads.

use super::framing::{check, take};
use super::known::{Known, Setup, replace};
use super::lz4::{self, BLOCK_HEADER, HEADER, Lz4};
use super::refusal::Refusal;
use super::zstd::{self, Zstd};
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const BITSHUFFLE: Known = Known {
    id: 32008,
    names: &["bitshuffle"],
    libraries: &[&["bshuf_trans_bit_elem", "bshuf_untrans_bit_elem"], lz4::LIBRARY, zstd::LIBRARY],
    for_sample: |parameters| {
        replace(parameters, ELEMENT_BYTES, 4);
        replace(parameters, BLOCK, 0);
    },
    make,
};

const ELEMENT_BYTES: usize = 2;
const BLOCK: usize = 3;
const COMPRESSOR: usize = 4;
const LEVEL: usize = 5;

/// A block has a multiple of this many elements.
const GROUP: usize = 8;
/// The format fixes the default block, since data that is not compressed does not state it.
const DEFAULT_BLOCK_BYTES: usize = 8192;
const LEAST_DEFAULT_BLOCK: usize = 128;

/// Takes the number of elements and their size. It is negative after a failure.
type Transpose = unsafe extern "C" fn(*const u8, *mut u8, usize, usize) -> i64;

#[derive(Debug)]
enum Compressor {
    Lz4(Lz4),
    Zstd(Zstd),
}

#[derive(Debug)]
struct Bitshuffle {
    shuffle: Transpose,
    unshuffle: Transpose,
    element_bytes: usize,
    block_bytes: usize,
    compressor: Option<Compressor>,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    let functions = setup.functions;
    let element_bytes = setup.parameter(ELEMENT_BYTES).filter(|&bytes| bytes > 0).ok_or(Refusal::Parameters)? as usize;
    let block = match setup.parameter(BLOCK) {
        None | Some(0) => (DEFAULT_BLOCK_BYTES / element_bytes / GROUP * GROUP).max(LEAST_DEFAULT_BLOCK),
        Some(block) => block as usize,
    };
    let block_bytes = block * element_bytes;
    if !block.is_multiple_of(GROUP) || !setup.bytes.is_multiple_of(element_bytes) || block_bytes > i32::MAX as usize {
        return Err(Refusal::Parameters);
    }
    let compressor = match (setup.parameter(COMPRESSOR), setup.parameter(LEVEL)) {
        (None | Some(0), _) => None,
        (Some(2), _) => Some(Compressor::Lz4(Lz4::new(functions)?)),
        (Some(3), Some(level)) => Some(Compressor::Zstd(Zstd::new(functions, level)?)),
        _ => return Err(Refusal::Parameters),
    };
    // SAFETY: these are their declarations in bitshuffle_internals.h.
    let (shuffle, unshuffle) =
        unsafe { (functions.get("bshuf_trans_bit_elem")?, functions.get("bshuf_untrans_bit_elem")?) };
    Ok(Box::new(Bitshuffle { shuffle, unshuffle, element_bytes, block_bytes, compressor }))
}

impl Bitshuffle {
    /// How many of so many bytes lie in blocks.
    fn in_blocks(&self, bytes: usize) -> Result<usize, CodecError> {
        check(bytes.is_multiple_of(self.element_bytes))?;
        Ok(bytes - bytes % (GROUP * self.element_bytes))
    }

    fn transpose(&self, function: Transpose, from: &[u8], to: &mut [u8]) -> Result<(), CodecError> {
        check(from.len() == to.len())?;
        let elements = from.len() / self.element_bytes;
        // SAFETY: both slices have room for those elements.
        check(unsafe { function(from.as_ptr(), to.as_mut_ptr(), elements, self.element_bytes) } >= 0)
    }

    /// Without a compressor, both directions are alike.
    fn transpose_all(&self, function: Transpose, from: &[u8], to: &mut [u8]) -> Result<(), CodecError> {
        check(from.len() == to.len())?;
        let end = self.in_blocks(from.len())?;
        for (from, to) in from[..end].chunks(self.block_bytes).zip(to[..end].chunks_mut(self.block_bytes)) {
            self.transpose(function, from, to)?;
        }
        to[end..].copy_from_slice(&from[end..]);
        Ok(())
    }
}

impl Plugin for Bitshuffle {
    fn decode(&self, mut stored: &[u8], plain: &mut [u8], scratch: &mut Buffer) -> Result<(), CodecError> {
        let Some(compressor) = &self.compressor else { return self.transpose_all(self.unshuffle, stored, plain) };
        let block_bytes = lz4::take_header(&mut stored, plain.len())?;
        check(block_bytes.is_multiple_of(GROUP * self.element_bytes))?;
        let (blocks, rest) = plain.split_at_mut(self.in_blocks(plain.len())?);
        for block in blocks.chunks_mut(block_bytes) {
            let stored_block = lz4::take_block(&mut stored)?;
            let shuffled = scratch.renew(block.len())?;
            match compressor {
                Compressor::Lz4(lz4) => lz4.decompress(stored_block, shuffled)?,
                Compressor::Zstd(zstd) => zstd.decompress(stored_block, shuffled)?,
            }
            self.transpose(self.unshuffle, shuffled, block)?;
        }
        rest.copy_from_slice(take(&mut stored, rest.len())?);
        Ok(())
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, scratch: &mut Buffer) -> Result<Encoding, CodecError> {
        let Some(compressor) = &self.compressor else {
            self.transpose_all(self.shuffle, plain, stored.renew(plain.len())?)?;
            return Ok(Encoding::Done);
        };
        let (blocks, rest) = plain.split_at(self.in_blocks(plain.len())?);
        let largest = self.block_bytes.min(blocks.len());
        let block_room = BLOCK_HEADER + Lz4::room_for(largest).max(Zstd::room_for(largest));
        let blocks = blocks.chunks(self.block_bytes);
        let room = stored.renew(HEADER + blocks.len() * block_room + rest.len())?;
        lz4::put_header(room, plain.len(), self.block_bytes)?;
        let mut end = HEADER;
        for block in blocks {
            let shuffled = scratch.renew(block.len())?;
            self.transpose(self.shuffle, block, shuffled)?;
            end += lz4::put_block(&mut room[end..][..block_room], |room| match compressor {
                Compressor::Lz4(lz4) => lz4.compress(shuffled, room),
                Compressor::Zstd(zstd) => zstd.compress(shuffled, room),
            })?;
        }
        room[end..][..rest.len()].copy_from_slice(rest);
        stored.truncate(end + rest.len());
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        match self.compressor {
            None => Traits { compresses: false, ..Traits::compressor(400, 400) },
            Some(Compressor::Lz4(_)) => Traits::compressor(700, 1200),
            Some(Compressor::Zstd(_)) => Traits::compressor(1500, 5000),
        }
    }
}
