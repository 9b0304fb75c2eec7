//! LZ4: the plain size in 8 bytes, the size of a block in 4, and then each block after its stored size in 4. All are
//! big-endian. A block that does not shrink is stored as it is. The only parameter is the size of a block.

use std::ffi::c_int;

use super::framing::{check, size, take, take_number};
use super::functions::Functions;
use super::known::{Known, Setup};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const LZ4: Known = Known {
    id: 32004,
    names: &["HDF5 lz4 filter"],
    libraries: &[LIBRARY],
    for_sample: |parameters| *parameters = vec![SAMPLE_BLOCK],
    make,
};

pub const LIBRARY: &[&str] = &["LZ4_compress_default", "LZ4_decompress_safe"];
const DEFAULT_BLOCK: u32 = 1 << 30;
/// It does not divide the sample.
const SAMPLE_BLOCK: u32 = 5000;
/// The sizes before the first block, and the one before each. bitshuffle has the same.
pub const HEADER: usize = 12;
pub const BLOCK_HEADER: usize = 4;

/// Gives the size of its output, which is not positive after a failure.
type Run = unsafe extern "C" fn(*const u8, *mut u8, c_int, c_int) -> c_int;

/// The codec alone.
#[derive(Debug)]
pub struct Lz4 {
    compress: Run,
    decompress: Run,
}

impl Lz4 {
    pub fn new(functions: &Functions) -> Result<Self, Refusal> {
        // SAFETY: these are their declarations in lz4.h.
        unsafe {
            Ok(Self {
                compress: functions.get("LZ4_compress_default")?,
                decompress: functions.get("LZ4_decompress_safe")?,
            })
        }
    }

    /// As `LZ4_compressBound`.
    pub fn room_for(bytes: usize) -> usize {
        bytes + bytes / 255 + 16
    }

    pub fn compress(&self, plain: &[u8], room: &mut [u8]) -> Result<usize, CodecError> {
        run(self.compress, plain, room)
    }

    pub fn decompress(&self, stored: &[u8], plain: &mut [u8]) -> Result<(), CodecError> {
        check(run(self.decompress, stored, plain)? == plain.len())
    }
}

fn run(function: Run, from: &[u8], to: &mut [u8]) -> Result<usize, CodecError> {
    // SAFETY: the sizes are those of the slices.
    let len = unsafe { function(from.as_ptr(), to.as_mut_ptr(), size(from.len())?, size(to.len())?) };
    check(len > 0)?;
    size(len)
}

pub fn put_header(room: &mut [u8], bytes: usize, block_bytes: usize) -> Result<(), CodecError> {
    room[..8].copy_from_slice(&(bytes as u64).to_be_bytes());
    room[8..HEADER].copy_from_slice(&size::<u32, _>(block_bytes)?.to_be_bytes());
    Ok(())
}

/// Checks the plain size, and gives that of a block.
pub fn take_header(stored: &mut &[u8], bytes: usize) -> Result<usize, CodecError> {
    check(take_number(stored, 8)? == bytes)?;
    let block_bytes = take_number(stored, 4)?;
    check(block_bytes > 0)?;
    Ok(block_bytes)
}

/// `fill` writes the block and gives its size. This gives the room that both have taken.
pub fn put_block(
    room: &mut [u8],
    fill: impl FnOnce(&mut [u8]) -> Result<usize, CodecError>,
) -> Result<usize, CodecError> {
    let (header, room) = room.split_at_mut(BLOCK_HEADER);
    let len = fill(room)?;
    header.copy_from_slice(&size::<u32, _>(len)?.to_be_bytes());
    Ok(BLOCK_HEADER + len)
}

pub fn take_block<'a>(stored: &mut &'a [u8]) -> Result<&'a [u8], CodecError> {
    let len = take_number(stored, BLOCK_HEADER)?;
    take(stored, len)
}

#[derive(Debug)]
struct Blocks {
    lz4: Lz4,
    block_bytes: usize,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    if c_int::try_from(setup.bytes).is_err() {
        return Err(Refusal::Parameters);
    }
    let block_bytes = setup.parameter(0).filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_BLOCK) as usize;
    Ok(Box::new(Blocks { lz4: Lz4::new(setup.functions)?, block_bytes }))
}

impl Plugin for Blocks {
    fn decode(&self, mut stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        let block_bytes = take_header(&mut stored, plain.len())?;
        for block in plain.chunks_mut(block_bytes) {
            let stored_block = take_block(&mut stored)?;
            if stored_block.len() == block.len() {
                block.copy_from_slice(stored_block);
            } else {
                self.lz4.decompress(stored_block, block)?;
            }
        }
        Ok(())
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        let block_bytes = self.block_bytes.min(plain.len());
        let blocks = plain.chunks(block_bytes);
        let room = stored.renew(HEADER + blocks.len() * (BLOCK_HEADER + Lz4::room_for(block_bytes)))?;
        put_header(room, plain.len(), block_bytes)?;
        let mut end = HEADER;
        for block in blocks {
            end += put_block(&mut room[end..], |room| {
                let len = self.lz4.compress(block, &mut room[..Lz4::room_for(block.len())])?;
                if len >= block.len() {
                    room[..block.len()].copy_from_slice(block);
                }
                Ok(len.min(block.len()))
            })?;
        }
        stored.truncate(end);
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        Traits::compressor(400, 2000)
    }
}
