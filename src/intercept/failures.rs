//! Data that could not be stored: a line on stderr says so, and the next calls on its dataset and file fail.

use std::io::ErrorKind;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::table::Handler;
use super::{Call, Library, Work};
use crate::chunks::{Selection, Served};
use crate::hdf5::{Errors, FileNumber, Id, IdKind, ObjectKey, Picked, Region, Slab, Space};
use crate::ledger::text;
use crate::system::process::warn;

impl Library {
    /// Almost any call can make HDF5 evict a chunk, and drop it if it cannot be written. If the call is ours, its
    /// failure may mean nothing to its handler.
    #[cold]
    pub fn on_failed_write(&self, fd: RawFd, error: std::io::Error) {
        if self.handlers_lock().is_mine() && error.kind() != ErrorKind::Interrupted {
            self.failed_write[0].store(fd, Relaxed);
            self.failed_write[1].store(error.raw_os_error().unwrap_or(libc::EIO), Relaxed);
        }
    }

    /// For a call that no handler could see, since our own code is under way beneath it. Says whether it must fail.
    #[cold]
    pub(super) fn leaves_writes_behind(&self, call: &Call, subject: Id) -> bool {
        let promises_data = match call.handler {
            Handler::Flush { .. } | Handler::Refresh | Handler::CloseLibrary => true,
            // A conversion may open and close objects.
            Handler::Close => (subject.is(IdKind::File) || subject.is(IdKind::Dataset)) && !self.activity().moves_data,
            _ => false,
        };
        let does = promises_data && self.holds_writes.load(Relaxed) && !self.is_abandoned.load(Relaxed);
        does.then(|| warn("could not store the latest writes: a flush or close came in the middle of another call"));
        does
    }
}

impl Work<'_> {
    /// At the end of every handler.
    #[inline]
    pub fn mind_failed_write(&mut self) {
        if self.library.failed_write[1].load(Relaxed) != 0 {
            self.note_failed_write();
        }
    }

    #[cold]
    fn note_failed_write(&mut self) -> Option<()> {
        let [fd, errno] = self.library.failed_write.each_ref().map(|word| word.swap(0, Relaxed));
        let number = self.open.by_descriptor.get(&fd).copied();
        (!self.must_fail && !number.is_some_and(|number| self.open.serving.file_failures.contains_key(&number)))
            .then_some(())?;
        let name = number.and_then(|number| self.with_file_id(number, |work, id| work.hdf5.file_name(id)));
        let cause = std::io::Error::from_raw_os_error(errno);
        warn(&format!("could not store data written to {:?}: {cause}", text(&name.unwrap_or_default())));
        let (number, errors) = (number?, Errors::default().of_earlier_write());
        // The chunk may have been any dataset's.
        let keys = self.open.datasets.keys().filter(|key| key.file == number);
        self.open.serving.dataset_failures.extend(keys.map(|&key| (key, errors.clone())));
        self.open.serving.file_failures.insert(number, errors);
        Some(())
    }

    /// For a write of a whole chunk that it does not hold, HDF5 caches a blank one, and leaves that there if the write
    /// fails. Stock might have held the chunk.
    #[cold]
    pub fn evict_blank_chunks(&mut self, selection: Id) -> Option<()> {
        let (id, key) = (self.subject, self.key_of(self.subject)?);
        let format = &self.record(key)?.served.clone().format;
        self.hdf5.has_failed_in(c"H5D__chunk_write").then_some(())?;
        self.hdf5.keeping_errors(|hdf5| {
            let mut space = Space { extent: hdf5.extent(id)?.into(), ..Space::default() };
            if selection.is(IdKind::Dataspace) {
                let Region { first, last, .. } = hdf5.region(selection)?;
                let slab =
                    |axis: usize| Slab { start: first[axis], stride: 1, count: 1, block: last[axis] - first[axis] + 1 };
                space.picked = Picked::Slabs((0..space.extent.len()).map(slab).collect());
            }
            let selection = Selection::of(&space).filter(|_| format.grid.has_keys_for(&space.extent))?;
            let corners = format.grid.pieces(&selection).map(|piece| format.grid.corner(piece.key));
            corners.for_each(|corner| _ = hdf5.locate(id, &corner, format.descriptor));
            Some(())
        })
    }

    /// A chunk is lost, as it is when HDF5 cannot evict one. Trying again is no remedy if it needs a new place:
    /// HDF5 would take the place that it has just given the chunk for one that is in the index.
    #[cold]
    pub fn failed(&mut self, served: &Served, errors: Errors) {
        let (key, errors) = (served.key, errors.of_earlier_write());
        served.has_failed.store(true, Relaxed);
        if !self.open.serving.file_failures.contains_key(&key.file) {
            let names = self.handle_of(key).map(|id| [self.hdf5.file_name(id), self.hdf5.path(id)]).unwrap_or_default();
            let [file, path] = names.map(|name| text(&name.unwrap_or_default()));
            warn(&format!("could not store data written to {path:?} in {file:?}: {}", errors.cause()));
            self.open.serving.file_failures.insert(key.file, errors.clone());
        }
        self.open.serving.dataset_failures.entry(key).or_insert(errors);
    }

    #[inline]
    pub fn has_failures(&self) -> bool {
        !self.open.serving.file_failures.is_empty()
    }

    /// Has the present call fail, if a store has failed that no call on this dataset has reported.
    #[inline]
    pub fn reports_failure_of(&mut self, key: ObjectKey) -> bool {
        self.mind_failed_write();
        let failures = &mut self.open.serving.dataset_failures;
        !failures.is_empty() && failures.remove(&key).map(|errors| self.fail_with(errors)).is_some()
    }

    /// The same for a flush or the close of a file. Clients may ignore the failure of a dataset's close.
    pub fn reports_failure_in(&mut self, number: FileNumber) {
        self.mind_failed_write();
        if let Some(errors) = self.open.serving.file_failures.remove(&number) {
            self.open.serving.dataset_failures.retain(|key, _| key.file != number);
            self.fail_with(errors);
        }
    }

    pub fn fail_with(&mut self, errors: Errors) {
        (self.open.serving.due, self.must_fail) = (Some(errors), true);
    }
}
