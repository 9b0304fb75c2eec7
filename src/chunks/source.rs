//! What a read needs from outside: from HDF5, and from what the handlers know.

use super::error::ChunkError;
use crate::hdf5::{ChunkLocation, StoredChunk};
use crate::selection::ChunkKey;

pub trait ChunkSource {
    /// Asks HDF5 where a chunk lies.
    fn locate(&mut self, offset: &[u64]) -> Result<ChunkLocation, ChunkError>;
    /// Has HDF5 read the part of a chunk that lies within the extent.
    fn read_chunk(&mut self, key: ChunkKey, chunk: &mut [u8]) -> Result<(), ChunkError>;
    /// Whether chunks that the program has not asked for may be located, and read at any time from then on.
    fn allows_read_ahead(&self) -> bool;

    /// For each stored chunk that is loaded for the program, before it is read. If it has been read ahead, `bytes` are
    /// what was stored, as far as [`wants_stored`](Self::wants_stored) asked for them.
    fn note_load(&mut self, offset: &[u64], stored: StoredChunk, bytes: &[u8]);
    fn wants_stored(&self, offset: &[u64]) -> bool;
}
