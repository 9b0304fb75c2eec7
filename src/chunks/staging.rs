//! Where the pieces of a read go, and how they are converted on their way, many at once.
//!
//! Each call of `H5Tconvert` looks its conversion up anew, which for a wide compound takes far longer than converting a
//! small chunk. So the pieces are first *staged*: packed one after another, in the dataset's type.

use super::deliver::Destination;
use super::error::ChunkError;
use super::format::Format;
use super::plan::Plan;
use crate::selection::{BufferLayout, Piece, Selection};
use crate::sys::bytes::Buffer;
use crate::sys::rows::{Output, Rows};

/// Pieces are converted once they take this much, which is the size of HDF5's own buffer for that.
const FULL: usize = 1 << 20;

/// Converts elements in place. Its arguments are their number, the data, and what the target holds now.
type Convert<'a> = &'a dyn Fn(usize, &mut [u8], Option<&mut [u8]>) -> Result<(), ChunkError>;

pub struct Conversion<'a> {
    pub convert: Convert<'a>,
    pub needs_background: bool,
}

/// The program's buffer, with a stage before it if the read converts.
pub struct Target<'a> {
    plan: &'a Plan,
    buffer: Output<'a>,
    stage: Option<Stage<'a>>,
}

struct Stage<'a> {
    conversion: Conversion<'a>,
    /// Of an element, in the wider of the two types.
    widest: usize,
    data: Buffer,
    background: Buffer,
    parts: Vec<Selection>,
    elements: usize,
}

impl<'a> Target<'a> {
    /// `element_bytes` is the size of the dataset's type.
    #[inline]
    pub fn new(plan: &'a Plan, buffer: Output<'a>, conversion: Option<Conversion<'a>>, element_bytes: usize) -> Self {
        let stage = conversion.map(|conversion| Stage {
            conversion,
            widest: element_bytes.max(plan.element_bytes),
            data: Buffer::default(),
            background: Buffer::default(),
            parts: Vec::new(),
            elements: 0,
        });
        Self { plan, buffer, stage }
    }

    pub fn converts(&self) -> bool {
        self.stage.is_some()
    }

    pub fn is_full(&self) -> bool {
        self.stage.as_ref().is_some_and(|stage| stage.data.len() >= FULL)
    }

    /// If the read converts, makes room for a piece on the stage, and gives its place there.
    #[inline]
    pub fn stage(&mut self, piece: &Piece) -> Result<Option<BufferLayout>, ChunkError> {
        self.stage.as_mut().map(|stage| stage.add(piece)).transpose()
    }

    /// `staged` is what [`stage`](Self::stage) gave for the piece.
    #[inline]
    pub fn destination<'b>(&'b mut self, staged: Option<&'b BufferLayout>) -> Destination<'b> {
        let buffer = match &mut self.stage {
            Some(stage) => Output::from(&mut stage.data[..]),
            None => self.buffer.reborrow(),
        };
        Destination { buffer, layout: staged.unwrap_or(&self.plan.layout) }
    }

    /// An empty chunk is one that does not exist.
    #[inline]
    pub fn deliver(&mut self, format: &Format, piece: &Piece, chunk: &[u8]) -> Result<(), ChunkError> {
        // Whether HDF5 converts the zeros of a missing chunk varies, and shows in anything but numbers.
        if chunk.is_empty() && self.stage.as_ref().is_some_and(|stage| stage.conversion.needs_background) {
            return Err(ChunkError::Missing);
        }
        let staged = self.stage(piece)?;
        self.destination(staged.as_ref()).deliver(format, piece, chunk);
        Ok(())
    }

    /// Converts the staged pieces, all of which have been filled in, and hands them to the program.
    #[inline]
    pub fn convert_staged(&mut self) -> Result<(), ChunkError> {
        match &mut self.stage {
            Some(stage) if !stage.parts.is_empty() => stage.convert(self.plan, &mut self.buffer),
            _ => Ok(()),
        }
    }
}

impl Stage<'_> {
    fn add(&mut self, piece: &Piece) -> Result<BufferLayout, ChunkError> {
        let first = self.elements;
        let elements = first + piece.elements as usize;
        let bytes = elements.checked_mul(self.widest).ok_or(ChunkError::NoRoom)?;
        if bytes > self.data.capacity() && !self.parts.is_empty() {
            self.data.reserve(bytes.max(2 * bytes.min(FULL)))?;
        }
        self.data.resize(bytes)?;
        self.parts.push(piece.part.clone());
        self.elements = elements;
        Ok(BufferLayout::packed(&piece.part).shifted(first as u64))
    }

    fn convert(&mut self, plan: &Plan, buffer: &mut Output) -> Result<(), ChunkError> {
        let mut background = None;
        if self.conversion.needs_background {
            self.background.resize(self.data.len())?;
            each_rows(&self.parts, plan, |rows| buffer.as_input().copy_to(rows, &mut self.background));
            background = Some(&mut self.background[..]);
        }
        (self.conversion.convert)(self.elements, &mut self.data, background)?;
        each_rows(&self.parts, plan, |rows| buffer.copy_from(rows, &self.data));
        self.parts.clear();
        self.elements = 0;
        self.data.clear();
        Ok(())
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
