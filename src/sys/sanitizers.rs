//! What the sanitizers of a program that was built with `-fsanitize` have to be told about us.
//!
//! A shared runtime asks the first loaded object that defines these hooks, which is the program or else this library.

use std::ffi::c_char;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::c_heap::cast;

/// The addresses of two of LeakSanitizer's functions, or 0.
static STOP_LEAK_CHECK: AtomicUsize = AtomicUsize::new(0);
static RESUME_LEAK_CHECK: AtomicUsize = AtomicUsize::new(0);

/// AddressSanitizer refuses to start behind another library, which might replace `malloc`. We do not.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// ThreadSanitizer sees our calls of `memcpy` and `free`, but not the locks that keep them apart.
#[unsafe(no_mangle)]
pub extern "C" fn __tsan_default_suppressions() -> *const c_char {
    c"called_from_lib:libh5tame.so\n".as_ptr()
}

/// At our start.
pub fn find() {
    for (address, name) in [(&STOP_LEAK_CHECK, c"__lsan_disable"), (&RESUME_LEAK_CHECK, c"__lsan_enable")] {
        // SAFETY: the name ends in a zero. A miss leaves a message, which the program must not find.
        unsafe {
            address.store(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize, Relaxed);
            libc::dlerror();
        }
    }
}

/// Calls its function when it is dropped, as it is by a panic too.
struct Finally(&'static AtomicUsize);

impl Drop for Finally {
    fn drop(&mut self) {
        call(self.0);
    }
}

fn call(function: &AtomicUsize) {
    // SAFETY: the address is 0 or that of a function without arguments.
    if let Some(function) = unsafe { cast::<Option<extern "C" fn()>>(function.load(Relaxed)) } {
        function();
    }
}

/// For blocks of the C heap that only our own heap will point to. LeakSanitizer does not look there.
#[inline]
pub fn not_a_leak<T>(allocate: impl FnOnce() -> T) -> T {
    call(&STOP_LEAK_CHECK);
    let _resume = Finally(&RESUME_LEAK_CHECK);
    allocate()
}
