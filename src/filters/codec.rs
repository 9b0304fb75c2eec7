//! Decodes and encodes chunks under deflate, shuffle and Fletcher32, in any order.
//!
//! Whatever is unusual is an error, and HDF5 then has the last word.

use libdeflater::Decompressor;

use super::builtin::{fletcher32, shuffle, unshuffle};
use super::deflate::{Choice, Deflater};
pub use super::error::CodecError;
use crate::hdf5::Filter;
use crate::sys::bytes::{Buffer, OutOfMemory};
use crate::sys::lock::{Lock, LockHandle};
use crate::sys::lock_order::Rank;
use crate::sys::sanitizers::not_a_leak;

const CHECKSUM: usize = 4;

/// Codecs that are not in use. Their scratch space is kept, since faulting it in costs as much as decoding.
static SPARE: Lock<Vec<Codec>> = Lock::new(Rank::SpareCodecs, Vec::new());

#[derive(Default)]
pub struct Codec {
    inflater: Option<Decompressor>,
    deflater: Deflater,
    /// The output of the last filter, and room for that of the next.
    data: Buffer,
    room: Buffer,
}

pub fn with_codec<T>(work: impl FnOnce(&mut Codec) -> T) -> T {
    let mut codec = SPARE.lock().pop().unwrap_or_default();
    let result = work(&mut codec);
    SPARE.lock().push(codec);
    result
}

/// Frees the scratch space that is not in use, and says how much that was.
pub fn drop_spare() -> usize {
    std::mem::take(&mut *SPARE.lock()).iter().map(|codec| codec.data.capacity() + codec.room.capacity()).sum()
}

pub fn lock() -> &'static LockHandle {
    SPARE.handle()
}

impl Codec {
    pub fn scratch(&mut self, len: usize) -> Result<&mut [u8], OutOfMemory> {
        self.data.renew(len)
    }

    /// Makes room for a stored chunk, unless it is larger than these filters can have made it.
    pub fn stored(&mut self, len: u64, chunk_bytes: usize) -> Result<&mut [u8], CodecError> {
        if len as usize > chunk_bytes + chunk_bytes / 8 + 1024 {
            return Err(CodecError::BadData);
        }
        Ok(self.scratch(len as usize)?)
    }

    /// Decodes what was put in [`stored`](Self::stored), into `out` if there is one. A bit of `mask` skips its filter.
    pub fn decode<'a>(
        &'a mut self,
        filters: &[Filter],
        mask: u32,
        chunk_bytes: usize,
        mut out: Option<&'a mut [u8]>,
    ) -> Result<&'a [u8], CodecError> {
        let is_applied = |&n: &usize| mask >> n & 1 == 0;
        let first = (0..filters.len()).find(is_applied);
        for n in (0..filters.len()).rev().filter(is_applied) {
            let len = match filters[n] {
                Filter::Fletcher32 => {
                    self.remove_checksum()?;
                    continue;
                }
                Filter::Shuffle(_) => self.data.len(),
                Filter::Deflate(_) => {
                    let checksums = (0..n).filter(is_applied).filter(|&k| filters[k] == Filter::Fletcher32).count();
                    chunk_bytes + CHECKSUM * checksums
                }
            };
            if let Some(out) = out.take_if(|_| Some(n) == first && len == chunk_bytes) {
                undo(filters[n], &mut self.inflater, &self.data, out)?;
                return Ok(out);
            }
            undo(filters[n], &mut self.inflater, &self.data, self.room.renew(len)?)?;
            std::mem::swap(&mut self.data, &mut self.room);
        }
        if self.data.len() != chunk_bytes {
            return Err(CodecError::BadData);
        }
        let Some(out) = out else { return Ok(&self.data) };
        out.copy_from_slice(&self.data);
        Ok(out)
    }

    fn remove_checksum(&mut self) -> Result<(), CodecError> {
        let (data, sum) = self.data.split_last_chunk::<CHECKSUM>().ok_or(CodecError::BadData)?;
        if data.is_empty() || fletcher32(data) != *sum {
            return Err(CodecError::BadData);
        }
        self.data.truncate(self.data.len() - CHECKSUM);
        Ok(())
    }

    /// Applies every filter, even a deflate that expands the data: HDF5 can mangle a chunk whose mask changes.
    pub fn encode(&mut self, filters: &[Filter], choice: &Choice, chunk: &[u8]) -> Result<Buffer, CodecError> {
        for (n, &filter) in filters.iter().enumerate() {
            let from = if n == 0 { chunk } else { &self.data };
            match filter {
                Filter::Shuffle(size) => shuffle(size, from, self.room.renew(from.len())?),
                Filter::Fletcher32 => {
                    let (data, sum) = self.room.renew(from.len() + CHECKSUM)?.split_at_mut(from.len());
                    data.copy_from_slice(from);
                    sum.copy_from_slice(&fletcher32(from));
                }
                Filter::Deflate(level) => self.deflater.compress(level, choice, from, &mut self.room)?,
            }
            std::mem::swap(&mut self.data, &mut self.room);
        }
        Ok(Buffer::copy_of(&self.data)?)
    }
}

/// Undoes a shuffle or a deflate, which must fill `to` exactly.
fn undo(filter: Filter, inflater: &mut Option<Decompressor>, from: &[u8], to: &mut [u8]) -> Result<(), CodecError> {
    if let Filter::Shuffle(size) = filter {
        unshuffle(size, from, to);
        return Ok(());
    }
    let inflater = inflater.get_or_insert_with(|| not_a_leak(Decompressor::new));
    if inflater.zlib_decompress(from, to) == Ok(to.len()) { Ok(()) } else { Err(CodecError::BadData) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(filters: &[Filter], stored: &[u8], chunk_bytes: usize) -> Option<Vec<u8>> {
        let (mut codec, mut out) = (Codec::default(), vec![0; chunk_bytes]);
        codec.stored(stored.len() as u64, chunk_bytes).ok()?.copy_from_slice(stored);
        let result = codec.decode(filters, 0, chunk_bytes, Some(&mut out)).map(<[u8]>::to_vec).ok();
        assert!(codec.data.capacity() + codec.room.capacity() < 3 * chunk_bytes + 2048);
        result
    }

    #[test]
    fn a_damaged_chunk_is_refused_in_every_order_of_filters() {
        let chunk: Vec<u8> = (0..3000u32).map(|n| (n * n / 999) as u8).collect();
        let all = [Filter::Shuffle(8), Filter::Deflate(4), Filter::Fletcher32];
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let filters = order.map(|n| all[n]);
            let stored = Codec::default().encode(&filters, &Choice::default(), &chunk).unwrap().to_vec();
            assert_eq!(decoded(&filters, &stored, chunk.len()).as_ref(), Some(&chunk));
            assert_eq!(decoded(&filters, &stored, chunk.len() - 8), None);
            for at in 0..stored.len() {
                let mut flipped = stored.clone();
                flipped[at] ^= 0x10;
                for damaged in [&flipped, &stored[..at]] {
                    assert!(decoded(&filters, damaged, chunk.len()).is_none_or(|data| data == chunk));
                }
            }
        }
    }

    #[test]
    fn a_chunk_that_inflates_beyond_its_size_takes_no_memory_for_that() {
        let bomb = Codec::default().encode(&[Filter::Deflate(9)], &Choice::default(), &vec![0; 50 << 20]).unwrap();
        assert_eq!(decoded(&[Filter::Deflate(9)], &bomb, 1 << 20), None);
    }
}
