//! Opens a file so that no HDF5 program can be writing it meanwhile.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use procfs::process::{FDInfo, FDPermissions, FDTarget, all_processes};

const IN_USE: &str = "is in use by another process; try again when that has ended";

/// With the lock of HDF5's readers, if the file system has locks.
pub fn open_to_read(path: &Path) -> Result<File> {
    // Opening a pipe would wait for a writer, and opening a device may do anything.
    let found = fs::metadata(path).context("cannot be read")?;
    ensure!(!found.is_dir(), "is a folder; name the files in it");
    ensure!(found.is_file(), "is a pipe, socket or device, not a file");
    ensure!(found.len() > 0, "is empty");
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).context("cannot be read")?;
    ensure!(!matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)), IN_USE);
    Ok(file)
}

/// With the lock of HDF5's writers.
pub fn open_to_change(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).open(path).context("has a journal, but cannot be changed")?;
    let may_go_unlocked = std::env::var("HDF5_USE_FILE_LOCKING").is_ok_and(|value| value == "FALSE" || value == "0");
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!(IN_USE),
        Err(TryLockError::Error(error)) if !may_go_unlocked => {
            bail!("cannot be locked: {error}; if no program has it open, set HDF5_USE_FILE_LOCKING=FALSE")
        }
        _ => Ok(file),
    }
}

/// A writer holds no lock under SWMR, or if locking is off. This finds those that /proc shows.
pub fn ensure_no_writer(path: &Path) -> Result<()> {
    let path = path.canonicalize().context("cannot be read")?;
    let writes_it = |open: FDInfo| {
        open.mode().contains(FDPermissions::WRITE) && matches!(&open.target, FDTarget::Path(target) if *target == path)
    };
    for process in all_processes().into_iter().flatten().flatten() {
        if process.fd().into_iter().flatten().flatten().any(writes_it) {
            bail!("is in use: process {} has it open for writing; try again when that has ended", process.pid);
        }
    }
    Ok(())
}
