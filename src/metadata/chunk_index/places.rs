//! The places of the chunks in one leaf, packed.
//!
//! Neighbours have similar numbers, addresses and sizes. So each field is kept as its distance from the leaf's least,
//! in as few bytes as the largest distance needs. That is usually three to six bytes for a chunk.

use super::nodes::Chunks;
use crate::hdf5::StoredChunk;
use crate::metadata::cursor::number_in;

/// How many numbers before it have no chunk, its address, its size and its mask.
const FIELDS: usize = 4;
/// The count of chunks, and for each field its least value and its width.
const HEAD: usize = 4 + 9 * FIELDS;

/// One block, which is empty if there is no chunk.
#[derive(Default)]
pub struct Places(Box<[u8]>);

impl Places {
    pub fn pack(chunks: &Chunks) -> Self {
        if chunks.is_empty() {
            return Self::default();
        }
        let rows =
            chunks.iter().zip(0..).map(|((number, at), row)| [number - row, at.address, at.bytes, at.mask.into()]);
        let mut least = [u64::MAX; FIELDS];
        let mut most = [0; FIELDS];
        for row in rows.clone() {
            least = std::array::from_fn(|field| least[field].min(row[field]));
            most = std::array::from_fn(|field| most[field].max(row[field]));
        }
        let widths: [usize; FIELDS] =
            std::array::from_fn(|field| 8 - (most[field] - least[field]).leading_zeros() as usize / 8);

        let size = HEAD + chunks.len() * widths.iter().sum::<usize>();
        // Writing whole words is faster, so the last needs room beyond the end.
        let mut block = vec![0; size + 8];
        block[..4].copy_from_slice(&(chunks.len() as u32).to_le_bytes());
        for field in 0..FIELDS {
            block[4 + 9 * field..][..8].copy_from_slice(&least[field].to_le_bytes());
            block[4 + 9 * field + 8] = widths[field] as u8;
        }
        let mut at = HEAD;
        for row in rows {
            for field in 0..FIELDS {
                block[at..][..8].copy_from_slice(&(row[field] - least[field]).to_le_bytes());
                at += widths[field];
            }
        }
        Self(block[..size].into())
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn find(&self, number: u64) -> Option<StoredChunk> {
        let (head, rows) = self.0.split_first_chunk::<HEAD>()?;
        let count = number_in(&head[..4]);
        let least = |field: usize| number_in(&head[4 + 9 * field..][..8]);
        let widths: [usize; FIELDS] = std::array::from_fn(|field| head[4 + 9 * field + 8].into());
        let row_bytes: usize = widths.iter().sum();
        let value = |row: u64, field: usize| {
            let at = row as usize * row_bytes + widths[..field].iter().sum::<usize>();
            least(field) + number_in(&rows[at..][..widths[field]])
        };

        // Without gaps before it, a chunk is in the last row that it can be in.
        let mut candidates = 0..count.min(number.checked_sub(least(0))? + 1);
        let mut row = candidates.end - 1;
        while value(row, 0) + row != number {
            if value(row, 0) + row < number {
                candidates.start = row + 1;
            } else {
                candidates.end = row;
            }
            if candidates.is_empty() {
                return None;
            }
            row = candidates.start.midpoint(candidates.end);
        }
        Some(StoredChunk { address: value(row, 1), bytes: value(row, 2), mask: value(row, 3) as u32 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_chunk_is_found_as_it_was_packed_and_no_other(
            chunks in btree_map(0..300u64, (any::<u64>(), 0..64u32, 1..70_000u64, 0..3u32), 0..200),
        ) {
            let stored = |&(address, shift, bytes, mask): &(u64, u32, u64, u32)| {
                StoredChunk { address: address >> shift, bytes, mask }
            };
            let places = Places::pack(&chunks.iter().map(|(&number, chunk)| (number, stored(chunk))).collect());
            for number in 0..310 {
                prop_assert_eq!(places.find(number), chunks.get(&number).map(stored));
            }
        }
    }

    #[test]
    fn small_chunks_in_a_row_take_three_bytes_each() {
        let chunk = |n: u64| (1 << 40 | n, StoredChunk { address: (1 << 33) + 90 * n, bytes: 50 + n % 40, mask: 0 });
        assert_eq!(Places::pack(&(0..64).map(chunk).collect()).bytes(), HEAD + 3 * 64);
    }
}
