//! Whole chunks: where they lie, how they are filtered and filled, and storing them.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::ffi::{self, H5S_MAX_RANK, Id};
use super::session::{Session, plainly, quietly};
use super::{Dims, Errors};
use crate::sys::bytes::{Buffer, Memory};

/// The buffer of a read whose data nobody wants. Our `read` and `pread` only note its place, and it is read-only
/// memory, so a read that got past them would fail rather than overflow.
pub static DISCARD: u8 = 0;

/// The descriptor, offset and size of the last read into [`DISCARD`].
#[derive(Default)]
pub struct Discarded([AtomicU64; 3]);

impl Discarded {
    #[inline]
    pub fn note(&self, fd: c_int, offset: i64, size: usize) {
        self.0.iter().zip([fd as u64, offset as u64, size as u64]).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

/// The filters that we apply ourselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    /// With its level.
    Deflate(u8),
    /// With the size of an element.
    Shuffle(usize),
    Fletcher32,
}

#[derive(Clone, Copy, Debug)]
pub struct StoredChunk {
    /// In the file.
    pub address: u64,
    pub bytes: u64,
    /// A bit for each filter that was skipped.
    pub mask: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Location {
    Stored(StoredChunk),
    Absent,
    /// The dataset has no chunk at all.
    NoStorage,
}

/// What a dataset's creation list says of the content of its chunks.
pub struct Content {
    /// `None` if only HDF5 can apply them.
    pub filters: Option<Vec<Filter>>,
    /// `None` if HDF5 does not fill.
    pub fill: Option<Vec<u8>>,
    pub has_unfiltered_edges: bool,
}

/// The part of one chunk that lies within its dataset.
pub struct ChunkBox<'a> {
    pub extent: &'a [u64],
    pub offset: Dims,
    pub shape: &'a [u64],
    pub clipped: Dims,
}

fn padded(offset: &[u64]) -> [u64; H5S_MAX_RANK] {
    let mut padded = [0; H5S_MAX_RANK];
    padded[..offset.len()].copy_from_slice(offset);
    padded
}

impl Session<'_> {
    pub fn content(&self, creation: Id, element: Id, element_bytes: usize) -> Option<Content> {
        let (mut fill, mut time, mut status, mut options) = (vec![0u8; element_bytes], 0, 0, 0);
        // SAFETY: the pointers are to locals of the declared types, and to room for an element.
        unsafe {
            let count = quietly!(self, H5Pget_nfilters(creation))? as u32;
            let filters: Option<Vec<Filter>> = (0..count).map(|n| self.filter(creation, n)).collect();
            let deflates = filters.iter().flatten().filter(|filter| matches!(filter, Filter::Deflate(_))).count();
            quietly!(self, H5Pget_chunk_opts(creation, &mut options))?;
            quietly!(self, H5Pget_fill_time(creation, &mut time))?;
            quietly!(self, H5Pfill_value_defined(creation, &mut status))?;
            if status == ffi::H5D_FILL_VALUE_USER_DEFINED {
                quietly!(self, H5Pget_fill_value(creation, element, fill.as_mut_ptr().cast()))?;
            }
            Some(Content {
                filters: filters.filter(|_| deflates <= 1),
                fill: (time != ffi::H5D_FILL_TIME_NEVER && status != ffi::H5D_FILL_VALUE_UNDEFINED).then_some(fill),
                has_unfiltered_edges: count > 0 && options != 0,
            })
        }
    }

    fn filter(&self, creation: Id, n: u32) -> Option<Filter> {
        let (mut values, mut count) = ([0u32; 2], 2);
        // SAFETY: the array has the room given, and the other pointers may be null.
        unsafe {
            let id = quietly!(
                self,
                H5Pget_filter2(creation, n, null_mut(), &mut count, values.as_mut_ptr(), 0, null_mut(), null_mut())
            )?;
            let filter = match (id, count, values[0]) {
                (ffi::H5Z_FILTER_DEFLATE, 1, level @ 0..=9) => Filter::Deflate(level as u8),
                (ffi::H5Z_FILTER_SHUFFLE, 1, size @ 1..) => Filter::Shuffle(size as usize),
                (ffi::H5Z_FILTER_FLETCHER32, ..) => Filter::Fletcher32,
                _ => return None,
            };
            (quietly!(self, H5Zfilter_avail(id))? > 0).then_some(filter)
        }
    }

