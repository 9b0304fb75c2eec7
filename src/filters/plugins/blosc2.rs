//! Blosc2: a *frame* that holds one chunk of Blosc2's. With several axes it is an array, whose elements lie in blocks.
//!
//! The parameters are Blosc's, but the second is the size of a block, and the chunk's rank and shape may follow. We use
//! only contexts of our own, with one thread. Those survive a `blosc2_destroy` on another.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use super::blosc::{CHUNK_BYTES, ELEMENT_BYTES, Settings};
use super::blosc2_blocks::{Blocks, Shape, block_shape};
use super::framing::{check, size};
use super::functions::Functions;
use super::known::{Known, SAMPLE_BYTES, SAMPLE_ELEMENTS, Setup, replace};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;

pub const BLOSC2: Known = Known { id: 32026, names: &["blosc2"], libraries: &[LIBRARY, &["free"]], for_sample, make };

const BLOCK_BYTES: usize = 1;
const SHUFFLE: usize = 5;
const RANK: usize = 7;
/// The most that every release takes.
const MOST_AXES: usize = 8;
/// The library writes arrays of wider elements, but cannot read them back. HDF5's cache hides that for a while.
const WIDEST_IN_ARRAY: i32 = 255;
/// That of a chunk of Blosc2's.
const HEADER: usize = 32;

fn for_sample(parameters: &mut Vec<u32>) {
    replace(parameters, BLOCK_BYTES, SAMPLE_BYTES / 4);
    replace(parameters, ELEMENT_BYTES, 4);
    replace(parameters, CHUNK_BYTES, SAMPLE_BYTES);
    if parameters.len() > RANK {
        parameters.truncate(RANK);
        parameters.extend([2, 50, SAMPLE_ELEMENTS / 50]);
    }
}

/// The start of `blosc2_cparams`. Releases add fields at its end, for which zeros are the defaults.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Compression {
    compressor: u8,
    compressor_detail: u8,
    level: u8,
    uses_dictionary: c_int,
    element_bytes: i32,
    threads: i16,
    block_bytes: i32,
    split_mode: i32,
    frame: usize,
    filters: [u8; 6],
    filter_details: [u8; 6],
    later_fields: [usize; 32],
}

/// `blosc2_dparams`, likewise.
#[derive(Default)]
#[repr(C)]
struct Decompression {
    threads: i16,
    frame: usize,
    later_fields: [usize; 16],
}

/// `blosc2_storage`, likewise.
#[derive(Default)]
#[repr(C)]
struct Storage {
    is_contiguous: bool,
    path: usize,
    compression: usize,
    later_fields: [usize; 8],
}

type Object = *mut c_void;

macro_rules! library {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        const LIBRARY: &[&str] = &[$(stringify!($name)),*];

        #[derive(Debug)]
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Library {
            fn new(functions: &Functions) -> Result<Self, Refusal> {
                // SAFETY: these are their declarations in blosc2.h and b2nd.h. Each struct that is passed by value
                // goes through memory, where the callee reads as much of it as it knows.
                unsafe { Ok(Self { $($name: functions.get(stringify!($name))?,)* }) }
            }
        }
    };
}

library! {
    blosc2_schunk_from_buffer(*const u8, i64, bool) -> Object;
    blosc2_schunk_get_lazychunk(Object, i64, *mut *mut u8, *mut bool) -> c_int;
    blosc2_schunk_new(*mut Storage) -> Object;
    blosc2_schunk_append_buffer(Object, *const u8, i32) -> i64;
    blosc2_schunk_to_buffer(Object, *mut *mut u8, *mut bool) -> i64;
    blosc2_schunk_free(Object) -> c_int;
    blosc2_create_dctx(Decompression) -> Object;
    blosc2_decompress_ctx(Object, *const u8, i32, *mut u8, i32) -> c_int;
    blosc2_free_ctx(Object);
    blosc2_chunk_zeros(Compression, i32, *mut u8, i32) -> c_int;
    b2nd_create_ctx(*const Storage, i8, *const i64, *const i32, *const i32, *const c_char, i8, Object, i32) -> Object;
    b2nd_from_cbuffer(Object, *mut Object, *const u8, i64) -> c_int;
    b2nd_to_cframe(Object, *mut *mut u8, *mut i64, *mut bool) -> c_int;
    b2nd_free(Object) -> c_int;
    b2nd_free_ctx(Object) -> c_int;
}

