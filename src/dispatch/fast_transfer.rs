//! The reads and writes of the fast path. Each says how many bytes it has moved, or gives `None` for the long way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::api::Transfer;
use crate::chunks::write_queue::Delivery;
use crate::chunks::{self, DatasetState, Format, Origin, Plan, ServedDataset};
use crate::handlers::dataset::request;
use crate::handlers::dataset::write_buffer::is_straight_write;
use crate::hdf5::{Id, SelectionKind, Space};
use crate::selection::{Piece, Run, product};
use crate::state::Library;
use crate::state::dataspace_pool::Pool;
use crate::sys::bytes::Memory;

/// A write to more chunks than this is long enough to wait for the turn.
const MOST_PIECES: usize = 16;

/// A transfer that needs no conversion, with its dataspaces from the pool. One that is `H5S_ALL` is `None`.
struct FastRequest<'a> {
    transfer: &'a Transfer<'a>,
    format: &'a Format,
    memory_space: Option<&'a Space>,
    file_space: Option<&'a Space>,
}

impl<'a> FastRequest<'a> {
    /// `format` and `state` are those of the transfer's dataset.
    #[inline(always)]
    fn of(
        library: &Library,
        pool: &'a Pool,
        transfer: &'a Transfer,
        format: &'a Format,
        state: &DatasetState,
    ) -> Option<Self> {
        let known = &library.known_ids;
        if state.same_type != Some(known.version_of(transfer.memory_type)) || !known.is_plain_list(transfer.list) {
            return None;
        }
        let space = |id| if id == Id::DEFAULT { Some(None) } else { Some(Some(pool.get(id)?.space())) };
        Some(Self {
            transfer,
            format,
            memory_space: space(transfer.memory_space)?,
            file_space: space(transfer.file_space)?,
        })
    }

    /// Most small transfers are one run of bytes on both sides, and need no more geometry than that.
    #[inline(always)]
    fn as_run(&self, state: &DatasetState) -> Option<(Run, Memory<'a>)> {
        let Space { selection: SelectionKind::All, extent: in_memory, .. } = self.memory_space? else { return None };
        let run = self.format.grid.run(self.file_space?, &state.extent)?;
        if product(in_memory.iter().copied()) != Some(run.elements) {
            return None;
        }
        // SAFETY: the dataspace in memory selects all of so many elements, whose type is the dataset's own.
        let memory = unsafe { self.transfer.buffer.memory(run.elements as usize * self.format.element_bytes) }?;
        Some((run, memory))
    }

    #[inline(always)]
    fn plan(&self, state: &DatasetState) -> Option<Plan<'a>> {
        // SAFETY: the dataspaces and the dataset are the transfer's own, and so is the dataset's type.
        unsafe {
            request::plan(self.transfer, self.memory_space, self.file_space, &state.extent, self.format.element_bytes)
        }
    }
}

#[inline(never)]
pub fn read(library: &Library, served: &ServedDataset, pool: &Pool, transfer: &Transfer) -> Option<u64> {
    let state = &mut *served.state.try_lock()?;
    if !state.allows_fast_reads || !state.has_clean || state.last_read.is_worth_asking() {
        return None;
    }
    let format = &served.format;
    let request = FastRequest::of(library, pool, transfer, format, state)?;
    let Some((run, memory)) = request.as_run(state) else { return read_pieces(served, state, &request) };
    if !state.last_read.is_held_by_stock(run.key) {
        if !format.file.is_unchanged() {
            return None;
        }
        state.last_read.note(run.key);
    }
    chunks::read_held_run(served, state, run, memory)
}

#[inline(never)]
fn read_pieces(served: &ServedDataset, state: &mut DatasetState, request: &FastRequest) -> Option<u64> {
    state.last_read.forget();
    if !served.format.file.is_unchanged() {
        return None;
    }
    let plan = request.plan(state)?;
    chunks::read_held(served, state, &plan)?;
    Some(plan.selection.elements() * plan.element_bytes as u64)
}

#[inline(never)]
pub fn write(library: &Library, served: &Arc<ServedDataset>, pool: &Pool, transfer: &Transfer) -> Option<u64> {
    let state = &mut *served.state.try_lock()?;
    if !state.allows_fast_writes {
        return None;
    }
    let format = &served.format;
    let request = FastRequest::of(library, pool, transfer, format, state)?;
    // The long way stores the queue.
    let must_store = library.queue.calls_consumer() && library.api_lock.is_free();
    if must_store || served.has_failed.load(Relaxed) {
        return None;
    }
    let _handling = served.handling();
    state.last_read.forget();
    if let Some((run, memory)) = request.as_run(state)
        && state.pending.extend_run(run, format, memory).is_some()
    {
        state.balance.served_on_fast_path(1);
        return Some(run.elements * format.element_bytes as u64);
    }
    write_pieces(library, served, state, &request)
}

#[inline(never)]
fn write_pieces(
    library: &Library,
    served: &Arc<ServedDataset>,
    state: &mut DatasetState,
    request: &FastRequest,
) -> Option<u64> {
    let format = &served.format;
    let plan = request.plan(state)?;
    if is_straight_write(format, &plan) || state.pending.may_be_stale(format) {
        return None;
    }
    let mut pieces = format.grid.pieces(&plan.selection);
    let first = pieces.next()?;
    let is_gathered = if pieces.is_done {
        gather(library, served, state, &plan, &[first])
    } else {
        let all: Vec<Piece> = std::iter::once(first).chain(pieces.by_ref()).take(MOST_PIECES).collect();
        pieces.is_done && gather(library, served, state, &plan, &all)
    };
    if is_gathered { Some(plan.selection.elements() * plan.element_bytes as u64) } else { None }
}

/// False if any piece needs HDF5, or the budget is full. What has been gathered by then does no harm.
#[inline]
fn gather(
    library: &Library,
    served: &Arc<ServedDataset>,
    state: &mut DatasetState,
    plan: &Plan,
    pieces: &[Piece],
) -> bool {
    let format = &served.format;
    let needs_no_load =
        |piece: &Piece| state.pending.accepts(piece, format).unwrap_or(state.is_beyond_frontier(piece.key));
    if !pieces.iter().all(needs_no_load) {
        return false;
    }
    state.pending.writes += 1;
    state.balance.served_on_fast_path(pieces.len() as u64);
    for piece in pieces {
        if !state.pending.contains(piece.key) {
            state.balance.wrote(format, piece.key, false);
            served.begin_chunk(state, piece.key, Origin::New);
        }
        let Some(is_finished) = state.pending.gather(piece, format, (plan.memory, &plan.layout)) else { return false };
        // A finished chunk that cannot leave now stays until it is stale.
        if is_finished && library.queue.reserve().is_some() {
            match state.pending.take_whole(piece.key, format) {
                Some(chunk) => library.queue.push(served, state, piece.key, chunk, Delivery::Early),
                None => library.queue.unreserve(),
            }
        }
    }
    true
}