    pub fn stored_chunk_bytes(&self, dataset: Id, offset: &[u64]) -> Option<u64> {
        let mut bytes = 0;
        // SAFETY: the offset has room for any rank.
        unsafe { quietly!(self, H5Dget_chunk_storage_size(dataset, padded(offset).as_ptr(), &mut bytes))? };
        Some(bytes)
    }

    /// Finds a chunk in the file with this descriptor, by watching HDF5 begin to read it. The calls that give an
    /// address walk the whole index. It takes the chunk out of HDF5's cache, and stores it if it is dirty there.
    pub fn locate(&self, dataset: Id, offset: &[u64], descriptor: c_int) -> Option<Location> {
        self.silence();
        self.api.discarded.note(-1, 0, 0);
        let Some(mask) = self.read_chunk_to_nowhere(dataset, offset) else {
            return self.why_chunk_is_missing();
        };
        let [fd, address, bytes] = self.api.discarded.0.each_ref().map(|word| word.load(Relaxed));
        (fd == descriptor as u64).then_some(Location::Stored(StoredChunk { address, bytes, mask }))
    }

    /// After a failed read of a chunk. Only the error's text tells one that does not exist from an unreadable index.
    pub(super) fn why_chunk_is_missing(&self) -> Option<Location> {
        self.cause(|cause| match cause.to_bytes() {
            b"chunk address isn't defined" => Some(Location::Absent),
            b"storage is not initialized" => Some(Location::NoStorage),
            _ => None,
        })
    }

    /// Takes a chunk out of HDF5's cache, storing it if it is dirty. Only for a chunk that exists: a failure is then a
    /// failed store, which the program must see.
    pub fn evict_chunk(&self, dataset: Id, offset: &[u64; H5S_MAX_RANK]) -> Result<(), Errors> {
        self.for_program(|| self.read_chunk_to_nowhere(dataset, offset).map(drop))
    }

    /// Gives the chunk's mask. Only in a file with a plain descriptor.
    fn read_chunk_to_nowhere(&self, dataset: Id, offset: &[u64]) -> Option<u32> {
        // SAFETY: see `DISCARD`.
        unsafe { self.read_chunk(dataset, offset, (&raw const DISCARD).cast_mut()) }
    }

    /// Reads a chunk as it is stored, and gives its mask.
    ///
    /// # Safety
    /// `buffer` must have room for that.
    pub(super) unsafe fn read_chunk(&self, dataset: Id, offset: &[u64], buffer: *mut u8) -> Option<u32> {
        let offset = padded(offset);
        let (offset, buffer, mut mask, mut size) = (offset.as_ptr(), buffer.cast(), 0, usize::MAX);
        // SAFETY: the offset has room for any rank, and the caller vouches for the buffer.
        unsafe {
            match self.api.functions.H5Dread_chunk2 {
                Some(_) => plainly!(self, H5Dread_chunk2(dataset, Id::DEFAULT, offset, &mut mask, buffer, &mut size))?,
                None => plainly!(self, H5Dread_chunk(dataset, Id::DEFAULT, offset, &mut mask, buffer))?,
            }
        };
        Some(mask)
    }

    /// `stored` has been through all the dataset's filters.
    pub fn store_chunk(&self, dataset: Id, offset: &[u64], stored: &[u8]) -> Result<(), Errors> {
        let (offset, data) = (padded(offset), stored.as_ptr().cast());
        // SAFETY: the offset has room for any rank, and the size is that of the data.
        self.noting_errors(|| unsafe {
            quietly!(self, H5Dwrite_chunk(dataset, Id::DEFAULT, 0, offset.as_ptr(), stored.len(), data)).map(drop)
        })
    }

    /// Moves a chunk as the program would, through HDF5's filters and cache.
    pub fn transfer_chunk(&self, dataset: Id, place: ChunkBox, chunk: &mut [u8], writes: bool) -> Result<(), Errors> {
        let element = self.noting_errors(|| self.type_of(dataset))?;
        assert_eq!(
            Some(chunk.len()),
            self.type_bytes(element.id).map(|bytes| bytes * place.shape.iter().product::<u64>() as usize)
        );
        let in_memory = self.noting_errors(|| self.new_box(place.shape, None, &place.clipped))?;
        let in_file = self.noting_errors(|| self.new_box(place.extent, Some(&place.offset), &place.clipped))?;
        self.silence();
        self.noting_errors(|| {
            self.transfer([dataset, element.id, in_memory.id, in_file.id, Id::DEFAULT], chunk.into(), writes)
        })
    }

