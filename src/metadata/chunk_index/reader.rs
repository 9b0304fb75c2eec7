//! Opens a dataset's index from the layout message in its header, and reads nodes of whichever kind it is.

use super::arrays::Array;
use super::new_tree::NewTree;
use super::nodes::{Node, NodeKind, Part, Storage};
use super::numbering::Numbering;
use super::old_tree::OldTree;
use crate::hdf5::{Dims, StoredChunk};
use crate::metadata::cursor::{Cursor, Result, Unexpected, expect};
use crate::metadata::file::{Blocks, CACHE_IMAGE, File, LAYOUT};

const CHUNKED: u8 = 2;
const UNLIMITED: u64 = u64::MAX;
/// The kinds of index. Only a layout of version 3 has the first. A single chunk is not worth finding ourselves.
const OLD_TREE: u64 = 0;
const IMPLICIT: u64 = 2;
const FIXED_ARRAY: u64 = 3;
const EXTENSIBLE_ARRAY: u64 = 4;
const NEW_TREE: u64 = 5;

/// What HDF5 has told of a dataset.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// The address of its header.
    pub header: u64,
    pub extent: &'a [u64],
    pub max_dims: &'a [u64],
    pub chunk: &'a [u64],
    pub element_bytes: u64,
    pub is_filtered: bool,
}

enum Kind {
    OldTree(OldTree),
    NewTree(NewTree),
    Array(Array),
    /// All chunks exist, and follow one another from this address.
    Implicit(u64),
}

pub struct Reader {
    file: File,
    kind: Kind,
    chunk_bytes: u64,
    is_filtered: bool,
    pub numbering: Numbering,
}

/// What a layout message says.
struct Layout {
    /// The shape of a chunk, and last the size of an element.
    shape: Dims,
    index: u64,
    address: u64,
}

impl Layout {
    fn parse(message: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(message);
        let version = cursor.number(1)?;
        cursor.expect(&[CHUNKED])?;
        if version == 3 {
            let axes = cursor.number(1)?;
            let address = cursor.address()?.ok_or(Unexpected)?;
            let shape = (0..axes).map(|_| cursor.number(4)).collect::<Result<_>>()?;
            return Ok(Self { shape, index: OLD_TREE, address });
        }
        // Version 5 differs only in the size of entries, which each index states itself.
        expect(version == 4 || version == 5)?;
        let _flags = cursor.take(1)?;
        let axes = cursor.number(1)?;
        let width = cursor.number(1)?;
        let shape = (0..axes).map(|_| cursor.number(width)).collect::<Result<_>>()?;
        let index = cursor.number(1)?;
        let _parameters = cursor.take(match index {
            IMPLICIT => 0,
            FIXED_ARRAY => 1,
            EXTENSIBLE_ARRAY => 5,
            NEW_TREE => 6,
            _ => return Err(Unexpected),
        })?;
        Ok(Self { shape, index, address: cursor.address()?.ok_or(Unexpected)? })
    }
}

/// Trees have the chunks in the order of their offsets. Arrays have room for the largest extent.
fn numbering_for(index: u64, dataset: Shape) -> Result<Numbering> {
    let is_tree = index == OLD_TREE || index == NEW_TREE;
    let side = |axis: usize| {
        let is_open_ended = is_tree || dataset.max_dims[axis] == UNLIMITED;
        (if is_open_ended { dataset.extent[axis] } else { dataset.max_dims[axis] }).div_ceil(dataset.chunk[axis])
    };
    let unlimited = dataset.max_dims.iter().position(|&side| side == UNLIMITED);
    expect(is_tree || unlimited.is_some() == (index == EXTENSIBLE_ARRAY))?;
    Numbering::new((0..dataset.chunk.len()).map(side).collect(), if is_tree { 0 } else { unlimited.unwrap_or(0) })
}

impl Reader {
    /// Also gives the root.
    pub fn open(blocks: &dyn Blocks, dataset: Shape) -> Result<(Self, Part)> {
        let file = File::open(blocks)?;
        // The newest nodes of such a file may be only in the image of its writer's cache.
        expect(file.extension_message(blocks, CACHE_IMAGE)?.is_none())?;
        let Layout { shape, index, address } =
            Layout::parse(&file.message(blocks, dataset.header, LAYOUT)?.ok_or(Unexpected)?)?;
        expect(shape.split_last() == Some((&dataset.element_bytes, dataset.chunk)))?;

        let numbering = numbering_for(index, dataset)?;
        let chunk_bytes = shape.iter().product();
        let is_filtered = dataset.is_filtered;
        let storage = Storage { file, blocks, chunk_bytes, is_filtered };
        let (kind, root) = match index {
            OLD_TREE => {
                let tree = OldTree { shape, most_children: file.node_children(blocks)? };
                (Kind::OldTree(tree), Part::node(0, Some(address), NodeKind::OldTree { level: None }))
            }
            NEW_TREE => {
                let (tree, root) = NewTree::open(&storage, address, dataset.chunk.len())?;
                (Kind::NewTree(tree), root)
            }
            IMPLICIT => (Kind::Implicit(address), Part::chunks(0, Vec::new())),
            _ => {
                let open = if index == FIXED_ARRAY { Array::open_fixed } else { Array::open_extensible };
                let (array, root) = open(&storage, address, numbering.count())?;
                (Kind::Array(array), root)
            }
        };
        Ok((Self { file, kind, chunk_bytes, is_filtered, numbering }, root))
    }

    /// The memory that it takes, besides its own size.
    pub fn bytes(&self) -> usize {
        if let Kind::Array(array) = &self.kind { array.bytes() } else { 0 }
    }

    fn storage<'a>(&self, blocks: &'a dyn Blocks) -> Storage<'a> {
        Storage { file: self.file, blocks, chunk_bytes: self.chunk_bytes, is_filtered: self.is_filtered }
    }

    /// `None` unless the dataset needs no index, since a chunk's place follows from its number.
    #[inline]
    pub fn implicit_place(&self, blocks: &dyn Blocks, number: u64) -> Option<Result<StoredChunk>> {
        let Kind::Implicit(first) = self.kind else { return None };
        let address = first.saturating_add(number.saturating_mul(self.chunk_bytes));
        Some(self.storage(blocks).chunk(address, self.chunk_bytes, 0))
    }

    /// `first` is the number at which the node's range begins.
    pub fn read(&self, blocks: &dyn Blocks, node: Node, first: u64) -> Result<Vec<Part>> {
        let storage = self.storage(blocks);
        match (&self.kind, node.kind) {
            (Kind::OldTree(tree), NodeKind::OldTree { level }) => {
                tree.read(&storage, &self.numbering, node.address, level, first)
            }
            (Kind::NewTree(tree), NodeKind::NewTree { depth, records }) => {
                tree.read(&storage, &self.numbering, node.address, (depth, records), first)
            }
            (Kind::Array(array), _) => array.read(&storage, node, first),
            _ => Err(Unexpected),
        }
    }
}
