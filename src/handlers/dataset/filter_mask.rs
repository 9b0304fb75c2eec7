//! Handlers for the program's `H5Dwrite_chunk`, which can leave a chunk with its old filter mask.
//!
//! Whether it does depends on the old chunk's size and on what is cached, and both differ under h5tame.

use super::eligibility::{self, Use};
use crate::api::{Direction, WriteChunk};
use crate::handlers::Context;
use crate::hdf5::{ChunkLocation, Dims, Id};

/// HDF5 updates its index only if the size changes. So a chunk that we may have encoded, and that happens to have the
/// size of its replacement, is first given another.
pub fn make_way(cx: &mut Context, write: &WriteChunk) {
    let hdf5 = cx.hdf5;
    let dataset = write.dataset;
    if write.filter_mask == 0
        || write.size <= 1
        || !eligibility::may_serve(cx, Direction::Write)
        || !write.has_data
        || !hdf5.is_transfer_list(write.list)
    {
        return;
    }
    let Some(key) = cx.key_of(dataset) else { return };
    let usage = Use { dataset, key, direction: Direction::Write, file_space: Id::DEFAULT };
    let Some(served) = eligibility::served_for(cx, usage) else { return };
    let format = &served.format;
    let offset = cx.per_axis(write.offset);
    if offset.is_empty() || !format.is_writable || format.is_unfiltered() {
        return;
    }
    if let Some(ChunkLocation::Stored(old)) = hdf5.locate(dataset, offset, format.descriptor)
        && old.mask == 0
        && old.bytes == write.size
    {
        // If this fails, so does the program's own call, which follows.
        // SAFETY: that call replaces the chunk.
        unsafe { hdf5.store_chunk(dataset, offset, &[0]) }.ok();
    }
}

/// The old mask also stays in HDF5's record of its last look-up. So that the next read does not trip over it, the
/// record is replaced by another chunk's.
pub fn renew_last_lookup(cx: &Context, write: &WriteChunk) {
    let Some(record) = cx.key_of(write.dataset).and_then(|key| cx.tables.serving.datasets.get(key)) else { return };
    let format = &record.served().format;
    if !cx.may_use_whole_api() || format.is_unfiltered() {
        return;
    }
    let extent = record.stored_extent();
    let other = if cx.per_axis(write.offset).iter().all(|&index| index == 0) {
        let Some(last) = format.grid.last_key(extent) else { return };
        format.grid.offset(last)
    } else {
        Dims::from_elem(0, extent.len())
    };
    cx.hdf5.locate(write.dataset, &other, format.descriptor);
}
