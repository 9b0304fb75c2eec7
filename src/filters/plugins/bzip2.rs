//! bzip2: one stream. The only parameter is the size of its blocks, in units of 100 kB.

use std::ffi::c_int;

use super::framing::{check, size};
use super::known::{Known, Setup};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const BZIP2: Known = Known {
    id: 307,
    names: &["bzip2", "HDF5 bzip2 filter"],
    libraries: &[&["BZ2_bzBuffToBuffCompress", "BZ2_bzBuffToBuffDecompress"]],
    for_sample: |_| {},
    make,
};

const DEFAULT_BLOCKS: u32 = 9;
const BZ_OK: c_int = 0;

/// The zeros that both are given last ask for no messages, and for the usual algorithms.
#[derive(Debug)]
struct Bzip2 {
    compress: unsafe extern "C" fn(*mut u8, *mut u32, *const u8, u32, c_int, c_int, c_int) -> c_int,
    decompress: unsafe extern "C" fn(*mut u8, *mut u32, *const u8, u32, c_int, c_int) -> c_int,
    blocks: c_int,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    let blocks @ 1..=9 = setup.parameter(0).unwrap_or(DEFAULT_BLOCKS) else { return Err(Refusal::Parameters) };
    let functions = setup.functions;
    // SAFETY: these are their declarations in bzlib.h.
    let (compress, decompress) =
        unsafe { (functions.get("BZ2_bzBuffToBuffCompress")?, functions.get("BZ2_bzBuffToBuffDecompress")?) };
    Ok(Box::new(Bzip2 { compress, decompress, blocks: blocks.cast_signed() }))
}

impl Plugin for Bzip2 {
    fn decode(&self, stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        let mut len = size(plain.len())?;
        // SAFETY: the sizes are those of the slices.
        let status =
            unsafe { (self.decompress)(plain.as_mut_ptr(), &mut len, stored.as_ptr(), size(stored.len())?, 0, 0) };
        check(status == BZ_OK && len as usize == plain.len())
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        // The most that its manual allows for.
        let room = stored.renew(plain.len() + plain.len() / 100 + 600)?;
        let mut len = size(room.len())?;
        let plain_len = size(plain.len())?;
        // SAFETY: the sizes are those of the slices.
        let status =
            unsafe { (self.compress)(room.as_mut_ptr(), &mut len, plain.as_ptr(), plain_len, self.blocks, 0, 0) };
        check(status == BZ_OK)?;
        stored.truncate(len as usize);
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        Traits::compressor(35_000, 80_000)
    }
}