    /// Makes a part of one of the program's transfers, whose failure is that of the whole. The dataspace in memory
    /// must select only elements of `memory`.
    pub fn transfer_for_program(&self, ids: [Id; 5], memory: Memory, writes: bool) -> Result<(), Errors> {
        self.silence();
        self.noting_errors(|| self.transfer(ids, memory, writes))
    }

    fn transfer(
        &self,
        [dataset, element, in_memory, in_file, list]: [Id; 5],
        memory: Memory,
        writes: bool,
    ) -> Option<()> {
        let data = memory.address().cast();
        // SAFETY: the callers select only elements of the buffer.
        unsafe {
            match writes {
                true => plainly!(self, H5Dwrite(dataset, element, in_memory, in_file, list, data)).map(drop),
                false => plainly!(self, H5Dread(dataset, element, in_memory, in_file, list, data)).map(drop),
            }
        }
    }

    /// Whether HDF5 allocates a dataset's storage without writing to it.
    pub fn is_left_unfilled(&self, dataset: Id) -> Option<bool> {
        let (creation, mut time, mut status) = (self.creation_of(dataset)?, 0, 0);
        // SAFETY: the pointers are to locals of the declared types.
        unsafe {
            quietly!(self, H5Pget_fill_time(creation.id, &mut time))?;
            quietly!(self, H5Pfill_value_defined(creation.id, &mut status))?;
        }
        let fills = time != ffi::H5D_FILL_TIME_NEVER && status == ffi::H5D_FILL_VALUE_USER_DEFINED;
        Some(!fills && self.is_plain(self.type_of(dataset)?.id, true)?)
    }

    /// Runs `change` on a dataset, and then gives the selected elements back the values that they had before it.
    pub fn keeping_selection(
        &self,
        dataset: Id,
        selection: Id,
        change: impl FnOnce() -> Result<(), Errors>,
    ) -> Result<(), Errors> {
        let (element, count) = self.noting_errors(|| self.type_of(dataset).zip(self.selected(selection)))?;
        let bytes = count as usize * self.noting_errors(|| self.type_bytes(element.id))?;
        let (in_memory, mut kept) = self.noting_errors(|| self.new_space(&[count], &[count]).zip(Buffer::of(bytes)))?;
        let ids = [dataset, element.id, in_memory.id, selection, Id::DEFAULT];
        self.transfer_for_program(ids, (&mut kept[..]).into(), false)?;
        change()?;
        self.transfer_for_program(ids, (&mut kept[..]).into(), true)
    }

    /// Over at least so many bytes at the start of a contiguous dataset, some rows of one axis at a time.
    pub fn write_zeros(&self, dataset: Id, bytes: u64) -> Result<(), Errors> {
        const AT_ONCE: u64 = 1 << 20;
        let (element, extent) = self.noting_errors(|| self.type_of(dataset).zip(self.extent(dataset)))?;
        let element_bytes = self.noting_errors(|| self.type_bytes(element.id))? as u64;
        let step = |axis: usize| extent[axis + 1..].iter().product::<u64>() * element_bytes;
        let axis = (0..extent.len()).find(|&axis| step(axis) <= AT_ONCE).unwrap_or(extent.len() - 1);
        let (mut zeros, mut done) = (vec![0u8; AT_ONCE.max(element_bytes) as usize], 0);
        while done < bytes.min(step(0) * extent[0]) {
            let offset: Dims = (0..extent.len()).map(|n| done / step(n) % extent[n]).collect();
            let rows = (zeros.len() as u64 / step(axis)).min(extent[axis] - offset[axis]);
            let rows = rows.min((bytes - done).div_ceil(step(axis)));
            let shape: Dims =
                std::iter::repeat_n(1, axis).chain([rows]).chain(extent[axis + 1..].iter().copied()).collect();
            let size = rows * step(axis);
            let place = ChunkBox { extent: &extent, offset, shape: &shape, clipped: shape.clone() };
            self.transfer_chunk(dataset, place, &mut zeros[..size as usize], true)?;
            done += size;
        }
        Ok(())
    }

    pub fn set_extent(&self, dataset: Id, extent: &[u64]) -> Result<(), Errors> {
        // SAFETY: the extent has room for any rank.
        self.noting_errors(|| unsafe { quietly!(self, H5Dset_extent(dataset, padded(extent).as_ptr())).map(drop) })
    }
}
