//! The Rust side of the gate, through which every public function of an attached library is called.
//!
//! Each function has a numbered stub. From there the assembly tries the function's fast path or its pass, if it has
//! one. Otherwise it calls [`enter`], the real function, and [`leave`].

use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{self, Attached, GatedFunction, SLOTS};
use super::stubs::gate_stub;
use crate::api::{Arguments, Direction, FastFunction, SpaceFunction, WORDS};
use crate::dispatch::call::{self, InProgress};
use crate::dispatch::fast_path;
use crate::state::Library;
use crate::state::passes::{FUNCTIONS, Pass};
use crate::sys::process::contain;

/// One for each stub.
pub static PASSES: [Pass; SLOTS * FUNCTIONS] = [const { Pass::none() }; SLOTS * FUNCTIONS];

pub fn passes_of(slot: usize) -> &'static [Pass] {
    &PASSES[slot * FUNCTIONS..][..FUNCTIONS]
}

/// Takes the arguments in registers, the stub's number and the caller's address. Gives the result, or `UNANSWERED`.
type FastPath = unsafe extern "C" fn(&[u64; 6], usize, usize) -> i64;
pub const UNANSWERED: i64 = -1;

/// The calls of an append each get code of their own, in which nothing has to ask which function it is.
fn fast_path_for(function: FastFunction) -> FastPath {
    macro_rules! fast_path {
        ($known:expr) => {{
            unsafe extern "C" fn fast_path(words: &[u64; 6], stub: usize, caller: usize) -> i64 {
                // SAFETY: the stub is being called.
                let (attached, gated) = unsafe { gated_function(stub) };
                let answer = || {
                    let function = $known.or(gated.function.fast).filter(|_| !attached.code.contains(&caller))?;
                    // SAFETY: these are that function's arguments.
                    fast_path::answer(&attached.library, unsafe { function.decode(words) }, caller)
                };
                catch_unwind(AssertUnwindSafe(answer)).ok().flatten().unwrap_or(UNANSWERED)
            }
            fast_path
        }};
    }
    match function {
        FastFunction::Open => fast_path!(Some(FastFunction::Open)),
        FastFunction::SetExtent => fast_path!(Some(FastFunction::SetExtent)),
        FastFunction::GetSpace => fast_path!(Some(FastFunction::GetSpace)),
        FastFunction::SelectHyperslab => fast_path!(Some(FastFunction::SelectHyperslab)),
        FastFunction::CreateSimpleSpace => fast_path!(Some(FastFunction::CreateSimpleSpace)),
        FastFunction::Transfer(Direction::Write) => fast_path!(Some(FastFunction::Transfer(Direction::Write))),
        FastFunction::OfSpace(SpaceFunction::Close) => fast_path!(Some(FastFunction::OfSpace(SpaceFunction::Close))),
        _ => fast_path!(None),
    }
}

/// Part of the gate's stack frame. The assembly fills `words` and `floats`, and `result` after the real call.
#[repr(C)]
pub struct Frame {
    pub words: [u64; WORDS],
    pub floats: [u64; 8],
    pub result: MaybeUninit<i64>,
    way_out: MaybeUninit<WayOut>,
}

/// What [`leave`] has to do.
enum WayOut {
    Nothing,
    OfLockCall { stub: usize },
    OfCall { stub: usize, caller: usize, call: InProgress },
}

/// # Safety
/// The stub's library must be attached, as it is whenever the stub can be reached.
#[inline]
unsafe fn gated_function(stub: usize) -> (&'static Attached, &'static GatedFunction) {
    // SAFETY: the caller's promise.
    let attached = unsafe { slots::get(stub / FUNCTIONS) };
    (attached, &attached.functions[stub % FUNCTIONS])
}

/// HDF5's calls to itself are not the program's. One comes here only when the dynamic linker has just bound it lazily,
/// and is then bound straight to the function. Any other that returns into HDF5 is a callback's last act.
#[cold]
fn is_own_call(stub: usize, gated: &GatedFunction) -> bool {
    let Some(word) = gated.own_word else { return false };
    if word.load(Relaxed) != gate_stub(stub / FUNCTIONS, stub % FUNCTIONS) {
        return false;
    }
    word.store(gated.real, Relaxed);
    true
}

/// The call may have come the long way only because its stub had no fast path yet, or because of the error stack.
#[inline(never)]
fn retry_fast_path(library: &Library, number: usize, arguments: &Arguments, frame: usize) -> Option<i64> {
    let function = arguments.function().fast?;
    let is_new = !library.passes().has_fast_path(number);
    if is_new {
        library.passes().give_fast_path(number, fast_path_for(function) as usize);
    }
    let has_cleared_errors = function != FastFunction::Open && fast_path::clear_errors(library, frame);
    if !is_new && !has_cleared_errors {
        return None;
    }
    contain(|| fast_path::answer(library, arguments.fast_call()?, arguments.caller()))?
}

/// Gives the function to call, or 0 if `result` is set already.
pub unsafe extern "C" fn enter(frame: &mut Frame, stub: usize, caller: usize) -> usize {
    // SAFETY: the stub is being called.
    let (attached, gated) = unsafe { gated_function(stub) };
    let library = &attached.library;
    let address = &raw const *frame as usize;
    // SAFETY: these are the arguments of that function.
    let mut arguments = unsafe { Arguments::new(&gated.function, &mut frame.words, gated.real, caller) };
    let mut answer = None;
    if attached.code.contains(&caller) && is_own_call(stub, gated) {
        frame.way_out.write(WayOut::Nothing);
    } else if gated.function.is_about_lock() {
        answer = call::enter_lock_call(library, &arguments);
        frame.way_out.write(WayOut::OfLockCall { stub });
    } else {
        library.api_lock.admit();
        if gated.function.fast.is_some() && library.threads.is_fast_path_open() {
            answer = retry_fast_path(library, stub % FUNCTIONS, &arguments, address);
        }
        if answer.is_some() {
            frame.way_out.write(WayOut::Nothing);
        } else {
            let call = call::enter(library, &mut arguments, address);
            answer = call.answer();
            frame.way_out.write(WayOut::OfCall { stub, caller, call });
        }
    }
    let Some(answer) = answer else { return gated.real };
    frame.result.write(answer);
    0
}

/// The program's handler for errors may be called from here, and may throw.
pub unsafe extern "C-unwind" fn leave(frame: &mut Frame) -> i64 {
    // SAFETY: `enter` has set the one, which is read only here, and either it or the assembly the other.
    let (way_out, result) = unsafe { (frame.way_out.assume_init_read(), frame.result.assume_init()) };
    let (stub, caller, call) = match way_out {
        WayOut::Nothing => return result,
        WayOut::OfLockCall { stub } => (stub, 0, None),
        WayOut::OfCall { stub, caller, call } => (stub, caller, Some(call)),
    };
    // SAFETY: as in `enter`.
    let (attached, gated) = unsafe { gated_function(stub) };
    // SAFETY: as in `enter`.
    let arguments = unsafe { Arguments::new(&gated.function, &mut frame.words, gated.real, caller) };
    match call {
        Some(call) => call::leave(&attached.library, &arguments, stub % FUNCTIONS, call, result),
        None => {
            call::leave_lock_call(&attached.library, &arguments);
            result
        }
    }
}
