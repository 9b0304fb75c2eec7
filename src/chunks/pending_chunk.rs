//! The writes that have been gathered for one chunk.
//!
//! A chunk starts as the *runs* that were written, so that it takes memory only for those. It becomes an *image* of
//! the whole chunk when it is read, or when its runs would take more.

use smallvec::SmallVec;

use super::cache;
use super::error::ChunkError;
use super::format::Format;
use super::held::Held;
use crate::policy::budget::OVERHEAD;
use crate::selection::{BufferLayout, Piece, Run};
use crate::sys::rows::{Input, Rows};

/// Smaller steps of growth would cost more in calls than they save.
const LEAST_GROWTH: usize = 256;
/// From this size on, a block has whole pages that take no memory until they are written.
const PAGED: usize = 64 << 10;
/// Loading and storing a chunk takes as long as writing this many runs, and one more for each so many bytes of it.
const FEW_RUNS: usize = 3;
const BYTES_PER_CALL: usize = 8 << 10;

/// What a chunk was before the writes that we hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    New,
    Stored,
}

/// `count` rows of `len` bytes in a chunk.
#[derive(Clone, Copy)]
struct Written {
    at: usize,
    len: usize,
    stride: usize,
    count: usize,
}

/// Bytes that have been written to an unfiltered chunk that exists.
pub struct PlacedRun<'a> {
    /// Where the chunk lies in the file, and the run in the chunk.
    pub chunk_address: u64,
    pub at: usize,
    pub bytes: &'a [u8],
}

pub struct PendingChunk {
    /// The runs' bytes in order, or the image.
    pub data: Held,
    runs: SmallVec<[Written; 1]>,
    is_image: bool,
    pub origin: Origin,
    /// Where it lies in the file, if it exists and is not filtered.
    pub address: Option<u64>,
    /// Whether what was stored is sure to decode, since we stored it, or there is none.
    is_sound: bool,
    /// Elements still to be written, were none written twice.
    left: u64,
    writes: u64,
    /// The dataset's count of writes at the last one to this chunk.
    last_write: u64,
}

impl PendingChunk {
    /// `data` is empty, or the image of what is stored.
    pub(super) fn new(data: Held, origin: Origin, is_sound: bool, last_write: u64) -> Self {
        let is_image = !data.is_empty();
        let runs = SmallVec::new();
        Self { data, runs, is_image, origin, address: None, is_sound, left: u64::MAX, writes: 0, last_write }
    }

    #[inline]
    pub fn writes(&self) -> u64 {
        self.writes
    }

    pub(super) fn last_write(&self) -> u64 {
        self.last_write
    }

