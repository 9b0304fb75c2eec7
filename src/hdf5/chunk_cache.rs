//! The settings of HDF5's own chunk cache, in files, datasets and access lists.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use super::ffi::Id;
use super::session::{CallError, Owned, Session, Variable, ask, quietly};

/// The settings of HDF5's chunk cache. In a dataset's access list, each may be left to the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChunkCache {
    pub slots: usize,
    pub bytes: usize,
    pub w0: f64,
}

impl ChunkCache {
    const LEFT_TO_FILE: Self = Self { slots: usize::MAX, bytes: usize::MAX, w0: -1.0 };

    pub fn or(self, file: Self) -> Self {
        let size = |own, file| if own == usize::MAX { file } else { own };
        let w0 = if self.w0 < 0.0 { file.w0 } else { self.w0 };
        Self { slots: size(self.slots, file.slots), bytes: size(self.bytes, file.bytes), w0 }
    }
}

impl Session<'_> {
    fn is_dataset_access(&self, list: Id) -> bool {
        let class = self.variable(Variable::DatasetAccessClass).filter(|_| list != Id::DEFAULT);
        // SAFETY: no pointers.
        class.is_some_and(|class| unsafe { ask!(self, H5Pisa_class(list, class)) } == Some(1))
    }

    /// What an access list holds. The usual getter would put the library's defaults in place of the file's.
    pub fn chunk_cache_in(&self, access: Id) -> ChunkCache {
        let mut cache = ChunkCache::LEFT_TO_FILE;
        if self.is_dataset_access(access) {
            let fields: [(&CStr, *mut c_void); 3] = [
                (c"rdcc_nslots", (&raw mut cache.slots).cast()),
                (c"rdcc_nbytes", (&raw mut cache.bytes).cast()),
                (c"rdcc_w0", (&raw mut cache.w0).cast()),
            ];
            for (name, field) in fields {
                // SAFETY: these properties are two `size_t` and a `double` in every version.
                // One that cannot be read stays left to the file.
                unsafe { ask!(self, H5Pget(access, name.as_ptr(), field)) };
            }
        }
        cache
    }

    pub fn chunk_cache_of_dataset(&self, dataset: Id) -> Option<ChunkCache> {
        // SAFETY: no pointers.
        Some(self.chunk_cache_in(self.own(unsafe { ask!(self, H5Dget_access_plist(dataset)) })?.id))
    }

    pub fn chunk_cache_of_file(&self, file: Id) -> Option<ChunkCache> {
        let ChunkCache { mut slots, mut bytes, mut w0 } = ChunkCache::LEFT_TO_FILE;
        let access = self.file_access(file)?;
        // SAFETY: the pointers are null, which is allowed, or to locals.
        unsafe { ask!(self, H5Pget_cache(access.id, null_mut(), &mut slots, &mut bytes, &mut w0))? };
        Some(ChunkCache { slots, bytes, w0 })
    }

    pub fn set_chunk_cache(&self, access: Id, cache: ChunkCache) -> Result<(), CallError> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Pset_chunk_cache(access, cache.slots, cache.bytes, cache.w0))? };
        Ok(())
    }

    /// The program's dataset access list, or a default one, with another chunk cache.
    pub fn access_with(&self, programs: Id, cache: ChunkCache) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        let access = self.own(unsafe {
            if self.is_dataset_access(programs) {
                ask!(self, H5Pcopy(programs))
            } else {
                ask!(self, H5Pcreate(self.variable(Variable::DatasetAccessClass)?))
            }
        })?;
        self.set_chunk_cache(access.id, cache).ok()?;
        Some(access)
    }
}
