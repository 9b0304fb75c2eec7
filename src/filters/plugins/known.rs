//! What each filter that we know has to tell of itself.

use std::ffi::c_int;

use super::functions::Functions;
use super::refusal::Refusal;
use crate::filters::filter::Plugin;

/// What a plug-in is made from.
pub struct Setup<'a> {
    pub functions: &'a Functions,
    /// The name that the filter is registered with.
    pub name: &'a str,
    /// The `cd_values` of HDF5.
    pub parameters: &'a [u32],
    /// The size of its plain data, unless a compressor comes before it.
    pub bytes: usize,
}

impl Setup<'_> {
    pub fn parameter(&self, n: usize) -> Option<u32> {
        self.parameters.get(n).copied()
    }
}

/// One filter that we know.
pub struct Known {
    pub id: c_int,
    /// What its implementations call themselves, up to any colon or semicolon.
    pub names: &'static [&'static str],
    /// The functions that it may need, by library. The first of each shows which copy of that the filter uses.
    pub libraries: &'static [&'static [&'static str]],
    /// Turns a dataset's parameters into those for the sample of a trial, with the same codec.
    pub for_sample: fn(&mut Vec<u32>),
    pub make: fn(&Setup) -> Result<Box<dyn Plugin>, Refusal>,
}

/// The sample of a trial has this many elements of four bytes: several of bitshuffle's blocks, and a remainder.
pub const SAMPLE_ELEMENTS: u32 = 2 * 2050;
pub const SAMPLE_BYTES: u32 = 4 * SAMPLE_ELEMENTS;

/// Changes a parameter, if there is one at that place.
pub fn replace(parameters: &mut [u32], n: usize, value: u32) {
    if let Some(parameter) = parameters.get_mut(n) {
        *parameter = value;
    }
}