    /// Whether as many elements have been written as it has.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.left == 0
    }

    /// Whether it will be sure to decode once it has been stored. One that was only begun may not.
    pub(super) fn will_be_sound(&self) -> bool {
        self.is_sound || self.writes > 0
    }

    /// Whether it still rests on stored bytes that we have neither made nor decoded.
    pub(super) fn may_not_decode(&self, format: &Format) -> bool {
        !format.is_unfiltered() && !self.is_sound && !self.is_image
    }

    /// Whether a piece can be added without loading the chunk. A write to part of a chunk that does not decode must
    /// fail, so a doubtful chunk is first made an image.
    #[inline]
    pub(super) fn accepts(&self, piece: &Piece, format: &Format) -> bool {
        let bytes = format.bytes_in(piece);
        let takes_runs = !self.may_not_decode(format) && self.size_with(bytes) <= format.chunk_bytes;
        self.is_image || bytes == format.chunk_bytes || takes_runs
    }

    /// Until the only chunk of a dataset exists, its filter mask is whatever was in memory. `H5Dwrite_chunk` would
    /// leave that in HDF5's record of the last chunk looked up, and the next read would skip filters.
    pub fn is_ours_to_encode(&self, format: &Format) -> bool {
        !(format.is_unfiltered() || format.has_single_chunk_index && self.origin == Origin::New)
    }

    /// Copies in a piece that it accepts. `fills_chunks` says whether the program has been seen to finish chunks.
    #[inline]
    pub(super) fn gather(
        &mut self,
        piece: &Piece,
        format: &Format,
        (input, layout): (Input, &BufferLayout),
        fills_chunks: bool,
    ) -> Result<(), ChunkError> {
        let bytes = format.bytes_in(piece);
        let (shape, element_bytes) = (&format.grid.shape[..], format.element_bytes);
        if self.is_image {
            piece.part.each_rows(shape, layout, element_bytes, |rows| input.copy_to(rows, &mut self.data));
        } else if bytes == format.chunk_bytes {
            self.make_room(bytes - self.data.len(), bytes, fills_chunks)?;
            self.data.clear();
            // A chunk that is not zeroed first is written only once.
            piece.part.each_rows(shape, layout, element_bytes, |rows| {
                if rows.chunk.at == self.data.len() && (rows.count == 1 || rows.chunk.stride == rows.len) {
                    input.append_to(rows, &mut self.data);
                } else {
                    self.data.resize(bytes).expect("the room has been reserved");
                    input.copy_to(rows, &mut self.data);
                }
            });
            self.runs = SmallVec::new();
            self.is_image = true;
        } else {
            self.make_room(bytes, format.chunk_bytes, fills_chunks)?;
            piece.part.each_rows(shape, layout, element_bytes, |rows| {
                input.append_to(rows, &mut self.data);
                self.add_run(rows);
            });
            self.is_image =
                self.data.len() == format.chunk_bytes && matches!(self.runs[..], [Written { count: 1, .. }]);
        }
        if self.writes == 0 {
            self.left = format.grid.clipped(&format.grid.offset(piece.key), &format.grid.max_dims).iter().product();
        }
        Ok(())
    }

    /// Copies in a run if that takes nothing else: the chunk has room for it, and is not finished by it.
    #[inline]
    pub(super) fn extend_run(&mut self, run: Run, format: &Format, input: Input) -> bool {
        let would_finish = run.elements >= self.left && !(self.is_image && self.origin == Origin::Stored);
        if self.writes == 0 || would_finish {
            return false;
        }
        let [at, len] = [run.at, run.elements].map(|elements| elements as usize * format.element_bytes);
        let rows = Rows { len, count: 1, chunk: (at, 0).into(), memory: (0, 0).into() };
        if self.is_image {
            input.copy_to(rows, &mut self.data);
            return true;
        }
        let has_room = self.size_with(len) + OVERHEAD <= self.data.charged()
            && self.data.len() + len <= self.data.capacity().min(format.chunk_bytes);
        match self.runs.last_mut() {
            Some(last) if has_room && last.count == 1 && last.at + last.len == at => {
                last.len += len;
                input.append_to(rows, &mut self.data);
                true
            }
            _ => false,
        }
    }

    /// Counts a write, and says how many of the dataset's writes the chunk has waited for it.
    #[inline]
    pub(super) fn count_write(&mut self, elements: u64, now: u64) -> u64 {
        self.left = self.left.saturating_sub(elements);
        self.writes += 1;
        now - std::mem::replace(&mut self.last_write, now)
    }

    #[inline]
    fn add_run(&mut self, Rows { len, count, chunk, .. }: Rows) {
        let (len, count) = if chunk.stride == len { (len * count, 1) } else { (len, count) };
        match self.runs.last_mut() {
            Some(last) if last.count == 1 && count == 1 && last.at + last.len == chunk.at => last.len += len,
            Some(last) if last.count == 1 && count == 1 && last.len == len && chunk.at > last.at => {
                (last.stride, last.count) = (chunk.at - last.at, 2);
            }
            Some(last)
                if last.count > 1
                    && count == 1
                    && last.len == len
                    && chunk.at == last.at + last.count * last.stride =>
            {
                last.count += 1;
            }
            _ => self.runs.push(Written { at: chunk.at, len, stride: chunk.stride, count }),
        }
    }

    #[inline]
    fn size_with(&self, more: usize) -> usize {
        self.data.len() + more + self.runs.len().saturating_sub(1) * size_of::<Written>()
    }

    #[inline]
    fn make_room(&mut self, more: usize, chunk_bytes: usize, fills_chunks: bool) -> Result<(), ChunkError> {
        let needed = self.size_with(more);
        if needed + OVERHEAD <= self.data.charged() && self.data.len() + more <= self.data.capacity() {
            return Ok(());
        }
        // Moving a growing block again and again would cost more than the writes, and leave holes in the heap.
        let doubled = (2 * needed).max(LEAST_GROWTH).min(chunk_bytes);
        let (charge, capacity) = match chunk_bytes >= PAGED {
            true if needed >= chunk_bytes / 16 => (doubled, chunk_bytes),
            false if fills_chunks || needed >= chunk_bytes / 4 => (chunk_bytes, chunk_bytes),
            _ => (doubled, doubled),
        };
        let grown = self.data.grow(charge.max(needed) + OVERHEAD, capacity, cache::take);
        grown.or_else(|_| self.data.grow(needed + OVERHEAD, capacity, cache::take))
    }

    /// Makes it an image. `load` reads what the chunk held before. What that adds is charged only if it is to `stay`.
    pub fn complete(
        &mut self,
        format: &Format,
        stays: bool,
        load: impl FnOnce(&mut [u8]) -> Result<(), ChunkError>,
    ) -> Result<(), ChunkError> {
        if self.is_image {
            return Ok(());
        }
        let charge = if stays { format.chunk_bytes + OVERHEAD } else { 0 };
        if self.origin == Origin::New && matches!(self.runs[..], [] | [Written { at: 0, count: 1, .. }]) {
            let written = self.data.len();
            self.data.grow(charge, format.chunk_bytes, cache::take)?;
            self.data.resize(format.chunk_bytes)?;
            format.fill(&mut self.data[written..]);
        } else {
            self.data.grow(charge, 0, cache::take)?;
            let mut image = Held::new(self.data.meter().cloned());
            image.grow(0, format.chunk_bytes, cache::take)?;
            image.resize(format.chunk_bytes)?;
            match self.origin {
                Origin::New => format.fill(&mut image),
                Origin::Stored => load(&mut image)?,
            }
            let mut from = 0;
            for &Written { at, len, stride, count } in &self.runs {
                let rows = Rows { len, count, chunk: (at, stride).into(), memory: (from, len).into() };
                Input::from(&self.data[..]).copy_to(rows, &mut image);
                from += len * count;
            }
            self.data.swap_buffer(image);
        }
        self.runs = SmallVec::new();
        self.is_image = true;
        Ok(())
    }

    /// Has its runs written, if they are few and its place is known. It is then empty. Says how many of the program's
    /// writes it has passed on.
    pub(super) fn write_runs<E>(
        &mut self,
        format: &Format,
        write: &mut impl FnMut(PlacedRun) -> Result<(), E>,
    ) -> Result<u64, E> {
        let Some(chunk_address) = self.address else { return Ok(0) };
        let count: usize = self.runs.iter().map(|rows| rows.count).sum();
        if self.is_image || count > FEW_RUNS + format.chunk_bytes / BYTES_PER_CALL {
            return Ok(0);
        }
        let mut rest = &self.data[..];
        for &Written { at, len, stride, count } in &self.runs {
            for row in 0..count {
                let (bytes, later) = rest.split_at(len);
                write(PlacedRun { chunk_address, at: at + row * stride, bytes })?;
                rest = later;
            }
        }
        self.data.clear();
        self.runs.clear();
        Ok(std::mem::take(&mut self.writes))
    }
}
