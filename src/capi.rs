//! The functions of include/h5tame.h. Their comments are copied into it.

use std::ffi::{CStr, c_char, c_int};

use crate::attach::libraries;
use crate::dispatch::{checkpoints, lifecycle};
use crate::hdf5::Id;
use crate::settings::{self, SettingError};
use crate::stats::{self, Counters};
use crate::sys::process::contain;

/// A pointer is null.
pub const H5TAME_ERROR_NULL: c_int = -1;
/// The id is not that of an open dataset in an attached library.
pub const H5TAME_ERROR_UNKNOWN_ID: c_int = -2;
/// The setting does not take this value, or the size is too small for any counter.
pub const H5TAME_ERROR_BAD_VALUE: c_int = -3;
/// Counters are switched off: set "counters" to "on", or give a log.
pub const H5TAME_ERROR_COUNTERS_OFF: c_int = -4;
/// No setting has this name.
pub const H5TAME_ERROR_UNKNOWN_SETTING: c_int = -5;
/// Several libraries have a dataset with this id, and this thread was the last to call none of them.
pub const H5TAME_ERROR_AMBIGUOUS_ID: c_int = -6;
/// A fault in h5tame.
pub const H5TAME_ERROR_INTERNAL: c_int = -7;
/// Data that the program wrote could not be stored. The next flush or close of its file fails too.
pub const H5TAME_ERROR_NOT_STORED: c_int = -8;

fn status(work: impl FnOnce() -> Result<(), c_int>) -> c_int {
    contain(work).unwrap_or(Err(H5TAME_ERROR_INTERNAL)).err().unwrap_or(0)
}

/// # Safety
/// `out` must be null or point to `size` writable bytes.
unsafe fn fill(out: *mut Counters, size: usize, counters: impl FnOnce() -> Result<Counters, c_int>) -> c_int {
    status(|| {
        if out.is_null() {
            return Err(H5TAME_ERROR_NULL);
        }
        if size < size_of::<u64>() {
            return Err(H5TAME_ERROR_BAD_VALUE);
        }
        if !settings::current().tracks_allocations() {
            return Err(H5TAME_ERROR_COUNTERS_OFF);
        }
        let counters = counters()?;
        // SAFETY: the caller's promise.
        unsafe {
            out.cast::<u8>().write_bytes(0, size);
            out.cast::<u8>().copy_from_nonoverlapping((&raw const counters).cast(), size.min(size_of::<Counters>()));
        }
        Ok(())
    })
}

/// The version of h5tame, such as "0.1.0". The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn h5tame_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Changes a setting. The name is that of its environment variable, in lower case and without "H5TAME_"; an empty
/// value means the default. A cache size applies to the files and datasets that are opened afterwards.
/// Returns 0 or an error code.
///
/// # Safety
/// Each argument is null or a string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tame_set(name: *const c_char, value: *const c_char) -> c_int {
    status(|| {
        if name.is_null() || value.is_null() {
            return Err(H5TAME_ERROR_NULL);
        }
        // SAFETY: the caller's promise.
        let (name, value) = unsafe { (CStr::from_ptr(name), CStr::from_ptr(value)) };
        settings::set(&name.to_string_lossy(), value.to_bytes()).map_err(|refusal| match refusal {
            SettingError::UnknownName => H5TAME_ERROR_UNKNOWN_SETTING,
            SettingError::BadValue { .. } => H5TAME_ERROR_BAD_VALUE,
        })?;
        stats::configure();
        checkpoints::start_if_wanted(libraries);
        Ok(())
    })
}

/// Gives the counters of an open dataset, whose hid_t is `dataset`. If several libraries have such an id, the one
/// that this thread called last is meant. Returns 0 or an error code.
///
/// # Safety
/// `out` is null or points to `size` bytes. Pass sizeof(h5tame_counters): fields that the caller does not know are
/// left out, and those that the library does not know are zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tame_dataset_counters(dataset: i64, out: *mut Counters, size: usize) -> c_int {
    let counters = || {
        let found: Vec<_> =
            libraries().into_iter().filter_map(|library| lifecycle::dataset_counters(library, Id(dataset))).collect();
        match found.iter().max_by_key(|(_, used)| used).ok_or(H5TAME_ERROR_UNKNOWN_ID)? {
            (_, None) if found.len() > 1 => Err(H5TAME_ERROR_AMBIGUOUS_ID),
            (counters, _) => Ok(*counters),
        }
    };
    // SAFETY: the caller's promise.
    unsafe { fill(out, size, counters) }
}

/// Gives the sum of the counters of all libraries. Returns 0 or an error code.
///
/// # Safety
/// As for h5tame_dataset_counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5tame_process_counters(out: *mut Counters, size: usize) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { fill(out, size, || Ok(stats::process_counters())) }
}

/// Hands HDF5 every write that h5tame holds back, and brings the log up to date. It does not flush HDF5's files.
/// Returns 0 or an error code.
#[unsafe(no_mangle)]
pub extern "C" fn h5tame_flush() -> c_int {
    status(|| {
        let failures = libraries().into_iter().filter(|library| !lifecycle::drain_all(library)).count();
        stats::catch_up();
        if failures == 0 { Ok(()) } else { Err(H5TAME_ERROR_NOT_STORED) }
    })
}

/// Drops the clean chunks that h5tame holds, empties HDF5's free lists and returns free memory to the system, now. It
/// counts as a call to HDF5 on this thread, and clears the error stack. Returns 0 or an error code.
#[unsafe(no_mangle)]
pub extern "C" fn h5tame_trim() -> c_int {
    status(|| {
        crate::chunks::guesses::cancel(|_| true);
        crate::chunks::cache::empty();
        for library in libraries() {
            lifecycle::trim(library);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_header_is_the_one_that_cbindgen_writes() {
        let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
        let builder =
            cbindgen::Builder::new().with_config(config).with_src("src/capi.rs").with_src("src/stats/counters.rs");
        let mut written = Vec::new();
        builder.generate().unwrap().write(&mut written);
        expect_test::expect_file!["../include/h5tame.h"].assert_eq(str::from_utf8(&written).unwrap());
    }
}
