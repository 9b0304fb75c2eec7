//! What a read needs from outside: from HDF5, and from what the handlers know.

use super::error::ChunkError;
use crate::hdf5::ChunkLocation;
use crate::selection::ChunkKey;

pub trait ChunkSource {
    /// Asks HDF5 where a chunk lies.
    fn locate(&mut self, offset: &[u64]) -> Result<ChunkLocation, ChunkError>;
    /// Has HDF5 read the part of a chunk that lies within the extent.
    fn read_chunk(&mut self, key: ChunkKey, chunk: &mut [u8]) -> Result<(), ChunkError>;
    /// Whether chunks that the program has not asked for may be located, and read at any time from then on.
    fn allows_read_ahead(&self) -> bool;
}

/// For a read without the turn.
pub struct WithoutHdf5;

impl ChunkSource for WithoutHdf5 {
    fn locate(&mut self, _: &[u64]) -> Result<ChunkLocation, ChunkError> {
        Err(ChunkError::NotLocated)
    }

    fn read_chunk(&mut self, _: ChunkKey, _: &mut [u8]) -> Result<(), ChunkError> {
        Err(ChunkError::Undecodable)
    }

    /// Only a dataset in a read-only file has an index of ours.
    fn allows_read_ahead(&self) -> bool {
        true
    }
}
