//! Files, their drivers and their metadata caches.

use std::ffi::{CString, c_int};
use std::os::fd::RawFd;
use std::ptr::null_mut;

use super::ffi::{self, CacheConfig, Id};
use super::session::{Owned, Session, Variable, quietly};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Read,
    Write,
    Swmr,
}

/// A metadata cache's limit and content, in the bytes that entries take on disk.
#[derive(Clone, Copy, Debug)]
pub struct CacheUse {
    pub limit: u64,
    pub held: u64,
}

impl Session<'_> {
    pub fn file_of(&self, object: Id) -> Option<Owned<'_>> {
        // SAFETY: no pointers.
        self.own(unsafe { quietly!(self, H5Iget_file_id(object)) })
    }

    pub fn file_name(&self, object: Id) -> Option<Vec<u8>> {
        // SAFETY: the buffer has the size given.
        self.string(|text, size| unsafe { quietly!(self, H5Fget_name(object, text, size)) })
    }

    pub fn open_for_reading(&self, name: &[u8]) -> Option<Owned<'_>> {
        let name = CString::new(name).ok()?;
        // SAFETY: the name ends in a zero.
        self.own(unsafe { quietly!(self, H5Fopen(name.as_ptr(), ffi::H5F_ACC_RDONLY, Id::DEFAULT)) })
    }

    pub fn intent(&self, file: Id) -> Option<Intent> {
        let mut flags = 0;
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Fget_intent(file, &mut flags))? };
        Some(match flags {
            _ if flags & (ffi::H5F_ACC_SWMR_READ | ffi::H5F_ACC_SWMR_WRITE) != 0 => Intent::Swmr,
            _ if flags & ffi::H5F_ACC_RDWR != 0 => Intent::Write,
            _ => Intent::Read,
        })
    }

    /// False under a VOL connector other than HDF5's own.
    pub fn is_native(&self, file: Id) -> bool {
        if self.api.functions.H5VLget_connector_name.is_none() {
            return true;
        }
        let mut name = [0u8; 8];
        // SAFETY: the buffer has the size given.
        unsafe { quietly!(self, H5VLget_connector_name(file, name.as_mut_ptr().cast(), name.len())) };
        name.starts_with(b"native\0")
    }

    /// `None` for a file under MPI-IO. Its list holds a copy of the communicator, which all ranks must make together.
    /// The caller has to rule out a driver that wraps MPI-IO, such as `family`.
    pub fn file_access(&self, file: Id) -> Option<Owned<'_>> {
        // SAFETY: the pointer is to a temporary of the declared type. Under any other driver the call fails.
        unsafe { quietly!(self, H5Fget_mpi_atomicity(file, &mut false)) }.is_none().then_some(())?;
        // SAFETY: no pointers.
        self.own(unsafe { quietly!(self, H5Fget_access_plist(file)) })
    }

    pub fn closes_strongly(&self, file: Id) -> Option<bool> {
        let (access, mut degree) = (self.file_access(file)?, 0);
        // SAFETY: the pointer is to a local of the declared type.
        unsafe { quietly!(self, H5Pget_fclose_degree(access.id, &mut degree))? };
        Some(degree == ffi::H5F_CLOSE_STRONG)
    }

    /// The descriptor of a file that uses the default driver, `sec2`, without a page buffer. `access` is the list
    /// that it was first opened with.
    pub fn plain_descriptor(&self, file: Id, access: Id) -> Option<RawFd> {
        let access = if access == Id::DEFAULT { self.variable(Variable::DefaultFileAccess)? } else { access };
        let (mut page_buffer, mut handle) = (0, null_mut());
        // SAFETY: the pointers are null where that is allowed, or to locals. The handle of `sec2` points to an `int`.
        unsafe {
            let sec2 = self.variable(Variable::Sec2Driver).or_else(|| quietly!(self, H5FD_sec2_init()))?;
            quietly!(self, H5Pget_page_buffer_size(access, &mut page_buffer, null_mut(), null_mut()));
            quietly!(self, H5Pget_driver(access)).filter(|&driver| driver == sec2 && page_buffer == 0)?;
            quietly!(self, H5Fget_vfd_handle(file, access, &mut handle))?;
            handle.cast::<c_int>().as_ref().copied()
        }
    }

    /// `initial_size` in the result is the cache's present limit.
    pub fn cache_config(&self, file: Id) -> Option<Box<CacheConfig>> {
        let mut config = Box::new(CacheConfig::blank());
        // SAFETY: the struct is `H5AC_cache_config_t`.
        unsafe { quietly!(self, H5Fget_mdc_config(file, &mut *config))? };
        Some(config)
    }

    /// A lower limit takes effect when the cache is next used.
    pub fn set_cache_config(&self, file: Id, config: &CacheConfig) -> Option<()> {
        // SAFETY: the struct is `H5AC_cache_config_t`.
        unsafe { quietly!(self, H5Fset_mdc_config(file, config)).map(drop) }
    }

    pub fn cache_use(&self, file: Id) -> Option<CacheUse> {
        let (mut limit, mut held) = (0, 0);
        // SAFETY: the pointers are null, which is allowed, or to locals.
        unsafe { quietly!(self, H5Fget_mdc_size(file, &mut limit, null_mut(), &mut held, null_mut()))? };
        Some(CacheUse { limit: limit as u64, held: held as u64 })
    }

    /// What a failed flush could not write stays dirty, so the program meets the error at its own flush or close.
    pub fn flush(&self, object: Id) -> Option<()> {
        // SAFETY: no pointers.
        unsafe { quietly!(self, H5Fflush(object, ffi::H5F_SCOPE_LOCAL)).map(drop) }
    }
}
