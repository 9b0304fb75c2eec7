//! HDF5's superblock, as far as kills concern it.
//!
//! From version 3 on it has flags that say "open for writing". A kill leaves them set, and HDF5 then refuses the file.

pub const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

/// Positions in a superblock of version 2 or 3. Four addresses and a checksum follow the flags.
const VERSION: usize = 8;
const ADDRESS_SIZE: usize = 9;
const FLAGS: usize = 11;
/// The flag of a writer, as opposed to that of a SWMR writer.
const WRITE_ACCESS: u8 = 1;

/// A superblock lies at the start of its file, or behind a user block of 512 bytes, 1,024 and so on.
pub fn may_lie_at(offset: u64) -> bool {
    offset == 0 || offset >= 512 && offset.is_power_of_two()
}

/// If these bytes begin with a valid superblock that HDF5 would refuse for its writer's flag: that superblock
/// without the flag.
#[allow(dead_code, reason = "the command changes no superblock")]
pub fn without_writers_flag(bytes: &[u8]) -> Option<Vec<u8>> {
    if !bytes.starts_with(SIGNATURE) || *bytes.get(VERSION)? != 3 || *bytes.get(FLAGS)? != WRITE_ACCESS {
        return None;
    }
    let (body, rest) = bytes.split_at_checked(FLAGS + 1 + 4 * usize::from(bytes[ADDRESS_SIZE]))?;
    if !rest.starts_with(&checksum(body)) {
        return None;
    }
    let mut cleared = body.to_vec();
    cleared[FLAGS] = 0;
    cleared.extend(checksum(&cleared));
    Some(cleared)
}

/// Bob Jenkins's lookup3 with a seed of 0, which HDF5's format prescribes for metadata. `bytes` is not empty.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        for (position, &byte) in block.iter().enumerate() {
            state[position / 4] = state[position / 4].wrapping_add(u32::from(byte) << (8 * (position % 4)));
        }
        if blocks.peek().is_some() {
            for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [own, next, previous] = [step % 3, (step + 1) % 3, (step + 2) % 3];
                state[own] = state[own].wrapping_sub(state[previous]) ^ state[previous].rotate_left(turn);
                state[previous] = state[previous].wrapping_add(state[next]);
            }
        }
    }
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [own, previous] = [(step + 2) % 3, (step + 1) % 3];
        state[own] = (state[own] ^ state[previous]).wrapping_sub(state[previous].rotate_left(turn));
    }
    state[2].to_le_bytes()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn with_flags(flags: u8) -> Vec<u8> {
        let mut superblock = [&SIGNATURE[..], &[3, 8, 8, flags], &[7; 32]].concat();
        superblock.extend(checksum(&superblock));
        superblock
    }

    #[test]
    fn the_checksum_is_the_published_one() {
        assert_eq!(u32::from_le_bytes(checksum(b"Four score and seven years ago")), 0x1777_0551);
    }

    #[test]
    fn only_a_plain_writers_flag_is_cleared_and_only_in_a_valid_superblock() {
        assert_eq!(without_writers_flag(&[with_flags(1), vec![9; 100]].concat()), Some(with_flags(0)));
        let mut damaged = with_flags(1);
        damaged[20] ^= 1;
        for untouched in [with_flags(0), with_flags(5), with_flags(1)[..47].to_vec(), damaged] {
            assert_eq!(without_writers_flag(&untouched), None);
        }
    }
}
