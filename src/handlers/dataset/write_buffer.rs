//! Serves a write: *gathers* its elements into pending chunks, and sends on the chunks that are due.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::write_back::{self, Haste};
use crate::chunks::write_queue::Delivery;
use crate::chunks::{ChunkError, Conversion, DatasetState, Format, Origin, Plan, ServedDataset};
use crate::handlers::Context;
use crate::hdf5::{ChunkLocation, Id, StoredChunk};
use crate::policy::budget;
use crate::selection::{BufferLayout, ChunkKey, Piece};
use crate::state::PassThrough;
use crate::state::open_dataset::Writes;
use crate::sys::bytes::Buffer;
use crate::sys::resources;
use crate::sys::rows::Input;

/// HDF5 writes straight from the program's buffer to an unfiltered chunk that its cache cannot hold. From this size
/// on, that is faster than gathering.
const STRAIGHT_WRITE: u64 = 64 << 10;

/// For metadata, and for what is written between two looks at the disk.
const DISK_MARGIN: u64 = 8 << 20;

/// A chunk that was allocated early has to be located before we gather for it, and HDF5 makes each growth that adds
/// one. That is repaid by this many writes to the chunk, or by handling this many bytes at once.
const WRITES_REPAYING_EARLY_CHUNK: u64 = 5;
const BYTES_REPAYING_EARLY_CHUNK: u64 = 16 << 10;

/// Whether HDF5 reads and writes the dataset's chunks where they lie, without its cache.
pub fn bypasses_cache(format: &Format) -> bool {
    format.is_unfiltered() && format.chunk_bytes as u64 > format.stock_cache
}

#[inline]
fn written_bytes(format: &Format, plan: &Plan) -> u64 {
    plan.selection.elements().saturating_mul(format.element_bytes as u64)
}

/// Whether HDF5 is better left to make this write.
#[inline]
pub fn is_straight_write(format: &Format, plan: &Plan) -> bool {
    // It writes only the selected part of a chunk that it does not fill, which leaves the file sparse.
    bypasses_cache(format) && (!format.fills_missing_chunks || written_bytes(format, plan) >= STRAIGHT_WRITE)
}

fn fills_early_chunk(format: &Format, plan: &Plan) -> bool {
    let chunk = format.chunk_bytes as u64;
    let written = written_bytes(format, plan);
    let is_small =
        chunk < BYTES_REPAYING_EARLY_CHUNK && (format.is_unfiltered() || written < BYTES_REPAYING_EARLY_CHUNK);
    format.allocates_early && is_small && written > chunk / WRITES_REPAYING_EARLY_CHUNK
}

/// Fails if no write to this dataset can be gathered.
pub fn check_dataset(served: &ServedDataset) -> Result<(), PassThrough> {
    if !served.format.is_writable {
        return Err(PassThrough::ReadOnlyFile);
    }
    if served.has_failed.load(Relaxed) {
        return Err(PassThrough::EarlierStoreFailed);
    }
    if served.format.chunk_bytes as u64 > budget::limit() / 2 {
        return Err(PassThrough::ChunkOverHalfTheBudget);
    }
    Ok(())
}

/// After an error, HDF5 has to make the whole write. What was gathered of it does no harm.
pub fn write(
    cx: &mut Context,
    dataset: Id,
    served: &Arc<ServedDataset>,
    state: &mut DatasetState,
    plan: &Plan,
    buffer: Input,
    conversion: Option<Conversion>,
) -> Result<(), PassThrough> {
    let format = &served.format;
    if is_straight_write(format, plan) {
        return Err(PassThrough::LargeUnfilteredChunk);
    }
    if fills_early_chunk(format, plan) {
        return Err(PassThrough::SmallEarlyChunks);
    }
    if !has_room_on_disk(cx, served, written_bytes(format, plan).saturating_add(format.chunk_bytes as u64)) {
        return Err(PassThrough::DiskNearlyFull);
    }
    cx.library.involvement.begin_holding_writes(cx.library.passes());
    if !format.has_cheap_filters() {
        cx.library.heap.expect_chunks_of(format.chunk_bytes);
    }
    if let Some(open) = cx.dataset(served.key) {
        // What follows the appends that HDF5 makes has now missed one.
        open.writes = Writes::Some;
    }
    state.pending.writes += 1;
    let mut write = Write { cx, dataset, served, state };
    for piece in format.grid.pieces(&plan.selection) {
        write.add_piece(&piece, plan, buffer, conversion.as_ref())?;
    }
    write_back::store(cx, Haste::BeforeReturning);
    Ok(())
}

/// Whether all that we hold is sure to fit, with so many bytes more. If it might not, the program must learn of that at
/// the write, as it does in stock: it may never look at the result of a close.
fn has_room_on_disk(cx: &mut Context, served: &ServedDataset, bytes: u64) -> bool {
    // Others fill the disk too, so only half of the room is counted on.
    let look = || resources::room_to_grow(served.format.descriptor).saturating_sub(budget::used() + DISK_MARGIN) / 2;
    cx.file(served.key.file).is_some_and(|file| file.space.has_room_for(bytes, look))
}

/// A piece's elements, packed and in the dataset's type.
fn converted(
    piece: &Piece,
    format: &Format,
    plan: &Plan,
    buffer: Input,
    conversion: &Conversion,
) -> Result<Buffer, ChunkError> {
    let mut data = Buffer::zeroed(piece.elements as usize * format.element_bytes.max(plan.element_bytes))?;
    let (part, shape) = piece.part.packed();
    part.each_rows(&shape, &plan.layout, plan.element_bytes, |rows| buffer.copy_to(rows, &mut data));
    (conversion.convert)(piece.elements as usize, &mut data, None)?;
    Ok(data)
}

