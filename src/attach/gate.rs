//! The Rust side of the gate, through which every public function of an attached library is called.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicUsize};

use super::slots::{self, Attached, FUNCTIONS, Route, SLOTS};
use crate::intercept::{Arguments, Passage, WORDS};
use crate::system::process::thread_id;

/// Lets one thread's next few calls of a function go straight to HDF5.
#[repr(C)]
pub struct Lane {
    pub real: AtomicUsize,
    pub thread: AtomicUsize,
    /// The assembly counts it down, and takes the long way once it is negative.
    pub passes: AtomicI64,
}

/// One for each stub.
pub static LANES: [Lane; SLOTS * FUNCTIONS] =
    [const { Lane { real: AtomicUsize::new(0), thread: AtomicUsize::new(0), passes: AtomicI64::new(0) } };
        SLOTS * FUNCTIONS];

/// Takes back all passes of a slot.
pub fn close_lanes(slot: usize) {
    for lane in LANES[slot * FUNCTIONS..][..FUNCTIONS].iter().filter(|lane| lane.passes.load(SeqCst) > 0) {
        lane.passes.store(0, Relaxed);
    }
}

/// Part of the gate's stack frame. The assembly fills `words` and `floats`, and `result` after the real call.
#[repr(C)]
pub struct Frame {
    pub words: [u64; WORDS],
    pub floats: [u64; 8],
    pub result: MaybeUninit<i64>,
    way_out: MaybeUninit<Option<(usize, Passage)>>,
}

/// # Safety
/// The stub's library must be attached, as it is whenever the stub can be reached.
#[inline]
unsafe fn route_of(stub: usize) -> (&'static Attached, &'static Route) {
    // SAFETY: the caller's promise.
    let attached = unsafe { slots::get(stub / FUNCTIONS) };
    (attached, &attached.routes[stub % FUNCTIONS])
}

/// Gives the function to call, or 0 if `result` is set already.
pub unsafe extern "C" fn enter(frame: &mut Frame, stub: usize, caller: usize) -> usize {
    // SAFETY: the stub is being called.
    let (attached, route) = unsafe { route_of(stub) };
    // HDF5's calls to itself are not the program's.
    if attached.code.contains(&caller) {
        frame.way_out.write(None);
        return route.real;
    }
    attached.library.admit(&route.call, || close_lanes(stub / FUNCTIONS));
    let address = &raw const *frame as usize;
    // SAFETY: these are the arguments of the function that the route is for.
    let mut arguments = unsafe { Arguments::new(&mut frame.words, route.call.skipped, route.real) };
    let (passage, answer) = attached.library.before(&route.call, &mut arguments, address);
    frame.way_out.write(Some((stub, passage)));
    answer.map_or(route.real, |answer| {
        frame.result.write(answer);
        0
    })
}

pub unsafe extern "C" fn leave(frame: &mut Frame) -> i64 {
    // SAFETY: `enter` has set the one, and either it or the assembly the other. The arguments are as in `enter`.
    unsafe {
        let result = frame.result.assume_init();
        let Some((stub, passage)) = frame.way_out.assume_init_ref() else { return result };
        let (attached, route) = route_of(*stub);
        let mut arguments = Arguments::new(&mut frame.words, route.call.skipped, route.real);
        let (result, passes) = attached.library.after(&route.call, &route.stopwatch, &mut arguments, passage, result);
        if attached.library.recalls_passes() {
            close_lanes(*stub / FUNCTIONS);
        } else if passes > 0 {
            let lane = &LANES[*stub];
            lane.real.store(route.real, Relaxed);
            lane.thread.store(thread_id(), Relaxed);
            lane.passes.store(passes.into(), SeqCst);
            // A second thread may have arrived, and taken back all passes, a moment ago.
            if attached.library.turn.is_contested() {
                lane.passes.store(0, Relaxed);
            }
        }
        result
    }
}
