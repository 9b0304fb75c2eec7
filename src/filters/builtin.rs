//! Shuffle and Fletcher32, byte for byte as HDF5 defines them.

use wide::{u8x16, u32x4};

const LANE: usize = 16;

/// Groups the first bytes of all elements, then the second, and so on. Bytes left over stay at the end.
pub fn shuffle(size: usize, from: &[u8], to: &mut [u8]) {
    let (count, whole) = (from.len() / size, from.len() / size * size);
    to[whole..].copy_from_slice(&from[whole..]);
    match size {
        2 => split::<2>(from, to),
        4 => split::<4>(from, to),
        8 => split::<8>(from, to),
        _ => {
            for (plane, bytes) in to[..whole].chunks_exact_mut(count.max(1)).enumerate() {
                bytes.iter_mut().zip(from[plane..].iter().step_by(size)).for_each(|(byte, source)| *byte = *source);
            }
        }
    }
}

pub fn unshuffle(size: usize, from: &[u8], to: &mut [u8]) {
    let (count, whole) = (from.len() / size, from.len() / size * size);
    to[whole..].copy_from_slice(&from[whole..]);
    match size {
        2 => interleave::<2>(from, to),
        4 => interleave::<4>(from, to),
        8 => interleave::<8>(from, to),
        _ => {
            for (plane, bytes) in from[..whole].chunks_exact(count.max(1)).enumerate() {
                to[plane..].iter_mut().step_by(size).zip(bytes).for_each(|(byte, source)| *byte = *source);
            }
        }
    }
}

/// Deals the bytes of the first half of the lanes and of the second in turn, as with cards. That rotates the bits of
/// each byte's position by one.
#[inline(always)]
fn riffle<const SIZE: usize>(mut lanes: [u8x16; SIZE], times: u32) -> [u8x16; SIZE] {
    for _ in 0..times {
        let before = lanes;
        for pair in 0..SIZE / 2 {
            lanes[2 * pair] = u8x16::interleave_low(before[pair], before[pair + SIZE / 2]);
            lanes[2 * pair + 1] = u8x16::interleave_high(before[pair], before[pair + SIZE / 2]);
        }
    }
    lanes
}

fn split<const SIZE: usize>(from: &[u8], to: &mut [u8]) {
    let count = from.len() / SIZE;
    for (n, block) in from.as_chunks::<LANE>().0.as_chunks::<SIZE>().0.iter().enumerate() {
        for (plane, lane) in riffle(block.map(u8x16::from_array), LANE.ilog2()).into_iter().enumerate() {
            to[plane * count + n * LANE..][..LANE].copy_from_slice(&lane.to_array());
        }
    }
    for byte in count / LANE * LANE * SIZE..count * SIZE {
        to[byte % SIZE * count + byte / SIZE] = from[byte];
    }
}

fn interleave<const SIZE: usize>(from: &[u8], to: &mut [u8]) {
    let count = from.len() / SIZE;
    let planes: [&[[u8; LANE]]; SIZE] = std::array::from_fn(|plane| from[plane * count..][..count].as_chunks().0);
    for (n, block) in to.as_chunks_mut::<LANE>().0.as_chunks_mut::<SIZE>().0.iter_mut().enumerate() {
        *block = riffle(planes.map(|plane| u8x16::from_array(plane[n])), SIZE.ilog2()).map(|lane| lane.to_array());
    }
    for byte in count / LANE * LANE * SIZE..count * SIZE {
        to[byte] = from[byte % SIZE * count + byte / SIZE];
    }
}

/// Over big-endian words. Each sum is in `1..=65535`, unless all the data is zero.
pub fn fletcher32(data: &[u8]) -> [u8; 4] {
    // Words are summed in columns, which takes no multiplication. So few rows cannot overflow a column's sums.
    const ROWS: usize = 256;
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (rows, rest) = data.as_chunks::<LANE>();
    let (mut low, mut high) = (0, 0);
    for block in rows.chunks(ROWS) {
        // For a row's even words and its odd ones: their sums, and the sums of those sums.
        let [mut even, mut odd, mut even_twice, mut odd_twice] = [u32x4::ZERO; 4];
        for row in block {
            let pairs = u32x4::from(std::array::from_fn(|n| u32::from_le_bytes(row.as_chunks().0[n])));
            let byte = |n: u32| pairs >> (8 * n) & u32x4::splat(0xff);
            even += byte(0) << 8 | byte(1);
            odd += byte(2) << 8 | byte(3);
            even_twice += even;
            odd_twice += odd;
        }
        let words = (LANE / 2) as u64;
        high += low * words * block.len() as u64;
        for (first, sums, twice) in [(0, even, even_twice), (1, odd, odd_twice)] {
            for (column, (sum, twice)) in (first..).step_by(2).zip(sums.to_array().into_iter().zip(twice.to_array())) {
                low += u64::from(sum);
                high += words * u64::from(twice) - column * u64::from(sum);
            }
        }
        (low, high) = (reduce(low), reduce(high));
    }
    for word in rest.chunks(2) {
        low += u64::from(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        high += low;
    }
    let (low, high) = (reduce(low), reduce(high));
    ((high << 16 | low) as u32).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffling_groups_bytes_by_their_place_and_can_be_undone() {
        for (size, len) in (1..=12).flat_map(|size| [0, 3, 12, 100, 1027, 40_000].map(|len| (size, len))) {
            let plain: Vec<u8> = (0..len).map(|n| (n * 7 + n / 256) as u8).collect();
            let (mut shuffled, mut back, count) = (vec![0; len], vec![0; len], len / size);
            shuffle(size, &plain, &mut shuffled);
            assert!((0..count * size).all(|n| shuffled[n % size * count + n / size] == plain[n]));
            unshuffle(size, &shuffled, &mut back);
            assert_eq!(back, plain);
        }
    }

    #[test]
    fn a_sum_is_zero_only_for_zeros() {
        assert_eq!(fletcher32(&[0; 1001]), [0; 4]);
        assert_eq!(fletcher32(&[255; 4000]), [255; 4]);
        assert_eq!(fletcher32(&[1, 2, 3]), [2, 4, 4, 5]);
    }
}