/// A write in progress.
struct Write<'a, 'cx> {
    cx: &'a mut Context<'cx>,
    dataset: Id,
    served: &'a Arc<ServedDataset>,
    state: &'a mut DatasetState,
}

impl Write<'_, '_> {
    fn add_piece(
        &mut self,
        piece: &Piece,
        plan: &Plan,
        buffer: Input,
        conversion: Option<&Conversion>,
    ) -> Result<(), PassThrough> {
        let format = &self.served.format;
        self.state.balance.wrote(format, piece.key, conversion.is_some());
        let is_finished = match conversion {
            None => self.gather(piece, (buffer, &plan.layout), false)?,
            Some(conversion) => {
                let data =
                    converted(piece, format, plan, buffer, conversion).map_err(|_| PassThrough::ConversionFailed)?;
                let changes_size = plan.element_bytes != format.element_bytes;
                self.gather(piece, (Input::from(&data[..]), &BufferLayout::packed(&piece.part)), changes_size)?
            }
        };
        if is_finished {
            self.send_on(&[piece.key]);
        }
        if self.state.pending.may_be_stale(format) {
            let stale = self.state.pending.stale();
            self.send_on(&stale);
        }
        Ok(())
    }

    fn send_on(&mut self, chunks: &[ChunkKey]) {
        for &key in chunks {
            write_back::enqueue(self.cx, self.served, self.state, key, Delivery::Early);
        }
    }

    /// Says whether the piece has finished a new chunk.
    fn gather(&mut self, piece: &Piece, from: (Input, &BufferLayout), changes_size: bool) -> Result<bool, PassThrough> {
        loop {
            if !self.state.pending.contains(piece.key) {
                self.begin_chunk(piece)?;
            }
            if self.make_chunk_accept(piece, changes_size)?
                && let Ok(is_finished) = self.state.pending.gather(piece, &self.served.format, from)
            {
                return Ok(is_finished);
            }
            self.make_room_in_budget()?;
        }
    }

    fn begin_chunk(&mut self, piece: &Piece) -> Result<(), PassThrough> {
        let format = &self.served.format;
        let stored = self.find_stored(piece.key)?;
        self.served.begin_chunk(self.state, piece.key, if stored.is_some() { Origin::Stored } else { Origin::New });
        if let Some(stored) = stored
            && format.is_unfiltered()
        {
            self.state.pending.set_address(piece.key, stored.address);
            if format.bytes_in(piece) == format.chunk_bytes {
                self.state.balance.replaced_in_place(format);
            }
        }
        Ok(())
    }

    /// Loads the chunk if the piece cannot be added without that. False if the budget has no room for it.
    ///
    /// In a conversion that `changes_size`, HDF5 decodes even a chunk that it overwrites, and fails if it cannot.
    fn make_chunk_accept(&mut self, piece: &Piece, changes_size: bool) -> Result<bool, PassThrough> {
        let format = &self.served.format;
        let DatasetState { pending, extent, .. } = &mut *self.state;
        let must_decode = changes_size && pending.may_not_decode(piece.key, format);
        if !must_decode && pending.accepts(piece, format) == Some(true) {
            return Ok(true);
        }
        let address = pending.address_of(piece.key);
        let load = |chunk: &mut [u8]| {
            write_back::load_chunk(self.cx, self.served, extent, piece.key, address, chunk)
                .map_err(|_| ChunkError::Unreadable)
        };
        match pending.image(piece.key, format, load) {
            Ok(_) => Ok(true),
            Err(ChunkError::NoRoom) => Ok(false),
            Err(_) => Err(PassThrough::UnreadableChunk),
        }
    }

    fn make_room_in_budget(&mut self) -> Result<(), PassThrough> {
        if self.cx.library.queue.len() == 0 {
            let held = self.state.pending.bytes();
            // If HDF5's own cache would hold more than we do, it is the better place.
            if held as u64 > self.served.format.stock_cache {
                let oldest = self.state.pending.oldest();
                self.send_on(&oldest);
            }
            if self.state.pending.bytes() >= held {
                return Err(PassThrough::BudgetFull);
            }
        }
        write_back::store(self.cx, Haste::Everything);
        Ok(())
    }

    /// `None` for a chunk that does not exist.
    fn find_stored(&mut self, key: ChunkKey) -> Result<Option<StoredChunk>, PassThrough> {
        let Self { cx, dataset, served, state } = self;
        if state.is_beyond_frontier(key) {
            return Ok(None);
        }
        if cx.library.queue.holds(&mut cx.tables.serving.arrived, served, key) {
            write_back::store_all_of(cx, served);
        }
        if !write_back::tell_extent(cx, served, &state.extent) {
            return Err(PassThrough::ChunkNotFound);
        }
        let format = &served.format;
        match cx.hdf5.locate(*dataset, &format.grid.offset(key), format.descriptor).ok_or(PassThrough::ChunkNotFound)? {
            ChunkLocation::Stored(_) if bypasses_cache(format) => Err(PassThrough::LargeUnfilteredChunkExists),
            ChunkLocation::Stored(stored) => {
                let has_other_size = format.is_unfiltered() && stored.bytes != format.chunk_bytes as u64;
                let has_other_mask = stored.mask & !format.mask_of_declined() != 0;
                if has_other_mask || has_other_size { Err(PassThrough::FilterSkipped) } else { Ok(Some(stored)) }
            }
            ChunkLocation::NoStorage if served.queued.load(Relaxed) == 0 => {
                state.frontier = None;
                Ok(None)
            }
            ChunkLocation::NoStorage | ChunkLocation::Absent => Ok(None),
        }
    }
}
