//! LZF, as h5py has it: the codec's bytes and nothing else. The parameters only help the filter to size its buffer.

use super::framing::{check, size};
use super::known::{Known, Setup};
use super::refusal::Refusal;
use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::sys::bytes::Buffer;
use crate::sys::stack;

pub const LZF: Known = Known {
    id: 32000,
    names: &["lzf"],
    libraries: &[&["lzf_compress", "lzf_decompress"]],
    for_sample: Vec::clear,
    make,
};

/// Its encoder keeps a table of 1 MiB on the stack, which is all that some threads have.
const ENCODERS_STACK: usize = (1 << 20) + (64 << 10);

/// Gives the size of its output, or 0 if that does not fit or the input is damaged.
type Run = unsafe extern "C" fn(*const u8, u32, *mut u8, u32) -> u32;

#[derive(Debug)]
struct Lzf {
    compress: Run,
    decompress: Run,
}

fn make(setup: &Setup) -> Result<Box<dyn Plugin>, Refusal> {
    let functions = setup.functions;
    // SAFETY: these are their declarations in lzf.h.
    Ok(Box::new(unsafe {
        Lzf { compress: functions.get("lzf_compress")?, decompress: functions.get("lzf_decompress")? }
    }))
}

fn run(function: Run, from: &[u8], to: &mut [u8]) -> Result<usize, CodecError> {
    check(!from.is_empty())?;
    // SAFETY: the sizes are those of the slices. It reads one byte in any case.
    size(unsafe { function(from.as_ptr(), size(from.len())?, to.as_mut_ptr(), size(to.len())?) })
}

impl Plugin for Lzf {
    fn decode(&self, stored: &[u8], plain: &mut [u8], _: &mut Buffer) -> Result<(), CodecError> {
        check(run(self.decompress, stored, plain)? == plain.len())
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, _: &mut Buffer) -> Result<Encoding, CodecError> {
        let room = stored.renew(plain.len())?;
        let len =
            stack::with_room(ENCODERS_STACK, || run(self.compress, plain, room)).ok_or(CodecError::OutOfMemory)??;
        stored.truncate(len);
        Ok(if len == 0 { Encoding::Declined } else { Encoding::Done })
    }

    fn traits(&self) -> Traits {
        Traits { large_stack: Some(ENCODERS_STACK), ..Traits::compressor(2500, 6000).declining() }
    }
}
