//! Reads one stored chunk from its file and decodes it. Any thread may do that.

use super::deliver::Destination;
use super::error::ChunkError;
use super::format::Format;
use super::held::Held;
use super::replacement::Admission;
use super::unfiltered::Spread;
use crate::filters::codec::{Codec, with_codec};
use crate::hdf5::StoredChunk;
use crate::selection::Piece;

/// The memory for a chunk that is to go into the cache.
pub struct ToKeep {
    pub chunk: Held,
    pub admission: Admission,
}

/// A piece whose chunk has been located.
pub struct Load {
    pub piece: Piece,
    pub stored: StoredChunk,
    /// Set if the chunk has no filter, so that the piece can be read by itself.
    pub spread: Option<Spread>,
    pub keep: Option<ToKeep>,
}

impl Load {
    /// Delivers the piece, and says how many bytes that took from the file.
    pub fn run(&mut self, format: &Format, mut to: Destination, codec: &mut Codec) -> Result<u64, ChunkError> {
        if let Some(ToKeep { chunk, .. }) = &mut self.keep {
            chunk.resize(format.chunk_bytes)?;
            to.deliver(format, &self.piece, decode(format, self.stored, codec, Some(chunk))?);
        } else if let Some(spread) = self.spread {
            return spread.read(&self.piece, format, self.stored.address, to, codec);
        } else if let Some(place) = to.whole_chunk(format, &self.piece) {
            decode(format, self.stored, codec, Some(place))?;
        } else {
            to.deliver(format, &self.piece, decode(format, self.stored, codec, None)?);
        }
        Ok(self.stored.bytes)
    }
}

/// Reads a whole chunk under filters that we know.
pub fn read_stored(format: &Format, stored: StoredChunk, chunk: &mut [u8]) -> Result<(), ChunkError> {
    with_codec(|codec| decode(format, stored, codec, Some(chunk)).map(drop))
}

/// Into `out` if there is one, and else into the codec's scratch space.
fn decode<'a>(
    format: &Format,
    stored: StoredChunk,
    codec: &'a mut Codec,
    out: Option<&'a mut [u8]>,
) -> Result<&'a [u8], ChunkError> {
    let filters = format.filters.as_deref().ok_or(ChunkError::Undecodable)?;
    match out {
        Some(out) if filters.is_empty() => {
            format.file.read(stored.address, out)?;
            Ok(out)
        }
        out => {
            format.file.read(stored.address, codec.stored(stored.bytes, format.chunk_bytes)?)?;
            Ok(codec.decode(filters, stored.mask, format.chunk_bytes, out)?)
        }
    }
}
