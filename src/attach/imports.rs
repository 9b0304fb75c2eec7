//! Hooks on functions that libhdf5 itself imports. Nobody else's imports are touched.
//!
//! Each hook is called from a stub, with the library's slot in front of the function's own arguments, and calls
//! whatever the dynamic linker had chosen for that library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::assembly::{call_unbound, lazy_clue};
use super::stubs::import_stub;
use super::{lifetime, slots};
use crate::dispatch::checkpoints;
use crate::handlers::io::{system_calls, traffic};
use crate::handlers::memory;
use crate::hdf5::is_discarded;
use crate::state::Library;
use crate::stats;
use crate::sys::c_heap::cast;
use crate::sys::descriptor::BorrowedFile;
use crate::sys::elf::Object;
use crate::sys::exit_status;
use crate::sys::process::{contain, set_errno, warn};

/// Hands the list of hooks to a macro.
macro_rules! with_hooks {
    ($then:ident) => {
        $then! {
            free, malloc, calloc, realloc, posix_memalign, strdup, strndup, vasprintf, vasprintf_chk,
            open, close, read, write, pread, pwrite, ftruncate, flock,
            cxa_atexit, cxa_finalize, mpi_comm_create_keyval
        }
    };
}
pub(super) use with_hooks;

macro_rules! declare {
    ($($hook:ident),*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq)]
        pub enum Hook { $($hook),* }
        const ALL: &[Hook] = &[$(Hook::$hook),*];
        const NAMES: &[&str] = &[$(stringify!($hook)),*];
    };
}
with_hooks!(declare);

pub const HOOKS: usize = ALL.len();

type Block = *mut c_void;

fn zeros() -> usize {
    static ZEROS: [u64; 4] = [0; 4];
    ZEROS.as_ptr() as usize
}

impl Hook {
    /// Also for glibc's other names of a function, such as `__strdup` and `pread64`.
    fn for_symbol(symbol: &[u8]) -> Option<Self> {
        let name = symbol.strip_prefix(b"__").unwrap_or(symbol);
        let name = name.strip_suffix(b"64").unwrap_or(name);
        NAMES.iter().position(|hook| hook.as_bytes().eq_ignore_ascii_case(name)).map(|index| ALL[index])
    }

    /// Arguments with which the function does nothing that lasts, but for returning a block. There are none for MPI or
    /// file I/O: a tracer may stand in for that, and not be ready before its constructor has run.
    fn idle_arguments(self, scratch: *mut Block) -> Option<[usize; 3]> {
        extern "C" fn nothing() {}
        Some(match self {
            Self::free => [0; 3],
            Self::malloc | Self::calloc => [1, 1, 0],
            Self::realloc => [0, 1, 0],
            Self::posix_memalign => [scratch as usize, 16, 1],
            Self::strdup | Self::strndup => [c"".as_ptr() as usize, 0, 0],
            Self::open | Self::close | Self::read | Self::write | Self::pread | Self::pwrite => return None,
            Self::ftruncate | Self::flock | Self::mpi_comm_create_keyval => return None,
            // Zeros serve as a flag, as a format and as a list of arguments.
            Self::vasprintf | Self::vasprintf_chk => [scratch as usize, zeros(), zeros()],
            Self::cxa_atexit => [nothing as *const () as usize, 0, 0],
            Self::cxa_finalize => [scratch as usize, 0, 0],
        })
    }
}

/// A function that a library imports.
#[derive(Default)]
pub struct Import {
    /// What it is bound to, or 0 if it is absent.
    real: AtomicUsize,
    /// If that still leads to the dynamic linker: the word in which the first call will put the function, and its clue.
    unbound: Option<(&'static AtomicUsize, usize)>,
}

impl Import {
    #[inline]
    pub fn address(&self) -> usize {
        self.real.load(Relaxed)
    }

