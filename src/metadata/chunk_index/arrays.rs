//! The fixed array and the extensible array, which index datasets with no unlimited axis and with one.
//!
//! Both have an entry for each chunk's number. A large data block is cut into pages, and a bitmap says which of those
//! have been written. An extensible array's data blocks double in size: the first hang from its index block, and later
//! ones from super blocks.

use super::nodes::{Node, NodeKind, Part, Storage};
use crate::metadata::cursor::{CHECKSUM, Cursor, Result, Unexpected, expect};

const FIXED_HEADER: u64 = 28;
const EXTENSIBLE_HEADER: u64 = 72;
/// A block's signature, version and type, and the address of its header.
const HEAD: u64 = 14;
/// HDF5 gives every extensible array of chunks the same proportions.
const NUMBER_BITS: u8 = 32;
const IN_INDEX_BLOCK: u64 = 4;
const SMALLEST_DATA_BLOCK: u64 = 16;
const FEWEST_IN_SUPER_BLOCK: u8 = 4;
/// From those follow how many groups of data blocks there are, and how many of them need no super block.
const GROUPS: u8 = 29;
const DIRECT_GROUPS: u8 = 4;
const DIRECT_DATA_BLOCKS: u64 = 6;
/// The same for the pages of both arrays.
const PAGE_BITS: u8 = 10;
const PAGE: u64 = 1 << PAGE_BITS;
/// A fixed array may have millions of pages, so a range of them is cut into no more parts than this at a time.
const MOST_PARTS: u64 = 64;
/// An extensible array's later blocks say where they lie in it.
const BLOCK_NUMBER: u64 = NUMBER_BITS as u64 / 8;

pub struct Array {
    header: u64,
    entry_bytes: u64,
    /// No chunk has this number or a higher one.
    end: u64,
    /// A fixed array's bitmap.
    written_pages: Vec<u8>,
}

/// How many data blocks a group has, and how many entries each of them.
fn group(number: u8) -> (u64, u64) {
    (1 << (number / 2), SMALLEST_DATA_BLOCK << number.div_ceil(2))
}

impl Array {
    /// Also gives its root. `count` is how many chunks the dataset can have.
    pub fn open_fixed(storage: &Storage, header: u64, count: u64) -> Result<(Self, Part)> {
        let block = storage.read_node(header, FIXED_HEADER)?;
        let (mut cursor, entry_bytes) = begin_header(storage, &block, b"FAHD\0")?;
        cursor.expect(&[PAGE_BITS])?;
        expect(cursor.number(8)? == count)?;
        let address = cursor.address()?.ok_or(Unexpected)?;
        let mut array = Self { header, entry_bytes, end: count, written_pages: Vec::new() };

        let is_paged = count > PAGE;
        let body = if is_paged { count.div_ceil(PAGE).div_ceil(8) } else { count * entry_bytes };
        let block = storage.read_node(address, HEAD + body + CHECKSUM)?;
        let mut cursor = array.begin_block(storage, &block, b"FADB\0")?;
        if !is_paged {
            let root = array.entries(storage, &mut cursor, 0, count)?;
            return Ok((array, root));
        }
        array.written_pages = cursor.take(body)?.into();
        let pages = NodeKind::FixedPages { count: count.div_ceil(PAGE) as u32 };
        Ok((array, Part::node(0, Some(address + block.len() as u64), pages)))
    }

    pub fn open_extensible(storage: &Storage, header: u64, count: u64) -> Result<(Self, Part)> {
        let block = storage.read_node(header, EXTENSIBLE_HEADER)?;
        let (mut cursor, entry_bytes) = begin_header(storage, &block, b"EAHD\0")?;
        cursor.expect(&[
            NUMBER_BITS,
            IN_INDEX_BLOCK as u8,
            SMALLEST_DATA_BLOCK as u8,
            FEWEST_IN_SUPER_BLOCK,
            PAGE_BITS,
        ])?;
        let _statistics = cursor.take(32)?;
        let end = cursor.number(8)?;
        let _entries = cursor.take(8)?;
        expect(count <= 1 << NUMBER_BITS)?;
        Ok((
            Self { header, entry_bytes, end, written_pages: Vec::new() },
            Part::node(0, cursor.address()?, NodeKind::IndexBlock),
        ))
    }

    /// `first` is the number of the node's first entry.
    pub fn read(&self, storage: &Storage, Node { address, kind }: Node, first: u64) -> Result<Vec<Part>> {
        if first >= self.end {
            return Ok(vec![Part::chunks(first, Vec::new())]);
        }
        match kind {
            NodeKind::FixedPages { count } => Ok(self.fixed_pages(address, first, count.into())),
            NodeKind::IndexBlock => self.read_index_block(storage, address),
            NodeKind::SuperBlock { number } => self.read_super_block(storage, address, number, first),
            NodeKind::DataBlock { elements } => {
                let count = u64::from(elements);
                let block = storage.read_node(address, HEAD + BLOCK_NUMBER + count * self.entry_bytes + CHECKSUM)?;
                let mut cursor = self.begin_block(storage, &block, b"EADB\0")?;
                cursor.take(BLOCK_NUMBER)?;
                Ok(vec![self.entries(storage, &mut cursor, first, count)?])
            }
            NodeKind::Page { elements } => {
                let page = storage.read_node(address, u64::from(elements) * self.entry_bytes + CHECKSUM)?;
                Ok(vec![self.entries(storage, &mut Cursor::checked(&page)?, first, elements.into())?])
            }
            NodeKind::OldTree { .. } | NodeKind::NewTree { .. } => Err(Unexpected),
        }
    }

