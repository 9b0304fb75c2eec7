//! What opening a file does about a commit that a kill has torn.
//!
//! A writer completes the commit. A reader changes nothing, and sees the file as if it had.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::RawFd;

use super::traffic;
use crate::state::Library;
use crate::state::disk::DiskState;
use crate::storage::Overlay;
use crate::storage::format::recovery::Condition;

/// For a file that exists and has just been opened.
pub fn recover_torn_commit(library: &Library, disk: &mut DiskState, fd: RawFd) -> io::Result<()> {
    let Some(descriptor) = disk.get(fd) else { return Ok(()) };
    let is_writable = descriptor.is_writable();
    let file: &File = &descriptor.file().clone();
    if let Condition::NoJournal(_) = Condition::of(file)? {
        return Ok(());
    }
    // A writer that is still alive holds the lock, and HDF5 has not asked for it yet.
    let locked = if is_writable { file.try_lock() } else { file.try_lock_shared() };
    if let Err(TryLockError::WouldBlock) = locked {
        return Ok(());
    }
    let outcome = if is_writable { mend(file) } else { view_as_mended(disk, fd, file) };
    if locked.is_ok() {
        file.unlock()?;
    }
    let was_torn = outcome?;
    if was_torn && let Some(descriptor) = disk.get_mut(fd) {
        traffic::count_for_file(library, descriptor, |total| total.recoveries += 1);
    }
    Ok(())
}

/// Says whether the file was torn.
fn mend(file: &File) -> io::Result<bool> {
    let condition = Condition::of(file)?;
    condition.mend(file)?;
    Ok(matches!(condition, Condition::Torn(_)))
}

/// Says whether the file is torn.
fn view_as_mended(disk: &mut DiskState, fd: RawFd, file: &File) -> io::Result<bool> {
    let Condition::Torn(journal) = Condition::of(file)? else { return Ok(false) };
    let mut view = Overlay::default();
    journal.for_each_entry(file, |entry| view.write(entry.offset, entry.bytes))?;
    disk.push_view(fd, view);
    if let Some(descriptor) = disk.get_mut(fd) {
        descriptor.views.set_torn_stamp(descriptor.stamp());
    }
    Ok(true)
}
