//! Where the stubs lie: one for each function of each slot, and one for each hook.
//!
//! They are assembled in advance, since hardened systems forbid making code at run time. They take a MiB of the file,
//! and memory only for the pages in use.

use super::imports::HOOKS;
use super::slots::SLOTS;
use crate::state::passes::FUNCTIONS;

/// Their sizes, on every processor.
const GATE_STUB: usize = 16;
const IMPORT_STUB: usize = 32;

unsafe extern "C" {
    static h5tame_gate_stubs: u8;
    static h5tame_import_stubs: u8;
}

pub fn gate_stub(slot: usize, function: usize) -> usize {
    &raw const h5tame_gate_stubs as usize + GATE_STUB * (slot * FUNCTIONS + function)
}

pub fn is_gate_stub(address: usize) -> bool {
    (gate_stub(0, 0)..gate_stub(SLOTS, 0)).contains(&address)
}

pub fn import_stub(slot: usize, hook: usize) -> usize {
    &raw const h5tame_import_stubs as usize + IMPORT_STUB * (slot * HOOKS + hook)
}
