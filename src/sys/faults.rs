//! Faults of our own: a panic, or no memory for our records. After the first, every library is handed back to HDF5.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

static ANY: AtomicBool = AtomicBool::new(false);
static FIRST_PANIC: OnceBox<String> = OnceBox::new();

/// Our copy of the standard library is not the program's, so the hook is ours alone. It prints nothing.
pub fn watch_for_panics() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    // A unit test that fails must say why.
    if !cfg!(test) && !IS_WATCHING.swap(true, Relaxed) {
        std::panic::set_hook(Box::new(|panic| {
            note();
            FIRST_PANIC.get_or_init(|| Box::new(panic.to_string().replace('\n', " ")));
        }));
    }
}

/// Takes no memory.
pub fn note() {
    ANY.store(true, Relaxed);
}

#[inline]
pub fn any() -> bool {
    ANY.load(Relaxed)
}

/// Where and why, if one of them was a panic.
pub fn first_panic() -> Option<&'static str> {
    FIRST_PANIC.get().map(String::as_str)
}