    /// `count` pages that follow one another from an address.
    fn fixed_pages(&self, address: u64, first: u64, count: u64) -> Vec<Part> {
        if count <= MOST_PARTS {
            let is_written = |page| is_set(&self.written_pages, first / PAGE + page);
            return self.pages(address, first, (count * PAGE).min(self.end - first), is_written).collect();
        }
        let step = count.div_ceil(MOST_PARTS);
        let part = |page: u64| {
            let kind = NodeKind::FixedPages { count: step.min(count - page) as u32 };
            Part::node(first + page * PAGE, Some(address + page * self.page_bytes()), kind)
        };
        (0..count).step_by(step as usize).map(part).collect()
    }

    fn page_bytes(&self) -> u64 {
        PAGE * self.entry_bytes + CHECKSUM
    }

    pub fn bytes(&self) -> usize {
        self.written_pages.len()
    }

    fn read_index_block(&self, storage: &Storage, address: u64) -> Result<Vec<Part>> {
        let addresses = DIRECT_DATA_BLOCKS + u64::from(GROUPS - DIRECT_GROUPS);
        let block = storage.read_node(address, HEAD + IN_INDEX_BLOCK * self.entry_bytes + 8 * addresses + CHECKSUM)?;
        let mut cursor = self.begin_block(storage, &block, b"EAIB\0")?;
        let mut parts = vec![self.entries(storage, &mut cursor, 0, IN_INDEX_BLOCK)?];
        let mut first = IN_INDEX_BLOCK;
        for number in 0..GROUPS {
            let (blocks, elements) = group(number);
            if number >= DIRECT_GROUPS {
                parts.push(Part::node(first, cursor.address()?, NodeKind::SuperBlock { number }));
            } else {
                for block in 0..blocks {
                    let kind = NodeKind::DataBlock { elements: elements as u32 };
                    parts.push(Part::node(first + block * elements, cursor.address()?, kind));
                }
            }
            first += blocks * elements;
        }
        Ok(parts)
    }

    fn read_super_block(&self, storage: &Storage, address: u64, number: u8, first: u64) -> Result<Vec<Part>> {
        let (blocks, elements) = group(number);
        let pages = if elements > PAGE { elements / PAGE } else { 0 };
        let bitmap_bytes = blocks * pages.div_ceil(8);
        let block = storage.read_node(address, HEAD + BLOCK_NUMBER + bitmap_bytes + 8 * blocks + CHECKSUM)?;
        let mut cursor = self.begin_block(storage, &block, b"EASB\0")?;
        cursor.take(BLOCK_NUMBER)?;
        let written = cursor.take(bitmap_bytes)?;
        let mut parts = Vec::new();
        for block in 0..blocks {
            let first = first + block * elements;
            match cursor.address()? {
                Some(address) if pages > 0 => {
                    let address = address.saturating_add(HEAD + BLOCK_NUMBER + CHECKSUM);
                    parts.extend(self.pages(address, first, elements, |page| is_set(written, block * pages + page)));
                }
                address => parts.push(Part::node(first, address, NodeKind::DataBlock { elements: elements as u32 })),
            }
        }
        Ok(parts)
    }

    /// The pages of `count` entries that follow one another from an address.
    fn pages(
        &self,
        address: u64,
        first: u64,
        count: u64,
        is_written: impl Fn(u64) -> bool,
    ) -> impl Iterator<Item = Part> {
        let page_bytes = self.page_bytes();
        (0..count.div_ceil(PAGE)).map(move |page| {
            let address = is_written(page).then(|| address.saturating_add(page * page_bytes));
            Part::node(first + page * PAGE, address, NodeKind::Page { elements: PAGE.min(count - page * PAGE) as u32 })
        })
    }

    fn entries(&self, storage: &Storage, cursor: &mut Cursor, first: u64, count: u64) -> Result<Part> {
        let mut entries = Cursor::new(cursor.take(count * self.entry_bytes)?);
        let mut chunks = Vec::with_capacity(count as usize);
        for number in first..self.end.min(first + count) {
            if let Some(chunk) = storage.entry(&mut entries, self.entry_bytes)? {
                chunks.push((number, chunk));
            }
        }
        Ok(Part::chunks(first, chunks))
    }

    fn begin_block<'a>(&self, storage: &Storage, block: &'a [u8], signature: &[u8]) -> Result<Cursor<'a>> {
        let mut cursor = begin(storage, block, signature)?;
        expect(cursor.number(8)? == self.header)?;
        Ok(cursor)
    }
}

/// `signature` includes the version.
fn begin<'a>(storage: &Storage, block: &'a [u8], signature: &[u8]) -> Result<Cursor<'a>> {
    let mut cursor = Cursor::checked(block)?;
    cursor.expect(signature)?;
    cursor.expect(&[storage.is_filtered.into()])?;
    Ok(cursor)
}

/// Also gives the size of an entry.
fn begin_header<'a>(storage: &Storage, block: &'a [u8], signature: &[u8]) -> Result<(Cursor<'a>, u64)> {
    let mut cursor = begin(storage, block, signature)?;
    let entry_bytes = cursor.number(1)?;
    expect(storage.is_entry_size(entry_bytes))?;
    Ok((cursor, entry_bytes))
}

fn is_set(bitmap: &[u8], bit: u64) -> bool {
    bitmap[bit as usize / 8] & 0x80 >> (bit % 8) != 0
}
