//! Our filters against stock HDF5's, on sound chunks, on damaged ones and on arbitrary deflate streams.

use arbitrary::{Result, Unstructured};
use flate2::{Decompress, FlushDecompress};
use libdeflater::Decompressor;

use crate::codec::{Codec, drop_spare, with_codec};
use crate::deflate::Choice;
use crate::filter::Filter;
use crate::stock::Dataset;
use crate::sys::lock::Lock;

/// The spare codecs and HDF5's one file are the process's.
static ALONE: Lock<()> = Lock::new(crate::sys::lock_order::Rank::SpareCodecs, ());

/// libdeflate gives a meaning to a few codes that deflate reserves or leaves unused, where zlib stops with one of these
/// messages. What it makes of them must still have the chunk's size and the stream's Adler-32.
const ONLY_ZLIB_REFUSES: [&str; 4] = [
    "too many length or distance symbols",
    "invalid code lengths set",
    "invalid literal/length code",
    "invalid distance code",
];

#[derive(Debug)]
struct Format {
    filters: Vec<Filter>,
    element_bytes: usize,
    bytes: usize,
}

impl Format {
    /// Any pipeline that we serve: it has one deflate at most, and HDF5 gives only one shuffle its size.
    fn new(input: &mut Unstructured, most_bytes: usize) -> Result<Self> {
        let element_bytes = *input.choose(&[1, 2, 3, 4, 8, 12, 16, 257])?;
        let mut filters = vec![Filter::Fletcher32; input.int_in_range(0..=2)?];
        if input.arbitrary()? {
            filters.insert(input.int_in_range(0..=filters.len())?, Filter::Shuffle(element_bytes));
        }
        if filters.is_empty() || input.ratio(3, 4)? {
            filters.insert(input.int_in_range(0..=filters.len())?, Filter::Deflate(input.int_in_range(0..=9)?));
        }
        let bytes = input.int_in_range(1..=most_bytes)?.next_multiple_of(element_bytes);
        Ok(Self { filters, element_bytes, bytes })
    }

    fn in_stock(&self) -> Dataset {
        Dataset::new(&self.filters, self.element_bytes, self.bytes)
    }

    /// Runs of noise, of a repeated phrase, and of the bytes at which Fletcher's sums wrap.
    fn chunk(&self, input: &mut Unstructured) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        for runs_left in (0..input.int_in_range(1..=4)?).rev() {
            let room = self.bytes - chunk.len();
            let len = if runs_left == 0 { room } else { input.int_in_range(0..=room)? };
            let (phrase, mut noise): ([u8; 7], u64) = input.arbitrary()?;
            let (kind, bits) = (input.int_in_range(0..=3)?, input.int_in_range(1..=8)?);
            chunk.extend((0..len).map(|n| {
                noise = noise.wrapping_mul(6364136223846793005).wrapping_add(1);
                [(noise >> (64 - bits)) as u8, phrase[n % 7], 0, 255][kind]
            }));
        }
        Ok(chunk)
    }

    /// Decodes both into a buffer and in place, which must agree.
    fn decode(&self, codec: &mut Codec, stored: &[u8], mask: u32) -> Option<Vec<u8>> {
        let [given, own] = [Some(&mut vec![0xa5; self.bytes][..]), None].map(|out| {
            codec.stored(stored.len() as u64, self.bytes).ok()?.copy_from_slice(stored);
            codec.decode(&self.filters, mask, self.bytes, out).map(<[u8]>::to_vec).ok()
        });
        assert!(given == own, "{self:?}");
        own
    }

    /// What zlib has against the deflate stream within a chunk that we could decode.
    fn zlibs_objection(&self, stored: &[u8], mask: u32) -> Option<String> {
        let applied =
            self.filters.iter().enumerate().filter(|(n, _)| mask >> n & 1 == 0).map(|(_, filter)| filter.clone());
        let mut outer: Vec<Filter> = applied.skip_while(|filter| !matches!(filter, Filter::Deflate(_))).collect();
        (!outer.is_empty()).then(|| outer.remove(0))?;
        let bytes = stored.len() - 4 * outer.iter().filter(|filter| matches!(filter, Filter::Fletcher32)).count();
        let stream = Self { filters: outer, bytes, ..*self }.decode(&mut Codec::default(), stored, 0)?;
        let outcome = Decompress::new(true).decompress(&stream, &mut vec![0; self.bytes + 64], FlushDecompress::Finish);
        Some(outcome.err()?.message()?.into())
    }

    /// Whatever we refuse is left to HDF5, so only what we accept can be wrong.
    fn expect_stocks_reading(&self, stored: &[u8], mask: u32) {
        let Some(ours) = with_codec(|codec| self.decode(codec, stored, mask)) else { return };
        match self.in_stock().decode(stored, mask) {
            Some(stocks) => assert!(ours == stocks, "{self:?}, mask {mask}"),
            None => {
                let objection = self.zlibs_objection(stored, mask).unwrap_or_default();
                assert!(ONLY_ZLIB_REFUSES.contains(&objection.as_str()), "{self:?}, mask {mask}: {objection:?}");
            }
        }
    }
}

