//! Lets chunks outlive their file's close, for programs that open a file for each read.
//!
//! A dataset that is opened again, in the same version of its file, takes over its earlier serial, and with that its
//! chunks and what the cache has learned of them. closed.rs says whose chunks wait. The program may never call HDF5
//! again, so a thread drops them. It runs only while any wait.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::cache;
use super::closed::{DatasetVersion, Reader};
use super::dataset::ServedDataset;
use crate::filters::{codec, workers};
use crate::policy::budget;
use crate::policy::heap::{HeapChange, TrimPace};
use crate::settings;
use crate::storage::FileVersion;
use crate::sys::process::{contain, spawn_quiet};
use crate::sys::{c_heap, own_heap, resources};

/// The thread looks this often, which is also how long it may outlive the program's own threads.
const NAP: Duration = Duration::from_millis(250);

/// One library's claim to the chunks of its closed files. Dropping it drops them.
pub struct Reopenings(Reader);

impl Default for Reopenings {
    fn default() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(Reader(LAST.fetch_add(1, Relaxed)))
    }
}

impl Drop for Reopenings {
    fn drop(&mut self) {
        cache::forget_closed(self.0);
    }
}

impl Reopenings {
    /// For a dataset that has just been examined. `version` gives that of its file, if it has been the same ever since
    /// it was opened. The file's stamp must still be checked before each read.
    pub fn resume(&self, served: &mut ServedDataset, version: impl FnOnce() -> Option<FileVersion>) {
        // A filter that only HDF5 can apply may give other values next time. Cheap chunks are not worth the memory.
        if served.format.filters.is_none() || served.format.has_cheap_filters() {
            return;
        }
        let Some(file) = version() else { return };
        let (opening, serial) = cache::reopen(DatasetVersion { reader: self.0, file, address: served.key.address });
        served.opening = Some(opening);
        if let Some(serial) = serial {
            served.serial = serial;
            Arc::get_mut(&mut served.format).expect("nobody has the dataset yet").was_open_before = true;
            served.state.lock().has_clean = true;
        }
    }
}

impl ServedDataset {
    /// Whether its chunks may outlive its file's close.
    pub fn is_resumable(&self) -> bool {
        self.opening.is_some()
    }

    /// For when its file has closed. It gives its chunks up, to wait for the next open or to go at once.
    pub fn leave_chunks(&self) {
        let Some(opening) = self.opening else { return };
        let mut state = self.state.lock();
        state.close_fast_path();
        state.has_clean = false;
        drop(state);
        if cache::close(opening, self.serial) && !start_thread() {
            cache::give_up_waiting();
        }
    }
}

/// Says whether it could.
fn start_thread() -> bool {
    own_heap::room_for_mappings() >= workers::ROOM_FOR_EACH
        && spawn_quiet("h5tame-idle", || {
            if contain(drop_chunks_when_idle).is_none() {
                contain(cache::give_up_waiting);
            }
        })
        .is_ok()
}

fn drop_chunks_when_idle() {
    let mut pace = TrimPace::default();
    let mut has_dropped = false;
    loop {
        std::thread::sleep(NAP);
        // A process lives for as long as any of its threads.
        if resources::is_orphaned() {
            return cache::give_up_waiting();
        }
        let (dropped, any_wait) = cache::drop_idle();
        has_dropped |= dropped > 0;
        if has_dropped && !any_wait {
            budget::gave_back(codec::drop_spare());
        }
        if has_dropped && trim_if_due(&mut pace, !any_wait) {
            has_dropped = false;
        }
        if !any_wait {
            return;
        }
    }
}

/// Returns the memory of chunks to the system, and says whether it did.
fn trim_if_due(pace: &mut TrimPace, is_last_chance: bool) -> bool {
    let (fall, began) = (budget::fall(), Instant::now());
    if !settings::policy().trim || !pace.is_due(HeapChange { rise: 0, fall }, is_last_chance, || began) {
        return false;
    }
    c_heap::trim_buffers();
    own_heap::trim();
    budget::trimmed();
    pace.trimmed(fall, 1, began, Instant::now());
    true
}
