//! Zstandard: one frame, which states its size. The only parameter is the level.

use std::ffi::c_int;

use super::framing::check;
use super::functions::Functions;
use super::known::{Known, Setup};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const ZSTD: Known = Known {
    id: 32015,
    names: &[NETCDFS, "HDF5 zstd filter", "Zstandard compression"],
    libraries: &[LIBRARY],
    for_sample: |_| {},
    make,
};

pub const LIBRARY: &[&str] = &["ZSTD_compress", "ZSTD_decompress", "ZSTD_getFrameContentSize"];
/// This one fails without a level.
const NETCDFS: &str = "zstd";
const DEFAULT_LEVEL: u32 = 3;

#[derive(Debug)]
pub struct Zstd {
    compress: unsafe extern "C" fn(*mut u8, usize, *const u8, usize, c_int) -> usize,
    decompress: unsafe extern "C" fn(*mut u8, usize, *const u8, usize) -> usize,
    content_size: unsafe extern "C" fn(*const u8, usize) -> u64,
    level: c_int,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    if setup.name == NETCDFS && setup.parameters.len() != 1 {
        return Err(Refusal::Parameters);
    }
    Ok(Box::new(Zstd::new(setup.functions, setup.parameter(0).unwrap_or(DEFAULT_LEVEL))?))
}

impl Zstd {
    /// The level is signed, and the library brings it within its range.
    pub fn new(functions: &Functions, level: u32) -> Result<Self, Refusal> {
        // SAFETY: these are their declarations in zstd.h.
        unsafe {
            Ok(Self {
                compress: functions.get("ZSTD_compress")?,
                decompress: functions.get("ZSTD_decompress")?,
                content_size: functions.get("ZSTD_getFrameContentSize")?,
                level: level.cast_signed(),
            })
        }
    }

    /// No less than `ZSTD_compressBound`.
    pub fn room_for(bytes: usize) -> usize {
        bytes + bytes / 256 + 64
    }

    pub fn compress(&self, plain: &[u8], room: &mut [u8]) -> Result<usize, CodecError> {
        // SAFETY: the sizes are those of the slices.
        let len = unsafe { (self.compress)(room.as_mut_ptr(), room.len(), plain.as_ptr(), plain.len(), self.level) };
        // An error is a small negative number.
        check(len <= room.len())?;
        Ok(len)
    }

    pub fn decompress(&self, stored: &[u8], plain: &mut [u8]) -> Result<(), CodecError> {
        // SAFETY: the sizes are those of the slices.
        let len = unsafe { (self.decompress)(plain.as_mut_ptr(), plain.len(), stored.as_ptr(), stored.len()) };
        check(len == plain.len())
    }
}

impl Plugin for Zstd {
    fn decode(&self, stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        // The filter makes room for the size that the first frame states, and fails if there is more or none is stated.
        // SAFETY: the size is that of the slice.
        check(unsafe { (self.content_size)(stored.as_ptr(), stored.len()) } == plain.len() as u64)?;
        self.decompress(stored, plain)
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        let len = self.compress(plain, stored.renew(Self::room_for(plain.len()))?)?;
        stored.truncate(len);
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        Traits::compressor(1200, 5000)
    }
}
