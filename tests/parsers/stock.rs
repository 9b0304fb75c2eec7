//! The oracle for chunks: a dataset of one chunk in stock HDF5, in a file that exists only in memory.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use hdf5_sys::{h5::*, h5d::*, h5e::*, h5f::*, h5i::*, h5p::*, h5s::*, h5t::*};

use crate::filter::Filter;

const NAME: *const c_char = c"data".as_ptr();

pub struct Dataset {
    file: hid_t,
    element: hid_t,
    id: hid_t,
    bytes: usize,
}

#[track_caller]
fn checked<T: Copy + Into<i64>>(result: T) -> T {
    assert!(result.into() >= 0);
    result
}

impl Dataset {
    /// HDF5 shuffles by the size of an element. One dataset may exist at a time.
    pub fn new(filters: &[Filter], element_bytes: usize, bytes: usize) -> Self {
        let length = (bytes / element_bytes) as hsize_t;
        // SAFETY: the pointers are to locals of the declared types, or null where that is allowed.
        unsafe {
            checked(H5open());
            checked(H5Eset_auto2(H5E_DEFAULT, None, null_mut()));
            let (access, creation) = (H5Pcreate(*H5P_CLS_FILE_ACCESS), H5Pcreate(*H5P_CLS_DATASET_CREATE));
            checked(H5Pset_fapl_core(access, 4096, 0));
            // Without a cache, each transfer runs the filters.
            checked(H5Pset_cache(access, 0, 0, 0, 1.0));
            checked(H5Pset_chunk(creation, 1, &length));
            for filter in filters {
                checked(match *filter {
                    Filter::Deflate(level) => H5Pset_deflate(creation, level.into()),
                    Filter::Shuffle(_) => H5Pset_shuffle(creation),
                    Filter::Fletcher32 => H5Pset_fletcher32(creation),
                    Filter::Plugin(_) => unreachable!("tests/filters has those"),
                });
            }
            let file = checked(H5Fcreate(c"in memory".as_ptr(), H5F_ACC_TRUNC, H5P_DEFAULT, access));
            let (element, space) = (H5Tcreate(H5T_OPAQUE, element_bytes), H5Screate_simple(1, &length, null()));
            let id = checked(H5Dcreate2(file, NAME, element, space, H5P_DEFAULT, creation, H5P_DEFAULT));
            _ = [access, creation, space].map(|id| checked(H5Idec_ref(id)));
            Self { file, element, id, bytes }
        }
    }

    /// The bytes that HDF5 stores for this chunk.
    pub fn encode(self, chunk: &[u8]) -> Vec<u8> {
        assert_eq!(chunk.len(), self.bytes);
        let mut mask = 0;
        // SAFETY: each buffer has the size that HDF5 expects.
        unsafe {
            checked(H5Dwrite(self.id, self.element, H5S_ALL, H5S_ALL, H5P_DEFAULT, chunk.as_ptr().cast()));
            let mut stored = vec![0u8; H5Dget_storage_size(self.id) as usize];
            checked(H5Dread_chunk1(self.id, H5P_DEFAULT, &0, &mut mask, stored.as_mut_ptr().cast()));
            assert_eq!(mask, 0);
            stored
        }
    }

    /// What a program reads from a chunk that was stored so. HDF5 overruns its buffer if that decodes to too little.
    pub fn decode(mut self, stored: &[u8], mask: u32) -> Option<Vec<u8>> {
        let mut chunk = vec![0u8; self.bytes];
        let into: *mut c_void = chunk.as_mut_ptr().cast();
        // SAFETY: each buffer has the size that HDF5 expects.
        unsafe {
            checked(H5Dwrite_chunk(self.id, H5P_DEFAULT, mask, &0, stored.len(), stored.as_ptr().cast()));
            // Until it is closed, HDF5 1.10 goes by the mask that the chunk had before.
            checked(H5Dclose(self.id));
            self.id = checked(H5Dopen2(self.file, NAME, H5P_DEFAULT));
            (H5Dread(self.id, self.element, H5S_ALL, H5S_ALL, H5P_DEFAULT, into) >= 0).then_some(chunk)
        }
    }
}

impl Drop for Dataset {
    fn drop(&mut self) {
        // SAFETY: the ids are ours.
        _ = [self.id, self.element, self.file].map(|id| unsafe { H5Idec_ref(id) });
    }
}
