//! The cheapest way to read part of a chunk that has no filter.
//!
//! The kernel caches its bytes already, so holding it saves only system calls and the reading of gaps.

use super::deliver::Destination;
use super::error::ChunkError;
use super::format::Format;
use crate::filters::codec::Codec;
use crate::selection::{BufferLayout, ChunkKey, Piece};
use crate::sys::rows::{Rows, Spacing};

/// A read from the page cache costs about as much as copying this many bytes more.
const CALL: usize = 4 << 10;
/// Rows that lie close together are read in blocks of this size, which stay in the processor's cache.
const WINDOW: usize = 256 << 10;
/// A chunk is loaded once reads that follow one another in it have cost this share of that.
const STREAK_SHARE: usize = 8;

/// How the rows of a piece lie in their chunk.
#[derive(Clone, Copy)]
pub struct Spread {
    /// Where the last one ends, if they are close enough together to be read with their gaps.
    dense_until: Option<usize>,
    /// That of reading them, in bytes.
    pub cost: usize,
}

impl Spread {
    pub fn of(piece: &Piece, format: &Format, place: &BufferLayout) -> Self {
        let (mut start, mut end, mut apart) = (usize::MAX, 0, 0);
        piece.part.each_rows(&format.grid.shape, place, format.element_bytes, |Rows { len, count, chunk, .. }| {
            (start, end) = (start.min(chunk.at), end.max(chunk.at + (count - 1) * chunk.stride + len));
            apart += count * (CALL + len);
        });
        // With their gaps, the rows are copied twice.
        let together = CALL + end - start + piece.elements as usize * format.element_bytes / 2;
        Self { dense_until: (together < apart).then_some(end), cost: together.min(apart) }
    }

    /// Reads a piece of the chunk at `address`, and says how many bytes that took from the file.
    pub fn read(
        self,
        piece: &Piece,
        format: &Format,
        address: u64,
        Destination { mut buffer, layout }: Destination,
        codec: &mut Codec,
    ) -> Result<u64, ChunkError> {
        let mut total = 0;
        let mut read = |at: usize, into: &mut [u8]| {
            total += into.len() as u64;
            format.file.read(address + at as u64, into)
        };
        let window = codec.scratch(self.dense_until.map_or(0, |end| end.min(WINDOW)))?;
        let mut held = 0..0;
        let mut outcome = Ok(());
        let mut read_rows = |mut rows: Rows| -> Result<(), ChunkError> {
            while rows.count > 0 {
                let (at, mut done) = (rows.chunk.at, 1);
                if let Some(end) = self.dense_until.filter(|_| rows.len <= window.len()) {
                    if at < held.start || at + rows.len > held.end {
                        held = at..end.min(at + window.len());
                        read(at, &mut window[..held.len()])?;
                    }
                    done = rows.count.min((held.end - at - rows.len) / rows.chunk.stride.max(1) + 1);
                    buffer.copy_from(
                        Rows { count: done, chunk: Spacing { at: at - held.start, ..rows.chunk }, ..rows },
                        window,
                    );
                } else {
                    read(at, buffer.run(rows.memory.at, rows.len))?;
                }
                rows.count -= done;
                rows.chunk.at += done * rows.chunk.stride;
                rows.memory.at += done * rows.memory.stride;
            }
            Ok(())
        };
        piece.part.each_rows(&format.grid.shape, layout, format.element_bytes, |rows| {
            outcome = outcome.and_then(|()| read_rows(rows))
        });
        outcome.map(|()| total)
    }
}

/// Reads that follow one another in the same chunks.
#[derive(Default)]
pub struct Streak {
    first_chunk: Option<ChunkKey>,
    cost: usize,
}

impl Streak {
    /// Takes note of a read by its first piece, and says whether its chunks are worth loading.
    pub fn extend(&mut self, key: ChunkKey, spread: Spread, chunk_bytes: usize) -> bool {
        let earlier = if self.first_chunk.replace(key) == Some(key) { self.cost } else { 0 };
        self.cost = earlier + spread.cost;
        earlier > 0 && self.cost >= chunk_bytes / STREAK_SHARE
    }
}

/// Whether having the chunk at hand would at least halve the cost of a read, and loading it no more than double that.
pub fn is_worth_loading(spread: Spread, wanted: usize, chunk_bytes: usize, is_streak: bool) -> bool {
    spread.cost > 2 * wanted && (is_streak || 2 * spread.cost >= CALL + chunk_bytes)
}
