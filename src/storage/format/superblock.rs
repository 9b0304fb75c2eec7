//! HDF5's superblock, as far as kills concern it.
//!
//! It has flags that say "open for writing". A kill leaves them set, and from version 3 on HDF5 then refuses the file.
//! A journal keeps them clear on disk, so they also tell a file whose killed writer had none.

use std::io::Result;

use super::device::Device;

const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
/// No version is longer, even with addresses of 32 bytes.
const LONGEST: usize = 256;
/// The flags of a writer and of a SWMR writer. HDF5 1.6 set other combinations, and never cleared them.
const WRITER: u8 = 1;
const SWMR_WRITER: u8 = 5;

/// A superblock lies at the start of its file, or behind a user block of 512 bytes, 1,024 and so on.
#[allow(dead_code, reason = "the command searches for it")]
pub fn may_lie_at(offset: u64) -> bool {
    offset == 0 || offset >= 512 && offset.is_power_of_two()
}

/// Where a file's superblock is, and the bytes from there on. `None` if the file is not HDF5.
#[allow(dead_code, reason = "the library sees superblocks as HDF5 writes them")]
pub fn find(file: &impl Device) -> Result<Option<(u64, [u8; LONGEST])>> {
    let length = file.length()?;
    let mut bytes = [0; LONGEST];
    for offset in [0].into_iter().chain((9..63).map(|power| 1 << power)).take_while(|&offset| offset < length) {
        file.read(offset, &mut bytes)?;
        if bytes.starts_with(SIGNATURE) {
            return Ok(Some((offset, bytes)));
        }
    }
    Ok(None)
}

#[allow(dead_code, reason = "the library and the command each need a part")]
pub struct Superblock<'a> {
    /// Without the checksum that follows from version 2 on.
    bytes: &'a [u8],
    version: u8,
    flags_position: usize,
    /// Where it was when it was written, and from there, where HDF5's data ends and where the root group's header is.
    pub base: u64,
    pub end: u64,
    pub root: u64,
}

#[allow(dead_code, reason = "the library and the command each need a part")]
impl<'a> Superblock<'a> {
    /// `None` unless `bytes` begin with an undamaged superblock of a known version.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let version = *bytes.strip_prefix(SIGNATURE)?.first()?;
        let size_at = |position: usize| bytes.get(position).map(|&size| usize::from(size));
        // Four addresses follow each other, of which the first is the base and the third the end.
        let (flags_position, address_size, base_position, root_position) = match version {
            0 | 1 => {
                let (address_size, length_size, base_position) = (size_at(13)?, size_at(14)?, 24 + 4 * size_at(8)?);
                (20, address_size, base_position, base_position + 4 * address_size + length_size)
            }
            2 | 3 => (11, size_at(9)?, 12, 12 + 3 * size_at(9)?),
            _ => return None,
        };
        let (bytes, rest) = bytes.split_at_checked(root_position + address_size)?;
        if version >= 2 && !rest.starts_with(&checksum(bytes)) {
            return None;
        }
        let address = |position: usize| {
            bytes[position..][..address_size].iter().rev().fold(0, |address, &byte| address << 8 | u64::from(byte))
        };
        let (base, root) = (address(base_position), address(root_position));
        let end = address(base_position + 2 * address_size).checked_sub(base)?;
        Some(Self { bytes, version, flags_position, base, end, root })
    }

    pub fn has_writers_flags(&self) -> bool {
        matches!(self.bytes[self.flags_position], WRITER | SWMR_WRITER)
    }

    /// Whether HDF5 refuses a file that has those.
    pub fn are_flags_heeded(&self) -> bool {
        self.version >= 3
    }

    /// Its first bytes without the flag of a plain writer, if it has that.
    pub fn without_writers_flag(&self) -> Option<Vec<u8>> {
        if self.bytes[self.flags_position] != WRITER {
            return None;
        }
        let mut cleared = self.bytes.to_vec();
        cleared[self.flags_position] = 0;
        if self.version >= 2 {
            cleared.extend(checksum(&cleared));
        }
        Some(cleared)
    }
}

/// Bob Jenkins's lookup3 with a seed of 0, which HDF5's format prescribes for metadata. `bytes` is not empty.
pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    let add = |state: &mut [u32; 3], block: &[u8; 12]| {
        for (sum, &word) in state.iter_mut().zip(block.as_chunks().0) {
            *sum = sum.wrapping_add(u32::from_le_bytes(word));
        }
    };
    let (blocks, rest) = bytes.split_at((bytes.len() - 1) / 12 * 12);
    for block in blocks.as_chunks().0 {
        add(&mut state, block);
        for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [own, next, previous] = [step % 3, (step + 1) % 3, (step + 2) % 3];
            state[own] = state[own].wrapping_sub(state[previous]) ^ state[previous].rotate_left(turn);
            state[previous] = state[previous].wrapping_add(state[next]);
        }
    }
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    add(&mut state, &last);
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [own, previous] = [(step + 2) % 3, (step + 1) % 3];
        state[own] = (state[own] ^ state[previous]).wrapping_sub(state[previous].rotate_left(turn));
    }
    state[2].to_le_bytes()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Of version 3, behind a user block of 512 bytes.
    pub fn with_flags(flags: u8) -> Vec<u8> {
        let addresses = [512, u64::MAX, 2560, 48].map(u64::to_le_bytes);
        let mut superblock = [&SIGNATURE[..], &[3, 8, 8, flags], addresses.as_flattened()].concat();
        superblock.extend(checksum(&superblock));
        superblock
    }

    #[test]
    fn the_checksum_is_the_published_one() {
        assert_eq!(u32::from_le_bytes(checksum(b"Four score and seven years ago")), 0x1777_0551);
    }

    #[test]
    fn only_a_plain_writers_flag_is_cleared_and_only_in_a_valid_superblock() {
        let without_writers_flag = |bytes: &[u8]| Superblock::parse(bytes)?.without_writers_flag();
        assert_eq!(without_writers_flag(&[with_flags(1), vec![9; 100]].concat()), Some(with_flags(0)));
        let mut damaged = with_flags(1);
        damaged[20] ^= 1;
        for untouched in [with_flags(0), with_flags(5), with_flags(1)[..47].to_vec(), damaged] {
            assert_eq!(without_writers_flag(&untouched), None);
        }
    }
}
