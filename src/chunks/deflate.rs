//! Compresses with libdeflate wherever that gives a chunk no larger than zlib's, and with zlib elsewhere.
//!
//! libdeflate is usually twice as fast, but on very regular data its output can be half as large again, at any level.
//! So both are tried on samples of each dataset.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use flate2::{Compress, Compression, FlushCompress, Status};
use libdeflater::{CompressionLvl, Compressor};

use crate::system::bytes::Buffer;

/// Below this size zlib is the faster, and libdeflate may not compress at all.
const SMALL: usize = 2 << 10;
/// A sample is the chunk, or this many slices of it that each fill deflate's window.
const SLICES: usize = 4;
const SLICE: usize = 32 << 10;
/// libdeflate's output may be larger by one part in this many.
const TOLERANCE: usize = 64;
/// A dataset is tried again after this many chunks.
const TRIAL_EVERY: u32 = 64;
/// A trial at a smaller first chunk would take longer than zlib needs for that chunk, which may be the only one.
const TRIED_AT_ONCE: usize = 4 * SLICES * SLICE;

/// In the place of a level of libdeflate.
const ZLIB: u8 = 0;

/// What suits one dataset: zlib, or a level of libdeflate.
#[derive(Default)]
pub struct Choice {
    encoder: AtomicU8,
    chunks: AtomicU32,
}

/// Each encoder is made at first need. They take some hundreds of KiB.
#[derive(Default)]
pub struct Deflater {
    libdeflate: [Option<Compressor>; 10],
    zlib: Option<(u8, Compress)>,
}

impl Deflater {
    /// `level` is zlib's.
    pub fn compress(&mut self, level: u8, choice: &Choice, from: &[u8], to: &mut Buffer) -> Option<()> {
        if from.len() < SMALL || level == 0 {
            return self.run(ZLIB, level, from, to);
        }
        if choice.chunks.fetch_add(1, Relaxed) % TRIAL_EVERY == u32::from(from.len() < TRIED_AT_ONCE) {
            let is_sampled = from.len() > SLICES * SLICE;
            let sample = is_sampled.then(|| {
                from.chunks(from.len() / SLICES).take(SLICES).map(|part| &part[..SLICE]).collect::<Vec<_>>().concat()
            });
            let encoder = self.trial(level, sample.as_deref().unwrap_or(from), to)?;
            choice.encoder.store(encoder, Relaxed);

            if !is_sampled && encoder != ZLIB {
                return Some(());
            }
        }
        self.run(choice.encoder.load(Relaxed), level, from, to)
    }

    /// A faster level of libdeflate, and the one like zlib's. Its first finds no short matches.
    fn levels(level: u8) -> [u8; 2] {
        [level.div_ceil(2), level.max(2)]
    }

    /// If it chooses libdeflate, `to` has that encoding of the sample.
    fn trial(&mut self, level: u8, sample: &[u8], to: &mut Buffer) -> Option<u8> {
        self.run(ZLIB, level, sample, to)?;
        let most = to.len() + to.len() / TOLERANCE;
        Some(
            Self::levels(level)
                .into_iter()
                .find(|&own| self.run(own, level, sample, to).is_some() && to.len() <= most)
                .unwrap_or(ZLIB),
        )
    }

    fn run(&mut self, encoder: u8, level: u8, from: &[u8], to: &mut Buffer) -> Option<()> {
        // More than either needs for data that does not compress.
        let room = to.renew(from.len() + from.len() / 512 + 64)?;
        let len = if encoder == ZLIB {
            self.zlib.take_if(|(made_for, _)| *made_for != level);
            let (_, zlib) =
                self.zlib.get_or_insert_with(|| (level, Compress::new(Compression::new(level.into()), true)));
            zlib.reset();
            matches!(zlib.compress(from, room, FlushCompress::Finish), Ok(Status::StreamEnd))
                .then(|| zlib.total_out() as usize)?
        } else {
            let own_level = CompressionLvl::new(encoder.into()).ok()?;
            self.libdeflate[usize::from(encoder)]
                .get_or_insert_with(|| Compressor::new(own_level))
                .zlib_compress(from, room)
                .ok()?
        };
        to.resize(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_takes_libdeflate_only_where_it_is_as_good() {
        let floats = |value: &dyn Fn(u32) -> f32| (0..32_768).flat_map(|n| value(n).to_le_bytes()).collect::<Vec<u8>>();
        let chosen =
            |level, sample: Vec<u8>| Deflater::default().trial(level, &sample, &mut Buffer::default()).unwrap();
        assert_ne!(chosen(6, floats(&|n| (n as f32).sin())), ZLIB);
        assert_eq!(chosen(1, floats(&|n| (n / 16384 + n / 2048 % 8 + n % 128 / 32 + 16) as f32)), ZLIB);
    }
}
