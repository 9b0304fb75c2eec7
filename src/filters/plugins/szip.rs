//! szip: the plain size in 4 bytes, little-endian, and then the codec's bytes. The parameters are its options, the pixels
//! in a block, the bits in a pixel and the pixels in a line.

use std::ffi::c_int;

use super::framing::{check, size, take};
use super::known::{Known, Setup};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const SZIP: Known = Known {
    id: 4,
    names: &["szip"],
    libraries: &[&["SZ_BufftoBuffCompress", "SZ_BufftoBuffDecompress"], &[ONLY_IN_LIBAEC]],
    for_sample: |parameters| *parameters = SAMPLE_PARAMETERS.into(),
    make,
};

/// The original szip library has the same functions, but keeps its state in globals.
const ONLY_IN_LIBAEC: &str = "aec_buffer_decode";
/// Raw, nearest neighbour, little-endian and with k = 13, as `H5Pset_szip` has it.
const SAMPLE_PARAMETERS: [u32; 4] = [128 | 32 | 8 | 1, 16, 32, 2048];
const HEADER: usize = 4;
const SZ_OK: c_int = 0;
const SZ_OUTBUFF_FULL: c_int = 2;

/// `SZ_com_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Options {
    mask: u32,
    bits_per_pixel: u32,
    pixels_per_block: u32,
    pixels_per_line: u32,
}

type Run = unsafe extern "C" fn(*mut u8, *mut usize, *const u8, usize, *mut Options) -> c_int;

#[derive(Debug)]
struct Szip {
    compress: Run,
    decompress: Run,
    options: Options,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    // Pixels that fill no whole bytes lose their other bits. The limits on blocks and lines are HDF5's.
    let &[mask, pixels_per_block @ 2..=32, bits_per_pixel @ (8 | 16 | 32 | 64), pixels_per_line @ 1..=4096] =
        setup.parameters
    else {
        return Err(Refusal::Parameters);
    };
    if !setup.bytes.is_multiple_of(bits_per_pixel as usize / 8) || !pixels_per_block.is_multiple_of(2) {
        return Err(Refusal::Parameters);
    }
    let functions = setup.functions;
    if !functions.has(ONLY_IN_LIBAEC) {
        return Err(Refusal::NoCodec);
    }
    // SAFETY: these are their declarations in szlib.h.
    let (compress, decompress) =
        unsafe { (functions.get("SZ_BufftoBuffCompress")?, functions.get("SZ_BufftoBuffDecompress")?) };
    let options = Options { mask, bits_per_pixel, pixels_per_block, pixels_per_line };
    Ok(Box::new(Szip { compress, decompress, options }))
}

impl Szip {
    /// Gives the status, and the size of the output.
    fn run(&self, function: Run, from: &[u8], to: &mut [u8]) -> (c_int, usize) {
        let mut len = to.len();
        let mut options = self.options;
        // SAFETY: the sizes are those of the slices.
        let status = unsafe { function(to.as_mut_ptr(), &mut len, from.as_ptr(), from.len(), &mut options) };
        (status, len)
    }
}

impl Plugin for Szip {
    fn decode(&self, mut stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        check(take(&mut stored, HEADER)? == size::<u32, _>(plain.len())?.to_le_bytes())?;
        check(self.run(self.decompress, stored, plain) == (SZ_OK, plain.len()))
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        let (header, room) = stored.renew(HEADER + plain.len())?.split_at_mut(HEADER);
        header.copy_from_slice(&size::<u32, _>(plain.len())?.to_le_bytes());
        let (status, len) = self.run(self.compress, plain, room);
        if status == SZ_OUTBUFF_FULL {
            return Ok(Encoding::Declined);
        }
        check(status == SZ_OK)?;
        stored.truncate(HEADER + len);
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        Traits::compressor(6000, 6000).declining()
    }
}
