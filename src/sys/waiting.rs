//! Waiting for a thread that may itself be waiting for this one.

use std::ffi::{CStr, c_void};
use std::time::Duration;

use super::c_heap::cast;

/// The clock of a thread's processor time.
#[derive(Clone, Copy)]
pub struct ThreadClock(pub libc::clockid_t);

impl ThreadClock {
    pub fn own() -> Self {
        let mut clock = 0;
        // SAFETY: the pointer is to a local.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        Self(clock)
    }

    /// Zero once the thread has ended.
    pub fn time(self) -> Duration {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_gettime(self.0, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    /// Whether the thread is running, or waiting for a disk. Linux puts its id in the number of its clock.
    pub fn is_at_work(self) -> bool {
        let status = std::fs::read(format!("/proc/self/task/{}/stat", !(self.0 >> 3))).unwrap_or_default();
        matches!(status.rsplit(|&byte| byte == b')').next(), Some([_, b'R' | b'D', ..]))
    }
}

fn python<F: Copy>(names: &[&CStr]) -> Option<F> {
    // SAFETY: the names end in a zero. Each caller gives the function's type.
    unsafe {
        let found =
            names.iter().map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())).find(|found| !found.is_null());
        libc::dlerror();
        found.map(|address| cast(address as usize))
    }
}

/// If this thread holds Python's global lock, lets go of it meanwhile.
pub fn without_python_lock<T>(wait: impl FnOnce() -> T) -> T {
    type Get = unsafe extern "C" fn() -> *mut c_void;
    let release = || {
        let running: Get = python(&[c"PyThreadState_GetUnchecked", c"_PyThreadState_UncheckedGet"])?;
        let (own, save): (Get, Get) = (python(&[c"PyGILState_GetThisThreadState"])?, python(&[c"PyEval_SaveThread"])?);
        let restore: unsafe extern "C" fn(*mut c_void) = python(&[c"PyEval_RestoreThread"])?;
        // SAFETY: the first two may be called at any time, and show that this thread holds the lock.
        unsafe { (!running().is_null() && running() == own()).then(|| (save(), restore)) }
    };
    let released = release();
    let result = wait();
    if let Some((state, restore)) = released {
        // SAFETY: the state is the one that was saved.
        unsafe { restore(state) };
    }
    result
}
