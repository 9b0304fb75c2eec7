//! Answers the calls of an append, or of a read that hits the cache, without entering HDF5 or taking the turn.
//!
//! It takes only the locks of this thread's state and of the dataset. Whatever is invalid or unusual gives `None`, and
//! the call then goes the long way. Serving a transfer there opens the fast path, and draining closes it.

use super::{fast_transfer, lifecycle};
use crate::api::{AxisArray, CallSite, Direction, FastCall, IdSource, SelectHyperslab, SpaceFunction};
use crate::chunks::Format;
use crate::handlers::diagnostics::access_patterns;
use crate::hdf5::{self, Id, IdKind, SelectionKind, Slab};
use crate::selection::{HUGE, product};
use crate::settings;
use crate::state::Library;
use crate::state::dataspace_pool::Pool;
use crate::state::per_thread::{KnownDatasets, ThreadState};
use crate::sys::process::contain;

/// The call's result, if it can be had here. `caller` is the address that it returns to.
#[inline(always)]
pub fn answer(library: &Library, call: FastCall, caller: usize) -> Option<i64> {
    if !library.threads.is_fast_path_open() {
        return None;
    }
    let is_write = match &call {
        FastCall::Open => return Some(0),
        FastCall::OfSpace(_, id) if !id.is(IdKind::Dataspace) => return None,
        FastCall::Transfer(transfer) => transfer.is_write(),
        _ => false,
    };
    let mut own = library.threads.own()?;
    // `H5open` leaves the error stack alone. All others clear it, which we need not do if it is empty.
    if own.revision != settings::revision() || !library.threads.has_no_errors(&own) {
        return None;
    }
    let answer = answer_from(library, &mut own, call, caller)?;
    drop(own);
    if is_write && library.queue.is_full() {
        lifecycle::store_excess(library);
    }
    Some(answer)
}

/// Clears this thread's error stack, as its call is going to, unless that is known to be empty. Says whether it has.
pub fn clear_errors(library: &Library, frame: usize) -> bool {
    let clear_if_needed = || {
        if library.threads.own().is_none_or(|own| library.threads.has_no_errors(&own)) {
            return false;
        }
        let turn = library.api_lock.enter(frame);
        library.threads.clear_errors(&library.session(&turn));
        library.api_lock.leave(turn);
        true
    };
    contain(clear_if_needed) == Some(true)
}

#[inline(always)]
fn answer_from(library: &Library, own: &mut ThreadState, call: FastCall, caller: usize) -> Option<i64> {
    let ThreadState { pool, datasets, .. } = own;
    let quarantine = library.pooled_ids.quarantine();
    let site = |function| CallSite { function, caller };
    match call {
        FastCall::Open => Some(0),
        // The C++ API makes a scalar for each dataspace that it asks for.
        FastCall::CreateSpace { class: hdf5::H5S_SCALAR } => {
            Some(pool.hand_out(&[], &[], site(IdSource::SCALAR), quarantine)?.0)
        }
        FastCall::CreateSpace { .. } => None,
        FastCall::CreateSimpleSpace { extent, max_dims } => {
            let extent = extent.get();
            let max_dims = if max_dims.get().is_empty() { extent } else { max_dims.get() };
            if !is_usual_extent(extent, max_dims) {
                return None;
            }
            Some(pool.hand_out(extent, max_dims, site(IdSource::SIMPLE_SPACE), quarantine)?.0)
        }
        FastCall::SelectHyperslab(select) => select_hyperslab(pool, &select),
        FastCall::GetDims { space, extent, max_dims } => {
            let space = pool.get(space)?.space();
            // SAFETY: these are the dataspace's own.
            unsafe {
                extent.set(&space.extent);
                max_dims.set(&space.max_dims);
            }
            Some(space.extent.len() as i64)
        }
        FastCall::OfSpace(function, space) => answer_about_space(library, pool, function, space),
        FastCall::GetSpace { dataset } => {
            let served = &datasets.get(dataset)?.served;
            let state = served.state.try_lock()?;
            if !state.allows_fast_reads && !state.allows_fast_writes {
                return None;
            }
            let max_dims = &served.format.grid.max_dims;
            let id = pool.hand_out(&state.extent, max_dims, site(IdSource::DATASETS_SPACE), quarantine)?;
            if state.space_has_new_encoding
                && let Some(pooled) = pool.change(id)
            {
                pooled.space_mut().has_new_encoding = true;
            }
            Some(id.0)
        }
        FastCall::SetExtent { dataset, extent } => set_extent(datasets, dataset, extent),
        FastCall::Transfer(transfer) => {
            let known = datasets.get(transfer.dataset)?;
            let bytes = match transfer.direction {
                Direction::Read => fast_transfer::read(library, &known.served, pool, &transfer)?,
                Direction::Write => fast_transfer::write(library, &known.served, pool, &transfer)?,
            };
            // Once for each of its two dataspaces.
            pool.was_used();
            pool.was_used();
            if let Some(meter) = &known.meter {
                let file_space = pool.get(transfer.file_space).map(|pooled| pooled.space());
                access_patterns::count_fast(meter, transfer.direction, bytes, file_space);
            }
            Some(0)
        }
    }
}