#[derive(Debug)]
struct Blosc2 {
    library: Library,
    free: unsafe extern "C" fn(*mut u8),
    settings: Settings,
    /// 0 leaves it to the library.
    block_bytes: i32,
    /// Empty unless the chunk is stored as an array.
    shape: Shape,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    let settings = Settings::of(setup)?;
    // This one reaches even a context that asks for one thread.
    if std::env::var_os("BLOSC_NTHREADS").is_some() {
        return Err(Refusal::Environment);
    }
    let mut shape = Shape::new();
    if let Some([rank, sides @ ..]) = setup.parameters.get(RANK..) {
        shape.extend(sides.iter().map(|&side| side as usize));
        let bytes = shape.iter().try_fold(settings.element_bytes as usize, |bytes, &side| bytes.checked_mul(side));
        if *rank as usize != shape.len() || !(2..=MOST_AXES).contains(&shape.len()) || bytes != Some(setup.bytes) {
            return Err(Refusal::Parameters);
        }
        if settings.element_bytes > WIDEST_IN_ARRAY {
            return Err(Refusal::Parameters);
        }
    }
    // The filter cannot compress without a level and a shuffle, and makes room for an array by the stated size.
    if setup.parameters.len() <= SHUFFLE || !shape.is_empty() && setup.parameters[CHUNK_BYTES] as usize != setup.bytes {
        return Err(Refusal::Parameters);
    }
    let block_bytes = setup.parameters[BLOCK_BYTES].try_into().map_err(|_| Refusal::Parameters)?;
    // SAFETY: this is its declaration.
    let free = unsafe { setup.functions.get("free")? };
    Ok(Box::new(Blosc2 { library: Library::new(setup.functions)?, free, settings, block_bytes, shape }))
}

/// Something that the library has made, and the function that frees it.
struct Made<R>(Object, unsafe extern "C" fn(Object) -> R);

impl<R> Made<R> {
    /// # Safety
    /// The object must be null, or one that this function frees.
    unsafe fn new(object: Object, free: unsafe extern "C" fn(Object) -> R) -> Result<Self, CodecError> {
        check(!object.is_null())?;
        Ok(Self(object, free))
    }
}

impl<R> Drop for Made<R> {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { self.1(self.0) };
    }
}

/// The content of a frame's metalayer "b2nd", and what follows it, if that is its only one. `None` if it has none.
fn array_layer(frame: &[u8]) -> Result<Option<&[u8]>, CodecError> {
    // After the fields of fixed size comes a map, with its size, from names to offsets.
    const MAP: usize = 91;
    match frame.get(MAP..) {
        Some([0xde, 0, 0, ..]) => Ok(None),
        Some([0xde, 0, 1, 0xa4, b'b', b'2', b'n', b'd', 0xd2, a, b, c, d, ..]) => {
            match frame.get(u32::from_be_bytes([*a, *b, *c, *d]) as usize..) {
                Some([0xc6, _, _, _, _, layer @ ..]) => Ok(Some(layer)),
                _ => Err(CodecError::BadData),
            }
        }
        _ => Err(CodecError::BadData),
    }
}

/// Whether a chunk needs no more than the library itself. Any other filter or codec may be loaded from a file, or be a
/// callback into Python.
fn is_self_contained(chunk: &[u8]) -> bool {
    const LAST_OWN_FILTER: u8 = 4;
    const OTHER_CODEC: u8 = 6;
    chunk.len() >= HEADER
        && chunk[2] >> 5 < OTHER_CODEC
        && chunk[16..22].iter().all(|&filter| filter <= LAST_OWN_FILTER)
}

impl Blosc2 {
    /// Decodes the only chunk of a frame.
    fn decompress(&self, stored: &[u8], to: &mut [u8]) -> Result<(), CodecError> {
        let library = &self.library;
        let mut chunk = null_mut();
        let mut needs_free = false;
        // SAFETY: the sizes are those of the slices, the frame only reads `stored`, and the chunk has the size that
        // comes with it.
        unsafe {
            let frame = (library.blosc2_schunk_from_buffer)(stored.as_ptr(), size(stored.len())?, false);
            let frame = Made::new(frame, library.blosc2_schunk_free)?;
            let context = Decompression { threads: 1, frame: frame.0 as usize, ..Decompression::default() };
            let context = Made::new((library.blosc2_create_dctx)(context), library.blosc2_free_ctx)?;
            let room = size(to.len())?;
            let len = (library.blosc2_schunk_get_lazychunk)(frame.0, 0, &mut chunk, &mut needs_free);
            check(len > 0 && !chunk.is_null())?;
            let is_done = is_self_contained(std::slice::from_raw_parts(chunk, len as usize))
                && (library.blosc2_decompress_ctx)(context.0, chunk, len, to.as_mut_ptr(), room) == room;
            if needs_free {
                (self.free)(chunk);
            }
            check(is_done)
        }
    }

    fn compression(&self) -> Compression {
        const FORWARD_COMPATIBLE_SPLIT: i32 = 4;
        let Settings { element_bytes, level, shuffle, compressor } = self.settings;
        Compression {
            compressor,
            level,
            element_bytes,
            threads: 1,
            block_bytes: self.block_bytes,
            split_mode: FORWARD_COMPATIBLE_SPLIT,
            filters: [0, 0, 0, 0, 0, shuffle],
            ..Compression::default()
        }
    }

