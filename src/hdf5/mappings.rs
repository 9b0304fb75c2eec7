//! Reads which sources a virtual dataset has from its file, as HDF5's format specification lays them out.
//!
//! HDF5 tells them only through a copy of the creation list, which takes 6 kB and two dataspaces for each mapping. In
//! the file, the dataset's header has a layout message, which points to an object in a global heap that lists them.
//! Anything unexpected gives `None`.

#![forbid(unsafe_code)]

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// The types of two messages in an object's header, and the class of a layout.
const LAYOUT: u64 = 0x08;
const CONTINUATION: u64 = 0x10;
const VIRTUAL: u64 = 3;
/// The layout is among a header's first messages. This ends the search in a damaged header that loops.
const MOST_BLOCKS: usize = 16;
/// Flags of a mapping since HDF5 2.0: a name is that of an earlier mapping, or the file is the dataset's own.
const SHARES_FILE: u64 = 1;
const SHARES_PATH: u64 = 2;
const IS_SAME_FILE: u64 = 4;

/// The names of a file, or "." for the virtual dataset's own, and of a dataset in it. In either, `%b` stands for the
/// number of a block and `%%` for `%`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct SourceName {
    pub file: Vec<u8>,
    pub path: Vec<u8>,
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn number(&mut self, bytes: u64) -> Option<u64> {
        Some(self.take(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let string = self.take(self.0.iter().position(|&byte| byte == 0)? as u64)?;
        self.take(1)?;
        Some(string)
    }

    fn skip_selection(&mut self) -> Option<&'a [u8]> {
        const HYPERSLAB: u64 = 2;
        let length = match (self.number(4)?, self.number(4)?) {
            (_, 1) => {
                let _reserved = self.take(4)?;
                self.number(4)?
            }
            (HYPERSLAB, 2) => {
                let _flags = self.take(1)?;
                self.number(4)?
            }
            (HYPERSLAB, 3) => {
                let is_regular = self.number(1)? & 1 == 1;
                let width = self.number(1)?;
                let rank = self.number(4)?;
                let numbers_per_axis = if is_regular { 4 } else { self.number(width)?.checked_mul(2)? };
                numbers_per_axis.checked_mul(rank * width)?
            }
            _ => return None,
        };
        self.take(length)
    }
}

/// A file with the usual 8 bytes for addresses and sizes.
struct File<R> {
    /// Gives so many bytes from an offset, if the file has them.
    read: R,
    /// Where the superblock is, behind any user block. Addresses count from there.
    base: u64,
}

impl<R: Fn(u64, u64) -> Option<Vec<u8>>> File<R> {
    fn new(read: R) -> Option<Self> {
        let mut base = 0;
        loop {
            let start = read(base, 16)?;
            if start.starts_with(SIGNATURE) {
                let widths = if start[8] < 2 { &start[13..15] } else { &start[9..11] };
                return (widths == [8, 8]).then_some(Self { read, base });
            }
            base = base.checked_mul(2)?.max(512);
        }
    }

    fn read(&self, address: u64, bytes: u64) -> Option<Vec<u8>> {
        (self.read)(self.base.checked_add(address)?, bytes)
    }

    /// The body of the layout message in the header at this address.
    fn layout(&self, header: u64) -> Option<Vec<u8>> {
        let prefix = self.read(header, 40)?;
        let mut cursor = Cursor(&prefix);
        let is_new_format = prefix.starts_with(b"OHDR");
        // How many bytes a message has for its type, and between its size and its body.
        let (size, type_bytes, flag_bytes) = if is_new_format {
            let flags = cursor.take(6)?[5];
            let has = |bit: u8, bytes: u64| if flags & bit == 0 { 0 } else { bytes };
            cursor.take(has(0x20, 16) + has(0x10, 4))?;
            (cursor.number(1 << (flags & 3))?, 1, 1 + has(0x04, 2))
        } else {
            (Cursor(&cursor.take(16)?[8..]).number(4)?, 2, 4)
        };
        let mut blocks = vec![(header.checked_add((prefix.len() - cursor.0.len()) as u64)?, size)];
        for next in 0..MOST_BLOCKS {
            let &(address, size) = blocks.get(next)?;
            let block = self.read(address, size)?;
            let mut messages = Cursor(&block);
            while messages.0.len() as u64 >= type_bytes + 2 + flag_bytes {
                let (kind, size) = (messages.number(type_bytes)?, messages.number(2)?);
                messages.take(flag_bytes)?;
                let mut body = Cursor(messages.take(size)?);
                if kind == LAYOUT {
                    return Some(body.0.into());
                }
                if kind == CONTINUATION {
                    // A block of the new format lies between a signature and a checksum.
                    let frame = if is_new_format { 4 } else { 0 };
                    blocks.push((body.number(8)?.checked_add(frame)?, body.number(8)?.checked_sub(2 * frame)?));
                }
            }
        }
        None
    }

