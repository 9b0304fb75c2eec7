//! Gathers a write into its chunks while holding the turn, and sends on the chunks that are due.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Work;
use super::open::Writes;
use super::serving::Reason;
use super::storing::Haste;
use crate::chunks::{
    ChunkKey, Conversion, Format, Origin, Piece, Place, Served, State, Transfer, budget, cache, read_stored,
};
use crate::hdf5::{Errors, Location, StoredChunk};
use crate::ledger;
use crate::queue::Route;
use crate::system::bytes::{Buffer, Memory};
use crate::system::{faults, resources};

/// HDF5 writes straight from the program's buffer to an unfiltered chunk that its cache cannot hold. From this size
/// on, that is faster than gathering.
const STRAIGHT_WRITE: u64 = 64 << 10;

/// For metadata, and for what is written between two looks at the disk.
const DISK_MARGIN: u64 = 8 << 20;

pub fn bypasses_cache(format: &Format) -> bool {
    format.is_unfiltered() && format.chunk_bytes as u64 > format.stock_cache
}

/// Whether HDF5 is better left to make this write.
#[inline]
pub fn is_straight_write(format: &Format, transfer: &Transfer) -> bool {
    // It writes only the selected part of a chunk that it does not fill, which leaves the file sparse.
    let is_large = || transfer.selection.elements().saturating_mul(format.element_bytes as u64) >= STRAIGHT_WRITE;
    bypasses_cache(format) && (!format.reads_as_blank || is_large())
}

/// A chunk that was allocated early has to be located before we gather for it, and HDF5 makes each growth that adds
/// one. That is repaid by this many writes to the chunk, or by handling this many bytes at once.
const REPAYS_EARLY_CHUNK: (u64, u64) = (5, 16 << 10);

fn fills_early_chunk(format: &Format, transfer: &Transfer) -> bool {
    let (writes, large) = REPAYS_EARLY_CHUNK;
    let chunk = format.chunk_bytes as u64;
    let written = transfer.selection.elements().saturating_mul(format.element_bytes as u64);
    let is_small = chunk < large && (format.is_unfiltered() || written < large);
    format.allocates_early && is_small && written > chunk / writes
}

/// A piece's elements, packed and in the dataset's type.
fn converted(piece: &Piece, format: &Format, transfer: &Transfer, conversion: &Conversion) -> Option<Buffer> {
    let mut data = Buffer::of(piece.elements as usize * format.element_bytes.max(transfer.element_bytes))?;
    let (part, shape) = piece.part.packed();
    part.each_rows(&shape, &transfer.place, transfer.element_bytes, |rows| transfer.memory.get(rows, &mut data));
    (conversion.convert)(piece.elements as usize, &mut data, None).map(|()| data)
}

