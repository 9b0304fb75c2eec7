//! Shuffle and Fletcher32, byte for byte as HDF5 defines them.

use wide::u8x16;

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
    // So few words can overflow neither a block's sums nor the totals.
    const BLOCK: usize = 256;
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (words, odd) = data.as_chunks::<2>();
    let last: &[[u8; 2]] = if let &[byte] = odd { &[[byte, 0]] } else { &[] };
    let (low, high) = words.chunks(BLOCK).chain([last]).fold((0, 0), |(low, high), block| {
        let (sum, weighted) = block.iter().enumerate().fold((0u32, 0u32), |(sum, weighted), (n, word)| {
            let word = u32::from(u16::from_be_bytes(*word));
            (sum + word, weighted + word * u32::from((block.len() - n) as u16))
        });
        (reduce(low + u64::from(sum)), reduce(high + low * block.len() as u64 + u64::from(weighted)))
    });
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
