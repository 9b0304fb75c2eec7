//! The Rust side of the gate, through which every public function of an attached library is called.

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize};

use super::slots::{self, Attached, FUNCTIONS, Route, SLOTS};
use super::stubs::gate_stub;
use crate::intercept::{Arguments, Direction, Library, Passage, Passes, Quick, WORDS};
use crate::system::process::{contain, thread_id};

/// Lets one thread's next few calls of a function go straight to HDF5.
#[repr(C)]
pub struct Pass {
    pub real: AtomicUsize,
    pub thread: AtomicUsize,
    /// The assembly counts it down, and takes the long way once it is negative.
    pub left: AtomicI64,
    /// How many calls are under way on it.
    pub calls: AtomicUsize,
    /// A [`Shortcut`] for any thread to try first, or 0.
    pub shortcut: AtomicUsize,
}

/// One for each stub.
pub static PASSES: [Pass; SLOTS * FUNCTIONS] = [const {
    Pass {
        real: AtomicUsize::new(0),
        thread: AtomicUsize::new(0),
        left: AtomicI64::new(0),
        calls: AtomicUsize::new(0),
        shortcut: AtomicUsize::new(0),
    }
}; SLOTS * FUNCTIONS];

/// A bit for each stub that has been given a pass or a shortcut.
static GIVEN: [AtomicU64; SLOTS * FUNCTIONS / 64] = [const { AtomicU64::new(0) }; SLOTS * FUNCTIONS / 64];

/// Call it after giving, so that what is taken back meanwhile stays noted.
#[inline]
fn note_given(stub: usize) {
    let (word, bit) = (&GIVEN[stub / 64], 1 << (stub % 64));
    if word.load(SeqCst) & bit == 0 {
        word.fetch_or(bit, SeqCst);
    }
}

/// The assembly writes to `left` without a lock, so only a change of `thread` is sure to last.
pub fn take_back_passes(slot: usize) {
    for (index, given) in GIVEN.iter().enumerate().skip(slot * FUNCTIONS / 64).take(FUNCTIONS / 64) {
        let mut bits = given.load(SeqCst);
        while bits != 0 {
            let (stub, bit) = (index * 64 + bits.trailing_zeros() as usize, bits & bits.wrapping_neg());
            given.fetch_and(!bit, SeqCst);
            PASSES[stub].thread.store(0, Relaxed);
            PASSES[stub].shortcut.store(0, Relaxed);
            bits ^= bit;
        }
    }
}

/// Takes the arguments in registers, the stub's number and the caller's address. Gives the result, or `UNANSWERED`.
type Shortcut = unsafe extern "C" fn(&mut [u64; 6], usize, usize) -> i64;
pub const UNANSWERED: i64 = -1;

/// The calls of an append each get code of their own.
fn shortcut_for(quick: Quick) -> Shortcut {
    macro_rules! shortcut {
        ($quick:expr) => {{
            unsafe extern "C" fn shortcut(words: &mut [u64; 6], stub: usize, caller: usize) -> i64 {
                // SAFETY: the stub is being called.
                let (attached, route) = unsafe { route_of(stub) };
                // SAFETY: these are its arguments.
                let mut arguments = unsafe { Arguments::new(words, 0, 0, caller) };
                let answer = || {
                    let quick = $quick.or(route.call.quick).filter(|_| !attached.code.contains(&caller))?;
                    attached.library.answer_quickly(quick, &mut arguments)
                };
                catch_unwind(AssertUnwindSafe(answer)).ok().flatten().unwrap_or(UNANSWERED)
            }
            shortcut
        }};
    }
    match quick {
        Quick::Open => shortcut!(Some(Quick::Open)),
        Quick::SetExtent => shortcut!(Some(Quick::SetExtent)),
        Quick::GetSpace => shortcut!(Some(Quick::GetSpace)),
        Quick::SelectHyperslab => shortcut!(Some(Quick::SelectHyperslab)),
        Quick::CreateSimple => shortcut!(Some(Quick::CreateSimple)),
        Quick::Transfer(Direction::Write) => shortcut!(Some(Quick::Transfer(Direction::Write))),
        Quick::Close => shortcut!(Some(Quick::Close)),
        _ => shortcut!(None),
    }
}

/// Part of the gate's stack frame. The assembly fills `words` and `floats`, and `result` after the real call.
#[repr(C)]
pub struct Frame {
    pub words: [u64; WORDS],
    pub floats: [u64; 8],
    pub result: MaybeUninit<i64>,
    /// The stub, and the caller.
    way_out: MaybeUninit<Option<(usize, usize, Passage)>>,
}

