//! Serves a read: from the chunks that we hold, and by loading the others in parallel batches.

use super::held::Held;
use super::replacement::{Admission, Miss, TRIAL};
use super::staging::{Conversion, Staging};
use super::unfiltered::{Spread, is_worth_loading};
use super::{DatasetState, Format, Plan, ServedDataset, cache};
use crate::filters::codec::{Codec, with_codec};
use crate::filters::workers;
use crate::hdf5::{ChunkLocation, StoredChunk};
use crate::policy::budget::OVERHEAD;
use crate::selection::{BufferLayout, ChunkKey, Piece, Run};
use crate::sys::bytes::{Memory, Rows, Spacing};

/// A batch ends at this many chunks, or when the buffers that it takes for the time being reach this size.
const BATCH_CHUNKS: usize = 256;
const BATCH_BYTES: usize = 4 << 20;
/// Less than this takes no longer to decode than a worker takes to wake. Plain reading is some eight times faster.
const WORTH_SHARING: usize = 64 << 10;

/// Fresh memory costs as much as several reads from the kernel's cache, which all processes share. So a chunk that is
/// cheap to load is kept only after this many returns, or fewer if it is so small that finding it is most of its cost.
const MANY_RETURNS: u32 = 16;
const FINDING_A_CHUNK: usize = 16 << 10;
/// The same holds for the whole chunks of a read of this size. All workers decode them straight into the program's
/// buffer, and keeping them would double the memory that the program takes.
const LARGE_READ: usize = 16 << 20;

/// What a read needs from HDF5.
pub trait Source {
    fn locate(&mut self, offset: &[u64]) -> Option<ChunkLocation>;
    /// Has HDF5 read the part of a chunk that lies within the extent.
    fn read_chunk(&mut self, key: ChunkKey, chunk: &mut [u8]) -> Option<()>;
}

struct Load {
    piece: Piece,
    stored: StoredChunk,
    spread: Option<Spread>,
    keep: Option<(Held, Admission)>,
    /// Its place among the pieces that are yet to be converted.
    staged: Option<BufferLayout>,
    /// How many bytes it has read, once it has succeeded.
    read: Option<u64>,
}

/// Where pieces go from their chunks: to the program's buffer, or to one in which they will be converted.
fn target_of<'a>(plan: &'a Plan, staging: &'a mut Option<Staging>) -> Memory<'a> {
    staging.as_mut().map_or(plan.memory, Staging::memory)
}

/// An empty chunk is one that does not exist.
#[inline]
fn deliver(format: &Format, piece: &Piece, chunk: &[u8], (memory, place): (Memory, &BufferLayout)) {
    piece.part.each_rows(&format.grid.shape, place, format.element_bytes, |rows| match chunk {
        [] if rows.len == format.element_bytes && !format.fill_value.is_empty() => {
            memory.put(Rows { chunk: Spacing { at: 0, stride: 0 }, ..rows }, &format.fill_value);
        }
        [] => (0..rows.count)
            .for_each(|row| memory.fill(rows.memory.at + row * rows.memory.stride, rows.len, |run| format.fill(run))),
        _ => memory.put(rows, chunk),
    });
}

/// Where a whole chunk lies in the target, if it does so in one run.
fn straight_into(format: &Format, piece: &Piece, place: &BufferLayout) -> Option<usize> {
    let mut at = None;
    if piece.elements as usize * format.element_bytes == format.chunk_bytes {
        piece.part.each_rows(&format.grid.shape, place, format.element_bytes, |rows| {
            at = Some(rows.memory.at).filter(|_| rows.len == format.chunk_bytes);
        });
    }
    at
}

fn decode<'a>(
    format: &Format,
    stored: StoredChunk,
    codec: &'a mut Codec,
    out: Option<&'a mut [u8]>,
) -> Option<&'a [u8]> {
    match (format.filters.as_deref()?, out) {
        ([], Some(out)) => format.file.read(stored.address, out).map(|()| &*out),
        (filters, out) => {
            format.file.read(stored.address, codec.stored(stored.bytes, format.chunk_bytes)?)?;
            codec.decode(filters, stored.mask, format.chunk_bytes, out)
        }
    }
}

/// Reads a whole chunk under filters that we know.
pub fn read_stored(format: &Format, stored: StoredChunk, chunk: &mut [u8]) -> Option<()> {
    with_codec(|codec| decode(format, stored, codec, Some(chunk)).map(drop))
}

