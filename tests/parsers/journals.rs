//! The journal's parser and recovery, against journals that are sound, damaged, or wrong with a valid checksum.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::io;

use arbitrary::{Result, Unstructured};

use crate::format::device::Device;
use crate::format::journal::{PAGE, Writer};
use crate::format::recovery::Condition;
use crate::format::superblock::{self, Superblock};

const SAMPLE: &[u8] = include_bytes!("../fixtures/killed-journal-1.h5");
const FOOTER: usize = 48;

thread_local! {
    static LARGEST_BLOCK: Cell<usize> = const { Cell::new(0) };
}

struct Measuring;

#[global_allocator]
static HEAP: Measuring = Measuring;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_BLOCK.set(LARGEST_BLOCK.get().max(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// A file in memory, which fails the test if it is made to grow and may not.
struct Memory {
    bytes: RefCell<Vec<u8>>,
    may_grow: bool,
}

impl Device for Memory {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let bytes = self.bytes.borrow();
        let found = bytes.get(offset as usize..).unwrap_or_default();
        let (within, beyond) = into.split_at_mut(found.len().min(into.len()));
        within.copy_from_slice(&found[..within.len()]);
        beyond.fill(0);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.set_length(self.length()?.max(offset + bytes.len() as u64))?;
        self.bytes.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.bytes.borrow().len() as u64)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        assert!(self.may_grow || length <= self.length()?, "it wrote outside the file");
        self.bytes.borrow_mut().resize(length as usize, 0);
        Ok(())
    }
}

/// Checks what must hold for any file, and gives the mended one.
fn mended(killed: &[u8]) -> Vec<u8> {
    let file = Memory { bytes: killed.to_vec().into(), may_grow: false };
    LARGEST_BLOCK.set(0);
    if let Some((_, bytes)) = superblock::find(&file).unwrap() {
        Superblock::parse(&bytes).and_then(|superblock| superblock.without_writers_flag());
    }
    let condition = Condition::of(&file).unwrap();
    condition.mend(&file).unwrap();
    assert!(LARGEST_BLOCK.get() <= killed.len().max(256), "it took more memory than the file has bytes");
    let bytes = file.bytes.into_inner();
    match condition {
        Condition::NoJournal(_) | Condition::Mismatched => assert!(bytes == killed),
        Condition::NotBegun(_) | Condition::Applied(_) => assert!(killed.starts_with(&bytes)),
        Condition::Torn(_) => assert!(bytes.len() < killed.len()),
    }
    bytes
}

/// A file that was killed in a commit, and what recovery must make of it. Its journal may take several reads.
fn killed_file(input: &mut Unstructured) -> Result<(Vec<u8>, Vec<u8>)> {
    let (pages, changed) = (input.int_in_range(1..=40)?, input.int_in_range(1..=40)?);
    let old = vec![1; pages * PAGE as usize];
    let (file, mut new) = (Memory { bytes: old.clone().into(), may_grow: true }, old.clone());
    let (mut journal, mut changes) = (Writer::new(old.len() as u64), Vec::new());
    for page in (0..pages.min(changed)).rev() {
        let (skipped, cut) = (input.int_in_range(0..=2047)?, input.int_in_range(0..=2048)?);
        let change = page * PAGE as usize + skipped..(page + 1) * PAGE as usize - cut;
        new[change.clone()].fill(input.int_in_range(2..=255)?);
        journal.add(change.start as u64, &old[change.clone()], &new[change.clone()]);
        changes.push(change);
    }
    journal.finish(&file, new.len() as u64, 0).unwrap();

    let mut killed = file.bytes.into_inner();
    let applied = input.int_in_range(0..=changes.iter().map(ExactSizeIterator::len).sum())?;
    for position in changes.into_iter().flatten().take(applied) {
        killed[position] = new[position];
    }
    Ok((killed, if applied == 0 { old } else { new }))
}

pub fn a_commit_that_stopped_at_any_byte_is_completed_unless_its_journal_is_damaged(
    input: &mut Unstructured,
) -> Result<()> {
    let (mut killed, expected) = killed_file(input)?;
    assert!(mended(&killed) == expected);
    let damaged = input.int_in_range(expected.len()..=killed.len() - 1)?;
    killed[damaged] ^= input.int_in_range(1..=255)?;
    // The checksum leaves the padding out.
    let outcome = mended(&killed);
    assert!(outcome == killed || outcome == expected);
    Ok(())
}

/// Gives a journal the checksum of whatever its footer now says.
fn sign(file: &mut [u8]) -> Option<()> {
    let (body, footer) = file.split_last_chunk_mut::<FOOTER>()?;
    let [start, size] = [0, 1].map(|field| u64::from_le_bytes(footer.as_chunks().0[field]) as usize);
    let checksum = xxhash_rust::xxh3::xxh3_64(&[body.get(start..)?.get(..size)?, &footer[..24]].concat());
    footer[24..32].copy_from_slice(&checksum.to_le_bytes());
    Some(())
}

pub fn no_journal_makes_recovery_exceed_its_file(input: &mut Unstructured) -> Result<()> {
    let mut file = if input.arbitrary()? { SAMPLE.to_vec() } else { killed_file(input)?.0 };
    let (length, footer) = (file.len(), file.len() - FOOTER);
    let start = u64::from_le_bytes(*file[footer..].first_chunk().unwrap()) as usize;
    for _ in 0..input.int_in_range(1..=4)? {
        // Most numbers that matter are in the superblock, the first entry and the footer.
        let [near_start, near_journal] = [input.int_in_range(0..=64)?, start + input.int_in_range(0..=18)?];
        let [in_footer, anywhere] = [footer + 8 * input.int_in_range(0..=5)?, input.int_in_range(0..=length - 8)?];
        let place = &mut file[*input.choose(&[near_start, start, near_journal, in_footer, anywhere])?..][..8];
        let old = u64::from_le_bytes(*place.first_chunk().unwrap());
        let nearby = *input.choose(&[old, 0, PAGE, start as u64, length as u64, 1 << 32, 1 << 63])?;
        let numbers = [nearby.wrapping_add_signed(input.arbitrary::<i8>()?.into()), input.arbitrary()?];
        let width = *input.choose(&[8, 2, 1])?;
        place[..width].copy_from_slice(&input.choose(&numbers)?.to_le_bytes()[..width]);
    }
    sign(&mut file);
    mended(&file);
    Ok(())
}
