//! Copies a piece of a chunk to where a read wants it.

use super::format::Format;
use crate::selection::{BufferLayout, Piece};
use crate::sys::rows::{Output, Rows, Spacing};

/// Where a piece goes: to the program's buffer, or to one in which it will be converted.
pub struct Destination<'a> {
    pub buffer: Output<'a>,
    pub layout: &'a BufferLayout,
}

impl Destination<'_> {
    /// An empty chunk is one that does not exist.
    #[inline]
    pub fn deliver(&mut self, format: &Format, piece: &Piece, chunk: &[u8]) {
        piece.part.each_rows(&format.grid.shape, self.layout, format.element_bytes, |rows| {
            if !chunk.is_empty() {
                self.buffer.copy_from(rows, chunk);
            } else if rows.len == format.element_bytes && !format.fill_value.is_empty() {
                self.buffer.copy_from(Rows { chunk: Spacing { at: 0, stride: 0 }, ..rows }, &format.fill_value);
            } else {
                for row in 0..rows.count {
                    format.fill(self.buffer.run(rows.memory.at + row * rows.memory.stride, rows.len));
                }
            }
        });
    }

    /// The place of a piece that is a whole chunk, if that is one run. The chunk can be decoded straight into it.
    pub fn whole_chunk(&mut self, format: &Format, piece: &Piece) -> Option<&mut [u8]> {
        if format.bytes_in(piece) != format.chunk_bytes {
            return None;
        }
        let mut at = None;
        piece.part.each_rows(&format.grid.shape, self.layout, format.element_bytes, |rows| {
            if rows.len == format.chunk_bytes {
                at = Some(rows.memory.at);
            }
        });
        Some(self.buffer.run(at?, format.chunk_bytes))
    }
}
