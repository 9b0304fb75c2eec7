//! Chunks as they are stored: finding them in the file, and storing them past HDF5's filters and cache.

use std::os::fd::RawFd;

use super::discard;
use super::errors::Errors;
use super::ffi::{H5S_MAX_RANK, Id};
use super::session::{CallError, Session, ask, plainly, quietly};
use super::spaces::padded;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredChunk {
    /// In the file.
    pub address: u64,
    pub bytes: u64,
    /// A bit for each filter that was skipped.
    pub mask: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum ChunkLocation {
    Stored(StoredChunk),
    Absent,
    /// The dataset has no chunk at all.
    NoStorage,
}

impl Session<'_> {
    /// For an unfiltered chunk this may be less than HDF5 would read, so it must not size a buffer.
    pub fn stored_chunk_bytes(&self, dataset: Id, offset: &[u64]) -> Option<u64> {
        let mut bytes = 0;
        // SAFETY: the offset has room for any rank.
        unsafe { ask!(self, H5Dget_chunk_storage_size(dataset, padded(offset).as_ptr(), &mut bytes))? };
        Some(bytes)
    }

    /// Finds a chunk in the file with this descriptor, by watching HDF5 begin to read it. The calls that give an
    /// address walk the whole index. It takes the chunk out of HDF5's cache, and stores it if it is dirty there.
    pub fn locate(&self, dataset: Id, offset: &[u64], descriptor: RawFd) -> Option<ChunkLocation> {
        self.silence();
        self.api.discarded.forget();
        let Ok(mask) = self.read_chunk_to_nowhere(dataset, offset) else {
            return self.why_chunk_is_missing();
        };
        let (address, bytes) = self.api.discarded.place_in(descriptor)?;
        Some(ChunkLocation::Stored(StoredChunk { address, bytes, mask }))
    }

    /// After a failed read of a chunk. Only the error's text tells one that does not exist from an unreadable index.
    pub(super) fn why_chunk_is_missing(&self) -> Option<ChunkLocation> {
        self.cause(|cause| match cause.to_bytes() {
            b"chunk address isn't defined" => Some(ChunkLocation::Absent),
            b"storage is not initialized" => Some(ChunkLocation::NoStorage),
            _ => None,
        })
    }

    /// Takes a chunk out of HDF5's cache, storing it if it is dirty. Only for a chunk that exists: a failure is then a
    /// failed store, which the program must see.
    pub fn evict_chunk(&self, dataset: Id, offset: &[u64; H5S_MAX_RANK]) -> Result<(), Errors> {
        self.silence();
        self.read_chunk_to_nowhere(dataset, offset).map_err(|_| self.errors())?;
        Ok(())
    }

    /// Gives the chunk's mask. Only in a file with a plain descriptor.
    fn read_chunk_to_nowhere(&self, dataset: Id, offset: &[u64]) -> Result<u32, CallError> {
        // SAFETY: nothing can be written to that buffer.
        unsafe { self.read_chunk(dataset, offset, discard::buffer()) }
    }

    /// Reads a chunk as it is stored, and gives its mask.
    ///
    /// # Safety
    /// `buffer` must have room for that, or be the one for discarded reads.
    pub(super) unsafe fn read_chunk(&self, dataset: Id, offset: &[u64], buffer: *mut u8) -> Result<u32, CallError> {
        let offset = padded(offset);
        let offset = offset.as_ptr();
        let buffer = buffer.cast();
        let mut mask = 0;
        let mut size = usize::MAX;
        // SAFETY: the offset has room for any rank, and the caller vouches for the buffer.
        unsafe {
            match self.api.functions.H5Dread_chunk2 {
                Some(_) => plainly!(self, H5Dread_chunk2(dataset, Id::DEFAULT, offset, &mut mask, buffer, &mut size))?,
                None => plainly!(self, H5Dread_chunk(dataset, Id::DEFAULT, offset, &mut mask, buffer))?,
            }
        };
        Ok(mask)
    }

    /// HDF5 drops the chunk from its cache unwritten, even if it is dirty there. The chunk may keep its old filter
    /// mask, so one that was stored with a filter skipped has to go through `H5Dwrite` instead.
    ///
    /// Makes this the chunk that HDF5 has looked up last, whether or not it exists. A failure may be that of storing it.
    pub fn look_up_chunk(&self, dataset: Id, offset: &[u64]) -> Result<(), Errors> {
        self.silence();
        if self.read_chunk_to_nowhere(dataset, offset).is_err() && self.why_chunk_is_missing().is_none() {
            return Err(self.errors());
        }
        Ok(())
    }

    /// # Safety
    /// `stored` must be a whole chunk that has been through all the filters that `mask` does not skip, or be replaced
    /// before it is read. HDF5 does not check that a chunk decodes to its full size, and would read past a short one.
    pub unsafe fn store_chunk(&self, dataset: Id, offset: &[u64], mask: u32, stored: &[u8]) -> Result<(), Errors> {
        let offset = padded(offset);
        let data = stored.as_ptr().cast();
        // SAFETY: the offset has room for any rank, and the size is that of the data.
        let outcome =
            unsafe { quietly!(self, H5Dwrite_chunk(dataset, Id::DEFAULT, mask, offset.as_ptr(), stored.len(), data)) };
        outcome.map_err(|_| self.errors())?;
        Ok(())
    }
}
