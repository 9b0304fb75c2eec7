//! What becomes of a write that the disk refuses.
//!
//! As a rule HDF5 is not told, since it may be half way through a change. The journal keeps the bytes, one of the
//! program's calls fails instead, and the file can be committed only once they are stored. But data that replaces nothing
//! is dropped, as in stock, so that a recorder that stops at the first error can still close its file.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::Descriptors;
use super::open::Place;
use super::{Call, Library, Work};
use crate::hdf5::Errors;
use crate::ledger::text;
use crate::system::exit_status;

/// A write or a commit that the disk has refused, and that one of the program's calls must fail for.
pub struct Refusal {
    pub name: Vec<u8>,
    pub error: io::Error,
    /// Whether the file has closed, so that what was held is lost.
    pub is_final: bool,
}

impl Library {
    pub(super) fn note_refusal(&self, descriptors: &mut Descriptors, fd: RawFd, error: io::Error) {
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        seen.has_refused = true;
        if descriptors.refusals.is_empty() {
            descriptors.refusals.push(Refusal { name: seen.name.clone(), error, is_final: false });
        }
        self.disk.has_loose_ends.store(true, Relaxed);
        self.disk.announce(&mut descriptors.busy, fd);
    }

    /// At the end of a call. Gives what it is to fail with, if the disk has refused something and it is one that
    /// stock's would fail for that. Otherwise a later one is.
    #[cold]
    pub(super) fn tie_loose_ends(&self, call: &Call) -> Option<Errors> {
        self.end_own_calls();
        let descriptors = &mut *self.disk.descriptors();
        descriptors.opens_with_journal = false;
        let refusals = if call.stores_data() { std::mem::take(&mut descriptors.refusals) } else { Vec::new() };
        self.disk.has_loose_ends.store(!descriptors.refusals.is_empty(), Relaxed);
        refusals.iter().filter(|refusal| refusal.is_final).for_each(|_| exit_status::note_told());
        refusals.first().map(|refusal| Errors::of_disk(&text(&refusal.name), &refusal.error))
    }
}

impl Work<'_> {
    /// Just before HDF5 makes a write of the program's. What the disk has refused so far is not that write's data.
    #[inline]
    pub fn keep_refused_data(&mut self) {
        let disk = &self.library.disk;
        if disk.has_refused_data.load(Relaxed) {
            disk.has_refused_data.store(false, Relaxed);
            disk.descriptors().open.values_mut().flat_map(|seen| &mut seen.journal).for_each(|it| it.keep_refused());
        }
    }

    /// After that write, which is about to fail if the disk has refused any of it. Unfiltered data leaves its place as
    /// it was, whereas a filtered chunk may have given up the place of its flushed self.
    #[inline]
    pub fn drop_refused_data(&mut self) {
        if !self.library.disk.has_refused_data.load(Relaxed) {
            return;
        }
        let Some(key) = self.key_of(self.subject) else { return };
        let is_unfiltered = self.record(key).is_some_and(|record| record.served.format.is_unfiltered());
        if is_unfiltered || matches!(self.place_of_subject(key), Place::Contiguous(_)) {
            self.library.disk.with_journal(self.descriptor_of(key.file), |journal| journal.drop_refused());
        }
    }
}
