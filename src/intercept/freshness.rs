//! Makes sure that no cached chunk is served after something else has changed its file. storage/stamp.rs says how.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::{Descriptor, Descriptors};
use super::serving::Reason;
use super::{Library, Work};
use crate::hdf5::FileNumber;
use crate::storage::Change;

impl Library {
    /// Our own writes change the stamp too. They are excused only if nothing else has changed it before them.
    #[inline]
    pub(super) fn before_own_change(&self, descriptors: &mut Descriptors, fd: RawFd) {
        let Some(seen) = descriptors.open.get_mut(&fd) else { return };
        if seen.watch.has_begun()
            && !seen.has_own_changes
            && seen.stamp().is_some_and(|stamp| seen.watch.is_unchanged(stamp))
        {
            seen.has_own_changes = true;
            descriptors.with_own_changes.push(fd);
            self.disk.has_loose_ends.store(true, Relaxed);
        }
    }
}

impl Descriptors {
    /// At the end of a call, so that another process has no time to hide a change of its own among ours.
    pub fn excuse_own_changes(&mut self) {
        for fd in self.with_own_changes.drain(..) {
            if let Some(seen) = self.open.get_mut(&fd) {
                seen.look_for_change();
            }
        }
    }
}

impl Descriptor {
    fn look_for_change(&mut self) -> Change {
        let Some(stamp) = self.stamp() else { return Change::Possible };
        if std::mem::take(&mut self.has_own_changes) {
            self.watch.accept(stamp);
            return Change::None;
        }
        let change = self.watch.update(stamp);
        // A file that we write is always recent, so its stamp would never be proof.
        if self.is_writable {
            self.watch.accept(stamp);
        }
        change
    }
}

impl Work<'_> {
    /// Before a transfer that may use cached chunks. A file that something else writes to is left to HDF5, whose
    /// cache then decides what the program sees, as in stock.
    pub fn drop_stale_chunks(&mut self, number: FileNumber) -> Result<(), Reason> {
        const CHANGED: Reason = "something else writes to it";
        let file = self.open.files.get(&number).ok_or(CHANGED)?;
        match self.library.disk.with(file.descriptor, Descriptor::look_for_change) {
            Some(Change::None) => Ok(()),
            Some(Change::Possible) => {
                for record in file.records.values() {
                    let mut state = record.served.state.lock();
                    record.served.drop_clean_chunks(&mut state);
                    state.balance.excuse_losses();
                }
                Ok(())
            }
            Some(Change::Certain) | None => {
                self.hand_over_recent_chunks(number);
                self.pass_through(number, CHANGED);
                Err(CHANGED)
            }
        }
    }
}
