//! Stores a filtered chunk of ours so that it has the right filter mask.
//!
//! `H5Dwrite_chunk` keeps the old mask in the index unless the chunk's size changes, and in HDF5's record of its last
//! look-up in any case. Either would garble the chunk.

use crate::chunks::write_queue::Job;
use crate::chunks::{Format, Origin};
use crate::filters::codec::Encoded;
use crate::handlers::Context;
use crate::hdf5::{ChunkLocation, Dims, Errors, Id, StoredChunk};

/// False if the mask changes, and only `H5Dwrite` can see to that.
///
/// # Safety
/// `encoded` must be the job's whole chunk.
pub unsafe fn store(cx: &Context, dataset: Id, job: &Job, origin: Origin, encoded: &Encoded) -> Result<bool, Errors> {
    let hdf5 = cx.hdf5;
    let format = &job.served.format;
    let offset = format.grid.offset(job.key);
    let mut old = StoredChunk { address: 0, bytes: 0, mask: 0 };
    if origin == Origin::Stored && format.mask_of_declined() != 0 {
        let Some(ChunkLocation::Stored(stored)) = hdf5.locate(dataset, &offset, format.descriptor) else {
            return Ok(false);
        };
        old = stored;
    }
    // SAFETY: the caller's promise.
    let store = || unsafe { hdf5.store_chunk(dataset, &offset, encoded.mask, &encoded.bytes) };
    if old.mask == encoded.mask {
        store()?;
        return Ok(true);
    }
    let Some(other) = other_chunk(format, &job.extent, &offset) else { return Ok(false) };
    if old.bytes == encoded.bytes.len() as u64 {
        // SAFETY: it is replaced at once.
        unsafe { hdf5.store_chunk(dataset, &offset, 0, &[0])? };
    }
    store()?;
    hdf5.look_up_chunk(dataset, &other)?;
    Ok(true)
}

/// The offset of another chunk within the extent, if there is one.
pub fn other_chunk(format: &Format, extent: &[u64], offset: &[u64]) -> Option<Dims> {
    let first = Dims::from_elem(0, extent.len());
    let other = if *offset == *first { format.grid.offset(format.grid.last_key(extent)?) } else { first };
    if *other == *offset { None } else { Some(other) }
}
