//! Lays out a shared object in memory, in any of the ways that linkers and the dynamic linker may leave one.
//!
//! Each table is a segment of its own and ends at an unmapped page, so that a read beyond it is a crash.

use std::ops::Range;
use std::ptr::null_mut;

use arbitrary::{Result, Unstructured};
use libc::{Elf64_Phdr, PF_R, PF_W, PF_X};

pub const PAGE: usize = 4096;
/// A table has two pages, after which come two that are not mapped.
const STRIDE: usize = 4 * PAGE;
const ROOM: usize = 2 * PAGE;
const TABLES: usize = 8;

pub struct Symbol {
    pub name: String,
    pub is_defined: bool,
    pub is_function: bool,
    /// From the start of the image.
    pub offset: usize,
}

pub struct Relocation {
    /// Within the data.
    pub at: usize,
    pub kind: u32,
    pub symbol: usize,
    pub addend: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Hashes {
    Gnu,
    Old,
    Both,
}

pub struct Image {
    pub span: Range<usize>,
    pub base: usize,
    pub segments: Vec<Elf64_Phdr>,
    /// As the table has them, with the null symbol first.
    pub symbols: Vec<Symbol>,
    pub relocations: Vec<Relocation>,
    /// What the relocations fill. The word at `n` holds the address `PAGE + n` from the start of the image.
    pub data: Range<usize>,
    free_places: Vec<usize>,
    /// Each mapped page, with its rights.
    pub rights: Vec<(usize, i32)>,
}

fn gnu_hash(name: &str) -> u32 {
    name.bytes().fold(5381, |hash, byte| (hash << 5).wrapping_add(hash).wrapping_add(byte.into()))
}

fn words32(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn words64(words: impl IntoIterator<Item = usize>) -> Vec<u8> {
    words.into_iter().flat_map(usize::to_le_bytes).collect()
}

/// Puts the symbols in the order that the table needs. Its filter lets every name through.
fn gnu_table(symbols: &mut [Symbol], count: u32, filter_words: u32) -> Vec<u8> {
    let bucket = |symbol: &Symbol| symbol.is_defined.then(|| gnu_hash(&symbol.name) % count);
    symbols.sort_by_key(bucket);
    let first = symbols.partition_point(|symbol| !symbol.is_defined);
    let buckets = (0..count).map(|n| symbols.iter().position(|symbol| bucket(symbol) == Some(n)).unwrap_or(0) as u32);
    let ends_run = |n: usize| symbols.get(n + 1).and_then(bucket) != bucket(&symbols[n]);
    let chain = (first..symbols.len()).map(|n| gnu_hash(&symbols[n].name) & !1 | u32::from(ends_run(n)));
    let filter = (0..2 * filter_words).map(|_| u32::MAX);
    words32([count, first as u32, filter_words, 6].into_iter().chain(filter).chain(buckets).chain(chain))
}

impl Image {
    pub fn new(input: &mut Unstructured, symbols: Vec<Symbol>, relocations: Vec<Relocation>) -> Result<Self> {
        let len = TABLES * STRIDE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(null_mut(), len, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0) } as usize;
        // The address that it was linked for: none; where it is, as for a program or after prelink; somewhere else;
        // so near that addresses with and without the base look alike; and that of the vDSO of Linux 3.10.
        let linked_for = [0, 0, start, 0x40_0000, start + (1 << 30), start - STRIDE, 0xffff_ffff_ff70_0000];
        let (segments, data, rights) = Default::default();
        let (span, free_places) = (start..start + len, (0..TABLES).collect());
        let mut image = Self { span, base: 0, segments, symbols, relocations, data, free_places, rights };
        image.base = start.wrapping_sub(*input.choose(&linked_for)?);
        image.lay_out(input)?;
        image.segments.sort_by_key(|segment| segment.p_vaddr);
        Ok(image)
    }

    fn describe(&mut self, p_type: u32, p_flags: u32, place: Range<usize>) {
        let (p_vaddr, p_memsz) = (place.start.wrapping_sub(self.base) as u64, place.len() as u64);
        let (p_offset, p_paddr, p_filesz, p_align) = (0, 0, p_memsz, PAGE as u64);
        self.segments.push(Elf64_Phdr { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align });
    }

    /// Gives the address of the bytes, in a new segment with one of these sets of flags.
    fn load(&mut self, input: &mut Unstructured, bytes: &[u8], flags: &[u32]) -> Result<usize> {
        let pages =
            self.span.start + self.free_places.swap_remove(input.choose_index(self.free_places.len())?) * STRIDE;
        let (start, flags) = (pages + ROOM - bytes.len(), *input.choose(flags)?);
        self.describe(libc::PT_LOAD, flags, pages..pages + ROOM);
        let has_relro = self.segments.iter().any(|segment| segment.p_type == libc::PT_GNU_RELRO);
        let right = |flag, right| if flags & flag != 0 { right } else { 0 };
        let mut rights = [libc::PROT_READ | right(PF_W, libc::PROT_WRITE) | right(PF_X, libc::PROT_EXEC); 2];
        if flags == PF_R | PF_W && !has_relro && input.arbitrary()? {
            // The dynamic linker rounds both ends down.
            let relro = *input.choose(&[8, PAGE, PAGE + 8, ROOM])?;
            self.describe(libc::PT_GNU_RELRO, PF_R, pages..pages + relro);
            rights[..relro / PAGE].fill(libc::PROT_READ);
        }
        assert!(bytes.len() <= ROOM);
        // SAFETY: the pages are of our own mapping, and hold the bytes.
        unsafe {
            libc::mprotect(pages as _, ROOM, libc::PROT_READ | libc::PROT_WRITE);
            (start as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
            for (page, rights) in [pages, pages + PAGE].into_iter().zip(rights) {
                libc::mprotect(page as _, PAGE, rights);
                self.rights.push((page, rights));
            }
        }
        Ok(start)
    }

    fn lay_out(&mut self, input: &mut Unstructured) -> Result<()> {
        // Tables lie with the code in older layouts, and with the data once patchelf has moved them.
        let anywhere = &[PF_R, PF_R | PF_X, PF_R | PF_W];
        // The dynamic linker adds the base to the addresses in a writable dynamic table, and before glibc 2.35 in others.
        let is_writable = input.ratio(3, 4)?;
        let unadded = if is_writable || self.base != STRIDE && input.arbitrary()? { 0 } else { self.base };
        let mut dynamic = vec![[0x6fff_fff9, 0], [36, 0], [35, 0]];
        let mut list = |tag, address: usize| dynamic.push([tag, address.wrapping_sub(unadded)]);

        let hashes = *input.choose(&[Hashes::Gnu, Hashes::Old, Hashes::Both])?;
        if hashes != Hashes::Old {
            let table = gnu_table(&mut self.symbols, input.int_in_range(1..=40)?, 1 << input.int_in_range(0..=3)?);
            list(0x6fff_fef5, self.load(input, &table, anywhere)?);
        }
        if hashes != Hashes::Gnu {
            let count = self.symbols.len() as u32;
            let table = words32([1, count, count - 1].into_iter().chain((0..count).map(|n| n.saturating_sub(1))));
            list(4, self.load(input, &table, anywhere)?);
        }

        let (mut strings, mut table) = (b"\0libhdf5.so\0libz.so\0".to_vec(), Vec::new());
        for symbol in &self.symbols {
            let (kind, section) = (if symbol.is_function { 0x12 } else { 0x11 }, usize::from(symbol.is_defined));
            let value = (self.span.start + symbol.offset).wrapping_sub(self.base);
            table.extend([strings.len() | kind << 32 | section << 48, value, 0]);
            strings.extend(symbol.name.bytes().chain([0]));
        }
        list(5, self.load(input, &strings, anywhere)?);
        list(6, self.load(input, &words64(table), anywhere)?);

        let mut data = vec![0; ROOM];
        let inner = self.span.start + PAGE;
        self.relocations.iter().for_each(|r| data[r.at..r.at + 8].copy_from_slice(&(inner + r.at).to_le_bytes()));
        let start = self.load(input, &data, anywhere)?;
        self.data = start..start + ROOM;
        let entries = self.relocations.iter().flat_map(|relocation| {
            let Relocation { at, kind, symbol, addend } = *relocation;
            [(start + at).wrapping_sub(self.base), symbol << 32 | kind as usize, addend]
        });
        let entries = words64(entries);
        let (plain, jumps) = entries.split_at(24 * input.int_in_range(0..=self.relocations.len())?);
        let mut numbers = vec![[14, 1], [1, 12]];
        for (entries, tag, size_tag) in [(plain, 7, 8), (jumps, 23, 2)] {
            if !entries.is_empty() {
                list(tag, self.load(input, entries, anywhere)?);
                numbers.push([size_tag, entries.len()]);
            } else if input.arbitrary()? {
                // GNU ld leaves these when RELR has taken every relocation.
                numbers.extend([[tag, 0], [size_tag, 0]]);
            }
        }

        dynamic.extend(numbers);
        let turn = input.choose_index(dynamic.len())?;
        dynamic.rotate_left(turn);
        // Spare entries follow the end.
        dynamic.extend([[0, 0], [6, 0]].into_iter().take(input.int_in_range(1..=2)?));
        let (table, flags) = (words64(dynamic.concat()), if is_writable { PF_R | PF_W } else { PF_R });
        let start = self.load(input, &table, &[flags])?;
        self.describe(libc::PT_DYNAMIC, flags, start..start + table.len());
        Ok(())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.span.start as _, self.span.len()) };
    }
}
