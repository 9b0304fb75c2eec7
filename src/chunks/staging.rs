//! Converts the elements of a read, for many chunks at once.
//!
//! Each call of `H5Tconvert` looks its conversion up anew, which for a wide compound takes far longer than converting a
//! small chunk. So the pieces are first packed one after another, in the dataset's type.

use super::Plan;
use crate::selection::{BufferLayout, Piece, Selection};
use crate::sys::bytes::{Buffer, Memory, Rows};

/// Pieces are converted once they take this much, which is the size of HDF5's own buffer for that.
const FULL: usize = 1 << 20;

/// Converts elements in place. Its arguments are their number, the data, and what the target holds now.
type Convert<'a> = &'a dyn Fn(usize, &mut [u8], Option<&mut [u8]>) -> Option<()>;

pub struct Conversion<'a> {
    pub convert: Convert<'a>,
    pub needs_background: bool,
}

pub struct Staging<'a> {
    conversion: Conversion<'a>,
    /// Of an element, in the wider of the two types.
    widest: usize,
    data: Buffer,
    background: Buffer,
    parts: Vec<Selection>,
    elements: usize,
}

impl<'a> Staging<'a> {
    pub fn new(conversion: Conversion<'a>, widest: usize) -> Self {
        let (data, background, parts, elements) = Default::default();
        Self { conversion, widest, data, background, parts, elements }
    }

    pub fn needs_background(&self) -> bool {
        self.conversion.needs_background
    }

    pub fn is_full(&self) -> bool {
        self.data.len() >= FULL
    }

    /// Makes room for a piece, and gives its place in [`memory`](Self::memory). `None` if memory is short.
    pub fn add(&mut self, piece: &Piece) -> Option<BufferLayout> {
        let elements = self.elements + piece.elements as usize;
        let bytes = elements.checked_mul(self.widest)?;
        if bytes > self.data.capacity() && !self.parts.is_empty() {
            self.data.reserve(bytes.max(2 * bytes.min(FULL)))?;
        }
        self.data.resize(bytes)?;
        self.parts.push(piece.part.clone());
        Some(BufferLayout::packed(&piece.part).shifted(std::mem::replace(&mut self.elements, elements) as u64))
    }

    pub fn memory(&mut self) -> Memory<'_> {
        (&mut self.data[..]).into()
    }

    /// Converts the pieces, all of which have been filled in, and hands them to the program.
    pub fn deliver(&mut self, plan: &Plan) -> Option<()> {
        if self.parts.is_empty() {
            return Some(());
        }
        let mut background = None;
        if self.conversion.needs_background {
            self.background.resize(self.data.len())?;
            each_rows(&self.parts, plan, |rows| plan.memory.get(rows, &mut self.background));
            background = Some(&mut self.background[..]);
        }
        (self.conversion.convert)(self.elements, &mut self.data, background)?;
        each_rows(&self.parts, plan, |rows| plan.memory.put(rows, &self.data));
        self.parts.clear();
        self.elements = 0;
        self.data.resize(0)
    }
}

/// Pairs the parts' elements in the program's buffer with their places when they are packed, in the type in memory.
fn each_rows(parts: &[Selection], plan: &Plan, mut visit: impl FnMut(Rows)) {
    let mut start = 0;
    for part in parts {
        let (packed, shape) = part.packed();
        packed.each_rows(&shape, &plan.layout, plan.element_bytes, |mut rows| {
            rows.chunk.at += start;
            visit(rows);
        });
        start += part.elements() as usize * plan.element_bytes;
    }
}
