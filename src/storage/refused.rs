//! The writes to one file that the disk has refused, as when it is full.
//!
//! HDF5 does not recover from a failed write: it may have freed the old place of a chunk, or be half way through a
//! change. So it is not told. The bytes stay in the file's overlay, the next commit tries them again, and the program's
//! call is made to fail instead. This keeps track of those bytes and of that error.

use std::io::{Error, Result};
use std::ops::Range;

use super::extents::Extents;
use crate::MIB;

/// Past this, HDF5's write fails after all, or a program that ignores errors would fill the memory too.
const MOST_REFUSED_BYTES: u64 = 64 * MIB;

#[derive(Default)]
pub struct RefusedBytes {
    /// The size of the writes that have been refused since the last commit, and not dropped.
    bytes: u64,
    /// The raw data that may still be dropped, as stock drops that of a failed write, so that the file can be closed.
    droppable: Extents,
    /// The latest error, until it is taken for the program.
    unreported: Option<Error>,
}

impl RefusedBytes {
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Counts a refused write that is about to be held. Gives the error back if that would be too much.
    pub fn add_write(&mut self, bytes: u64, error: Error) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > MOST_REFUSED_BYTES {
            return Err(error);
        }
        self.set_error(error);
        Ok(())
    }

    pub fn set_error(&mut self, error: Error) {
        self.unreported = Some(error);
    }

    pub fn take_error(&mut self) -> Option<Error> {
        self.unreported.take()
    }

    pub fn allow_dropping(&mut self, range: Range<u64>) {
        self.droppable.insert(range.into());
    }

    /// Nothing that has been refused so far may be dropped any more.
    pub fn keep_all(&mut self) {
        self.droppable = Extents::default();
    }

    pub fn take_droppable(&mut self) -> Extents {
        std::mem::take(&mut self.droppable)
    }

    /// This range has left the overlay without being stored.
    pub fn dropped(&mut self, range: Range<u64>) {
        self.bytes = self.bytes.saturating_sub(range.end - range.start);
        self.droppable.remove(range);
    }

    /// A commit has stored everything. An error that the program has not been given is still due.
    pub fn committed(&mut self) {
        self.bytes = 0;
        self.keep_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full() -> Error {
        Error::from_raw_os_error(libc::ENOSPC)
    }

    #[test]
    fn an_error_is_given_once_even_after_a_commit() {
        let mut refused = RefusedBytes::default();
        refused.add_write(10, full()).unwrap();
        assert!(!refused.is_empty());
        refused.committed();
        assert!(refused.is_empty());
        assert_eq!(refused.take_error().unwrap().raw_os_error(), Some(libc::ENOSPC));
        assert!(refused.take_error().is_none());
    }

    #[test]
    fn a_write_past_the_limit_fails_at_once_unless_others_were_dropped() {
        let mut refused = RefusedBytes::default();
        refused.add_write(MOST_REFUSED_BYTES, full()).unwrap();
        refused.dropped(0..10);
        refused.add_write(10, full()).unwrap();
        assert!(refused.add_write(1, full()).is_err());
    }

    #[test]
    fn what_has_been_kept_or_dropped_is_no_longer_droppable() {
        let mut refused = RefusedBytes::default();
        refused.allow_dropping(0..10);
        refused.keep_all();
        refused.allow_dropping(20..40);
        refused.dropped(20..30);
        let droppable = refused.take_droppable();
        assert_eq!(Vec::from_iter(droppable.all().map(|extent| (extent.start, extent.end))), [(30, 40)]);
    }
}
