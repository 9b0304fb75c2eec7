//! The steps of a dataset's pipeline that we can apply.

use std::fmt::Debug;
use std::sync::Arc;

use super::error::CodecError;
use crate::sys::bytes::Buffer;
use crate::sys::stack;

/// The bytes that Fletcher32 adds.
pub const CHECKSUM: usize = 4;

#[derive(Clone, Debug)]
pub enum Filter {
    /// With its level.
    Deflate(u8),
    /// With the size of an element.
    Shuffle(usize),
    Fletcher32,
    Plugin(Arc<dyn Plugin>),
}

/// A filter of the program's, with one dataset's parameters. Any thread may run it at any time, and it neither prints
/// nor calls HDF5. It may overwrite `scratch`.
pub trait Plugin: Debug + Send + Sync {
    /// Fails unless `stored` fills `plain` exactly.
    fn decode(&self, stored: &[u8], plain: &mut [u8], scratch: &mut Buffer) -> Result<(), CodecError>;
    fn encode(&self, plain: &[u8], stored: &mut Buffer, scratch: &mut Buffer) -> Result<Encoding, CodecError>;
    fn traits(&self) -> Traits;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Done,
    /// The data does not shrink. HDF5 then skips an optional filter, and sets its bit in the chunk's mask.
    Declined,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub compresses: bool,
    pub on_noise: OnNoise,
    pub cost: Cost,
    /// How much stack its encoder needs, if that is more than any thread has.
    pub large_stack: Option<usize>,
}

/// What the program's filter function does with data that does not shrink.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnNoise {
    Encodes,
    Declines,
    Fails,
}

/// Roughly, in nanoseconds for each KiB of plain data.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub decode: u64,
    pub encode: u64,
}

impl Traits {
    pub const fn compressor(decode: u64, encode: u64) -> Self {
        Self { compresses: true, on_noise: OnNoise::Encodes, cost: Cost { decode, encode }, large_stack: None }
    }

    pub const fn declining(self) -> Self {
        Self { on_noise: OnNoise::Declines, ..self }
    }
}

impl Filter {
    /// Whether the size of its output depends on the data.
    pub fn compresses(&self) -> bool {
        match self {
            Self::Deflate(_) => true,
            Self::Shuffle(_) | Self::Fletcher32 => false,
            Self::Plugin(plugin) => plugin.traits().compresses,
        }
    }

    pub fn on_noise(&self) -> OnNoise {
        if let Self::Plugin(plugin) = self { plugin.traits().on_noise } else { OnNoise::Encodes }
    }

    /// Whether HDF5 could encode with it on this thread.
    #[inline]
    pub fn fits_stack(&self) -> bool {
        let Self::Plugin(plugin) = self else { return true };
        plugin.traits().large_stack.is_none_or(stack::has_room)
    }

    /// Whether it takes little longer than a copy.
    pub fn is_cheap(&self) -> bool {
        matches!(self, Self::Shuffle(_) | Self::Fletcher32)
    }
}
