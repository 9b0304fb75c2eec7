//! Opening and creating datasets, their extents, and where their data lies.

use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;

use super::errors::Errors;
use super::ffi::{self, Id};
use super::objects::ObjectKey;
use super::session::{CallError, Owned, Session, ask, quietly};
use super::spaces::{Space, padded};

/// The arguments of `H5Dcreate2`, but for the link's creation list.
pub struct NewDataset<'a> {
    pub location: Id,
    pub name: &'a CStr,
    pub datatype: Id,
    pub dataspace: Id,
    pub creation: Id,
    pub access: Id,
}

impl Session<'_> {
    /// Not for a virtual dataset: HDF5 would mark it as set up, and open sources to bring its extent up to date.
    pub(super) fn space_of(&self, dataset: Id) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        self.own(unsafe { ask!(self, H5Dget_space(dataset)) })
    }

    /// `None` for a dataset that may be virtual.
    pub fn extent(&self, dataset: Id) -> Option<Vec<u64>> {
        if self.may_be_virtual(dataset) {
            return None;
        }
        Some(self.space_extent(self.space_of(dataset)?.id)?.extent.to_vec())
    }

    pub fn set_extent(&self, dataset: Id, extent: &[u64]) -> Result<(), Errors> {
        // SAFETY: the extent has room for any rank.
        unsafe { quietly!(self, H5Dset_extent(dataset, padded(extent).as_ptr())) }.map_err(|_| self.errors())?;
        Ok(())
    }

    /// For a chunked dataset: whether its dataspace has the new encoding. `None` if we can make none like it, as in an
    /// old file whose dataspaces lack maximum sizes.
    pub fn space_has_new_encoding(&self, dataset: Id) -> Option<bool> {
        let own = self.space_of(dataset)?;
        let Space { extent, max_dims, .. } = self.space_extent(own.id)?;
        // SAFETY: no pointers.
        let is_usual = unsafe { ask!(self, H5Sextent_equal(own.id, self.new_space(&extent, &max_dims)?.id))? } > 0;
        if is_usual { self.has_new_encoding(own.id) } else { None }
    }

    /// These two calls hardly count, where fetching the creation list would add a third to the time of an open.
    pub fn is_chunked(&self, dataset: Id) -> bool {
        !self.has_address(dataset) && self.chunk_index(dataset).is_some()
    }

    pub fn chunk_index(&self, dataset: Id) -> Option<c_int> {
        let mut kind = 0;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { ask!(self, H5Dget_chunk_index_type(dataset, &mut kind))? };
        Some(kind)
    }

    /// Only a contiguous dataset that has been written to has one.
    pub fn address(&self, dataset: Id) -> Option<u64> {
        // SAFETY: no pointers.
        unsafe { ask!(self, H5Dget_offset(dataset)) }
    }

    pub fn storage_size(&self, dataset: Id) -> u64 {
        // SAFETY: no pointers.
        unsafe { ask!(self, H5Dget_storage_size(dataset)) }.unwrap_or(0)
    }

    pub fn has_address(&self, dataset: Id) -> bool {
        self.address(dataset).is_some()
    }

    pub fn open_dataset(&self, location: Id, path: &[u8]) -> Option<Owned<'_>> {
        let path = CString::new(path).ok()?;
        // SAFETY: the path ends in a zero.
        self.own(unsafe { ask!(self, H5Dopen2(location, path.as_ptr(), Id::DEFAULT)) })
    }

    /// The only call that takes both an address and an access list.
    pub fn open_dataset_at(&self, file: Id, key: ObjectKey, access: Id) -> Option<Owned<'_>> {
        let reference = (&raw const key.address).cast();
        // SAFETY: an object reference is an address.
        self.own(unsafe { ask!(self, H5Rdereference2(file, access, ffi::H5R_OBJECT, reference)) })
    }

    /// What `H5Dcreate1` does, with an access list.
    pub fn create_dataset(&self, new: NewDataset) -> Result<Id, CallError> {
        let NewDataset { location, name, datatype, dataspace, creation, access } = new;
        // SAFETY: the name ends in a zero.
        unsafe {
            quietly!(self, H5Dcreate2(location, name.as_ptr(), datatype, dataspace, Id::DEFAULT, creation, access))
        }
    }

    pub fn has_link_callback(&self, access: Id) -> bool {
        let (mut callback, mut data) = (0, null_mut());
        if access != Id::DEFAULT {
            // SAFETY: the pointers are to locals of the declared types.
            unsafe { ask!(self, H5Pget_elink_cb(access, &mut callback, &mut data)) };
        }
        callback != 0
    }
}