#[inline]
fn is_usual_extent(extent: &[u64], max_dims: &[u64]) -> bool {
    !extent.is_empty()
        && product(extent.iter().copied()).is_some()
        && extent.iter().zip(max_dims).all(|(side, most)| side <= most && *side < HUGE)
}

#[inline(always)]
fn answer_about_space(library: &Library, pool: &mut Pool, function: SpaceFunction, id: Id) -> Option<i64> {
    let quarantine = library.pooled_ids.quarantine();
    match function {
        SpaceFunction::SelectAll => {
            *pool.change(id)?.selection_mut() = SelectionKind::All;
            Some(0)
        }
        SpaceFunction::Close => pool.close(id, quarantine).map(|_| 0),
        SpaceFunction::DropReference => pool.close(id, quarantine).map(i64::from),
        SpaceFunction::AddReference => Some(pool.change(id)?.add_reference().into()),
        SpaceFunction::References => Some(pool.get(id)?.references().into()),
        SpaceFunction::IsValid => pool.get(id).map(|_| 1),
        SpaceFunction::IdKind => pool.get(id).map(|_| IdKind::Dataspace as i64),
        SpaceFunction::Class => {
            let is_scalar = pool.get(id)?.space().extent.is_empty();
            Some(if is_scalar { hdf5::H5S_SCALAR } else { hdf5::H5S_SIMPLE }.into())
        }
        SpaceFunction::Rank => Some(pool.get(id)?.space().extent.len() as i64),
        SpaceFunction::Elements | SpaceFunction::Selected => {
            let space = pool.get(id)?.space();
            let elements = match &space.selection {
                SelectionKind::Slabs(slabs) if function == SpaceFunction::Selected => {
                    product(slabs.iter().map(|slab| slab.count * slab.block))
                }
                _ => product(space.extent.iter().copied()),
            };
            Some(elements? as i64)
        }
    }
}

#[inline]
fn select_hyperslab(pool: &mut Pool, select: &SelectHyperslab) -> Option<i64> {
    let pooled = pool.change(select.space)?;
    let rank = pooled.space().extent.len();
    // SAFETY: that is the rank of the dataspace that they are for.
    let [start, stride, count, block] =
        [select.start, select.stride, select.count, select.block].map(|array| unsafe { array.get(rank) });
    if select.operation != hdf5::H5S_SELECT_SET || start.is_empty() || count.is_empty() {
        return None;
    }
    let slab = |axis: usize| Slab {
        start: start[axis],
        stride: stride.get(axis).copied().unwrap_or(1),
        count: count[axis],
        block: block.get(axis).copied().unwrap_or(1),
    };
    if !(0..rank).map(slab).all(is_usual_slab) {
        return None;
    }
    // It is filled where it lies, since moving it there would take as long again.
    let selection = pooled.selection_mut();
    *selection = SelectionKind::Slabs(Default::default());
    if let SelectionKind::Slabs(slabs) = selection {
        for axis in 0..rank {
            slabs.push(slab(axis));
        }
    }
    Some(0)
}

#[inline]
fn is_usual_slab(Slab { start, stride, count, block }: Slab) -> bool {
    let reach = u128::from(start) + u128::from(stride.max(block)) * u128::from(count);
    stride > 0 && count > 0 && block > 0 && (count == 1 || stride >= block) && reach < HUGE.into()
}

/// HDF5 is told of the growth when a chunk is stored, or the dataset drained.
#[inline]
fn set_extent(datasets: &KnownDatasets, dataset: Id, extent: AxisArray) -> Option<i64> {
    let served = &datasets.get(dataset)?.served;
    let mut state = served.state.try_lock().filter(|state| state.allows_fast_writes)?;
    // SAFETY: that is the rank of the dataset with this id.
    let extent = unsafe { extent.get(state.extent.len()) };
    if !state.may_grow_to(&served.format, extent) || allocates(&served.format, &state.extent, extent) {
        return None;
    }
    for (side, new) in state.extent.iter_mut().zip(extent) {
        *side = *new;
    }
    Some(0)
}

/// Whether HDF5 would allocate chunks for this growth, which therefore cannot wait.
#[inline]
fn allocates(format: &Format, old: &[u64], new: &[u64]) -> bool {
    let gains_chunks = |axis: usize| {
        let side = format.grid.shape[axis];
        old[axis].div_ceil(side) != new[axis].div_ceil(side)
    };
    format.allocates_early && (0..old.len()).any(gains_chunks)
}
