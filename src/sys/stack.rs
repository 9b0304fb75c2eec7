//! How much room there is on the stacks of threads.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// What a codec may need on a thread of ours. h5py's LZF takes 1 MiB. Pages that are not used take no memory.
const FOR_CODECS: usize = 2 << 20;

static THREAD_LOCAL_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

fn ask_for_bounds() -> Range<usize> {
    let mut attributes = MaybeUninit::uninit();
    let mut lowest = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are used only if the first call has filled them in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    lowest as usize..lowest as usize + size
}

/// Whether this thread's stack is known to have so many bytes left. That of a coroutine is not.
pub fn has_room(bytes: usize) -> bool {
    let (lowest, highest) = BOUNDS.get().unwrap_or_else(|| {
        let bounds = ask_for_bounds();
        (bounds.start, bounds.end)
    });
    BOUNDS.set(Some((lowest, highest)));
    let here = std::ptr::from_ref(&bytes) as usize;
    (lowest + bytes..highest).contains(&here)
}

/// Does some work on this thread if it has room for that, and else on a new one. `None` if none can be started.
pub fn with_room<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Option<T> {
    assert!(bytes < FOR_CODECS);
    if has_room(bytes) {
        return Some(work());
    }
    let builder = std::thread::Builder::new().stack_size(size_for_own_thread());
    std::thread::scope(|scope| builder.spawn_scoped(scope, work).ok()?.join().ok())
}

/// The size to ask for. glibc takes the program's thread-local data out of it, which can be megabytes.
pub fn size_for_own_thread() -> usize {
    FOR_CODECS + THREAD_LOCAL_BYTES.load(Relaxed)
}

/// As the program starts, which is when glibc fixes how much it takes.
pub fn measure_thread_local_data() {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object with so many headers, and `sum` is the one below.
        unsafe {
            let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            for header in headers.iter().filter(|header| header.p_type == libc::PT_TLS) {
                *sum.cast::<usize>() += (header.p_memsz + header.p_align) as usize;
            }
        }
        0
    }
    if THREAD_LOCAL_BYTES.load(Relaxed) == 0 {
        let mut sum = 0usize;
        // SAFETY: the function gets the pointer that it expects.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
        THREAD_LOCAL_BYTES.store(sum, Relaxed);
    }
}
