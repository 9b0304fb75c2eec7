//! Shuffle and Fletcher32, byte for byte as HDF5 defines them.

/// Groups the first bytes of all elements, then the second, and so on. Bytes left over stay at the end.
pub fn shuffle(size: usize, from: &[u8], to: &mut [u8]) {
    let (count, whole) = (from.len() / size, from.len() / size * size);
    to[whole..].copy_from_slice(&from[whole..]);
    macro_rules! as_words {
        ($word:ty) => {
            // In blocks that stay in the processor's cache for all their planes.
            for (block, words) in from.as_chunks::<{ size_of::<$word>() }>().0.chunks(BLOCK).enumerate() {
                for plane in 0..size {
                    let bytes = to[plane * count + block * BLOCK..].iter_mut();
                    bytes
                        .zip(words)
                        .for_each(|(byte, word)| *byte = (<$word>::from_le_bytes(*word) >> (8 * plane)) as u8);
                }
            }
        };
    }
    const BLOCK: usize = 2048;
    match size {
        2 => as_words!(u16),
        4 => as_words!(u32),
        8 => as_words!(u64),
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

/// Each round merges pairs of lanes byte by byte, which compilers turn into single vector instructions.
fn interleave<const SIZE: usize>(from: &[u8], to: &mut [u8]) {
    const LANE: usize = 16;
    let count = from.len() / SIZE;
    let planes: [&[[u8; LANE]]; SIZE] = std::array::from_fn(|plane| from[plane * count..][..count].as_chunks().0);
    for (n, block) in to[..count * SIZE].chunks_exact_mut(LANE * SIZE).enumerate() {
        let mut lanes: [[u8; LANE]; SIZE] = std::array::from_fn(|plane| planes[plane][n]);
        for _ in 0..SIZE.ilog2() {
            lanes = std::array::from_fn(|lane| {
                let (pair, half) = ([lanes[lane / 2], lanes[lane / 2 + SIZE / 2]], lane % 2 * LANE / 2);
                std::array::from_fn(|byte| pair[byte % 2][half + byte / 2])
            });
        }
        block.copy_from_slice(lanes.as_flattened());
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