/// # Safety
/// The stub's library must be attached, as it is whenever the stub can be reached.
#[inline]
unsafe fn route_of(stub: usize) -> (&'static Attached, &'static Route) {
    // SAFETY: the caller's promise.
    let attached = unsafe { slots::get(stub / FUNCTIONS) };
    (attached, &attached.routes[stub % FUNCTIONS])
}

/// HDF5's calls to itself are not the program's. One comes here only when the dynamic linker has just bound it lazily,
/// and is then bound straight to the function. Any other that returns into HDF5 is a callback's last act.
#[cold]
fn is_own_call(stub: usize, route: &Route) -> bool {
    let word = route.own_word.filter(|word| word.load(Relaxed) == gate_stub(stub / FUNCTIONS, stub % FUNCTIONS));
    word.inspect(|word| word.store(route.real, Relaxed)).is_some()
}

/// The call may have come the long way only because it had no shortcut yet, or because of the error stack.
#[inline(never)]
fn open_shortcut(stub: usize, quick: Quick, library: &Library, arguments: &mut Arguments, frame: usize) -> Option<i64> {
    let shortcut = &PASSES[stub].shortcut;
    let is_new = shortcut.load(Relaxed) == 0;
    if is_new {
        shortcut.store(shortcut_for(quick) as usize, SeqCst);
        note_given(stub);
    }
    (library.clear_errors_for(quick, frame) || is_new)
        .then(|| contain(|| library.answer_quickly(quick, arguments)))??
}

/// The passes of the library in this slot.
pub struct PassesOf(pub usize);

impl Passes for PassesOf {
    fn take_back(&self) {
        take_back_passes(self.0);
    }

    fn are_in_use(&self) -> bool {
        PASSES[self.0 * FUNCTIONS..][..FUNCTIONS].iter().any(|pass| pass.calls.load(SeqCst) > 0)
    }
}

/// Gives the function to call, or 0 if `result` is set already.
pub unsafe extern "C" fn enter(frame: &mut Frame, stub: usize, caller: usize) -> usize {
    // SAFETY: the stub is being called.
    let (attached, route) = unsafe { route_of(stub) };
    if attached.code.contains(&caller) && is_own_call(stub, route) {
        frame.way_out.write(None);
        return route.real;
    }
    let library = &attached.library;
    if !route.call.is_about_lock() {
        library.turn.admit();
    }
    let address = &raw const *frame as usize;
    // SAFETY: these are the arguments of the function that the route is for.
    let mut arguments = unsafe { Arguments::new(&mut frame.words, route.call.skipped, route.real, caller) };
    if let Some(quick) = route.call.quick.filter(|_| library.lanes.is_open())
        && let Some(answer) = open_shortcut(stub, quick, library, &mut arguments, address)
    {
        frame.way_out.write(None);
        frame.result.write(answer);
        return 0;
    }
    let (passage, answer) = library.before(&route.call, &mut arguments, address);
    frame.way_out.write(Some((stub, caller, passage)));
    answer.map_or(route.real, |answer| {
        frame.result.write(answer);
        0
    })
}

/// The program's handler for errors may be called from here, and may throw.
pub unsafe extern "C-unwind" fn leave(frame: &mut Frame) -> i64 {
    // SAFETY: `enter` has set the one, and either it or the assembly the other. The arguments are as in `enter`.
    unsafe {
        let result = frame.result.assume_init();
        let Some((stub, caller, passage)) = frame.way_out.assume_init_ref() else { return result };
        let (attached, route) = route_of(*stub);
        let mut arguments = Arguments::new(&mut frame.words, route.call.skipped, route.real, *caller);
        let grant = |recalls, passes| grant(attached, *stub, recalls, passes);
        attached.library.after(&route.call, &route.stopwatch, &mut arguments, passage, result, grant)
    }
}

#[inline]
fn grant(attached: &Attached, stub: usize, recalls: bool, passes: u8) {
    if recalls {
        take_back_passes(stub / FUNCTIONS);
    } else if passes > 0 {
        let route = &attached.routes[stub % FUNCTIONS];
        let pass = &PASSES[stub];
        pass.real.store(route.real, Relaxed);
        pass.left.store(passes.into(), Relaxed);
        pass.thread.store(thread_id(), SeqCst);
        note_given(stub);
        // A second thread may have arrived, and taken back all passes, a moment ago.
        if attached.library.turn.is_contested() {
            pass.thread.store(0, Relaxed);
        }
    }
}
