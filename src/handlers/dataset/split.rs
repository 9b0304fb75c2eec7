//! Cuts a transfer that HDF5 must make into several, since it takes about 4 KiB for each chunk that one touches.

use super::passthrough;
use super::request::{self, Request};
use crate::api::Transfer;
use crate::chunks::Plan;
use crate::handlers::Context;
use crate::handlers::diagnostics::access_patterns;
use crate::hdf5::{Dims, Errors, Id, ObjectKey, Slab, TransferIds};
use crate::selection::{Grid, Piece, Selection};
use crate::state::open_dataset::Layout;
use crate::stats::findings::MadeBy;

/// A transfer over more chunks than this takes 8 MiB, and is cut up.
const MANY_CHUNKS: u64 = 2048;
/// Parts of so many chunks are large enough to hide the cost of a call.
const CHUNKS_IN_PART: u64 = 512;

/// Says whether it has made the transfer. If not, HDF5 has to make all of it.
#[inline]
pub fn transfer_in_parts(cx: &mut Context, key: ObjectKey, transfer: &Transfer) -> Result<bool, Errors> {
    match chunk_shape_if_large(cx, key, transfer) {
        Some(shape) => transfer_large(cx, &shape, transfer),
        None => Ok(false),
    }
}

/// `None` unless the transfer may touch many chunks.
#[inline]
fn chunk_shape_if_large(cx: &Context, key: ObjectKey, transfer: &Transfer) -> Option<Dims> {
    let storage = &cx.tables.objects.dataset(key)?.storage;
    let (shape, extent) = match (storage.layout(), storage.extent()) {
        (Layout::Chunked(shape), Some(extent)) => (shape, extent),
        (Layout::NotChunked, _) => return None,
        _ => {
            let record = cx.tables.serving.datasets.get(key)?;
            (&record.served().format.grid.shape, &record.stored_extent()[..])
        }
    };
    let chunks = extent.iter().zip(shape).fold(1u64, |chunks, (end, &side)| chunks.saturating_mul(end.div_ceil(side)));
    if chunks <= MANY_CHUNKS {
        return None;
    }
    let is_whole = transfer.file_space == Id::DEFAULT;
    if !is_whole && cx.library.dataspaces().selected(cx.hdf5, transfer.file_space)? <= MANY_CHUNKS {
        return None;
    }
    Some(shape.clone())
}

/// A transfer that can be cut up.
struct Cuts {
    plan: Plan,
    parts: Grid,
    file: Side,
    memory: Side,
}

/// One of its dataspaces, with a hyperslab of single positions along each axis.
struct Side {
    extent: Dims,
    slabs: Vec<Slab>,
}

impl Side {
    fn of(selection: &Selection, extent: &[u64]) -> Option<Self> {
        let slabs = (0..selection.rank()).map(|axis| selection.even_slab(axis)).collect::<Option<_>>()?;
        Some(Self { extent: extent.into(), slabs })
    }

    fn counts(&self) -> Dims {
        self.slabs.iter().map(|slab| slab.count).collect()
    }

    fn slabs_of(&self, part: &Piece) -> impl Iterator<Item = Slab> {
        self.slabs.iter().enumerate().map(|(axis, slab)| {
            let indices = part.part.indices(axis);
            Slab { start: slab.start + indices.start * slab.stride, count: indices.end - indices.start, ..*slab }
        })
    }
}

/// The shape of a part: whole along the last axes, so that chunks are visited in HDF5's order.
fn part_shape(chunk_shape: &[u64], extent: &[u64]) -> Dims {
    let mut part = Dims::from_slice(chunk_shape);
    let mut left = CHUNKS_IN_PART;
    for (side, end) in part.iter_mut().zip(extent).rev() {
        let chunks = end.div_ceil(*side).clamp(1, left);
        *side *= chunks;
        left /= chunks;
    }
    part
}

fn find_cuts(cx: &Context, chunk_shape: &[u64], transfer: &Transfer) -> Option<Cuts> {
    let request = Request::of(cx, transfer)?;
    let extent = cx.hdf5.extent(transfer.dataset)?;
    let element_bytes = cx.hdf5.type_bytes(transfer.memory_type)?;
    let plan = request.plan(&extent, element_bytes)?;
    let parts = Grid::new(&part_shape(chunk_shape, &extent), &extent);
    let callbacks = &cx.tables.callbacks;
    if Grid::new(chunk_shape, &extent).count(&plan.selection) <= MANY_CHUNKS
        || !parts.has_keys_for(&extent)
        || !request::has_plain_list(cx, transfer)
        || callbacks.filter_may_jump()
        || callbacks.conversion_may_jump()
    {
        return None;
    }
    let file = Side::of(&plan.selection, &extent)?;
    let counts = file.counts();
    let has_gaps = plan.layout.reach(&plan.selection) > plan.selection.elements();
    let memory = match request.space_of_buffer() {
        Some(space) if has_gaps => Side::of(&Selection::of(space)?, &space.extent)?,
        _ => Side::of(&Selection::all(&counts)?, &counts)?,
    };
    if memory.counts() != counts {
        return None;
    }
    Some(Cuts { plan, parts, file, memory })
}

#[cold]
fn transfer_large(cx: &mut Context, chunk_shape: &[u64], transfer: &Transfer) -> Result<bool, Errors> {
    let hdf5 = cx.hdf5;
    let Some(Cuts { plan, parts, file, memory }) = find_cuts(cx, chunk_shape, transfer) else { return Ok(false) };
    let Some(file_space) = hdf5.new_space(&file.extent, &file.extent) else { return Ok(false) };
    let Some(memory_space) = hdf5.new_space(&memory.extent, &memory.extent) else { return Ok(false) };
    if transfer.is_write() {
        passthrough::stop_following(cx, transfer.dataset);
    }
    for part in parts.pieces(&plan.selection) {
        if hdf5.select(file_space.id, file.slabs_of(&part)).is_err()
            || hdf5.select(memory_space.id, memory.slabs_of(&part)).is_err()
        {
            return Ok(false);
        }
        let ids = TransferIds { memory_space: memory_space.id, file_space: file_space.id, ..transfer.ids() };
        // SAFETY: the dataspace in memory selects a part of what the program's own does.
        unsafe { hdf5.transfer(transfer.direction, ids, transfer.buffer.address())? };
    }
    access_patterns::count_planned(cx, transfer, MadeBy::Hdf5, &plan);
    Ok(true)
}
