//! The system calls on signals. Signals are plain numbers here, since `nix` has no real-time ones.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use libc::{c_int, pid_t, sigset_t};
use nix::sys::signal::SigSet;

pub type Signal = c_int;

/// A signal that was pending.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub signal: Signal,
    /// 0 for the kernel, which speaks for the terminal.
    pub sender: pid_t,
}

pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only asks, and all zeros are a valid action.
    unsafe {
        libc::sigaction(signal, null(), action.as_mut_ptr()) == 0 && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub fn ignore(signal: Signal) {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

pub fn use_default_action(signal: Signal) {
    // SAFETY: no handler is involved.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// A negative `target` is a process group. One that has gone needs no signal.
pub fn send(target: pid_t, signal: Signal) {
    // SAFETY: no memory is involved.
    unsafe { libc::kill(target, signal) };
}

fn only(signal: Signal) -> sigset_t {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised.
    unsafe { libc::sigaddset(&mut set, signal) };
    set
}

pub fn is_pending(signal: Signal) -> bool {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised.
    unsafe { libc::sigpending(&mut set) == 0 && libc::sigismember(&set, signal) == 1 }
}

fn take_from(set: &sigset_t, waits: bool) -> Option<Arrival> {
    let (mut info, no_time) = (MaybeUninit::<libc::siginfo_t>::zeroed(), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointers are valid, all zeros are a valid `siginfo_t`, and any bits are a valid process id.
    unsafe {
        let signal = libc::sigtimedwait(set, info.as_mut_ptr(), if waits { null() } else { &no_time });
        (signal > 0).then(|| Arrival { signal, sender: info.assume_init().si_pid() })
    }
}

/// Waits for any blocked signal. `None` if the wait was cut short, as it is by a stop.
pub fn await_any() -> Option<Arrival> {
    take_from(SigSet::all().as_ref(), true)
}

pub fn take_any() -> Option<Arrival> {
    take_from(SigSet::all().as_ref(), false)
}

pub fn take(signal: Signal) -> Option<Arrival> {
    take_from(&only(signal), false)
}

/// Lets the signal do to this process what it does by default: end it, or stop it until it is continued.
pub fn undergo(signal: Signal) {
    use_default_action(signal);
    let mut earlier = *SigSet::empty().as_ref();
    // SAFETY: the sets are initialised, and no handler is involved.
    unsafe {
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only(signal), &mut earlier);
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, null_mut());
    }
}

pub fn name(signal: Signal) -> String {
    nix::sys::signal::Signal::try_from(signal).map_or(format!("signal {signal}"), |known| known.to_string())
}