    /// The library tells its choice in the header of a chunk of zeros.
    fn block_bytes_for(&self, bytes: usize) -> Result<usize, CodecError> {
        if self.block_bytes > 0 {
            return size(self.block_bytes);
        }
        let compression = Compression { filters: [0, 0, 0, 0, 0, 1], ..self.compression() };
        let mut header = [0; HEADER];
        // SAFETY: the header has the room given.
        let len =
            unsafe { (self.library.blosc2_chunk_zeros)(compression, size(bytes)?, header.as_mut_ptr(), HEADER as i32) };
        check(len > 0)?;
        size(i32::from_le_bytes([header[8], header[9], header[10], header[11]]))
    }

    /// Copies a frame that the library has handed out.
    ///
    /// # Safety
    /// The arguments must be those that it gave.
    unsafe fn keep(&self, frame: *mut u8, len: i64, needs_free: bool, stored: &mut Buffer) -> Result<(), CodecError> {
        check(len > 0 && !frame.is_null())?;
        stored.clear();
        // SAFETY: the caller's promise.
        unsafe {
            let outcome = stored.extend(std::slice::from_raw_parts(frame, len as usize));
            if needs_free {
                (self.free)(frame);
            }
            Ok(outcome?)
        }
    }

    fn encode_bytes(&self, plain: &[u8], stored: &mut Buffer) -> Result<(), CodecError> {
        let library = &self.library;
        let mut compression = self.compression();
        let mut storage = Storage { compression: &raw mut compression as usize, ..Storage::default() };
        let mut bytes = null_mut();
        let mut needs_free = false;
        // SAFETY: the size is that of the slice, and the other pointers are to locals that outlive the frame.
        unsafe {
            let frame = Made::new((library.blosc2_schunk_new)(&mut storage), library.blosc2_schunk_free)?;
            check((library.blosc2_schunk_append_buffer)(frame.0, plain.as_ptr(), size(plain.len())?) > 0)?;
            let len = (library.blosc2_schunk_to_buffer)(frame.0, &mut bytes, &mut needs_free);
            self.keep(bytes, len, needs_free, stored)
        }
    }

    fn encode_array(&self, plain: &[u8], stored: &mut Buffer) -> Result<(), CodecError> {
        const NUMPY_FORMAT: i8 = 0;
        let library = &self.library;
        let element_bytes: usize = size(self.settings.element_bytes)?;
        let block = block_shape(&self.shape, self.block_bytes_for(plain.len())? / element_bytes);
        let block_bytes = size(block.iter().product::<usize>() * element_bytes)?;
        let mut compression = Compression { block_bytes, ..self.compression() };
        let storage = Storage { compression: &raw mut compression as usize, ..Storage::default() };
        let extent: Vec<i64> = self.shape.iter().map(|&side| side as i64).collect();
        let [shape, block] = [&self.shape, &block].map(|sides| Vec::from_iter(sides.iter().map(|&side| side as i32)));
        let opaque_type = CString::new(format!("|V{element_bytes}")).map_err(|_| CodecError::BadData)?;
        let mut array = null_mut();
        let mut bytes = null_mut();
        let mut len = 0;
        let mut needs_free = false;
        // SAFETY: the shapes have that rank, the size is that of the slice, and the other pointers are to locals that
        // outlive the array.
        unsafe {
            let context = (library.b2nd_create_ctx)(
                &storage,
                size(shape.len())?,
                extent.as_ptr(),
                shape.as_ptr(),
                block.as_ptr(),
                opaque_type.as_ptr(),
                NUMPY_FORMAT,
                null_mut(),
                0,
            );
            let context = Made::new(context, library.b2nd_free_ctx)?;
            let status = (library.b2nd_from_cbuffer)(context.0, &mut array, plain.as_ptr(), size(plain.len())?);
            let array = Made::new(array, library.b2nd_free)?;
            check(status >= 0 && (library.b2nd_to_cframe)(array.0, &mut bytes, &mut len, &mut needs_free) >= 0)?;
            self.keep(bytes, len, needs_free, stored)
        }
    }
}

impl Plugin for Blosc2 {
    fn decode(&self, stored: &[u8], plain: &mut [u8], scratch: &mut Buffer) -> Result<(), CodecError> {
        /// Where a frame states the size of an element, by which the library would cut an array.
        const ELEMENT_BYTES_IN_FRAME: std::ops::Range<usize> = 48..52;
        let Some(layer) = array_layer(stored)? else { return self.decompress(stored, plain) };
        check(!self.shape.is_empty() && stored[ELEMENT_BYTES_IN_FRAME] == self.settings.element_bytes.to_be_bytes())?;
        let blocks = Blocks::described(layer, &self.shape, size(self.settings.element_bytes)?)?;
        let padded = scratch.renew(blocks.padded_bytes())?;
        self.decompress(stored, padded)?;
        blocks.gather(padded, plain);
        Ok(())
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        if self.shape.is_empty() {
            self.encode_bytes(plain, stored)?;
        } else {
            self.encode_array(plain, stored)?;
        }
        Ok(Encoding::Done)
    }

    fn traits(&self) -> Traits {
        self.settings.traits()
    }
}
