//! Whether the function that is registered for a filter does what we take it to do. Its number alone proves little.
//!
//! It must have the name of an implementation that we know, and lie in a file that has the codec or links to it. Then
//! comes a trial, on the thread that has the turn: we must decode what it makes of a sample, and it what we make.

use std::ffi::c_int;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::functions::Functions;
use super::known::{Known, SAMPLE_BYTES, SAMPLE_ELEMENTS, Setup};
use super::lease::Lease;
use super::refusal::Refusal;
use super::{bitshuffle, blosc, blosc2, bzip2, lz4, lzf, szip, zstd};
use crate::filters::filter::{Encoding, Plugin};
use crate::hdf5::{Direction, FilterEntry, RegisteredFilter, Session};
use crate::sys::bytes::Buffer;
use crate::sys::code::may_jump_away;
use crate::sys::stack;

const KNOWN: [Known; 8] =
    [szip::SZIP, bzip2::BZIP2, lzf::LZF, blosc::BLOSC, lz4::LZ4, bitshuffle::BITSHUFFLE, zstd::ZSTD, blosc2::BLOSC2];

/// A filter function that has passed.
struct Proven {
    name: String,
    functions: Functions,
}

/// The outcomes for one library, by a filter's number and the parameters of its trial. They hold until a filter is
/// registered or unregistered.
#[derive(Default)]
pub struct Proofs(FxHashMap<(c_int, Vec<u32>), Result<Proven, Refusal>>);

impl Proofs {
    /// `bytes` is the size of the filter's plain data.
    pub fn plugin(
        &mut self,
        hdf5: &Session,
        lease: &Lease,
        entry: &FilterEntry,
        bytes: usize,
    ) -> Result<Arc<dyn Plugin>, Refusal> {
        let known = KNOWN.iter().find(|known| known.id == entry.id).ok_or(Refusal::Unknown)?;
        let registered = hdf5.registered_filter(entry.id).ok_or(Refusal::NotRegistered)?;
        let mut for_sample = entry.parameters.clone();
        (known.for_sample)(&mut for_sample);
        // Another thread may have more.
        self.0.retain(|_, outcome| !matches!(outcome, Err(Refusal::SmallStack)));
        let outcome = self
            .0
            .entry((entry.id, for_sample))
            .or_insert_with_key(|(_, parameters)| prove(hdf5, known, &registered, parameters));
        let Proven { name, functions } = outcome.as_ref().map_err(|&refusal| refusal)?;
        let plugin = (known.make)(&Setup { functions, name, parameters: &entry.parameters, bytes })?;
        Ok(lease.grant(plugin))
    }
}

fn prove(hdf5: &Session, known: &Known, registered: &RegisteredFilter, parameters: &[u32]) -> Result<Proven, Refusal> {
    let name = registered.name();
    if !known.names.contains(&name) {
        return Err(Refusal::OtherFunction);
    }
    if may_jump_away(registered.function()) && !registered.is_part_of_hdf5() {
        return Err(Refusal::MayJump);
    }
    let find = || Functions::behind(registered.function(), known.libraries);
    let make = |functions: &_| (known.make)(&Setup { functions, name, parameters, bytes: SAMPLE_BYTES as usize });
    // The function is not called with parameters that it would complain of.
    let functions = find();
    if !make(&functions)?.traits().large_stack.is_none_or(stack::has_room) {
        return Err(Refusal::SmallStack);
    }
    let sample = sample();
    // SAFETY: it is a function that we know, with parameters that we accept. It decodes only a format that it has made.
    let run = |direction, data: &[u8]| unsafe { hdf5.run_filter(registered, direction, parameters, data) };
    let theirs =
        blosc::keeping_compressor(&functions, || run(Direction::Write, &sample)).ok_or(Refusal::FailedTrial)?;

    // That call has bound its imports, so we now see which copy of a library it really uses.
    let functions = find();
    let plugin = make(&functions)?;
    let mut decoded = vec![0; sample.len()];
    let mut scratch = Buffer::default();
    let mut ours = Buffer::default();
    let has_passed = plugin.decode(&theirs, &mut decoded, &mut scratch).is_ok()
        && decoded == sample
        && plugin.encode(&sample, &mut ours, &mut scratch) == Ok(Encoding::Done)
        && run(Direction::Read, &ours) == Some(sample);
    if has_passed { Ok(Proven { name: name.into(), functions }) } else { Err(Refusal::FailedTrial) }
}

/// Every codec can shrink it, and every bit of an element is used, so that a filter which drops any shows.
fn sample() -> Vec<u8> {
    let element = |n: u32| if n % 512 < 64 { n.wrapping_mul(0x9e37_79b9) } else { 0x0101_0101 * (n / 512) };
    (0..SAMPLE_ELEMENTS).flat_map(|n| element(n).to_le_bytes()).collect()
}
