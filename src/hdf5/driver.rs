//! The default file driver, `sec2`, into whose table of functions we put four of our own.
//!
//! Only there does HDF5 say whether a block is metadata or raw data, and that it has just flushed a whole file, which
//! it also does in calls that do not look like it. The table is a public struct, of which HDF5 keeps a copy on the heap.
//! tests/attaching/test_declarations.py checks the positions in it against each release's headers.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::ffi::Id;
use super::version::Version;
use crate::sys::c_heap::cast;

/// The type of raw data. HDF5 also gives it to global heaps, though they go to the metadata cache.
pub const H5FD_MEM_DRAW: c_int = 3;

/// An open file of `sec2`: an `H5FD_t`, and the descriptor.
#[repr(C)]
pub struct Sec2File {
    driver_id: Id,
    cls: *mut usize,
    rest: [u64; 8],
    pub fd: RawFd,
}

/// Positions in an `H5FD_class_t`, in words.
struct Positions {
    name: usize,
    get_eoa: usize,
    read: usize,
    write: usize,
    flush: usize,
    truncate: usize,
}

const BEFORE_1_13: Positions = Positions { name: 0, get_eoa: 21, read: 25, write: 26, flush: 27, truncate: 28 };
/// It begins with a version of its own.
const SINCE_1_14: Positions = Positions { name: 1, get_eoa: 22, read: 26, write: 27, flush: 32, truncate: 33 };
const CLASS_VERSION: u32 = 1;

pub type ReadOrWrite = unsafe extern "C" fn(*mut Sec2File, c_int, Id, u64, usize, *mut c_void) -> c_int;
/// The last argument says whether the file is closing. It is an `int` in some builds, and a `bool` in others.
pub type Flush = unsafe extern "C" fn(*mut Sec2File, Id, c_int) -> c_int;

/// The functions that stand in for the driver's. `sec2` has no `flush` of its own.
pub struct DriverHooks {
    pub read: ReadOrWrite,
    pub write: ReadOrWrite,
    pub truncate: Flush,
    pub flush: Flush,
}

pub struct Driver {
    hooks: DriverHooks,
    /// Where the library lies.
    code: Range<usize>,
    version: Version,
    is_hooked: AtomicBool,
    real_read: AtomicUsize,
    real_write: AtomicUsize,
    real_truncate: AtomicUsize,
}

impl Driver {
    pub fn new(hooks: DriverHooks, code: Range<usize>, version: Version) -> Self {
        Self {
            hooks,
            code,
            version,
            is_hooked: AtomicBool::new(false),
            real_read: AtomicUsize::new(0),
            real_write: AtomicUsize::new(0),
            real_truncate: AtomicUsize::new(0),
        }
    }

    pub fn is_hooked(&self) -> bool {
        self.is_hooked.load(Relaxed)
    }

    /// After `H5close`, HDF5 makes a new copy of the table.
    pub fn closed(&self) {
        self.is_hooked.store(false, Relaxed);
    }

    /// These three are for the hooks, which run only once the real functions are known.
    pub fn real_read(&self) -> Option<ReadOrWrite> {
        // SAFETY: the address is 0, or was in that place of the table.
        unsafe { cast(self.real_read.load(Relaxed)) }
    }

    pub fn real_write(&self) -> Option<ReadOrWrite> {
        // SAFETY: as above.
        unsafe { cast(self.real_write.load(Relaxed)) }
    }

    pub fn real_truncate(&self) -> Option<Flush> {
        // SAFETY: as above.
        unsafe { cast(self.real_truncate.load(Relaxed)) }
    }

    /// DriverHooks the table that a file uses, unless that has been done. Gives the end of what HDF5 uses of the file, or
    /// `None` if anything is not as we know it.
    ///
    /// # Safety
    /// `handle` must be what `H5Fget_vfd_handle` has just given for a file of the driver `sec2`.
    pub(super) unsafe fn hook(&self, handle: *mut c_void, sec2: Id) -> Option<u64> {
        let at = match self.version {
            Version(1, 10, 1..) | Version(1, 12, _) => BEFORE_1_13,
            Version(1, 14.., _) | Version(2.., _, _) => SINCE_1_14,
            _ => return None,
        };
        // SAFETY: the handle points to the descriptor in its `Sec2File`. Each pointer is followed only once what came
        // before it has shown the layout to be right, and the table is written only if it lies outside the library.
        unsafe {
            let file = handle.byte_sub(std::mem::offset_of!(Sec2File, fd)).cast::<Sec2File>();
            if (*file).driver_id != sec2 {
                return None;
            }
            let table = (*file).cls;
            let is_own = |position| self.code.contains(&*table.add(position));
            if *table.add(at.flush) != self.hooks.flush as usize {
                let is_known = (at.name == 0 || *table.cast::<u32>() == CLASS_VERSION)
                    && !self.code.contains(&(table as usize))
                    && [at.name, at.get_eoa, at.read, at.write, at.truncate].into_iter().all(is_own)
                    && CStr::from_ptr(*table.add(at.name) as *const _) == c"sec2"
                    && *table.add(at.flush) == 0;
                if !is_known {
                    return None;
                }
                self.real_read.store(table.add(at.read).replace(self.hooks.read as usize), Relaxed);
                self.real_write.store(table.add(at.write).replace(self.hooks.write as usize), Relaxed);
                self.real_truncate.store(table.add(at.truncate).replace(self.hooks.truncate as usize), Relaxed);
                table.add(at.flush).write(self.hooks.flush as usize);
            }
            self.is_hooked.store(true, Relaxed);
            Some(cast::<unsafe extern "C" fn(*const Sec2File, c_int) -> u64>(*table.add(at.get_eoa))(file, 0))
        }
    }
}
