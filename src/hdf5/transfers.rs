//! Our own calls of `H5Dread` and `H5Dwrite`, and what can be asked about the program's.

use super::errors::Errors;
use super::ffi::{Id, IdKind};
use super::session::{Session, Variable, ask, plainly};
use super::spaces::{Dims, Space};
use crate::sys::bytes::Buffer;

/// Zeros are written from a buffer of this size: enough to hide the cost of a call.
const ZEROS_AT_ONCE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Read,
    Write,
}

/// The ids that `H5Dread` and `H5Dwrite` take.
#[derive(Clone, Copy)]
pub struct TransferIds {
    pub dataset: Id,
    pub memory_type: Id,
    pub memory_space: Id,
    pub file_space: Id,
    pub list: Id,
}

#[derive(Default)]
pub struct TransferSize {
    pub elements: u64,
    /// In memory.
    pub element_bytes: u64,
}

/// The part of one chunk that lies within its dataset.
pub struct ChunkBox<'a> {
    pub extent: &'a [u64],
    pub offset: Dims,
    pub shape: &'a [u64],
    pub clipped: Dims,
}

impl Session<'_> {
    /// How much a read or write has just moved.
    pub fn transfer_size(&self, dataset: Id, memory_type: Id, file_space: Id) -> Option<TransferSize> {
        let whole = if file_space.is(IdKind::Dataspace) { None } else { Some(self.space_after_transfer(dataset)?) };
        let space = whole.as_ref().map_or(file_space, |space| space.id);
        // SAFETY: no pointers. HDF5 has just accepted both ids.
        unsafe {
            let elements = plainly!(self, H5Sget_select_npoints(space)).ok()? as u64;
            let element_bytes = plainly!(self, H5Tget_size(memory_type)).ok()? as u64;
            Some(TransferSize { elements, element_bytes })
        }
    }

    /// The dataspace of a dataset that HDF5 has just read or written.
    pub fn transferred_space(&self, dataset: Id) -> Option<Space> {
        self.space_extent(self.space_after_transfer(dataset)?.id)
    }

    /// Whether HDF5 would take this id for a transfer list.
    pub fn is_transfer_list(&self, list: Id) -> bool {
        if list == Id::DEFAULT {
            return true;
        }
        let Some(class) = self.variable(Variable::TransferClass) else { return false };
        // SAFETY: no pointers.
        unsafe { ask!(self, H5Pisa_class(list, class)) == Some(1) }
    }

    pub fn equals_default_transfer_list(&self, list: Id) -> bool {
        if list == Id::DEFAULT {
            return true;
        }
        let Some(default) = self.variable(Variable::DefaultTransfer) else { return false };
        // SAFETY: no pointers.
        unsafe { ask!(self, H5Pequal(list, default)) == Some(1) }
    }

    /// Calls `H5Dread` or `H5Dwrite`.
    ///
    /// # Safety
    /// As for those: `buffer` must hold every element that the ids select in memory. For a read those must be
    /// writable, and for a write any pointers in them must be valid.
    pub unsafe fn transfer(&self, direction: Direction, ids: TransferIds, buffer: *mut u8) -> Result<(), Errors> {
        let TransferIds { dataset, memory_type, memory_space, file_space, list } = ids;
        let buffer = buffer.cast();
        self.silence();
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            match direction {
                Direction::Read => {
                    plainly!(self, H5Dread(dataset, memory_type, memory_space, file_space, list, buffer))
                }
                Direction::Write => {
                    plainly!(self, H5Dwrite(dataset, memory_type, memory_space, file_space, list, buffer))
                }
            }
        };
        outcome.map_err(|_| self.errors())?;
        Ok(())
    }

    /// Reads a chunk as the program would, through HDF5's filters and cache.
    pub fn read_box(&self, dataset: Id, place: ChunkBox, chunk: &mut [u8]) -> Result<(), Errors> {
        // SAFETY: the bytes are writable.
        unsafe { self.transfer_box(Direction::Read, dataset, place, chunk) }
    }

    /// Writes a chunk in the same way.
    ///
    /// # Safety
    /// If the dataset's elements hold pointers, those in `chunk` must be null or valid.
    pub unsafe fn write_box(&self, dataset: Id, place: ChunkBox, chunk: &[u8]) -> Result<(), Errors> {
        // SAFETY: the caller's promise. With the default list and no conversion, HDF5 only reads the bytes.
        unsafe { self.transfer_box(Direction::Write, dataset, place, std::ptr::from_ref(chunk).cast_mut()) }
    }

    /// # Safety
    /// `chunk` must be live: writable for a read, and as [`write_box`](Self::write_box) says for a write.
    unsafe fn transfer_box(
        &self,
        direction: Direction,
        dataset: Id,
        place: ChunkBox,
        chunk: *mut [u8],
    ) -> Result<(), Errors> {
        let datatype = self.type_of(dataset).ok_or_else(|| self.errors())?;
        let box_bytes = |element_bytes| {
            place.shape.iter().try_fold(element_bytes, |bytes: usize, &side| bytes.checked_mul(side as usize))
        };
        assert_eq!(Some(chunk.len()), self.type_bytes(datatype.id).and_then(box_bytes));
        let in_memory = self.new_box(place.shape, None, &place.clipped).ok_or_else(|| self.errors())?;
        let in_file = self.new_box(place.extent, Some(&place.offset), &place.clipped).ok_or_else(|| self.errors())?;
        let ids = TransferIds {
            dataset,
            memory_type: datatype.id,
            memory_space: in_memory.id,
            file_space: in_file.id,
            list: Id::DEFAULT,
        };
        // SAFETY: the dataspace in memory has the size that was checked above, and HDF5 refuses a selection outside it.
        unsafe { self.transfer(direction, ids, chunk.cast()) }
    }

    /// Runs `change` on a dataset, and then gives the selected elements back the values that they had before it.
    pub fn keeping_selection(
        &self,
        dataset: Id,
        selection: Id,
        change: impl FnOnce() -> Result<(), Errors>,
    ) -> Result<(), Errors> {
        let (datatype, count) = self.type_of(dataset).zip(self.selected(selection)).ok_or_else(|| self.errors())?;
        let element_bytes = self.type_bytes(datatype.id).ok_or_else(|| self.errors())?;
        let in_memory = self.new_space(&[count], &[count]).ok_or_else(|| self.errors())?;
        let mut kept = Buffer::zeroed((count as usize).saturating_mul(element_bytes)).map_err(|_| self.errors())?;
        let ids = TransferIds {
            dataset,
            memory_type: datatype.id,
            memory_space: in_memory.id,
            file_space: selection,
            list: Id::DEFAULT,
        };
        // SAFETY: the buffer has room for the whole dataspace in memory.
        unsafe { self.transfer(Direction::Read, ids, kept.as_mut_ptr())? };
        change()?;
        // SAFETY: as above, and it holds what HDF5 has put there.
        unsafe { self.transfer(Direction::Write, ids, kept.as_mut_ptr()) }
    }

    /// Over at least so many bytes at the start of a contiguous dataset, some rows of one axis at a time.
    pub fn write_zeros(&self, dataset: Id, bytes: u64) -> Result<(), Errors> {
        let (datatype, extent) = self.type_of(dataset).zip(self.extent(dataset)).ok_or_else(|| self.errors())?;
        let element_bytes = self.type_bytes(datatype.id).ok_or_else(|| self.errors())? as u64;
        let step = |axis: usize| extent[axis + 1..].iter().product::<u64>() * element_bytes;
        let axis = (0..extent.len()).find(|&axis| step(axis) <= ZEROS_AT_ONCE).unwrap_or(extent.len() - 1);
        let zeros = vec![0u8; ZEROS_AT_ONCE.max(element_bytes) as usize];
        let mut done = 0;
        while done < bytes.min(step(0) * extent[0]) {
            let offset: Dims = (0..extent.len()).map(|n| done / step(n) % extent[n]).collect();
            let rows = (zeros.len() as u64 / step(axis)).min(extent[axis] - offset[axis]);
            let rows = rows.min((bytes - done).div_ceil(step(axis)));
            let shape: Dims =
                std::iter::repeat_n(1, axis).chain([rows]).chain(extent[axis + 1..].iter().copied()).collect();
            let size = rows * step(axis);
            let place = ChunkBox { extent: &extent, offset, shape: &shape, clipped: shape.clone() };
            // SAFETY: any pointer among zeros is null.
            unsafe { self.write_box(dataset, place, &zeros[..size as usize])? };
            done += size;
        }
        Ok(())
    }
}
