//! Blosc: the codec's bytes, which begin with a header of 16. We call its `_ctx` functions, which share nothing.
//!
//! The parameters are two versions, the size of an element and of the chunk, the level, the shuffle and the compressor.

use std::ffi::{CStr, CString, c_char, c_int};

use super::framing::{check, size};
use super::functions::Functions;
use super::known::{Known, SAMPLE_BYTES, Setup, replace};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, OnNoise, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const BLOSC: Known = Known {
    id: 32001,
    names: &["blosc"],
    libraries: &[
        &["blosc_compress", "blosc_compress_ctx", "blosc_decompress_ctx", VALIDATE, "blosc_compcode_to_compname"],
        &[QUIET],
        &[SET_COMPRESSOR, GET_COMPRESSOR],
    ],
    for_sample: |parameters| {
        replace(parameters, ELEMENT_BYTES, 4);
        replace(parameters, CHUNK_BYTES, SAMPLE_BYTES);
        // At level 0 it declines everything.
        replace(parameters, LEVEL, DEFAULT_LEVEL);
    },
    make,
};

/// Only the filter that declines quietly exports this. netCDF's prints, and loses the chunk.
const QUIET: &str = "blosc_set_local";
const SET_COMPRESSOR: &str = "blosc_set_compressor";
const GET_COMPRESSOR: &str = "blosc_get_compressor";
/// It came with 1.16, the first release that is safe on damaged data.
const VALIDATE: &str = "blosc_cbuffer_validate";

/// Blosc2 has these at the same places.
pub const ELEMENT_BYTES: usize = 2;
pub const CHUNK_BYTES: usize = 3;
pub const LEVEL: usize = 4;
const SHUFFLE: usize = 5;
const COMPRESSOR: usize = 6;
const DEFAULT_LEVEL: u32 = 5;

const HEADER: usize = 16;
/// The library prints a complaint about a chunk that is smaller than its header, or of about 2 GiB.
const SIZES: std::ops::RangeInclusive<usize> = HEADER..=i32::MAX as usize - 2 * HEADER;
/// Each overrides a parameter, in the functions that the filter calls.
const VARIABLES: [&str; 7] = [
    "BLOSC_CLEVEL",
    "BLOSC_SHUFFLE",
    "BLOSC_DELTA",
    "BLOSC_TYPESIZE",
    "BLOSC_COMPRESSOR",
    "BLOSC_BLOCKSIZE",
    "BLOSC_SPLITMODE",
];

/// How to compress, with either generation.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub element_bytes: c_int,
    pub level: u8,
    pub shuffle: u8,
    pub compressor: u8,
}

impl Settings {
    /// Blosc2's further shuffles and compressors include lossy ones, and those of its own plug-ins.
    pub fn of(setup: &Setup) -> Result<Self, Refusal> {
        if VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
            return Err(Refusal::Environment);
        }
        let or = |n, default| setup.parameter(n).unwrap_or(default);
        match (or(ELEMENT_BYTES, 0).cast_signed(), or(LEVEL, DEFAULT_LEVEL), or(SHUFFLE, 1), or(COMPRESSOR, 0)) {
            (element_bytes @ 1.., level @ 0..=9, shuffle @ 0..=2, compressor @ 0..=5)
                if setup.parameters.len() > CHUNK_BYTES && SIZES.contains(&setup.bytes) =>
            {
                Ok(Self { element_bytes, level: level as u8, shuffle: shuffle as u8, compressor: compressor as u8 })
            }
            _ => Err(Refusal::Parameters),
        }
    }

    pub fn traits(self) -> Traits {
        const ZLIB: u8 = 4;
        if self.compressor >= ZLIB { Traits::compressor(1500, 10_000) } else { Traits::compressor(500, 1500) }
    }
}

type Compress =
    unsafe extern "C" fn(c_int, c_int, usize, usize, *const u8, *mut u8, usize, *const c_char, usize, c_int) -> c_int;

#[derive(Debug)]
struct Blosc {
    compress: Compress,
    decompress: unsafe extern "C" fn(*const u8, *mut u8, usize, c_int) -> c_int,
    validate: unsafe extern "C" fn(*const u8, usize, *mut usize) -> c_int,
    settings: Settings,
    compressor: CString,
    is_quiet: bool,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    let settings = Settings::of(setup)?;
    let functions = setup.functions;
    // SAFETY: these are their declarations in blosc.h. A compressor that the library has comes with a name.
    unsafe {
        let name_of: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int =
            functions.get("blosc_compcode_to_compname")?;
        let mut name = std::ptr::null();
        if name_of(settings.compressor.into(), &mut name) < 0 {
            return Err(Refusal::Parameters);
        }
        Ok(Box::new(Blosc {
            compress: functions.get("blosc_compress_ctx")?,
            decompress: functions.get("blosc_decompress_ctx")?,
            validate: functions.get(VALIDATE)?,
            settings,
            compressor: CStr::from_ptr(name).into(),
            is_quiet: functions.has(QUIET),
        }))
    }
}

/// The filter's encoder sets the library's one compressor, which the program may have chosen for its own use. This puts
/// it back, if these are Blosc's functions.
pub fn keeping_compressor<T>(functions: &Functions, encode: impl FnOnce() -> T) -> T {
    // SAFETY: these are their declarations in blosc.h, and the names of compressors are static.
    unsafe {
        let get = functions.get::<unsafe extern "C" fn() -> *const c_char>(GET_COMPRESSOR);
        let set = functions.get::<unsafe extern "C" fn(*const c_char) -> c_int>(SET_COMPRESSOR);
        let (Ok(get), Ok(set)) = (get, set) else { return encode() };
        let before = get();
        let result = encode();
        if !before.is_null() && get() != before {
            set(before);
        }
        result
    }
}

/// The library's own threads are not used, and it chooses the size of its blocks.
const THREADS: c_int = 1;
const ANY_BLOCKS: usize = 0;

impl Plugin for Blosc {
    fn decode(&self, stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        let mut bytes = 0;
        // SAFETY: the sizes are those of the slices, and the header is seen to state the first.
        unsafe {
            check((self.validate)(stored.as_ptr(), stored.len(), &mut bytes) == 0 && bytes == plain.len())?;
            check(size((self.decompress)(stored.as_ptr(), plain.as_mut_ptr(), bytes, THREADS)) == Ok(bytes))
        }
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        let Settings { element_bytes, level, shuffle, .. } = self.settings;
        let bytes = plain.len();
        let room = stored.renew(bytes)?.as_mut_ptr();
        // SAFETY: both buffers have that size, and the name ends in a zero.
        let len: usize = size(unsafe {
            (self.compress)(
                level.into(),
                shuffle.into(),
                size(element_bytes)?,
                bytes,
                plain.as_ptr(),
                room,
                bytes,
                self.compressor.as_ptr(),
                ANY_BLOCKS,
                THREADS,
            )
        })?;
        stored.truncate(len);
        Ok(if len == 0 { Encoding::Declined } else { Encoding::Done })
    }

    fn traits(&self) -> Traits {
        Traits { on_noise: if self.is_quiet { OnNoise::Declines } else { OnNoise::Fails }, ..self.settings.traits() }
    }
}