    /// After a call: if the dynamic linker has just bound it, the hook goes back in front.
    #[inline]
    fn stay_hooked(&self, slot: u32, hook: Hook) {
        if let Some((word, _)) = self.unbound {
            let stub = import_stub(slot as usize, hook as usize);
            if word.load(Relaxed) != stub {
                self.real.store(word.swap(stub, Relaxed), Relaxed);
            }
        }
    }
}

/// The hooked imports, and the words that hold their addresses.
///
/// An import that is bound lazily is called once to no effect, or bound by HDF5's first call. Only the dynamic linker
/// knows this library's scope, and with `RTLD_DEEPBIND` or a replaced allocator a guess would mix two heaps.
///
/// # Safety
/// The library must be relocated.
pub unsafe fn resolve(library: &Object) -> ([Import; HOOKS], Vec<(*mut usize, Hook)>) {
    let bindings = library.bindings().filter(|binding| !binding.is_defined);
    let mut words: Vec<_> = bindings.filter_map(|binding| Some((Hook::for_symbol(binding.name)?, binding))).collect();
    words.sort_by_key(|&(hook, _)| hook as usize);
    let mut imports: [Import; HOOKS] = Default::default();
    for &(hook, ref binding) in &words {
        let (word, clue) = (binding.word, lazy_clue(binding));
        // SAFETY: the word is one of the library's relocations, and writable if it is bound lazily; the arguments suit
        // the function, which ignores extra ones; and `free` comes first in the order.
        unsafe {
            let (is_lazy, mut block) = (|| library.span().contains(&word.read_volatile()), null_mut());
            if let Some([a, b, c]) = hook.idle_arguments(&mut block).filter(|_| is_lazy()) {
                let call: unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> Block =
                    cast(call_unbound as *const () as usize);
                let result = call(clue, *word, a, b, c, zeros());
                if matches!(hook, Hook::malloc | Hook::calloc | Hook::realloc | Hook::strdup | Hook::strndup) {
                    block = result;
                }
                let free: Option<unsafe extern "C" fn(Block)> = cast(imports[Hook::free as usize].address());
                free.inspect(|free| free(block));
            }
            let unbound = is_lazy().then(|| (AtomicUsize::from_ptr(word), clue));
            imports[hook as usize] = Import { real: word.read_volatile().into(), unbound };
        }
    }
    // A weak import that is absent stays absent.
    words.retain(|&(hook, _)| imports[hook as usize].address() != 0);
    (imports, words.into_iter().map(|(hook, binding)| (binding.word, hook)).collect())
}

/// Defines hooks. In the body, the first name is the `Library`, the second the real function, and any third the slot.
macro_rules! hooks {
    ($(
        fn $hook:ident($($argument:ident: $type:ty),*) -> $result:ty =
            |$library:ident, $real:ident $(, $slot:ident)?| $body:expr;
    )*) => {$(
        pub unsafe extern "C" fn $hook(slot: u32, $($argument: $type),*) -> $result {
            // SAFETY: only this slot's library calls the stub, and with arguments that suit the real function. The
            // body reads no more of them than that function has written or read.
            unsafe {
                let attached = slots::get(slot as usize);
                let import = &attached.imports[Hook::$hook as usize];
                let $real = |$($argument: $type),*| {
                    let may_be_unbound = Hook::$hook.idle_arguments(null_mut()).is_none();
                    let Some((_, clue)) = import.unbound.filter(|_| may_be_unbound) else {
                        return cast::<unsafe extern "C" fn($($type),*) -> $result>(import.address())($($argument),*);
                    };
                    let call: unsafe extern "C" fn(usize, usize, $($type),*) -> $result =
                        cast(call_unbound as *const () as usize);
                    let result = call(clue, import.address(), $($argument),*);
                    import.stay_hooked(slot, Hook::$hook);
                    result
                };
                let $library = &attached.library;
                $(let $slot = slot as usize;)?
                $body
            }
        }
    )*};
}

/// # Safety
/// The block must be null, or one that the library has just taken.
#[inline]
unsafe fn taken(library: &Library, block: Block, size: usize) -> Block {
    if !block.is_null() {
        // SAFETY: the caller's promise, and the hooks on `free` and `realloc` see it go.
        unsafe { memory::after_allocation(library, block as usize, size) };
    }
    block
}

/// Gives the block's size, if glibc can tell it.
#[inline(always)]
unsafe fn given_back(library: &Library, block: Block) -> usize {
    if block.is_null() {
        return 0;
    }
    // SAFETY: the library is about to free this block, so it is live and from its heap.
    let footprint = library.heap.glibc().map_or(0, |heap| unsafe { heap.footprint_of(block) });
    memory::before_free(library, block as usize, footprint);
    footprint.saturating_sub(8) as usize
}

unsafe fn copied(library: &Library, copy: *mut c_char) -> *mut c_char {
    // SAFETY: a copy that is not null is a string.
    let size = if copy.is_null() { 0 } else { 1 + unsafe { libc::strlen(copy) } };
    // SAFETY: the library has just made it.
    unsafe { taken(library, copy.cast(), size) }.cast()
}

/// Runs a handler that stands between HDF5 and the disk, and so must not be left out. A panic gets a second try.
pub(super) fn surely<T>(handler: impl Fn() -> T) -> Option<T> {
    contain(&handler).or_else(|| contain(&handler))
}

fn failure(error: &std::io::Error) -> isize {
    set_errno(error);
    -1
}

fn own_fault() -> isize {
    failure(&std::io::Error::from_raw_os_error(libc::EIO))
}

/// After a read of a patched file, which has given `length`.
unsafe fn patched(library: &Library, fd: c_int, offset: i64, buffer: Block, size: usize, length: isize) -> isize {
    let Ok(length) = usize::try_from(length) else { return length };
    // SAFETY: the buffer has room for `size` bytes, and so many of them have been read or are filled here.
    unsafe {
        // HDF5 takes what lies past the end for zeros, but held bytes may lie there.
        if length == 0 {
            buffer.write_bytes(0, size);
        }
        let length = if length == 0 { size } else { length };
        match surely(|| {
            system_calls::patch_read(library, fd, offset as u64, std::slice::from_raw_parts_mut(buffer.cast(), length))
        }) {
            Some(Ok(())) => length as isize,
            Some(Err(error)) => failure(&error),
            None => own_fault(),
        }
    }
}

/// `None` if the file has no journal, so that the write is still to be made.
unsafe fn journaled(library: &Library, fd: c_int, offset: i64, buffer: Block, size: usize) -> Option<isize> {
    // SAFETY: HDF5 is writing so much from the buffer.
    let bytes = unsafe { std::slice::from_raw_parts(buffer.cast(), size) };
    let Some(outcome) = surely(|| system_calls::write(library, fd, offset as u64, bytes)) else {
        return Some(own_fault());
    };
    Some(outcome?.map_or_else(|error| failure(&error), |()| size as isize))
}

#[inline]
fn count_read(library: &Library, fd: c_int, length: isize) -> isize {
    if length > 0 && stats::counts_calls() {
        contain(|| traffic::count(library, fd, |total| total.disk_bytes_read += length as u64));
    }
    length
}

#[inline]
fn count_write(library: &Library, fd: c_int, length: isize) -> isize {
    if length < 0 {
        system_calls::after_failed_write(library, fd, &std::io::Error::last_os_error());
    } else if stats::counts_calls() {
        contain(|| traffic::count(library, fd, |total| total.disk_bytes_written += length as u64));
    }
    length
}

hooks! {
    fn free(block: Block) -> () = |library, real| {
        given_back(library, block);
        real(block)
    };
    fn malloc(size: usize) -> Block = |library, real| taken(library, real(size), size);
    fn calloc(count: usize, size: usize) -> Block =
        |library, real| taken(library, real(count, size), count.wrapping_mul(size));
    fn realloc(old: Block, size: usize) -> Block = |library, real| {
        let old_size = given_back(library, old);
        let new = real(old, size);
        if new.is_null() && size > 0 {
            taken(library, old, old_size);
        }
        taken(library, new, size)
    };
    fn posix_memalign(place: *mut Block, alignment: usize, size: usize) -> c_int = |library, real| {
        let error = real(place, alignment, size);
        if error == 0 {
            taken(library, *place, size);
        }
        error
    };
    fn strdup(text: *const c_char) -> *mut c_char = |library, real| copied(library, real(text));
    fn strndup(text: *const c_char, most: usize) -> *mut c_char = |library, real| copied(library, real(text, most));

    fn vasprintf(text: Block, format: usize, values: usize) -> c_int = |library, real| {
        library.threads.note_error();
        real(text, format, values)
    };
    fn vasprintf_chk(text: Block, flag: c_int, format: usize, values: usize) -> c_int = |library, real| {
        library.threads.note_error();
        real(text, flag, format, values)
    };

    fn open(name: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int = |library, real| {
        if system_calls::is_for_source_look(library)
            && contain(|| system_calls::may_look_at(library, CStr::from_ptr(name).to_bytes())) != Some(true)
        {
            return -1;
        }
        let fd = real(name, flags, mode);
        if fd >= 0 {
            // What uses the file is dropped or no longer reached once `close` has been seen.
            let name = CStr::from_ptr(name).to_bytes();
            if surely(|| system_calls::after_open(library, BorrowedFile::new(fd), name, flags)) == Some(true) {
                contain(|| checkpoints::start(slots::libraries));
            }
        }
        fd
    };
    fn close(fd: c_int) -> c_int = |library, real| {
        if surely(|| system_calls::before_close(library, fd)).is_none() {
            warn("could not store the latest writes: h5tame has had a fault");
            exit_status::note_untold_loss();
        }
        real(fd)
    };
    fn flock(fd: c_int, operation: c_int) -> c_int = |library, real| {
        if system_calls::is_for_source_look(library) {
            return 0;
        }
        let unlocks = operation & libc::LOCK_UN != 0;
        if unlocks {
            surely(|| system_calls::before_unlock(library, fd));
        }
        let result = real(fd, operation);
        if result == 0 && !unlocks {
            surely(|| system_calls::after_lock(library, fd));
        }
        result
    };
    fn ftruncate(fd: c_int, length: i64) -> c_int = |library, real| {
        match surely(|| system_calls::set_length(library, fd, length as u64)) {
            Some(None) => real(fd, length),
            Some(Some(outcome)) => outcome.map_or_else(|error| failure(&error) as c_int, |()| 0),
            None => own_fault() as c_int,
        }
    };

    fn pread(fd: c_int, buffer: Block, size: usize, offset: i64) -> isize = |library, real| {
        if is_discarded(buffer) {
            library.note_discarded_read(fd, offset, size);
            return size as isize;
        }
        let length = count_read(library, fd, real(fd, buffer, size, offset));
        let is_patched = surely(|| system_calls::is_patched(library, fd)) != Some(false);
        if is_patched { patched(library, fd, offset, buffer, size, length) } else { length }
    };
    fn pwrite(fd: c_int, buffer: Block, size: usize, offset: i64) -> isize = |library, real| {
        let length = journaled(library, fd, offset, buffer, size).unwrap_or_else(|| real(fd, buffer, size, offset));
        count_write(library, fd, length)
    };

    // Before 1.10.5, the default driver seeks and then uses these two.
    fn read(fd: c_int, buffer: Block, size: usize) -> isize = |library, real| {
        if is_discarded(buffer) {
            let end = libc::lseek(fd, size as i64, libc::SEEK_CUR);
            library.note_discarded_read(fd, end - size as i64, size);
            return if end < 0 { -1 } else { size as isize };
        }
        if surely(|| system_calls::is_patched(library, fd)) == Some(false) {
            return count_read(library, fd, real(fd, buffer, size));
        }
        let offset = libc::lseek(fd, 0, libc::SEEK_CUR);
        let length = patched(library, fd, offset, buffer, size, count_read(library, fd, real(fd, buffer, size)));
        libc::lseek(fd, offset + length.max(0) as i64, libc::SEEK_SET);
        length
    };
    fn write(fd: c_int, buffer: Block, size: usize) -> isize = |library, real| {
        if surely(|| system_calls::is_patched(library, fd)) != Some(false)
            && let Some(length) = journaled(library, fd, libc::lseek(fd, 0, libc::SEEK_CUR), buffer, size)
        {
            libc::lseek(fd, length.max(0) as i64, libc::SEEK_CUR);
            return count_write(library, fd, length);
        }
        count_write(library, fd, real(fd, buffer, size))
    };

    fn mpi_comm_create_keyval(copy: usize, delete: usize, key: Block, extra: usize) -> c_int = |_library, real, slot| {
        // The first key that HDF5 makes is the one by which `MPI_Finalize` shuts it down.
        match *slots::get(slot).mpi_shutdown.get_or_init(|| delete) == delete {
            true => real(copy, lifetime::at_mpi_finalize as *const () as usize, key, slot),
            false => real(copy, delete, key, extra),
        }
    };
}

/// Registers a handler of ours right after HDF5's, so that it runs right before, at exit and at `dlclose`.
pub unsafe extern "C" fn cxa_atexit(slot: u32, handler: usize, argument: usize, object: usize) -> c_int {
    // SAFETY: only this slot's library calls the stub, and our handler takes the argument that we give it.
    unsafe {
        let real: unsafe extern "C" fn(usize, usize, usize) -> c_int =
            cast(slots::get(slot as usize).imports[Hook::cxa_atexit as usize].address());
        let result = real(handler, argument, object);
        real(lifetime::before_shutdown as *const () as usize, slot as usize, object);
        result
    }
}

/// The library's last destructor calls this, which runs its exit handlers if they have not run yet.
pub unsafe extern "C" fn cxa_finalize(slot: u32, object: usize) {
    // SAFETY: only this slot's library calls the stub, and the argument is its own.
    unsafe {
        let attached = slots::get(slot as usize);
        let real: unsafe extern "C" fn(usize) = cast(attached.imports[Hook::cxa_finalize as usize].address());
        lifetime::unload(attached, || real(object));
    }
}