impl Work<'_> {
    /// After an error, HDF5 has to make the whole write. What was gathered of it does no harm.
    pub fn write(
        &mut self,
        served: &Arc<Served>,
        state: &mut State,
        transfer: &Transfer,
        conversion: Option<Conversion>,
    ) -> Result<(), Reason> {
        let format = &served.format;
        (!is_straight_write(format, transfer))
            .then_some(())
            .ok_or("HDF5 writes its large, unfiltered chunks without a copy")?;
        if fills_early_chunk(format, transfer) {
            return Err("its small chunks are allocated early, and a few writes fill each");
        }
        let bytes = transfer.selection.elements().saturating_mul(format.element_bytes as u64);
        if !self.has_room_on_disk(served, bytes.saturating_add(format.chunk_bytes as u64)) {
            return Err("its disk is nearly full");
        }
        if !self.library.holds_writes.load(Relaxed) {
            self.library.holds_writes.store(true, Relaxed);
            self.library.recall_passes();
        }
        self.library.has_gathered.store(true, Relaxed);
        if let Some(dataset) = self.open.datasets.get_mut(&served.key) {
            // What follows appends that HDF5 makes has now missed one.
            dataset.writes = Writes::Some;
        }
        state.pending.writes += 1;
        for piece in format.grid.pieces(&transfer.selection) {
            state.balance.wrote(format, piece.key, conversion.is_some());
            let is_finished = match &conversion {
                None => self.gather(served, state, &piece, (transfer.memory, &transfer.place), false)?,
                Some(conversion) => {
                    let mut data =
                        converted(&piece, format, transfer, conversion).ok_or("its elements could not be converted")?;
                    let changes_size = transfer.element_bytes != format.element_bytes;
                    let from = ((&mut data[..]).into(), &Place::packed(&piece.part));
                    self.gather(served, state, &piece, from, changes_size)?
                }
            };
            if is_finished {
                self.release(served, state, piece.key, Route::Early);
            }
            if state.pending.may_be_stale(format) {
                state.pending.stale().into_iter().for_each(|key| self.release(served, state, key, Route::Early));
            }
        }
        self.store(Haste::BeforeReturning);
        Ok(())
    }

    /// Whether all that we hold is sure to fit, with so many bytes more. If it might not, the program must learn of
    /// that at the write, as it does in stock: it may never look at the result of a close.
    fn has_room_on_disk(&mut self, served: &Served, bytes: u64) -> bool {
        let Some(file) = self.open.files.get_mut(&served.key.file) else { return false };
        if file.room_on_disk < bytes {
            // Others fill the disk too, so only half of the room is counted on.
            let room = resources::room_to_grow(served.format.descriptor);
            file.room_on_disk = room.saturating_sub(budget::used() + DISK_MARGIN) / 2;
        }
        file.room_on_disk >= bytes
    }

    /// In a conversion that `changes_size`, HDF5 decodes even a chunk that it overwrites, and fails if it cannot.
    fn gather(
        &mut self,
        served: &Arc<Served>,
        state: &mut State,
        piece: &Piece,
        from: (Memory, &Place),
        changes_size: bool,
    ) -> Result<bool, Reason> {
        let format = &served.format;
        loop {
            if !state.pending.contains(piece.key) {
                let stored = self.find_stored(served, state, piece.key)?;
                served.begin_chunk(state, piece.key, if stored.is_some() { Origin::Stored } else { Origin::New });
                if let Some(stored) = stored.filter(|_| format.is_unfiltered()) {
                    state.pending.set_offset(piece.key, stored.offset);
                    if piece.elements as usize * format.element_bytes == format.chunk_bytes {
                        state.balance.replaced_in_place(format);
                    }
                }
            }
            let mut is_unreadable = false;
            let must_decode = changes_size && state.pending.may_not_decode(piece.key, format);
            let is_ready = !must_decode && state.pending.accepts(piece, format) == Some(true) || {
                let (extent, offset) = (state.extent.clone(), state.pending.offset_of(piece.key));
                let load = |chunk: &mut [u8]| {
                    self.load(served, &extent, piece.key, offset, chunk).inspect_err(|_| is_unreadable = true).ok()
                };
                state.pending.image(piece.key, format, load).is_some()
            };
            if is_unreadable {
                return Err("a chunk that it changes cannot be read");
            }
            if let Some(is_finished) = is_ready.then(|| state.pending.gather(piece, format, from)).flatten() {
                return Ok(is_finished);
            }
            // If HDF5's own cache would hold more than we do, it is the better place.
            if self.library.queue.len() == 0 {
                let held = state.pending.bytes();
                if held as u64 > format.stock_cache {
                    state.pending.oldest().into_iter().for_each(|key| self.release(served, state, key, Route::Early));
                }
                (state.pending.bytes() < held).then_some(()).ok_or("the budget is full")?;
            }
            self.store(Haste::Everything);
        }
    }

    /// `None` for a chunk that does not exist.
    fn find_stored(
        &mut self,
        served: &Arc<Served>,
        state: &mut State,
        key: ChunkKey,
    ) -> Result<Option<StoredChunk>, Reason> {
        const UNKNOWN: Reason = "a chunk could not be found";
        if state.is_beyond_frontier(key) {
            return Ok(None);
        }
        if self.library.queue.holds(&mut self.open.serving.arrived, served, key) {
            self.store_all_of(served);
        }
        self.tell_extent(served, &state.extent).ok_or(UNKNOWN)?;
        let format = &served.format;
        match self.hdf5.locate(self.subject, &format.grid.corner(key), format.descriptor).ok_or(UNKNOWN)? {
            Location::Stored(_) if bypasses_cache(format) => Err("HDF5 changes its large, unfiltered chunks in place"),
            Location::Stored(stored)
                if stored.mask == 0 && (!format.is_unfiltered() || stored.bytes == format.chunk_bytes as u64) =>
            {
                Ok(Some(stored))
            }
            Location::Stored(_) => Err("a chunk was stored with a filter skipped"),
            Location::NoStorage if served.queued.load(Relaxed) == 0 => {
                state.frontier = None;
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// Reads a chunk that exists, and that HDF5 has not had in its cache since we began to gather for it. Knowing
    /// the `offset` of an unfiltered one saves finding it.
    fn load(
        &mut self,
        served: &Served,
        extent: &[u64],
        key: ChunkKey,
        offset: Option<u64>,
        chunk: &mut [u8],
    ) -> Result<(), Errors> {
        let (format, corner) = (&served.format, served.format.grid.corner(key));
        let id = self.handle_of(served.key).ok_or_else(Errors::default)?;
        let location = match offset {
            Some(offset) => Some(Location::Stored(StoredChunk { offset, bytes: format.chunk_bytes as u64, mask: 0 })),
            None => self.hdf5.locate(id, &corner, format.descriptor),
        };
        if let Some(Location::Stored(stored)) = location
            && read_stored(format, stored, chunk).is_some()
        {
            if ledger::counts_calls() {
                let account = self.account_of(id);
                self.library.book.accounts().add(account, |total| total.disk_bytes_read += stored.bytes);
            }
            return Ok(());
        }
        self.tell_extent(served, extent);
        format.fill(chunk);
        self.hdf5.transfer_chunk(id, format.chunk_box(key, extent), chunk, false)
    }

    /// Puts a pending chunk on the queue, whole.
    pub fn release(&mut self, served: &Arc<Served>, state: &mut State, key: ChunkKey, route: Route) {
        let Some(mut chunk) = state.pending.take(key) else { return };
        let (mut errors, offset) = (Errors::default(), chunk.offset);
        let mut complete = || {
            let load = |image: &mut [u8]| {
                self.load(served, &state.extent, key, offset, image).map_err(|why| errors = why).ok()
            };
            chunk.complete(&served.format, false, load)
        };
        // Clean chunks give way if memory is short.
        if complete().or_else(|| faults::any().then(cache::empty).and_then(|()| complete())).is_none() {
            return self.failed(served, errors);
        }
        while self.library.queue.reserve().is_none() {
            self.store(Haste::Everything);
        }
        self.library.queue.push(served, state, key, chunk, route);
        self.store(Haste::WithinCall);
    }
}