impl Load {
    fn run(&mut self, format: &Format, plan: &Plan, memory: Memory, codec: &mut Codec) {
        let Self { piece, stored, spread, keep, staged, .. } = self;
        let target = (memory, staged.as_ref().unwrap_or(&plan.layout));
        let keep = keep.as_mut().map(|(chunk, _)| &mut chunk[..]);
        self.read = match (&keep, *spread, straight_into(format, piece, target.1)) {
            (None, Some(spread), _) => spread.read(piece, format, stored.address, target, codec),
            (None, _, Some(at)) => memory
                .fill(at, format.chunk_bytes, |out| decode(format, *stored, codec, Some(out)).map(|_| stored.bytes)),
            _ => decode(format, *stored, codec, keep)
                .inspect(|chunk| deliver(format, piece, chunk, target))
                .map(|_| stored.bytes),
        };
    }
}

struct Read<'a, S> {
    served: &'a ServedDataset,
    state: &'a mut DatasetState,
    plan: &'a Plan<'a>,
    staging: Option<Staging<'a>>,
    source: S,
    batch: Vec<Load>,
    batch_bytes: usize,
    is_streak: Option<bool>,
    hits: u64,
    misses: u64,
    decoded: u64,
    from_disk: u64,
}

/// Serves a read from clean chunks alone, if it can.
#[inline]
pub fn read_held(served: &ServedDataset, state: &mut DatasetState, plan: &Plan) -> Option<()> {
    let (format, mut hits) = (&served.format, 0);
    for piece in format.grid.pieces(&plan.selection) {
        let chunk = cache::hit(served.serial, piece.key, piece.elements as usize * format.element_bytes)?;
        deliver(format, &piece, &chunk, (plan.memory, &plan.layout));
        hits += 1;
    }
    state.balance.served_on_fast_path(hits);
    state.count(|total| total.cache_hits += hits);
    Some(())
}

/// The same for one run, which fills `memory`. Says how many bytes that is.
#[inline]
pub fn read_held_run(served: &ServedDataset, state: &mut DatasetState, run: Run, memory: Memory) -> Option<u64> {
    let format = &served.format;
    let [at, len] = [run.at, run.elements].map(|elements| elements as usize * format.element_bytes);
    let chunk = cache::hit(served.serial, run.key, len)?;
    memory.fill(
        0,
        len,
        |into| if chunk.is_empty() { format.fill(into) } else { into.copy_from_slice(&chunk[at..][..len]) },
    );
    state.balance.served_on_fast_path(1);
    state.count(|total| total.cache_hits += 1);
    Some(len as u64)
}

/// None of the dataset's chunks may be in the write queue. After `None`, HDF5 has to make the whole read.
pub fn read(
    served: &ServedDataset,
    state: &mut DatasetState,
    plan: &Plan,
    conversion: Option<Conversion>,
    source: impl Source,
) -> Option<()> {
    let (batch, batch_bytes, is_streak, hits, misses, decoded, from_disk) = Default::default();
    let widest = served.format.element_bytes.max(plan.element_bytes);
    let mut read = Read {
        served,
        state,
        plan,
        staging: conversion.map(|conversion| Staging::new(conversion, widest)),
        source,
        batch,
        batch_bytes,
        is_streak,
        hits,
        misses,
        decoded,
        from_disk,
    };
    let outcome = read.all();
    read.state.count(|total| {
        total.cache_hits += read.hits;
        total.cache_misses += read.misses;
        total.decoded_bytes += read.decoded;
        total.disk_bytes_read += read.from_disk;
    });
    outcome
}

