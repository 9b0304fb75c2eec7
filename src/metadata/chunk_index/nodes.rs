//! What the readers of all kinds of index have in common.

use crate::hdf5::StoredChunk;
use crate::metadata::cursor::{Cursor, Result, Unexpected, expect};
use crate::metadata::file::{Blocks, File};

/// No node of a sound index is larger, but for a fixed array's list of pages in a dataset of 8 billion chunks.
const LARGEST_NODE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Node {
    pub address: u64,
    pub kind: NodeKind,
}

#[derive(Clone, Copy)]
pub enum NodeKind {
    /// Only the root's level is not known before it is read.
    OldTree {
        level: Option<u8>,
    },
    NewTree {
        depth: u8,
        records: u16,
    },
    FixedPages {
        count: u32,
    },
    IndexBlock,
    SuperBlock {
        number: u8,
    },
    DataBlock {
        elements: u32,
    },
    Page {
        elements: u32,
    },
}

/// The chunks that exist in a range, by their numbers, in order.
pub type Chunks = Vec<(u64, StoredChunk)>;

/// A part of a node's range, which reaches from `first` to the next part's.
pub struct Part {
    pub first: u64,
    pub content: PartContent,
}

pub enum PartContent {
    Chunks(Chunks),
    Node(Node),
}

impl Part {
    pub fn chunks(first: u64, chunks: Chunks) -> Self {
        Self { first, content: PartContent::Chunks(chunks) }
    }

    /// A node that has no address has no chunks.
    pub fn node(first: u64, address: Option<u64>, kind: NodeKind) -> Self {
        match address {
            Some(address) => Self { first, content: PartContent::Node(Node { address, kind }) },
            None => Self::chunks(first, Vec::new()),
        }
    }
}

/// The file of an index, and what all its chunks have in common.
pub struct Storage<'a> {
    pub file: File,
    pub blocks: &'a dyn Blocks,
    pub chunk_bytes: u64,
    pub is_filtered: bool,
}

impl Storage<'_> {
    /// `bytes` must be what HDF5 reads for it.
    pub fn read_node(&self, address: u64, bytes: u64) -> Result<Vec<u8>> {
        expect(bytes <= LARGEST_NODE)?;
        let mut node = vec![0; bytes as usize];
        self.blocks.read_node(self.file.offset_of(address, bytes)?, &mut node).map_err(|_| Unexpected)?;
        Ok(node)
    }

    #[inline]
    pub fn chunk(&self, address: u64, bytes: u64, mask: u64) -> Result<StoredChunk> {
        expect(bytes > 0 && (self.is_filtered || bytes == self.chunk_bytes))?;
        Ok(StoredChunk { address: self.file.offset_of(address, bytes)?, bytes, mask: mask as u32 })
    }

    /// Whether the newer kinds of index can have so many bytes for the place of a chunk.
    pub fn is_entry_size(&self, bytes: u64) -> bool {
        if self.is_filtered { (13..=20).contains(&bytes) } else { bytes == 8 }
    }

    /// Such an entry: an address, and for a filtered chunk its size and its mask.
    #[inline]
    pub fn entry(&self, cursor: &mut Cursor, entry_bytes: u64) -> Result<Option<StoredChunk>> {
        let address = cursor.address()?;
        let (bytes, mask) = if self.is_filtered {
            (cursor.number(entry_bytes - 12)?, cursor.number(4)?)
        } else {
            (self.chunk_bytes, 0)
        };
        address.map(|address| self.chunk(address, bytes, mask)).transpose()
    }
}
