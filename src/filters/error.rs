//! Why a chunk could not be decoded or encoded.

use crate::sys::bytes::OutOfMemory;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CodecError {
    OutOfMemory,
    /// A filter has refused the data, or its checksum or size is wrong.
    BadData,
    /// The filter has been unregistered or replaced, or HDF5 has shut down.
    FilterGone,
}

impl From<OutOfMemory> for CodecError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}
