//! Tells what a block of metadata is and what it costs, by the signatures of the file format.

use crate::KIB;

/// A block that is on its way into the metadata cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetadataBlock {
    /// What the cache charges for it.
    pub bytes: u64,
    /// About what it really takes.
    pub memory: u64,
    /// For the head of an old-style group's heap of names: the size of that heap.
    pub name_heap: u64,
}

fn little_endian(block: &[u8], at: usize) -> u64 {
    block.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes).into())
}

/// Global heaps hold variable-length data and the mappings of virtual datasets.
pub fn is_global_heap(block: &[u8]) -> bool {
    block.starts_with(b"GCOL\x01\0\0\0")
}

/// A node of the old chunk index, which h5py and HDF5 1.x write by default.
pub fn is_chunk_node(block: &[u8]) -> bool {
    block.starts_with(b"TREE\x01")
}

/// Where an old-style group's names are, and the room that they have.
pub struct NameHeap {
    pub address: u64,
    pub bytes: u64,
}

/// From the head of such a heap, in a file with the usual 8 bytes for sizes. Raw data has no such version and padding.
pub fn name_heap(block: &[u8]) -> Option<NameHeap> {
    let word = |at| Some(u64::from_le_bytes(*block.get(at..)?.first_chunk()?));
    if !block.starts_with(b"HEAP\0\0\0\0") {
        return None;
    }
    Some(NameHeap { bytes: word(8).filter(|&bytes| bytes < 1 << 40)?, address: word(24)? })
}

/// HDF5 reads this much for the header of an object or of a heap of names, before it knows their size.
const GUESSED_BYTES: usize = 512;

/// How much of a block that has been read HDF5 keeps. After a guess, the rest belongs to whatever follows in the file.
pub fn own_bytes(block: &[u8]) -> u64 {
    let read = block.len() as u64;
    if block.len() > GUESSED_BYTES {
        return read;
    }
    let stated = match *block {
        [b'O', b'H', b'D', b'R', 2, flags, ..] => {
            // Times and limits on attributes may come before the size, and a checksum comes last.
            let at = 6 + if flags & 0x20 == 0 { 0 } else { 16 } + if flags & 0x10 == 0 { 0 } else { 4 };
            let width = 1 << (flags & 3);
            let size = little_endian(block, at) & u64::MAX >> (64 - 8 * width);
            (at + width) as u64 + size + 4
        }
        // The old header has no signature. Its size is a multiple of 8, and padding follows that.
        [1, 0, ..] if little_endian(block, 8).is_multiple_of(8) && little_endian(block, 12) == 0 => {
            16 + little_endian(block, 8)
        }
        _ => name_heap(block).map_or(read, |heap| 32 + heap.bytes),
    };
    stated.min(read)
}

#[inline]
pub fn describe(block: &[u8]) -> MetadataBlock {
    let (signature, read) = (block.first_chunk::<4>().unwrap_or(&[0; 4]), block.len() as u64);
    // Only the start of a global heap is read at first; its header has the size.
    let bytes = if is_global_heap(block) { little_endian(block, 8).max(read) } else { read };
    let factor = match (signature, block.get(4)) {
        // A node of the old chunk index has room in each key for 32 axes.
        (b"TREE", Some(1)) => 8,
        // Others are held as read and as decoded; a small one adds much in bookkeeping.
        _ if bytes > 4 * KIB => 2,
        _ => 3,
    };
    let name_heap = if signature == b"HEAP" { little_endian(block, 8) } else { 0 };
    MetadataBlock { bytes, memory: bytes * factor, name_heap }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(start: &[u8], size: usize) -> Vec<u8> {
        start.iter().copied().chain(std::iter::repeat(0)).take(size).collect()
    }

    #[test]
    fn a_header_ends_where_it_says_and_any_other_block_with_its_read() {
        let new_header = [b"OHDR\x02\x21", &[9; 16][..], &[0x10, 1, 9, 9]].concat();
        let old_header = [1, 0, 5, 0, 1, 0, 0, 0, 200, 0, 0, 0];
        let continuation = [1, 0, 24, 0, 0, 0, 0, 0, 1, 2, 1, 0];
        let starts = [&new_header[..], &old_header, b"HEAP\0\0\0\0\x58", &continuation, b"OHDR\x02\x01\0\x09"];
        assert_eq!(starts.map(|start| own_bytes(&block(start, 512))), [300, 216, 120, 512, 512]);
    }

    #[test]
    fn a_block_costs_what_its_kind_does() {
        assert_eq!(describe(&block(b"TREE\x01", 2096)).memory, 8 * 2096);
        assert_eq!(describe(&block(b"GCOL\x01\0\0\0\0\0\x01", 4096)).bytes, 1 << 16);
        assert_eq!(describe(&block(b"HEAP\0\0\0\0\0\0\x10\0", 512)).name_heap, 1 << 20);
        assert_eq!(describe(b"GC").bytes, 2);
    }
}