    fn heap_object(&self, heap: u64, index: u64) -> Option<Vec<u8>> {
        const HEAD: u64 = 16;
        let size = Cursor(self.read(heap, HEAD)?.strip_prefix(b"GCOL\x01\0\0\0")?).number(8)?;
        let objects = self.read(heap.checked_add(HEAD)?, size.checked_sub(HEAD)?)?;
        let mut objects = Cursor(&objects);
        loop {
            let own_index = objects.number(2)?;
            objects.take(6)?;
            let size = objects.number(8)?;
            let object = objects.take(size)?;
            if own_index == index {
                return Some(object.into());
            }
            objects.take(size.wrapping_neg() % 8)?;
        }
    }
}

/// The different sources in a heap object, in their order.
fn sources_in(object: &[u8]) -> Option<Vec<SourceName>> {
    let mut cursor = Cursor(object);
    let version = cursor.number(1).filter(|&version| version <= 1)?;
    let mut names: Vec<(&[u8], &[u8])> = Vec::new();
    for _ in 0..cursor.number(8)? {
        let flags = if version == 0 { 0 } else { cursor.number(1)? };
        let file = if flags & IS_SAME_FILE != 0 {
            b"."
        } else if flags & SHARES_FILE != 0 {
            names.get(cursor.number(8)? as usize)?.0
        } else {
            cursor.string()?
        };
        let path = if flags & SHARES_PATH != 0 { names.get(cursor.number(8)? as usize)?.1 } else { cursor.string()? };
        cursor.skip_selection()?;
        cursor.skip_selection()?;
        names.push((file, path));
    }
    let mut seen = rustc_hash::FxHashSet::default();
    names.retain(|&names| seen.insert(names));
    Some(names.into_iter().map(|(file, path)| SourceName { file: file.into(), path: path.into() }).collect())
}

/// The different sources of the dataset at this address, if it is virtual. `read` gives so many bytes from an offset.
pub fn sources_of(dataset: u64, read: impl Fn(u64, u64) -> Option<Vec<u8>>) -> Option<Vec<SourceName>> {
    let file = File::new(read)?;
    let layout = file.layout(dataset)?;
    let mut layout = Cursor(&layout);
    let (version, class) = (layout.number(1)?, layout.number(1)?);
    if version < 4 || class != VIRTUAL {
        return None;
    }
    sources_in(&file.heap_object(layout.number(8)?, layout.number(4)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATASET: u64 = 16;

    /// A superblock's start, a header of the old format, and a heap with three mappings to two sources.
    fn image() -> Vec<u8> {
        let all = [&3u32.to_le_bytes()[..], &1u32.to_le_bytes(), &[0; 8]].concat();
        let mapping = |names: &[u8]| [names, &all, &all].concat();
        let mappings = [mapping(b"a.h5\0x\0"), mapping(b".\0y\0"), mapping(b"a.h5\0x\0")].concat();
        let object = [&[0][..], &3u64.to_le_bytes(), &mappings].concat();
        let sizes = [object.len() as u64 + 32, object.len() as u64].map(u64::to_le_bytes);
        let superblock = [SIGNATURE, &[2, 8, 8, 0, 0, 0, 0, 0]].concat();
        let header = [1, 0, 1, 0, 1, 0, 0, 0, 24, 0, 0, 0, 0, 0, 0, 0, 8, 0, 16, 0, 0, 0, 0, 0];
        let layout = [4, 3, 56, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0];
        let heap = [b"GCOL\x01\0\0\0", &sizes[0][..], &[1, 0, 0, 0, 0, 0, 0, 0], &sizes[1], &object].concat();
        [&superblock[..], &header, &layout, &heap].concat()
    }

    fn sources(image: &[u8]) -> Option<Vec<SourceName>> {
        sources_of(DATASET, |at, bytes| Some(image.get(at as usize..)?.get(..bytes as usize)?.into()))
    }

    #[test]
    fn each_source_is_listed_once_and_no_damage_is_a_fault() {
        let (image, source) = (image(), |file: &str, path: &str| SourceName { file: file.into(), path: path.into() });
        assert_eq!(sources(&image), Some(vec![source("a.h5", "x"), source(".", "y")]));
        for at in 0..image.len() {
            assert_eq!(sources(&image[..at]), None);
            for byte in [0, 1, 2, 3, 0x10, 0x80, 0xff] {
                let mut damaged = image.clone();
                damaged[at] = byte;
                assert!(sources(&damaged).is_none_or(|sources| sources.len() <= 3));
            }
        }
    }
}