impl<S: Source> Read<'_, S> {
    fn all(&mut self) -> Option<()> {
        let format = &self.served.format;
        let (mut pieces, mut left, mut is_first) = (format.grid.pieces(&self.plan.selection), None, true);
        while let Some(piece) = pieces.next() {
            let left =
                left.get_or_insert_with(|| if pieces.is_done { 1 } else { format.grid.count(&self.plan.selection) });
            *left -= 1;
            let wanted = piece.elements as usize * format.element_bytes;
            let loads = self.batch.len();
            self.state.balance.read(format, piece.key, wanted);
            if self.state.pending.contains(piece.key) {
                self.read_pending(&piece)?;
                self.hits += 1;
            } else if let Some(chunk) = cache::hit(self.served.serial, piece.key, wanted) {
                self.hand_out(&piece, &chunk)?;
                self.hits += 1;
            } else {
                // A chunk on trial would be gone again before this read ends, or has nothing more to give.
                let suits_trial = (*left + 1).saturating_mul(format.chunk_bytes as u64) <= TRIAL || *left == 0;
                let admission = self.miss(&piece, wanted, suits_trial && wanted < format.chunk_bytes);
                // HDF5 is faster at reading many whole chunks under its own filters than we are at asking for each.
                let is_scan = is_first && *left > 0 && wanted == format.chunk_bytes && admission.0.is_none();
                (format.filters.is_some() || !is_scan).then_some(())?;
                self.misses += 1;
                self.load(piece, admission)?;
            }
            is_first = false;
            if self.is_batch_full(self.batch.len() > loads) {
                self.run_batch()?;
            }
        }
        self.run_batch()
    }

    fn miss(&mut self, piece: &Piece, wanted: usize, suits_trial: bool) -> (Option<Admission>, Option<Spread>) {
        let format = &self.served.format;
        let spread = format.is_unfiltered().then(|| match self.staging {
            None => Spread::of(piece, format, &self.plan.layout),
            Some(_) => Spread::of(piece, format, &BufferLayout::packed(&piece.part)),
        });
        if let Some(spread) = spread {
            let is_streak =
                *self.is_streak.get_or_insert_with(|| self.state.streak.extend(piece.key, spread, format.chunk_bytes));
            if !is_worth_loading(spread, wanted, format.chunk_bytes, is_streak) {
                return (None, Some(spread));
            }
        }
        self.state.has_clean = true;
        let (name, returns) = ((self.served.serial, piece.key), self.returns_to_keep(wanted));
        (cache::miss(name, Miss { bytes: format.chunk_bytes, wanted, returns }, suits_trial), spread)
    }

    /// How often the program must come back to a chunk before that is worth new memory.
    fn returns_to_keep(&self, wanted: usize) -> u32 {
        let format = &self.served.format;
        let is_in_large_read = || self.plan.selection.elements() >= (LARGE_READ / format.element_bytes) as u64;
        if format.has_cheap_filters() {
            1 + (MANY_RETURNS as usize * format.chunk_bytes / (format.chunk_bytes + FINDING_A_CHUNK)) as u32
        } else if wanted == format.chunk_bytes && format.filters.is_some() && is_in_large_read() {
            MANY_RETURNS
        } else {
            1
        }
    }

    fn load(&mut self, piece: Piece, (admission, spread): (Option<Admission>, Option<Spread>)) -> Option<()> {
        let (format, name) = (&self.served.format, (self.served.serial, piece.key));
        let (offset, meter) = (format.grid.offset(piece.key), self.state.meter.clone());
        let stored = match self.source.locate(&offset)? {
            ChunkLocation::Stored(stored) => stored,
            // Without any storage, HDF5 has other rules for filling.
            ChunkLocation::NoStorage if self.state.pending.is_empty() => return None,
            _ => {
                format.fills_missing_chunks.then_some(())?;
                // Finding it missing is what costs here, however cheap reading it would be.
                self.state.has_clean = true;
                let admission = admission
                    .or_else(|| spread.and_then(|_| cache::miss(name, Miss { bytes: 0, wanted: 0, returns: 1 }, true)));
                self.keep(piece.key, admission.and_then(|admission| Some((Held::of(0, meter)?, admission))));
                return self.hand_out(&piece, &[]);
            }
        };
        let keep = admission.and_then(|admission| Some((Held::of(format.chunk_bytes, meter)?, admission)));
        // One that we keep for a return does not count, since HDF5 too would have to load it if we stepped aside.
        if !matches!(keep, Some((_, Admission::Returned))) {
            let wanted = piece.elements as usize * format.element_bytes;
            self.state.balance.loaded(format, spread.filter(|_| keep.is_none()), wanted);
        }
        if format.filters.is_none() {
            return self.load_through_hdf5(&piece, keep);
        }
        (spread.is_none() || stored.bytes == format.chunk_bytes as u64).then_some(())?;
        let staged = self.stage(&piece)?;
        let is_passing = matches!(keep, Some((_, Admission::Trial | Admission::Expected)));
        self.batch_bytes += usize::from(is_passing) * (format.chunk_bytes + OVERHEAD);
        self.batch.push(Load { piece, stored, spread, keep, staged, read: None });
        Some(())
    }

    fn is_batch_full(&self, has_grown: bool) -> bool {
        let is_large = self.batch_bytes >= BATCH_BYTES || self.staging.as_ref().is_some_and(Staging::is_full);
        // Each worker should have a chunk to load, unless the pieces that needed no loading fill the room.
        let needs_more = || has_grown && self.batch.len() <= workers::count();
        self.batch.len() == BATCH_CHUNKS || is_large && !needs_more()
    }

    fn load_through_hdf5(&mut self, piece: &Piece, mut keep: Option<(Held, Admission)>) -> Option<()> {
        let format = &self.served.format;

        self.decoded += format.chunk_bytes as u64;
        if let (None, None, Some(at)) = (&keep, &self.staging, straight_into(format, piece, &self.plan.layout)) {
            return self.plan.memory.fill(at, format.chunk_bytes, |out| self.source.read_chunk(piece.key, out));
        }
        with_codec(|codec| {
            let chunk = match &mut keep {
                Some((chunk, _)) => chunk,
                None => codec.scratch(format.chunk_bytes)?,
            };
            self.source.read_chunk(piece.key, chunk)?;
            self.hand_out(piece, chunk)
        })?;
        self.keep(piece.key, keep);
        Some(())
    }

    fn keep(&self, key: ChunkKey, keep: Option<(Held, Admission)>) {
        if let Some((chunk, admission)) = keep {
            cache::insert((self.served.serial, key), chunk, admission);
        }
    }

    fn run_batch(&mut self) -> Option<()> {
        let (format, plan) = (&self.served.format, self.plan);
        let effort = |load: &Load| load.spread.map_or(format.chunk_bytes, |spread| spread.cost / 8);
        let is_shared = self.batch.len() > 1 && self.batch.iter().map(effort).sum::<usize>() >= WORTH_SHARING;
        let (mut batch, memory) = (std::mem::take(&mut self.batch), target_of(plan, &mut self.staging));
        match batch.as_mut_slice() {
            [] => {}
            loads if is_shared => workers::share(loads, &|load, codec| load.run(format, plan, memory, codec)),
            loads => with_codec(|codec| loads.iter_mut().for_each(|load| load.run(format, plan, memory, codec))),
        }
        for Load { piece, spread, keep, read, .. } in batch.drain(..) {
            self.from_disk += read?;
            self.decoded += if spread.is_none() { format.chunk_bytes as u64 } else { 0 };
            self.keep(piece.key, keep);
        }
        (self.batch, self.batch_bytes) = (batch, 0);
        self.staging.as_mut().map_or(Some(()), |staging| staging.deliver(plan))
    }

    fn read_pending(&mut self, piece: &Piece) -> Option<()> {
        let (format, staged) = (&self.served.format, self.stage(piece)?);
        let (source, from_disk) = (&mut self.source, &mut self.from_disk);
        let chunk = self.state.pending.image(piece.key, format, |chunk| {
            match source.locate(&format.grid.offset(piece.key))? {
                ChunkLocation::Stored(stored) => {
                    read_stored(format, stored, chunk).inspect(|()| *from_disk += stored.bytes)
                }
                _ => None,
            }
        })?;
        let place = staged.as_ref().unwrap_or(&self.plan.layout);
        deliver(format, piece, chunk, (target_of(self.plan, &mut self.staging), place));
        Some(())
    }

    #[inline]
    fn hand_out(&mut self, piece: &Piece, chunk: &[u8]) -> Option<()> {
        // Whether HDF5 converts the zeros of a missing chunk varies, and shows in anything but numbers.
        if chunk.is_empty() && self.staging.as_ref().is_some_and(Staging::needs_background) {
            return None;
        }
        let staged = self.stage(piece)?;
        let place = staged.as_ref().unwrap_or(&self.plan.layout);
        deliver(&self.served.format, piece, chunk, (target_of(self.plan, &mut self.staging), place));
        Some(())
    }

    /// A place to convert a piece in, if it needs that. `None` if memory is short.
    #[inline]
    fn stage(&mut self, piece: &Piece) -> Option<Option<BufferLayout>> {
        self.staging.as_mut().map_or(Some(None), |staging| staging.add(piece).map(Some))
    }
}
