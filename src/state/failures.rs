//! Data that could not be stored, and that the program has yet to be told of.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::hdf5::{Errors, FileNumber, ObjectKey};

/// A loss is told twice: by the next call on its dataset, and by the next flush or close of its file. Clients may
/// ignore the failure of a dataset's close.
#[derive(Default)]
pub struct Failures {
    of_datasets: FxHashMap<ObjectKey, Errors>,
    of_files: FxHashMap<FileNumber, Errors>,
}

impl Failures {
    #[inline]
    pub fn any(&self) -> bool {
        !self.of_files.is_empty()
    }

    pub fn of_file(&self, file: FileNumber) -> Option<&Errors> {
        self.of_files.get(&file)
    }

    /// The first failure is the one that is told.
    pub fn add(&mut self, file: FileNumber, datasets: impl IntoIterator<Item = ObjectKey>, errors: &Errors) {
        self.of_files.entry(file).or_insert_with(|| errors.clone());
        for dataset in datasets {
            self.of_datasets.entry(dataset).or_insert_with(|| errors.clone());
        }
    }

    #[inline]
    pub fn take_of_dataset(&mut self, dataset: ObjectKey) -> Option<Errors> {
        if self.of_datasets.is_empty() { None } else { self.of_datasets.remove(&dataset) }
    }

    /// It stands for those of the file's datasets too.
    pub fn take_of_file(&mut self, file: FileNumber) -> Option<Errors> {
        let errors = self.of_files.remove(&file)?;
        self.of_datasets.retain(|dataset, _| dataset.file != file);
        Some(errors)
    }
}

/// A write to the disk that has failed within a call of ours to HDF5, until the handler that made the call ends.
///
/// Almost any call can make HDF5 evict a chunk, and drop it if it cannot be written. The call's result may not show it.
#[derive(Default)]
pub struct FailedWrite {
    /// The descriptor above the `errno`, or 0.
    both: AtomicU64,
}

impl FailedWrite {
    pub fn note(&self, fd: RawFd, error: &io::Error) {
        let errno = error.raw_os_error().unwrap_or(libc::EIO);
        self.both.store(u64::from(fd as u32) << 32 | u64::from(errno as u32), Relaxed);
    }

    #[inline]
    pub fn take(&self) -> Option<(RawFd, io::Error)> {
        if self.both.load(Relaxed) == 0 {
            return None;
        }
        let both = self.both.swap(0, Relaxed);
        Some(((both >> 32) as RawFd, io::Error::from_raw_os_error(both as i32)))
    }
}
