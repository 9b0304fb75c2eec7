//! Panics on request, for tests/crash_safety/test_panics.py. Only a build with the feature `inject-panics` has any.
//!
//! Every taking of a lock, every call of ours to HDF5 and every growth of a buffer is a point. `INJECT_PANIC=list`
//! prints each as it is passed, and with `INJECT_PANIC="FILE LINE N"` that point panics when it is passed the Nth time.

#[cfg(not(feature = "inject-panics"))]
#[inline(always)]
pub fn point() {}

#[cfg(feature = "inject-panics")]
#[track_caller]
pub fn point() {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::process::print;

    static PASSED: AtomicU64 = AtomicU64::new(0);
    let place = std::panic::Location::caller();
    // An allocator must not unwind, and has nothing in it that could.
    if place.file().ends_with("own_heap.rs") {
        return;
    }
    let (request, name) =
        (std::env::var("INJECT_PANIC").unwrap_or_default(), format!("{} {}", place.file(), place.line()));
    match request.rsplit_once(' ') {
        Some((wanted, number)) if wanted == name && number.parse() == Ok(PASSED.fetch_add(1, Relaxed) + 1) => {
            print("injected\n");
            panic!("injected at {name}");
        }
        _ if request == "list" => print(&format!("{name}\n")),
        _ => {}
    }
}