pub fn hdf5_and_we_read_each_others_chunks(input: &mut Unstructured) -> Result<()> {
    let _alone = ALONE.lock();
    // The largest are sampled for the choice of an encoder.
    let most_bytes = if input.int_in_range(0..=99)? == 99 { 700_000 } else { *input.choose(&[40, 1000, 10_000])? };
    let format = Format::new(input, most_bytes)?;
    let (mut codec, choice) = (Codec::default(), Choice::default());
    // The choice that is made for one chunk holds for the next.
    for _ in 0..input.int_in_range(1..=3)? {
        let chunk = format.chunk(input)?;
        let ours = codec.encode(&format.filters, &choice, &chunk).unwrap().bytes;
        let stocks = format.in_stock().encode(&chunk);
        assert!(format.in_stock().decode(&ours, 0).as_ref() == Some(&chunk), "{format:?}");
        for stored in [&ours[..], &stocks] {
            assert!(format.decode(&mut codec, stored, 0).as_ref() == Some(&chunk), "{format:?}");
        }
        assert!(*ours == stocks || format.filters.iter().any(|f| matches!(f, Filter::Deflate(_))), "{format:?}");
    }
    Ok(())
}

pub fn a_damaged_chunk_is_refused_or_read_as_hdf5_reads_it(input: &mut Unstructured) -> Result<()> {
    let _alone = ALONE.lock();
    drop_spare();
    let most_bytes = *input.choose(&[16, 300, 3000])?;
    let format = Format::new(input, most_bytes)?;
    let mask: u32 = if input.ratio(2, 3)? { 0 } else { input.arbitrary()? };
    let applied =
        format.filters.iter().enumerate().filter(|(n, _)| mask >> n & 1 == 0).map(|(_, filter)| filter.clone());
    let applied: Vec<Filter> = applied.collect();
    // Damage is done between two filters, so that the checksums of the later ones do not give it away.
    let (earlier, later) = applied.split_at(input.int_in_range(0..=applied.len())?);
    let encode = |filters: &[Filter], data: &[u8]| match filters {
        [] => data.to_vec(),
        _ => Codec::default().encode(filters, &Choice::default(), data).unwrap().bytes.to_vec(),
    };
    let chunk = format.chunk(input)?;
    let mut data = encode(earlier, &chunk);
    let sound = encode(later, &data);
    for _ in 0..input.int_in_range(1..=3)? {
        let (at, len) = (input.choose_index(data.len())?, input.int_in_range(1..=8)?);
        match input.int_in_range(0..=5)? {
            0 => data.truncate(at),
            1 => data.extend(input.bytes(len)?),
            2 => data.resize(data.len() << len, 0),
            3 => data[at] = input.arbitrary()?,
            _ => data[at] ^= 1 << (len - 1),
        }
        data.truncate(1 << 16);
        format.expect_stocks_reading(&encode(later, &data), mask);
    }
    format.expect_stocks_reading(&sound, input.arbitrary()?);
    assert!(with_codec(|codec| format.decode(codec, &sound, mask)) == Some(chunk), "{format:?} after damaged chunks");
    assert!(drop_spare() <= 3 * format.bytes + 3000, "{format:?} took too much memory");
    Ok(())
}

/// The stream gets the size and the checksum of whatever libdeflate makes of it, which no damage would leave it.
pub fn any_deflate_stream_is_refused_or_read_as_hdf5_reads_it(input: &mut Unstructured) -> Result<()> {
    let _alone = ALONE.lock();
    let (window, stream) = (input.int_in_range(0..=7u16)?, input.bytes(input.len())?);
    let mut chunk = vec![0; 1 << 16];
    let Ok(bytes @ 1..) = Decompressor::new().deflate_decompress(stream, &mut chunk) else { return Ok(()) };
    let header = (window << 12 | 0x800).next_multiple_of(31).to_be_bytes();
    let format = Format { filters: vec![Filter::Deflate(6)], element_bytes: 1, bytes };
    let sum = libdeflater::adler32(&chunk[..bytes]).to_be_bytes();
    let is_cut_short = |&end: &usize| Decompressor::new().deflate_decompress(&stream[..end], &mut chunk).is_err();
    let (stream, rest) = stream.split_at(Vec::from_iter(0..stream.len()).partition_point(is_cut_short));
    let stored = [&header, stream, &sum, rest].concat();
    format.expect_stocks_reading(&stored, 0);
    Ok(())
}
