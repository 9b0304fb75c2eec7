//! The moments that are not calls to HDF5: our start, a library's unloading, `MPI_Finalize`, `fork` and exit.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::slots::{self, Attached};
use super::{loader, signals, stubs};
use crate::chunks::{cache, codec};
use crate::ledger::Ending;
use crate::queue::workers;
use crate::system::c_heap::cast;
use crate::system::lock::RawLock;
use crate::system::process::{blocks_signals, contain, learn_of_threads_from, thread_id};
use crate::system::{exit_status, own_heap};
use crate::{ledger, settings};

/// The process that our state belongs to. A `vfork` child shares the state but has another id.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The thread that holds all locks for a `fork`.
static FORKING: AtomicUsize = AtomicUsize::new(0);
static REAL_EXIT: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static END: extern "C" fn() = end;

extern "C" fn start() {
    PROCESS.store(std::process::id(), Relaxed);

    signals::start();
    super::exec::start();
    exit_status::check_at_exit();
    crate::system::sanitizers::find();
    // SAFETY: the names end in a zero, and the handlers are never unloaded.
    unsafe {
        let flag = libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr());
        learn_of_threads_from((!flag.is_null() && loader::has_one_namespace()).then_some(flag.cast()));
        // This second lookup also clears the error that a failure of the first leaves for `dlerror`.
        REAL_EXIT.store(libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr()) as usize, Relaxed);
        libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child));
    }
    contain(loader::attach_to_news);
}

extern "C" fn end() {
    if !interrupts_us() {
        contain(|| {
            super::report_unseen();
            signals::before_dying(|| ledger::finish(Ending::Orderly));
        });
    }
}

/// Before `_exit` or `exec`. In a signal handler, which may have interrupted `malloc`, HDF5 cannot be called.
pub fn save_overwrites() {
    if PROCESS.load(Relaxed) == std::process::id() && !interrupts_us() && !blocks_signals() {
        contain(|| slots::libraries().iter().for_each(|library| library.before_abrupt_end()));
    }
}

/// Ends the process without exit handlers, as the children of `multiprocessing` do. The log is still written.
#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    if PROCESS.load(Relaxed) == std::process::id() && !interrupts_us() {
        save_overwrites();
        signals::before_dying(|| _ = contain(|| ledger::finish(Ending::Abrupt)));
    }
    // SAFETY: the address is that of the next `_exit`, or 0 before our start.
    unsafe {
        cast::<Option<unsafe extern "C" fn(c_int)>>(REAL_EXIT.load(Relaxed)).inspect(|exit| exit(status));
        loop {
            libc::syscall(libc::SYS_exit_group, status);
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

/// Runs just before HDF5 shuts itself down.
pub extern "C" fn before_shutdown(slot: usize) {
    // SAFETY: this handler was registered by the slot's library, and runs before that is unloaded.
    let attached = unsafe { slots::get(slot) };
    contain(|| {
        attached.library.shuts_down(interrupts_us());
    });
    if !attached.is_unloading.load(Relaxed) {
        ledger::freeze_allocations();
    }
}

/// Stands in for the callback by which a parallel HDF5 shuts itself down. That does what `H5close` does, but unseen.
pub extern "C" fn at_mpi_finalize(_communicator: usize, _key: c_int, _value: usize, slot: usize) -> c_int {
    const MPI_SUCCESS: c_int = 0;
    // SAFETY: the library's own callback would have needed it loaded too, and the stub has the type of `H5close`.
    unsafe {
        let close = slots::get(slot).routes.iter().position(|route| route.call.closes_library());
        close.map(|function| cast::<unsafe extern "C" fn() -> c_int>(stubs::gate_stub(slot, function))());
    }
    MPI_SUCCESS
}

/// From the handler of a signal that is about to end the process.
pub fn catch_log_up() {
    if PROCESS.load(Relaxed) == std::process::id() && !interrupts_us() {
        contain(ledger::catch_up);
    }
}

/// `finalize` runs the library's exit handlers, if `exit` has not.
pub fn unload(attached: &Attached, finalize: impl FnOnce()) {
    attached.is_unloading.store(true, Relaxed);
    finalize();
    if !interrupts_us() {
        contain(|| {
            // After `H5dont_atexit`, HDF5 is still running.
            attached.library.count_leaks_at_exit();
            attached.library.unloaded();
            ledger::unloaded(attached.library.book);
        });
    }
    attached.is_gone.store(true, Relaxed);
}

/// Visits the locks that are only ever held briefly, in the order in which they nest.
///
/// # Safety
/// `visit` must hold the first lock from then on, or find it held by this thread.
unsafe fn each_lock(visit: impl FnMut(&RawLock)) {
    // SAFETY: the caller's promise; the libraries are listed only after the first lock has been visited.
    let libraries =
        || std::iter::once(()).flat_map(|()| unsafe { slots::all_while_locked() }).map(|attached| &attached.library);
    [slots::lock(), super::CLAIMED.raw()]
        .into_iter()
        .chain(libraries().flat_map(|library| library.lanes.locks()))
        .chain(workers::locks())
        .chain([cache::lock(), codec::lock(), ledger::lock(), settings::lock()])
        .chain(libraries().flat_map(|library| library.brief_locks()))
        .chain(own_heap::locks())
        .for_each(visit);
}

/// Whether this is a signal handler that has interrupted our own code. Taking a lock could then wait for ever.
fn interrupts_us() -> bool {
    let mut any = false;
    // SAFETY: without the lock, a slot could be replaced meanwhile only by another thread's 64th load.
    unsafe { each_lock(|lock| any |= lock.is_mine()) };
    any
}

/// The address of the outermost lock of ours that this thread holds, but for a turn.
pub fn held_lock() -> Option<usize> {
    let mut held = None;
    let mut visit = |lock: &RawLock| held = held.or(lock.is_mine().then(|| lock.address()));
    // SAFETY: as in `interrupts_us`.
    unsafe {
        slots::all_while_locked().for_each(|attached| visit(attached.library.handlers_lock()));
        each_lock(visit);
    }
    held
}

/// Holds every lock across `fork`, so that the child finds nothing half changed.
extern "C" fn before_fork() {
    if !interrupts_us() {
        contain(|| slots::libraries().iter().for_each(|library| library.before_fork()));
        // SAFETY: the first lock is taken first.
        unsafe { each_lock(RawLock::take) };
        FORKING.store(thread_id(), Relaxed);
    }
}

fn release_locks() -> bool {
    let held = FORKING.compare_exchange(thread_id(), 0, Relaxed, Relaxed).is_ok();
    if held {
        // SAFETY: this thread holds the first lock, and lets go of it last.
        unsafe { each_lock(|lock| _ = (lock.is_mine() && !std::ptr::eq(lock, slots::lock())).then(|| lock.release())) };
        slots::lock().release();
    }
    held
}

extern "C" fn after_fork() {
    if release_locks() {
        contain(|| slots::libraries().iter().for_each(|library| library.after_fork()));
    }
}

extern "C" fn in_child() {
    if release_locks() {
        PROCESS.store(std::process::id(), Relaxed);
        contain(|| {
            workers::forked();
            cache::forked();
            exit_status::forget_losses();
            crate::intercept::checkpoints::forked();
            slots::libraries().iter().for_each(|library| library.forked());
            ledger::restart();
        });
    }
}
